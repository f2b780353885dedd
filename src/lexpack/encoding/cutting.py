"""Cutting UTF-8 into pieces, by a table of what each character does."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.encoding.characters import decode
from lexpack.encoding.interning import Interner
from lexpack.encoding.pieces import Pieces, compact
from lexpack.runtime.buffers import Array, read_only, string_bytes
from lexpack.runtime.kernels import inline, kernel

# A character whose role is 0 joins its neighbours in a word.
_BREAKS, _DROPPED = 1, 2
ALONE = _BREAKS
SEPARATOR = _BREAKS | _DROPPED
MAY_OPEN_LITERAL = 4

# Text is cut and interned this many bytes at a time, so that the spans stay in the cache.
_STRETCH = 2**17


class Cutter(NamedTuple):
    """Where to cut.

    Attributes:
        roles: a byte of the flags above for each code point.
        literals: strings that are one piece wherever they occur, from `pack_literals`.
    """

    roles: Array
    literals: Array = read_only(np.zeros(0, np.uint8))

    def cut(self, texts: pa.Array) -> Pieces:
        """Cut and intern an Arrow array of valid strings, in one pass over its bytes."""
        data, bounds = string_bytes(texts)
        marks = np.searchsorted(bounds, np.arange(bounds[0], bounds[-1], _STRETCH))
        rows = sorted({0, *marks.tolist(), len(texts)})
        starts, ends = np.empty((2, np.diff(bounds[rows]).max(initial=0) + 1), np.int64)
        ids = np.empty(bounds[-1] - bounds[0], np.uint32)
        offsets = np.zeros(len(bounds), np.int64)
        interner = Interner(min(len(ids), 2**13))
        for first, last in pairwise(rows):
            stretch = slice(first, last + 1)
            _cut_rows(data, bounds[stretch], *self, starts, ends, offsets[stretch])
            out = ids[offsets[first] : offsets[last]]
            interner.add(data, starts[: len(out)], ends[: len(out)], out)
        return Pieces(compact(ids[: offsets[-1]], len(interner)), offsets, interner.strings())


def pack_literals(literals: Iterable[str]) -> Array:
    """Lay out strings of under 256 bytes, longest first, each after a byte that is its length."""
    ordered = sorted(map(str.encode, literals), key=len, reverse=True)
    return np.frombuffer(b"".join(bytes([len(each)]) + each for each in ordered), np.uint8)


@inline
def _literal_width(data: Any, position: int, end: int, literals: Any) -> int:
    entry = 0
    while entry < len(literals):
        width: Any = np.int64(literals[entry])
        same = 0
        while (
            same < min(width, end - position)
            and data[position + same] == literals[entry + 1 + same]
        ):
            same += 1
        if same == width:
            return same
        entry += 1 + width
    return 0


@inline
def cut_span(
    data: Any,
    position: int,
    end: int,
    roles: Any,
    literals: Any,
    starts: Any,
    ends: Any,
    count: int,
) -> int:
    """Append the pieces of `data[position:end]` to the `count` spans so far; return the new count.

    It writes at every character and only then decides whether to move on, because a branch at each
    word's end is mispredicted. So `starts` and `ends` need one spare place.
    """
    opened = closed = count
    previous = SEPARATOR
    while position < end:
        code, width = decode(data, position)
        role = roles[code]
        if role & MAY_OPEN_LITERAL:
            width = max(width, _literal_width(data, position, end, literals))
        boundary = (role | previous) & _BREAKS
        starts[np.uint64(opened)] = position
        ends[np.uint64(closed)] = position
        opened += boundary & ~(role >> 1)
        closed += boundary & ~(previous >> 1)
        previous = role
        position += width
    ends[np.uint64(closed)] = end
    return opened


@kernel
def _cut_rows(
    data: Array,
    bounds: Array,
    roles: Array,
    literals: Array,
    starts: Array,
    ends: Array,
    offsets: Array,
) -> None:
    count = 0
    for row in range(len(bounds) - 1):
        count = cut_span(data, bounds[row], bounds[row + 1], roles, literals, starts, ends, count)
        offsets[row + 1] = offsets[0] + count
