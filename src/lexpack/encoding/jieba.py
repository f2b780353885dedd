"""jieba's word segmenter, with or without a dictionary of the user's own words."""

import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from lexpack.errors import InputError, option, quote, require
from lexpack.options import Words
from lexpack.runtime.progress import log
from lexpack.storage.manifest import checksum
from lexpack.storage.paths import local_path
from lexpack.vocab.lexicon import checked_strings
from lexpack.vocab.rules import read_lines

type Cut = Callable[[str], list[str]]

# A word, then perhaps its frequency, then perhaps its part of speech.
_ENTRY = re.compile(r"(\S+)(?:\s+([0-9]{1,12}))?(?:\s+(?:[a-z][a-z_-]*|[A-Z][A-Z_-]*))?")
# Without this, every thread of a build would make a segmenter of its own.
_MAKING = threading.Lock()


@dataclass(frozen=True)
class UserDictionary:
    """Words that jieba is to keep whole. It holds them, so no worker or model needs their file.

    Attributes:
        content: a line for each word, with a space and its frequency if one was given.
    """

    content: str = field(repr=False)

    @cached_property
    def checksum(self) -> str:
        return checksum(self.content.encode())

    @cached_property
    def cut(self) -> Cut:
        """Splits a text. The segmenter is apart from rjieba's shared one, which stays as it is."""
        with _MAKING:
            return _segmenter(self.content)

    def __reduce__(self) -> tuple[Any, ...]:
        return UserDictionary, (self.content,)


def cut_with(dictionary: UserDictionary | None) -> Cut:
    """Return the function that splits a text into words and white space."""
    return dictionary.cut if dictionary else require("rjieba", "jieba").cut


def read_dictionary(given: Words) -> UserDictionary:
    """Read a file in jieba's layout, or its lines, and warn of the words that will not be used."""
    lines = [line for each in _lines(given) if (line := each.strip().lstrip("\ufeff"))]
    matches = list(map(_ENTRY.fullmatch, lines))
    entries = (" ".join(filter(None, match.groups())) for match in matches if match)
    dictionary = UserDictionary("".join(f"{entry}\n" for entry in entries))

    def takes_effect(match: re.Match[str] | None) -> bool:
        if match is None:
            return False
        word, frequency = match.groups()
        return (frequency is not None and int(frequency) == 0) or dictionary.cut(word) == [word]

    unused = [line for line, match in zip(lines, matches, strict=True) if not takes_effect(match)]
    rule = (
        "A line is a word and then, if you wish, a whole frequency and a part of speech. jieba "
        "splits a word that has a space or most kinds of punctuation, or too low a frequency."
    )
    if len(unused) == len(lines):
        raise InputError(f"{option('user_dict')} has no usable line: {quote(lines)}. {rule}")
    if unused:
        log.warning("Not used from the user dictionary: %s. %s", quote(unused), rule)
    return dictionary


def _lines(given: Words) -> Iterable[str]:
    if isinstance(given, str | os.PathLike):
        return read_lines(local_path(given))
    if isinstance(given, Mapping) or not isinstance(given, Collection):
        raise InputError(f"user_dict is {quote(given)}; give a file's path, or a list of lines.")
    checked_strings(given)
    # A set's order changes from run to run, and an earlier word can change a later one's frequency.
    return sorted(given) if isinstance(given, set | frozenset) else given


@lru_cache(maxsize=2)
def _segmenter(content: str) -> Cut:
    """Cached, since a worker in another process gets a new copy of the words with each task."""
    segmenter = require("rjieba", "jieba").Jieba()
    for line in content.splitlines():
        word, _, frequency = line.partition(" ")
        segmenter.add_word(word, int(frequency) if frequency else None, None)
    cut: Cut = segmenter.cut
    return cut
