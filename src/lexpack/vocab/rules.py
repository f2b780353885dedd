"""The options that choose a vocabulary's tokens, and what they mean for one namespace."""

import os
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias, TypedDict, TypeVar

from lexpack.errors import InputError, check_choice, check_whole, option, quote
from lexpack.files.opening import StrPath
from lexpack.store.manifest import json_checksum
from lexpack.vocab.lexicon import PAD, UNK, checked_strings
from lexpack.vocab.lines import read_words

T = TypeVar("T")
PerNamespace: TypeAlias = T | Mapping[str, T | None] | None
Words = Collection[str] | StrPath

UNPADDED = ("*tags", "*labels")


class VocabOptions(TypedDict, total=False):
    """How tokens are chosen. Each option is one value, or a mapping from namespace to value.

    A word list may also be the path of a file with one word a line.

    Attributes:
        max_size: keep this many tokens, after every filter. Specials and additions are extra.
        min_count: keep tokens that occur at least this often.
        specials: `first` gives padding 0 and unknown 1; `last` ends with unknown, then padding.
        add_tokens: append these, whether or not they occur.
        stop_words: leave these out.
        min_docs: keep tokens that occur in at least this many rows.
        max_doc_fraction: keep tokens that occur in at most this share of the rows.
        keep_tokens: keep these if they occur at all. They count towards `max_size`.
        rank_by: order and cut tokens by their `count`, or by how many `documents` hold them.
        pretrained: the words that have a pretrained vector, in their file's order.
        pretrained_mode: `rescue` keeps those however rare; `restrict` keeps no others.
        add_pretrained: append this many leading pretrained words, or all for -1.
        unpadded: namespaces without padding or unknown, as names or `*suffix`. Never a mapping.
        pad_token: how padding is spelled.
        unk_token: how unknown is spelled.
    """

    max_size: PerNamespace[int]
    min_count: PerNamespace[int]
    specials: PerNamespace[str]
    add_tokens: PerNamespace[Words]
    stop_words: PerNamespace[Words]
    min_docs: PerNamespace[int]
    max_doc_fraction: PerNamespace[float]
    keep_tokens: PerNamespace[Words]
    rank_by: PerNamespace[str]
    pretrained: PerNamespace[Words]
    pretrained_mode: PerNamespace[str]
    add_pretrained: PerNamespace[int]
    unpadded: Collection[str] | None
    pad_token: PerNamespace[str]
    unk_token: PerNamespace[str]


@dataclass(frozen=True)
class Rules:
    """The options of `VocabOptions` as they apply to one namespace."""

    padded: bool = True
    max_size: int | None = None
    min_count: int = 1
    specials: str = "first"
    add_tokens: tuple[str, ...] = ()
    stop_words: tuple[str, ...] = ()
    min_docs: int = 0
    max_doc_fraction: float = 1.0
    keep_tokens: tuple[str, ...] = ()
    rank_by: str = "count"
    pretrained: tuple[str, ...] | None = None
    pretrained_mode: str = "rescue"
    add_pretrained: int = 0
    pad_token: str = PAD
    unk_token: str = UNK

    @property
    def needs_document_counts(self) -> bool:
        """Whether selecting needs to know how many rows hold each token."""
        return self.min_docs > 0 or self.max_doc_fraction < 1 or self.rank_by == "documents"

    def to_json(self) -> dict[str, Any]:
        """Return JSON that differs whenever the rules do. A long word list becomes a checksum."""
        return {each.name: _summary(getattr(self, each.name)) for each in fields(self)}


_CHOICES = {
    "specials": ("first", "last"),
    "rank_by": ("count", "documents"),
    "pretrained_mode": ("rescue", "restrict"),
}
_LEAST = {"max_size": 1, "min_count": 1, "min_docs": 0, "add_pretrained": -1}
# The other options are about words: the stop word "a" must not remove the letter.
_SHARED_WITH_CHARACTERS = {"max_size", "min_count", "specials", "pad_token", "unk_token"}


def matches(namespace: str, patterns: Collection[str]) -> bool:
    """Tell whether one of `patterns`, each a name or `*suffix`, takes in `namespace`."""
    return any(
        namespace.endswith(pattern[1:]) if pattern.startswith("*") else namespace == pattern
        for pattern in patterns
    )


def rules_for(namespace: str, options: VocabOptions, *, padded: bool | None = None) -> Rules:
    """Return one namespace's rules. With `padded=None`, the `unpadded` patterns decide.

    An option given as one value skips unpadded namespaces, and skips those named `*characters` if
    it is about words. Only `add_tokens` may name an unpadded namespace: limits never cut labels.
    """
    if padded is None:
        padded = not matches(namespace, _patterns(options))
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
    _patterns(options)
    for name, value in options.items():
        if name not in VocabOptions.__annotations__:
            known = ", ".join(VocabOptions.__annotations__)
            raise InputError(f"There is no option {quote(name)}. A vocabulary takes {known}.")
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
            if each is not None and name != "pretrained":
                _checked(name, each)
    pretrained = options.get("pretrained")
    for name in ("pretrained_mode", "add_pretrained"):
        value = options.get(name)
        is_missing = pretrained is None
        if isinstance(value, Mapping) and isinstance(pretrained, Mapping):
            is_missing = any(pretrained.get(namespace) is None for namespace in value)
        if is_missing and value not in (None, getattr(Rules, name)):
            raise InputError(f"{option(name)} needs {option('pretrained')} for its namespace.")


def _patterns(options: Mapping[str, Any]) -> Collection[str]:
    patterns = options.get("unpadded")
    if patterns is None:
        return UNPADDED
    if not isinstance(patterns, list | tuple | Set) or not all(type(p) is str for p in patterns):
        raise InputError(f"unpadded is {quote(patterns)}; give a list such as {list(UNPADDED)}.")
    return patterns


def _checked(name: str, value: Any) -> Any:
    """Return an option's value in the form that `Rules` keeps."""
    if name in _CHOICES:
        check_choice(name, value, _CHOICES[name])
        return value
    if name in _LEAST:
        check_whole(name, value, _LEAST[name])
        return int(value)
    if name == "max_doc_fraction":
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
            raise InputError(f"{name} is {quote(value)}; give a share above 0 and at most 1.")
        return float(value)
    if name in ("pad_token", "unk_token"):
        checked_strings([value])
        return value
    return _word_list(name, value)


def _word_list(name: str, value: Any) -> tuple[str, ...]:
    is_path = isinstance(value, str | os.PathLike) and name != "pretrained"
    if is_path and os.path.isfile(value):  # noqa: PTH113 (pathlib raises for a very long string)
        value = read_words(Path(value))
    if isinstance(value, str) or not isinstance(value, Collection):
        remedy = (
            "a list, such as lexpack.vector_words(path)"
            if name == "pretrained"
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
