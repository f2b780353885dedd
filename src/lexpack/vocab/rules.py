"""The options that choose a vocabulary's tokens, and what they mean for one namespace."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from lexpack.errors import InputError, check_keys, option, quote
from lexpack.options import VocabOptions, declared
from lexpack.storage.files import open_binary
from lexpack.storage.lines import decode, read_whole
from lexpack.storage.manifest import json_checksum
from lexpack.storage.paths import local_path
from lexpack.vocab.lexicon import PAD, UNK, checked_strings
from lexpack.vocab.namespaces import checked_patterns, matches


@dataclass(frozen=True)
class Rules:
    """The options of `VocabOptions` as they apply to one namespace.

    Attributes:
        keeps_document_counts: count the rows that hold each token, though no option needs that.
    """

    padded: bool = True
    max_size: int | None = None
    min_count: int = 1
    specials: str = "first"
    add_tokens: tuple[str, ...] = ()
    stop_words: tuple[str, ...] = ()
    drop_punctuation: bool = False
    drop_digits: bool = False
    min_token_length: int = 1
    min_docs: int = 0
    max_doc_fraction: float = 1.0
    keep_tokens: tuple[str, ...] = ()
    rank_by: str = "count"
    pretrained_words: tuple[str, ...] | None = None
    pretrained_mode: str = "rescue"
    add_pretrained: int = 0
    pad_token: str = PAD
    unk_token: str = UNK
    keeps_document_counts: bool = False

    @property
    def needs_document_counts(self) -> bool:
        """Whether selecting needs to know how many rows hold each token."""
        is_filtered = self.min_docs > 0 or self.max_doc_fraction < 1
        return is_filtered or self.rank_by == "documents" or self.keeps_document_counts

    def to_json(self) -> dict[str, Any]:
        """Return JSON that differs whenever the rules do. A long word list becomes a checksum."""
        summary = {each.name: _summary(getattr(self, each.name)) for each in fields(self)}
        summary["pretrained"] = summary.pop("pretrained_words")  # The key in stored datasets.
        del summary["keeps_document_counts"]  # It changes no id.
        return {
            name: value
            for name, value in summary.items()
            if name not in _RECORDED_IF_SET or value != getattr(Rules, name)
        }


# Datasets from before these options do not name them, and must still match an unchanged build.
_RECORDED_IF_SET = ("drop_punctuation", "drop_digits", "min_token_length")
# The options that are not here are about words: the stop word "a" must not remove the letter.
_SHARED_WITH_CHARACTERS = {"max_size", "min_count", "specials", "pad_token", "unk_token"}


def rules_for(namespace: str, options: VocabOptions, *, padded: bool | None = None) -> Rules:
    """Return one namespace's rules. With `padded=None`, the `unpadded` patterns decide.

    An option given as one value skips unpadded namespaces, and skips those named `*characters` if
    it is about words. Only `add_tokens` may name an unpadded namespace: limits never drop labels.
    """
    if padded is None:
        padded = not matches(namespace, checked_patterns(options.get("unpadded")))
    chosen: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, Mapping):
            value = value.get(namespace)
            if value is not None and not padded and name != "add_tokens":
                raise InputError(
                    f"{option(name)} names {quote(namespace)}, which has no unknown token and so "
                    "keeps everything that occurs. Leave that namespace out of the option."
                )
        elif not padded or (
            namespace.endswith("characters") and name not in _SHARED_WITH_CHARACTERS
        ):
            continue
        if value is not None and name != "unpadded":
            chosen[name] = _checked(name, value)
    rules = Rules(padded, **chosen)
    if rules.pad_token == rules.unk_token:
        raise InputError(f"pad_token and unk_token are both {quote(rules.pad_token)}; change one.")
    return rules


def check_options(options: Mapping[str, Any], namespaces: Collection[str]) -> None:
    """Refuse unknown options, bad values, and namespaces that are not among `namespaces`."""
    check_keys(options, declared(VocabOptions), "option")
    checked_patterns(options.get("unpadded"))
    for name, value in options.items():
        if name == "unpadded":
            continue
        for namespace in value if isinstance(value, Mapping) else ():
            if namespace not in namespaces:
                raise InputError(
                    f"{option(name)} names the namespace {quote(namespace)}; "
                    f"the namespaces are {quote(list(namespaces))}."
                )
        for each in value.values() if isinstance(value, Mapping) else [value]:
            # Reading a vector file is the caller's job, and is slow.
            if each is not None and name != "pretrained_words":
                _checked(name, each)
    pretrained_words = options.get("pretrained_words")
    for name in ("pretrained_mode", "add_pretrained"):
        value = options.get(name)
        is_missing = pretrained_words is None
        if isinstance(value, Mapping) and isinstance(pretrained_words, Mapping):
            is_missing = any(pretrained_words.get(namespace) is None for namespace in value)
        if is_missing and value not in (None, getattr(Rules, name)):
            raise InputError(
                f"{option(name)} needs {option('pretrained_words')} for its namespace."
            )


def _checked(name: str, value: Any) -> Any:
    """Return an option's value in the form that `Rules` keeps."""
    if name in ("pad_token", "unk_token"):
        checked_strings([value])
        return value
    meaning = declared(VocabOptions)[name]
    return _word_list(name, value) if meaning.flag is Path else meaning.checked(name, value)


def _word_list(name: str, value: Any) -> tuple[str, ...]:
    is_path = isinstance(value, str | os.PathLike) and name != "pretrained_words"
    if is_path and os.path.isfile(local_path(value)):  # noqa: PTH113 (pathlib raises for a very long string)
        value = read_lines(local_path(value))
    if isinstance(value, str) or not isinstance(value, Collection):
        remedy = (
            "a list, such as lexpack.vector_words(path)"
            if name == "pretrained_words"
            else "a list, or the path of an existing file with one word a line"
        )
        raise InputError(f"{name} is {quote(value)}; give {remedy}.")
    checked_strings(value)
    # A set's order changes from run to run, and a filter's order does not matter.
    is_unordered = isinstance(value, set | frozenset) or name in ("stop_words", "keep_tokens")
    return tuple(sorted(set(value)) if is_unordered else dict.fromkeys(value))


def _summary(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    return list(value) if len(value) <= 12 else f"{len(value)} words, {json_checksum(value)}"


def read_lines(path: Path) -> list[str]:
    """Read a list as people type it: spaces around a word, and blank lines, mean nothing."""
    with open_binary(path) as file:
        lines = re.split("[\r\n]", decode(read_whole(file, path), path))
    return [word for line in lines if (word := line.strip())]
