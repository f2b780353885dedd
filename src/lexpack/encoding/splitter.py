"""Splitting UTF-8 into tokens: by a table of what each character does, or into code points."""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import Interned, compact
from lexpack.runtime.buffers import Array, Ragged, pooled, read_only, string_bytes
from lexpack.runtime.interner import Interner
from lexpack.runtime.jit import WINDOW, bytes_between, inline, kernel, trailing_zeros
from lexpack.runtime.spans import CODE_POINTS, code_point_at, count_bytes, gather

# A character whose role is 0 joins its neighbours in a word.
_BREAKS, _DROPPED = 1, 2
ALONE = _BREAKS
SEPARATOR = _BREAKS | _DROPPED
MAY_OPEN_LITERAL = 4

# Text is split and interned this many bytes at a time, so that the spans stay in the cache.
_STRETCH = 2**17
# Distinct words grow as about this power of a text's length.
_HEAPS_EXPONENT = 0.8
_ALL_BITS = np.uint64(2**WINDOW - 1)

_MOST_TYPES = 2**16 - 1


class Splitter:
    """Splits text by a table of each code point's role, a byte of the flags above.

    Each of `literals`, strings of under 256 bytes, is one piece wherever it occurs.

    Attributes:
        rules: the arrays that `split_span` takes.
    """

    def __init__(self, roles: Array, literals: Iterable[str] = ()) -> None:
        self.roles = roles
        ordered = sorted(map(str.encode, literals), key=len, reverse=True)
        packed = b"".join(bytes([len(each)]) + each for each in ordered)
        joining = byte_ranges(roles[:128] & _BREAKS == 0)
        self.rules = roles, joining, np.frombuffer(packed, np.uint8)

    def split(self, texts: pa.Array) -> Interned:
        """Tokenize and intern an Arrow array of valid strings, in one pass over its bytes."""
        return intern_spans(texts, _split_rows, self.rules)

    def spans(self, texts: Ragged) -> tuple[Array, Array, Array]:
        """Return where each token of some rows of UTF-8 starts and ends, and each row's offset."""
        data, bounds = texts
        room = int(bounds[-1] - bounds[0]) + 1
        starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
        offsets = np.zeros(len(bounds), np.int64)
        _split_rows(read_only(data), bounds, *self.rules, starts, ends, offsets)
        return starts, ends, offsets


