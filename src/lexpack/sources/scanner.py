"""Kernels that check UTF-8, find the fields of lines, and find given words among cells."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.runtime.buffers import Array, pooled, read_only, string_bytes, strings_of
from lexpack.runtime.jit import WINDOW, bytes_between, inline, kernel, trailing_zeros
from lexpack.runtime.spans import count_bytes

NOT_UTF8, INNER_MARK, LONE_RETURN = 1, 2, 4
_ONE = np.uint64(1)
_SLOTS = 2**16


@kernel
def _inspect(data: Array) -> int:
    r"""Judge each byte from the fourth on by the three before it.

    So `abc\xff` gives `NOT_UTF8`, and `ab\rc` gives `LONE_RETURN`. It has no branches, so it is
    vectorised and its speed is bound by memory bandwidth.
    """
    is_broken = has_mark = has_return = False
    for index in range(len(data) - 3):
        third, second, first, byte = data[index], data[index + 1], data[index + 2], data[index + 3]
        is_expected = (first >= 0xC0) | (second >= 0xE0) | (third >= 0xF0)
        is_broken |= (
            (is_expected != ((byte >= 0x80) & (byte < 0xC0)))
            | (byte >= 0xF5)
            | (byte == 0xC0)
            | (byte == 0xC1)
            | ((first == 0xE0) & (byte < 0xA0))  # overlong
            | ((first == 0xED) & (byte >= 0xA0))  # a surrogate
            | ((first == 0xF0) & (byte < 0x90))  # overlong
            | ((first == 0xF4) & (byte >= 0x90))  # past U+10FFFF
        )
        has_mark |= (third == 10) & (second == 0xEF) & (first == 0xBB) & (byte == 0xBF)
        has_return |= (first == 13) & (byte != 10) & (byte != 13)
    return NOT_UTF8 * is_broken + INNER_MARK * has_mark + LONE_RETURN * has_return


def inspect(data: Array) -> int:
    """Return flags for what whole lines hold, many times faster than decoding them.

    `NOT_UTF8` is for invalid bytes, `INNER_MARK` for a byte-order mark that starts a line, and
    `LONE_RETURN` for a carriage return in the middle of a line.
    """
    start, end = b"\0\0\n" + data[:3].tobytes(), (bytes(3) + data[-3:].tobytes())[-3:] + b"\n"
    found = _inspect(read_only(data))
    return found | _inspect(np.frombuffer(start, np.uint8)) | _inspect(np.frombuffer(end, np.uint8))


def is_utf8(data: Array) -> bool:
    return not inspect(data) & NOT_UTF8


@inline
def next_of(data: Array, position: int, marks: tuple[Any, ...]) -> int:
    """Return the position of the next byte that is one of `marks`, or the end."""
    while position < len(data):
        found = np.uint64(0)
        for mark in marks:
            found |= bytes_between(data, position, mark, mark)
        if found:
            return position + trailing_zeros(found)  # type: ignore[no-any-return]
        position += WINDOW
    return len(data)


@inline
def stands_at(data: Array, position: int, word: Array) -> bool:
    """Tell whether the rest of `word` follows its first byte, which is at `position`."""
    for place in range(1, len(word)):
        if position + place >= len(data) or data[position + place] != word[place]:
            return False
    return True


@kernel
def _find_fields(
    data: Array, separator: Array, split_last: bool, bounds: Array, counts: Array, lines: Array
) -> int:
    """Do the work of `find_fields`, and return the number of rows.

    The line `a,b` gives the bounds 0, 2 and 4. It searches 64 bytes at a time, so its speed is
    bound by the number of fields.
    """
    width, gap, mark = bounds.shape[0] - 1, len(separator), np.int64(separator[0])
    rows = start = 0
    for line in range(len(lines)):
        count, stop = 1, start
        while True:
            stop = next_of(data, stop, (10, mark))
            if stop == len(data) or data[stop] == 10:
                break
            if gap > 1 and not stands_at(data, stop, separator):
                stop += 1
                continue
            stop += gap
            if count < width or split_last:
                bounds[count if count < width else width - 1, rows] = stop
            count += 1
        first, last = start, stop
        while last > start and data[last - 1] == 13:
            last -= 1
        while first < last and (data[first] == 32 or data[first] == 9):
            first += 1
        if first < last and last - start > (count - 1) * gap:
            bounds[0, rows], bounds[width, rows] = start, last + gap
            counts[rows], lines[rows] = count, line
            rows += 1
        start = stop + 1
    return rows


def find_fields(
    data: Array, separator: str, width: int, *, split_last: bool = False
) -> tuple[Array, Array, Array]:
    """Split each line into `width` fields, leaving out lines of spaces or separators alone.

    Surplus separators stay in the last field or, with `split_last`, in the one before it.

    Returns:
        `bounds`, where field `f` of row `r` runs from `bounds[f, r]` to one separator before
        `bounds[f + 1, r]` if the row has all its fields; how many fields each row has; and each
        row's line, from 0. For `a,b` and a comma, these are `[[0], [2], [4]]`, `[2]` and `[0]`.
    """
    most = count_bytes(data, 10) + 1
    bounds = pooled((width + 1) * most, np.int64).reshape(-1, most)
    counts, lines = pooled(2 * most, np.int32).reshape(2, most)
    marks = np.frombuffer(separator.encode(), np.uint8)
    rows = _find_fields(read_only(data), marks, split_last and width > 1, bounds, counts, lines)
    return bounds[:, :rows], counts[:rows], lines[:rows]


@kernel
def _use_slots(data: Array, offsets: Array, slots: Array, marks: Array, is_adding: bool) -> None:
    """Mark the strings whose slot is set or, with `is_adding`, set each one's slot.

    The slot is a hash of the length and three bytes, which ignores ASCII case and outer spaces.
    Once `text` is added, ` Text` is marked and `news` is not.
    """
    for row in range(len(marks)):
        start, stop, state = np.uint64(offsets[row]), np.uint64(offsets[row + 1]), 0
        while start < stop and data[start] <= 32:
            start += _ONE
        while start < stop and data[stop - _ONE] <= 32:
            stop -= _ONE
        if start < stop:
            state = np.int64(stop - start) * 131 + (data[start] | 32)
            state = state * 131 + (data[(start + stop) >> _ONE] | 32)
            state = state * 131 + (data[stop - _ONE] | 32)
        slot = np.uint64(state & (_SLOTS - 1))
        if is_adding:
            slots[slot] = True
        marks[row] = slots[slot]


@lru_cache(maxsize=32)
def _slots_of(words: frozenset[str]) -> Array:
    slots = np.zeros(_SLOTS, bool)
    _use_slots(*string_bytes(strings_of(words)), slots, np.empty(len(words), bool), True)
    return slots


def may_be_among(strings: pa.Array, words: frozenset[str]) -> Array:
    """Tell which strings could be one of some words, apart from ASCII case and outer spaces.

    This is a hash filter that makes no Python object for a row. Check the few rows that it marks.
    """
    marks = np.empty(len(strings), bool)
    _use_slots(*string_bytes(strings), _slots_of(words), marks, False)
    return marks
