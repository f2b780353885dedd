"""Files of words: one a line in id order, or GibbsLDA++'s word map."""

import re
from pathlib import Path
from typing import IO

import pyarrow as pa

from lexpack.bow.lines import open_lines
from lexpack.bow.words import distinct
from lexpack.errors import InputError, quote
from lexpack.vocab.lexicon import Lexicon

_MAP_LINE = re.compile(r"([^ \t]+)[ \t]+([0-9]{1,18})")
_BATCH = 2**16


def trimmed(line: str) -> str:
    """Return the word that a line holds. Blanks around it mean nothing, but a space is a word."""
    return line.strip(" \t") or line


def is_word_map(path: Path) -> bool:
    """Tell from its name whether a file is laid out as GibbsLDA++'s wordmap.txt."""
    return "wordmap" in path.name.lower()


def read_words(path: Path, encoding: str) -> list[str]:
    """Return the lines of a file, without the blank ones that end it."""
    with open_lines(path, encoding) as lines:
        words = [trimmed(line) for chunk in lines for line in chunk.texts()]
    while words and not words[-1]:
        words.pop()
    return words


def looks_like_word_map(lines: list[str]) -> bool:
    """Recognise a count, followed by that many lines of a word and its id."""
    return (
        len(lines) > 1
        and lines[0] == str(len(lines) - 1)
        and all(map(_MAP_LINE.fullmatch, lines[1:]))
    )


def parse_word_map(path: Path, lines: list[str]) -> Lexicon:
    """Return the words of a word map, whose lines come in any order."""
    count, *entries = lines or [""]
    if count != str(len(entries)):
        raise InputError(
            f"{path}, line 1: it gives {quote(count)} words, but {len(entries)} follow. "
            "Fetch it again if it was cut short, or correct that line."
        )
    words = [""] * len(entries)
    for number, line in enumerate(entries, 2):
        match = _MAP_LINE.fullmatch(line)
        if not match or int(match[2]) >= len(words) or words[int(match[2])]:
            raise InputError(
                f"{path}, line {number}: expected a word and an id of its own below {len(words)}, "
                f"but found {quote(line)}."
            )
        words[int(match[2])] = match[1]
    return Lexicon(distinct(words))


def write_words(file: IO[bytes], words: pa.Array, *, as_map: bool) -> None:
    """Write words that each fit a line."""
    if as_map:
        file.write(b"%d\n" % len(words))
    for start in range(0, len(words), _BATCH):
        batch = enumerate(words[start : start + _BATCH].to_pylist(), start)
        lines = (f"{word} {id}\n" if as_map else f"{word}\n" for id, word in batch)
        file.write("".join(lines).encode())
