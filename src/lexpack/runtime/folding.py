"""Folding away the differences between spellings of one text: case, width and composition.

A code point folds to its compatibility decomposition (NFKD), with case folded, cut to three code
points. Whitespace becomes a plain space, and invisible characters are dropped. Only characters that
are newer than a Python's Unicode tables can fold differently under another Python.

Stored models depend on this, so it is part of their format.
"""

import unicodedata
from collections.abc import Callable

import numpy as np

from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.jit import kernel
from lexpack.runtime.spans import CODE_POINTS, append_code_point, code_point_at

# An entry of the table holds up to three code points, first to last from its low bits.
CODE_BITS = np.uint64(21)
CODE_MASK = np.uint64(2**21 - 1)
IS_KNOWN = np.uint64(2**63)

GROWTH = 3  # The most bytes that one byte can become.
_INVISIBLE = ("Zs", "Zl", "Zp", "Cc", "Cf")
_PAGE = 256
FOLDS = np.zeros(CODE_POINTS, np.uint64)


def fold(texts: Ragged) -> Ragged:
    """Fold rows of valid UTF-8."""
    data, offsets = texts
    out = np.empty(GROWTH * (offsets[-1] - offsets[0]), np.uint8)
    ends = np.zeros(len(offsets), np.int64)
    with_table(texts, lambda table: fold_rows(data, offsets, table, out, ends))
    return Ragged(out[: ends[-1]], ends)


def with_table(texts: Ragged, attempt: Callable[[Array], bool]) -> None:
    """Run a kernel that reads the table, and that returns False when it meets an entry of 0.

    Filling the whole table would take seconds, so only the parts that texts need are filled.
    """
    if attempt(FOLDS):
        return
    is_needed = np.zeros(CODE_POINTS // _PAGE, np.bool_)
    _mark_pages(texts.values, texts.offsets[0], texts.offsets[-1], FOLDS, is_needed)
    for first in (np.flatnonzero(is_needed) * _PAGE).tolist():
        codes = np.arange(first, first + _PAGE, dtype=np.uint64)
        page = "".join(map(chr, codes.tolist()))
        if not (page.isprintable() and _decomposed(page) == page):
            codes[:] = list(map(_entry, page))
        FOLDS[first : first + _PAGE] = codes | IS_KNOWN
    attempt(FOLDS)


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())


def _entry(character: str) -> int:
    if character.isspace():
        return ord(" ")
    kept = [each for each in _decomposed(character) if unicodedata.category(each) not in _INVISIBLE]
    return sum(ord(each) << int(CODE_BITS) * at for at, each in enumerate(kept[:3]))


@kernel
def _mark_pages(data: Array, position: int, end: int, table: Array, is_needed: Array) -> None:
    """Mark the pages that lack a code point of the text. In an empty table, `a` marks page 0."""
    while position < end:
        code, width = code_point_at(data, position)
        is_needed[code // np.uint64(_PAGE)] |= table[code] == 0
        position += width


@kernel
def fold_rows(data: Array, offsets: Array, table: Array, out: Array, ends: Array) -> bool:
    """Fold each row: `Ｃé` gives `ce` and a combining accent."""
    used = 0
    for row in range(len(offsets) - 1):
        position = offsets[row]
        while position < offsets[row + 1]:
            code, width = code_point_at(data, position)
            position += width
            if not table[code]:
                return False
            codes = table[code] & ~IS_KNOWN
            while codes:
                used = append_code_point(np.int64(codes & CODE_MASK), out, used)  # type: ignore[arg-type]
                codes >>= CODE_BITS
        ends[row + 1] = used
    return True
