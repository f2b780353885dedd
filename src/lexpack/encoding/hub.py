"""Finding the `tokenizer.json` that `hf:NAME_OR_PATH` means."""

import json
import re
from collections.abc import Callable
from pathlib import Path

from lexpack.errors import InputError, quote
from lexpack.runtime.extras import require

_BERT_SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


def find_definition(name: str) -> bytes:
    """Return the JSON for a hub name, a model folder, a `tokenizer.json` or a BERT `vocab.txt`."""
    path = Path(name).expanduser()
    if path.is_file():
        return path.read_bytes() if path.suffix == ".json" else _bert_definition(path, None)
    fetch = _from_folder(path) if path.is_dir() else _from_hub(name)
    if definition := fetch("tokenizer.json"):
        return definition.read_bytes()
    if tokens := fetch("vocab.txt"):
        return _bert_definition(tokens, fetch("tokenizer_config.json"))
    raise InputError(f"{name} has neither a tokenizer.json nor a vocab.txt.")


def has_capitals(tokens: list[str]) -> bool:
    """Tell whether a vocabulary has Latin capitals outside bracketed tokens such as `[CLS]`."""
    return any(re.search("[A-Z]", token) and token[0] not in "[<" for token in tokens)


def _from_folder(folder: Path) -> Callable[[str], Path | None]:
    return lambda name: folder / name if (folder / name).is_file() else None


def _from_hub(repository: str) -> Callable[[str], Path | None]:
    hub = require("huggingface_hub", "hf")

    def fetch(name: str) -> Path | None:
        try:
            return Path(hub.hf_hub_download(repository, name))
        except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
            offline = isinstance(error, hub.errors.LocalEntryNotFoundError)
            if isinstance(error, hub.errors.EntryNotFoundError) and not offline:
                return None
            raise InputError(
                f"{quote(repository)} is not a file or folder here, and the Hugging Face hub did "
                f"not give its {name}: {str(error).splitlines()[0]}"
            ) from error

    return fetch


def _bert_definition(path: Path, config: Path | None) -> bytes:
    try:
        tokens = path.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
        settings = json.loads(config.read_bytes()) if config else {}
    except ValueError as error:
        raise InputError(f"{path} or its configuration cannot be read: {error}") from error
    ids = {token: index for index, token in enumerate(tokens)}
    if missing := [token for token in ("[UNK]", "[CLS]", "[SEP]") if token not in ids]:
        raise InputError(f"{path} is not a BERT vocabulary: it has no line {missing[0]}.")
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    definition = {
        "version": "1.0",
        "added_tokens": [
            {"id": ids[token], "content": token, "special": True, **flags}
            for token in _BERT_SPECIALS
            if token in ids
        ],
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": settings.get("tokenize_chinese_chars", True),
            "strip_accents": settings.get("strip_accents"),
            "lowercase": settings.get("do_lower_case", not has_capitals(tokens)),
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "cls": ["[CLS]", ids["[CLS]"]],
            "sep": ["[SEP]", ids["[SEP]"]],
        },
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }
    return json.dumps(definition).encode()
