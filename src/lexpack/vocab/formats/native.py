"""lexpack's own vocabulary file: JSON that holds any token exactly."""

import json
import re
from collections.abc import Mapping
from typing import Any

from lexpack.errors import DamagedError, InputError
from lexpack.storage.lines import decode
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.namespaces import UNPADDED, Namespaces, namespaces_of, patterns_of

_FORMAT = "lexpack-vocabulary"
_VERSION = 1
OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"format"\s*:\s*"lexpack-vocabulary"')


def dump(vocab: Mapping[str, Lexicon]) -> bytes:
    namespaces = {}
    for name, lexicon in vocab.items():
        entry: dict[str, Any] = {"pad_id": lexicon.pad_id, "unk_id": lexicon.unk_id}
        entry |= {"tokens": lexicon.tokens, "counts": lexicon.counts.tolist()}
        if lexicon.document_counts is not None:
            entry["documents"] = lexicon.documents
            entry["document_counts"] = lexicon.document_counts.tolist()
        namespaces[name] = entry
    body = {"format": _FORMAT, "version": _VERSION, "namespaces": namespaces}
    if (patterns := patterns_of(vocab)) != UNPADDED:
        body["unpadded"] = patterns
    return (json.dumps(body, ensure_ascii=False) + "\n").encode()


def parse_object(content: bytes, where: object) -> dict[str, Any]:
    """Return the JSON object that a file holds."""
    text = decode(content, where)
    try:
        body = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise InputError(f"{where} is cut short, or is not JSON ({error}).") from None
    if not isinstance(body, dict):
        raise InputError(f"{where} is neither lexpack's JSON nor an object from token to id.")
    return body


def is_native(body: dict[str, Any]) -> bool:
    return bool(body.get("format") == _FORMAT)


def lexicons_of(body: dict[str, Any], where: object) -> Namespaces:
    try:
        if body["version"] > _VERSION:
            raise DamagedError(
                f"{where} has format version {body['version']}, and this lexpack reads up to "
                f"version {_VERSION}. Upgrade lexpack to open it."
            )
        lexicons = {name: Lexicon(**entry) for name, entry in body["namespaces"].items()}
        return namespaces_of(lexicons, body.get("unpadded"))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = error if isinstance(error, InputError) else f"{error!r}."
        raise InputError(f"{where} is damaged: {cause}") from None
