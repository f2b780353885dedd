"""Telling how a vector file is laid out, from its first bytes."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from lexpack.errors import InputError, quote

MAX_WIDTH = 65_536

_HEADER = re.compile(rb"\s*(\d{1,18})(?:[ \t]+(\d{1,18}))?[ \t\r]*(?:\n|\Z)")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")
_FASTTEXT_MODEL = (793_712_314).to_bytes(4, "little")
_SAMPLED_LINES = 20


@dataclass(frozen=True)
class Layout:
    """What the rows of one file look like.

    Attributes:
        width: how many numbers a vector has.
        rows: how many rows the header promises, or None without one.
        is_binary: whether a vector is little-endian float32 rather than decimal text.
        start: the position of the first byte after the header.
    """

    width: int
    rows: int | None
    is_binary: bool
    start: int


def detect_layout(path: Path, head: bytes) -> Layout:
    """Recognise the layout of the file that starts with `head`. Its name plays no part."""
    if head.startswith(_FASTTEXT_MODEL):
        raise InputError(f"{path} is a fastText model. Give the .vec file that comes with it.")
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    rows = width = None
    if header := _HEADER.match(head, start):
        start, rows = header.end(), int(header[1])
        width = int(header[2]) if header[2] else None
    lines = [line for line in head[start:].split(b"\n", _SAMPLED_LINES)[:-1] if line.strip()]
    lines = lines or [head[start:]]
    # A binary row may end in one number by chance, but hardly in two.
    widths = [count for count in map(_trailing_numbers, lines) if count >= min(width or 1, 2)]
    looks_decimal = 2 * len(widths) >= len(lines)
    if width is not None:
        is_binary = not looks_decimal and not _is_plain_text(head[start : start + 4096])
    elif looks_decimal:
        # The commonest, since a word may itself end in a space and a number.
        is_binary, width = False, Counter(widths).most_common(1)[0][0]
    else:
        raise InputError(
            f"{path} does not hold word vectors: it starts with {quote(head[:40])}. Give a "
            "word2vec file (UTF-8 text or binary), a GloVe file or a fastText .vec file."
        )
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"{path} has vectors {width:,} wide; lexpack reads 1 to {MAX_WIDTH:,}.")
    return Layout(width, rows, is_binary, start)


def _is_plain_text(sample: bytes) -> bool:
    text, _ = codecs.utf_8_decode(sample, "replace")  # This leaves out a character cut in two.
    return not _NOT_TEXT.search(text)


def _trailing_numbers(line: bytes) -> int:
    fields = filter(None, line.rstrip().split(b" ")[:0:-1])
    return sum(1 for _ in takewhile(is_number, fields))


def is_number(field: bytes) -> bool:
    """Tell whether Python's `float` reads `field`."""
    try:
        float(field)
    except ValueError:
        return False
    return True
