"""Splitting UTF-8 into tokens, by a table of what each character does."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import Interned
from lexpack.encoding.stretches import Stretch, intern_spans, intern_stretches
from lexpack.runtime.buffers import Array, Ragged, pooled, read_only, string_bytes
from lexpack.runtime.jit import WINDOW, bytes_between, inline, kernel, trailing_zeros
from lexpack.runtime.spans import code_point_at, count_bytes

# A character whose role is 0 joins its neighbours in a word.
_BREAKS, _DROPPED = 1, 2
ALONE = _BREAKS
SEPARATOR = _BREAKS | _DROPPED
MAY_OPEN_LITERAL = 4

LEAST_CHINESE_BYTES = 2**18
_CHINESE_FIRST_BYTES = 0xE3, 0xE9
_ALL_BITS = np.uint64(2**WINDOW - 1)


class Splitter:
    """Splits text by a table of each code point's role, a byte of the flags above.

    Each of `literals`, ASCII strings of under 256 bytes, is one piece wherever it occurs.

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
        if self.roles[ord("中")] & ALONE and _is_much_chinese(texts):
            return intern_stretches(texts, partial(self._intern_around, np.zeros(2**16, np.uint32)))
        return intern_spans(texts, _split_rows, self.rules)

    def _intern_around(self, known: Array, stretch: Stretch) -> None:
        """Intern only the tokens between the characters that earlier stretches have numbered."""
        data, bounds, starts, ends, ids, offsets, interner = stretch
        places = pooled(len(starts), np.int64)
        count = _split_around(data, bounds, *self.rules, known, starts, ends, places, ids, offsets)
        found = interner.add(data, starts[:count], ends[:count])
        _place(data, starts, places, found, self.roles, known, ids)

    def spans(self, texts: Ragged) -> tuple[Array, Array, Array]:
        """Return where each token of some rows of UTF-8 starts and ends, and each row's offset."""
        data, bounds = texts
        room = int(bounds[-1] - bounds[0]) + 1
        starts, ends = np.empty(room, np.int64), np.empty(room, np.int64)
        offsets = np.zeros(len(bounds), np.int64)
        _split_rows(read_only(data), bounds, *self.rules, starts, ends, offsets)
        return starts, ends, offsets


def _is_much_chinese(texts: pa.Array) -> bool:
    """Tell whether texts are long enough to repeat their characters, and begin half in Chinese."""
    data, bounds = string_bytes(texts)
    if bounds[-1] - bounds[0] < LEAST_CHINESE_BYTES:
        return False
    head = data[bounds[0] : bounds[0] + LEAST_CHINESE_BYTES]
    return 3 * count_bytes(head, *_CHINESE_FIRST_BYTES) >= len(head) / 2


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


@kernel
def _split_around(
    data: Array,
    bounds: Array,
    roles: Array,
    joining: Array,
    literals: Array,
    known: Array,
    starts: Array,
    ends: Array,
    places: Array,
    ids: Array,
    offsets: Array,
) -> int:
    """Write the ids of known characters, and the span and place of each token between them.

    If `中` has the id 4, `中ab中` gives the ids [4, _, 4], and the span (3, 5) for the place 1.
    Returns the number of spans.
    """
    count, spans, last = offsets[0], 0, np.uint64(len(known) - 1)
    for row in range(len(bounds) - 1):
        position, end = bounds[row], bounds[row + 1]
        while position < end:
            code, width = code_point_at(data, position)
            if known[min(code, last)]:
                ids[np.uint64(count)] = known[code] - 1
                count, position = count + 1, position + width
                continue
            begin, position = position, position + width
            while position < end:
                code, width = code_point_at(data, position)
                if known[min(code, last)]:
                    break
                position += width
            stop = split_span(data, begin, position, roles, joining, literals, starts, ends, spans)
            while spans < stop:
                places[spans], spans, count = count, spans + 1, count + 1
        offsets[row + 1] = count
    return spans


@kernel
def _place(
    data: Array, starts: Array, places: Array, found: Array, roles: Array, known: Array, ids: Array
) -> None:
    """Put the ids of spans in their places, and note 1 + the id of each new character."""
    for span in range(len(found)):
        ids[places[span]] = found[span]
        code, _ = code_point_at(data, starts[span])
        if 0x80 <= code < len(known) - 1 and roles[code] & SEPARATOR == ALONE:
            known[code] = found[span] + 1
