"""Kernels that check UTF-8 and find the fields of lines."""

import numpy as np

from lexpack.runtime.buffers import Array, read_only
from lexpack.runtime.intrinsics import WINDOW, bytes_between, trailing_zeros
from lexpack.runtime.kernels import inline, kernel


@kernel
def _breaks_utf8(data: Array) -> bool:
    """Judge each byte from the fourth on by the three before it. Without branches it vectorises."""
    broken = False
    for index in range(len(data) - 3):
        third, second, first, byte = data[index], data[index + 1], data[index + 2], data[index + 3]
        is_expected = (first >= 0xC0) | (second >= 0xE0) | (third >= 0xF0)
        broken |= (
            (is_expected != ((byte >= 0x80) & (byte < 0xC0)))
            | (byte >= 0xF5)
            | (byte == 0xC0)
            | (byte == 0xC1)
            | ((first == 0xE0) & (byte < 0xA0))  # overlong
            | ((first == 0xED) & (byte >= 0xA0))  # a surrogate
            | ((first == 0xF0) & (byte < 0x90))  # overlong
            | ((first == 0xF4) & (byte >= 0x90))  # past U+10FFFF
        )
    return broken


def is_utf8(data: Array) -> bool:
    """Tell whether bytes are valid UTF-8, many times faster than decoding them."""
    start, end = bytes(3) + data[:3].tobytes(), bytes(3) + data[-3:].tobytes()
    edges = (start, end[-3:] + bytes(1))
    return not any(_breaks_utf8(np.frombuffer(each, np.uint8)) for each in edges) and not (
        _breaks_utf8(read_only(data))
    )


@inline
def find_either(data: Array, position: int, one: int, other: int) -> int:
    """Return the position of the next byte that is `one` or `other`, or the end."""
    while position < len(data):
        found = bytes_between(data, position, one, one) | bytes_between(
            data, position, other, other
        )
        if found:
            return position + trailing_zeros(found)  # type: ignore[no-any-return]
        position += WINDOW
    return len(data)


@kernel
def _find_fields(
    data: Array, separator: int, cut_last: bool, bounds: Array, counts: Array, lines: Array
) -> int:
    width = bounds.shape[0] - 1
    rows = start = 0
    for line in range(len(lines)):
        count, stop = 1, start - 1
        while True:
            stop = find_either(data, stop + 1, 10, separator)
            if stop == len(data) or data[stop] == 10:
                break
            if count < width or cut_last:
                bounds[count if count < width else width - 1, rows] = stop + 1
            count += 1
        first, last = start, stop
        while last > start and data[last - 1] == 13:
            last -= 1
        while first < last and (data[first] == 32 or data[first] == 9):
            first += 1
        if first < last:
            bounds[0, rows], bounds[width, rows] = start, last + 1
            counts[rows], lines[rows] = count, line
            rows += 1
        start = stop + 1
    return rows


def find_fields(
    data: Array, separator: str, width: int, *, cut_last: bool = False
) -> tuple[Array, Array, Array]:
    """Cut each line that is not blank into `width` fields.

    Surplus separators stay in the last field or, with `cut_last`, in the one before it.

    Returns:
        `bounds`, where field `f` of row `r` is `data[bounds[f, r] : bounds[f + 1, r] - 1]` if the
        row has all its fields; how many fields each row has; and each row's line, from 0.
    """
    most = int(np.count_nonzero(data == 10)) + 1
    bounds = np.empty((width + 1, most), np.int64)
    counts, lines = np.empty((2, most), np.int32)
    rows = _find_fields(
        read_only(data), ord(separator), cut_last and width > 1, bounds, counts, lines
    )
    return bounds[:, :rows], counts[:rows], lines[:rows]


def spell(data: Array, starts: Array, stops: Array, word: bytes) -> Array:
    """Tell which spans of `data` are exactly `word`."""
    rows = np.flatnonzero(stops - starts == len(word))
    for place, byte in enumerate(word):
        rows = rows[data[starts[rows] + place] == byte]
    matches = np.zeros(len(starts), bool)
    matches[rows] = True
    return matches