def intern_spans(
    texts: pa.Array, split_rows: Callable[..., None], rules: Iterable[Any]
) -> Interned:
    """Intern the spans that a kernel such as `_split_rows` finds, given its `rules`."""
    data, bounds = string_bytes(texts)
    marks = np.searchsorted(bounds, np.arange(bounds[0], bounds[-1], _STRETCH))
    rows = sorted({0, *marks.tolist(), len(texts)})
    longest = int(np.diff(bounds[rows]).max(initial=0))
    starts, ends = pooled(2 * longest + 2, np.int64).reshape(2, -1)
    ids = pooled(int(bounds[-1] - bounds[0]), np.uint32)
    offsets = np.zeros(len(bounds), np.int64)
    interner = Interner(min(len(ids) // 2, 2**14))
    for first, last in pairwise(rows):
        stretch = slice(first, last + 1)
        split_rows(data, bounds[stretch], *rules, starts, ends, offsets[stretch])
        out = ids[offsets[first] : offsets[last]]
        interner.add(data, starts[: len(out)], ends[: len(out)], out)
        if first == 0:
            interner.reserve(int(len(interner) * (len(rows) - 1) ** _HEAPS_EXPONENT))
    return Interned(compact(ids[: offsets[-1]], len(interner)), offsets, interner.strings())


def byte_ranges(is_chosen: Array) -> Array:
    """Return the first and last byte of the three longest runs in a mask of the ASCII bytes."""
    runs = re.finditer(b"\1+", is_chosen.tobytes())
    longest = sorted(runs, key=lambda run: -len(run[0]))[:3]
    ranges = [(run.start(), run.end() - 1) for run in longest] + [(0xFF, 0xFF)] * 3
    return np.array(ranges[:3], np.uint8).ravel()


@inline
def in_ranges(data: Any, base: int, ranges: Any) -> Any:
    """Return a bit for each byte of the window at `base` that is in one of `byte_ranges`."""
    bits = np.uint64(0)
    for run in range(0, 6, 2):
        bits |= bytes_between(data, base, ranges[run], ranges[run + 1])
    return bits


@inline
def within(base: int, end: int) -> Any:
    """Return a bit for each byte of the window at `base` that is before `end`."""
    return _ALL_BITS >> np.uint64(max(base + WINDOW - end, 0))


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
def split_span(
    data: Any,
    begin: int,
    end: int,
    roles: Any,
    joining: Any,
    literals: Any,
    starts: Any,
    ends: Any,
    count: int,
) -> int:
    """Append the tokens of `data[begin:end]` to the `count` spans so far; return the new count.

    Vector comparisons skip letters and continuation bytes. A span is written before it is known to
    be a token, because that branch would be mispredicted. So the arrays need one spare place.
    """
    word = begin
    for base in range(begin, end, WINDOW):
        passed = bytes_between(data, base, 0x80, 0xBF) | in_ranges(data, base, joining)
        left = ~passed & within(base, end)
        while left:
            position = base + trailing_zeros(left)
            left &= left - np.uint64(1)
            code, width = code_point_at(data, position)
            role = roles[code]
            if not role & _BREAKS or position < word:
                continue
            if role & MAY_OPEN_LITERAL:
                width = max(width, _literal_width(data, position, end, literals))
            starts[np.uint64(count)], ends[np.uint64(count)] = word, position
            count += word < position
            word = position + width
            starts[np.uint64(count)], ends[np.uint64(count)] = position, word
            count += not role & _DROPPED
    starts[np.uint64(count)], ends[np.uint64(count)] = word, end
    return count + (word < end)


@kernel
def _split_rows(
    data: Array,
    bounds: Array,
    roles: Array,
    joining: Array,
    literals: Array,
    starts: Array,
    ends: Array,
    offsets: Array,
) -> None:
    """Write the span of every token, and the offsets of each row's tokens.

    With the `basic` rules, `Hi, you` gives the spans (0, 2), (2, 3) and (4, 7). Its speed is bound
    by the characters that are not ASCII letters or digits, since each of those is decoded.
    """
    count = 0
    for row in range(len(bounds) - 1):
        begin, end = bounds[row], bounds[row + 1]
        count = split_span(data, begin, end, roles, joining, literals, starts, ends, count)
        offsets[row + 1] = offsets[0] + count


def split_code_points(texts: pa.Array) -> Interned | None:
    """Tokenize valid strings, or return None if 16 bits cannot number their code points."""
    data, bounds = string_bytes(texts)
    text = data[bounds[0] : bounds[-1]]
    size = len(text) - count_bytes(text, 0x80, 0xBF)
    ids, offsets = pooled(size, np.uint16), pooled(len(bounds), np.int64)
    starts, ends = np.empty((2, min(size, _MOST_TYPES)), np.int64)
    is_basic_plane = text.max(initial=0) < 0xF0
    known = np.zeros(2**16 if is_basic_plane else CODE_POINTS, np.uint16)
    types = _number(data, bounds, known, ids, offsets, starts, ends)
    if types < 0:
        return None
    return Interned(ids, offsets, gather(data, starts[:types], ends[:types]))


@kernel
def _number(
    data: Array, bounds: Array, known: Array, ids: Array, offsets: Array, starts: Array, ends: Array
) -> int:
    """Number code points by first appearance. Return how many are distinct, or -1 if too many.

    The text `aba` gives the ids [0, 1, 0]. `known` has 1 + the id of each code point that was seen.
    Its speed is bound by decoding UTF-8.
    """
    offsets[0] = count = types = 0
    for row in range(len(bounds) - 1):
        position, end = bounds[row], bounds[row + 1]
        while position < end:
            code, width = code_point_at(data, position)
            if not known[code]:
                if types == len(starts):
                    return -1
                starts[types], ends[types] = position, position + width
                types += 1
                known[code] = types
            ids[np.uint64(count)] = known[code] - 1
            count += 1
            position += width
        offsets[row + 1] = count
    return types
