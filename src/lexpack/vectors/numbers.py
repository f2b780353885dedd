"""Turning the rows that are wanted into float32.

A decimal becomes the nearest float64 and then the nearest float32, as in gensim and NumPy. The
kernel works in float64 with a small known error, and keeps a result only where that error cannot
change it. Python's `float` decides the rest, about two numbers in a million.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import inline, kernel, load_word, trailing_zeros
from lexpack.vectors.file import VectorFile, VectorRows, is_number

_SPACE, _PLUS, _MINUS, _POINT, _E = b" +-.e"
_MAX_EXPONENT = 64
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-64, 65)])
# With at most _MAX_DIGITS, a value has been rounded under 64 times, by 2**-53 of itself each time.
_MAX_DIGITS = 64
_ERROR = 2.0**-44


def fill_rows(file: VectorFile, block: VectorRows, rows: Array, ids: Array, matrix: Array) -> None:
    """Write the vectors of some rows of `block`, all of the right width, to `matrix[ids]`."""
    starts, ends = block.rows.word_ends[rows], block.rows.ends[rows]
    if file.layout.is_binary:
        vectors = sliding_window_view(block.data, 4 * file.layout.width)[starts + 1].view("<f4")
        matrix[ids] = vectors
        settled = np.isfinite(vectors).all(axis=1)
    else:
        settled = np.empty(len(rows), np.bool_)
        _parse_rows(block.data, starts, ends, ids, matrix, settled)
    for index in np.flatnonzero(~settled):
        place = f"{file.place(block.rows.lines[rows[index]])}: {quote(block.word(rows[index]))}"
        if not file.layout.is_binary:
            text = block.data[starts[index] : ends[index]].tobytes()
            with np.errstate(over="ignore"):
                matrix[ids[index]] = _parse_exactly(place, text)
        if not np.isfinite(matrix[ids[index]]).all():
            raise InputError(
                f"{place} has a value that is not finite in float32, and would spoil training. "
                "Correct or delete that row."
            )


def _parse_exactly(place: str, text: bytes) -> Array:
    fields = list(filter(None, text.split(b" ")))
    for field in fields:
        if not is_number(field):
            shown = quote(field.decode(errors="replace"))
            raise InputError(
                f"{place} has {shown} in place of a number. Correct or delete that row."
            )
    return np.array(list(map(float, fields)))


@inline
def _leading_digits(word: Any) -> tuple[int, int]:
    """Return how many of the 8 bytes of `word` are digits before any other, and their value."""
    digits = word ^ np.uint64(0x3030303030303030)
    # The high bit marks a byte over 9. A carry can only disturb bytes after the first such.
    others = (digits + np.uint64(0x7676767676767676) | digits) & np.uint64(0x8080808080808080)
    count = trailing_zeros(others) >> 3
    if count == 0:
        return 0, 0
    digits <<= np.uint64(64 - 8 * count)
    digits = digits * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    digits = digits * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return count, np.int64(digits * np.uint64(10_000 << 32 | 1) >> np.uint64(32))  # type: ignore[return-value]


@inline
def _append_digits(data: Array, position: int, value: float) -> tuple[int, float]:
    count = 8
    while count == 8:
        count, digits = _leading_digits(load_word(data, position))
        value = value * _POWERS_OF_TEN[np.uint64(_MAX_EXPONENT + count)] + digits
        position += count
    return position, value


@inline
def _parse_number(data: Array, position: int) -> tuple[int, float]:
    """Return the end and the rough value of the decimal at `position`; NaN if it is unusual."""
    is_negative = data[np.uint64(position)] == _MINUS
    first = position = position + is_negative
    value = float(np.uint8(data[np.uint64(position)] - 48))
    if value <= 9 and data[np.uint64(position + 1)] == _POINT:
        position += 1  # Nearly always so, and a predicted branch lets the fraction start early.
    else:
        position, value = _append_digits(data, position, 0.0)
    digits, exponent = position - first, 0
    if data[np.uint64(position)] == _POINT:
        first = position + 1
        position, value = _append_digits(data, first, value)
        exponent = first - position
        digits -= exponent
    if data[np.uint64(position)] | 32 == _E:
        sign = data[position + 1]
        position += 2 if sign in (_PLUS, _MINUS) else 1
        count, power = _leading_digits(load_word(data, position))
        if count == 0:
            return position, np.nan
        position += count
        exponent += -power if sign == _MINUS else power
    if not 0 < digits <= _MAX_DIGITS or abs(exponent) > _MAX_EXPONENT:
        return position, np.nan
    value *= _POWERS_OF_TEN[np.uint64(_MAX_EXPONENT + exponent)]
    return position, value * (1 - 2 * is_negative)


@kernel
def _parse_rows(
    data: Array, starts: Array, ends: Array, ids: Array, matrix: Array, settled: Array
) -> None:
    """Parse each span into its row, and mark it settled if every value is certain and finite.

    A span holds as many fields as the matrix is wide, each after a space, and whitespace follows
    it. No number runs past whitespace, so no read leaves `data`.

    For example, ` 0.5 -2e1` gives [0.5, -20].
    """
    for row in range(len(ids)):
        position, is_settled = starts[row], True
        for column in range(matrix.shape[1]):
            if data[np.uint64(position)] != _SPACE:
                is_settled = False
                break
            position += 1
            while data[np.uint64(position)] == _SPACE:
                position += 1
            position, value = _parse_number(data, position)
            low, high = np.float32(value * (1 - _ERROR)), np.float32(value * (1 + _ERROR))
            is_settled &= low - high == 0  # False for NaN and for infinity too.
            matrix[np.uint64(ids[row]), np.uint64(column)] = low
        settled[row] = is_settled and position == ends[row]
