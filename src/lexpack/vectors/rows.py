"""Kernels that find the rows in a block of a vector file, without reading their numbers."""

from typing import NamedTuple

import numpy as np

from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import bytes_between, inline, kernel, trailing_zeros
from lexpack.runtime.spans import count_bits

_SPACE, _LF, _CR, _TAB = b" \n\r\t"
_ZERO, _NINE, _PLUS, _MINUS, _POINT, _E = b"09+-.e"


class RowSpans(NamedTuple):
    """Where each row lies in its block.

    Attributes:
        starts: the first byte of the word.
        word_ends: the end of the word, which is all that comes before the vector.
        ends: the end of the vector.
        surplus: how many more fields there are than one word and a vector; negative for fewer.
        stem_ends: where a word that goes on with numbers alone, as in `route 66`, has its first
            space, since that may be a row too wide. Elsewhere, the end of the word.
        lines: the line number, or in a binary file the row number.
    """

    starts: Array
    word_ends: Array
    ends: Array
    surplus: Array
    stem_ends: Array
    lines: Array


@inline
def _scan_line(data: Array, position: int) -> tuple[int, int]:
    """Return where the line ends, or -1 if it does not, and how many runs of spaces it holds."""
    one, carried, gaps = np.uint64(1), np.uint64(0), 0
    while position < len(data):
        spaces = bytes_between(data, position, _SPACE, _SPACE)
        line_ends = bytes_between(data, position, _LF, _LF)
        openers = spaces & ~(spaces << one | carried)
        if line_ends:
            gaps += count_bits(openers & (line_ends ^ (line_ends - one)))
            return position + trailing_zeros(line_ends), gaps
        gaps += count_bits(openers)
        carried = spaces >> np.uint64(63)
        position += 64
    return -1, gaps


@inline
def _opens_gap(data: Array, start: int, position: int) -> bool:
    return data[position] == _SPACE and (position == start or data[position - 1] != _SPACE)


@inline
def _measure_word(data: Array, start: int, end: int, surplus: int) -> tuple[int, int]:
    """Return the ends of the word and of its stem, where the word holds `surplus` gaps."""
    position, gaps, stem_end, is_numeric = start, 0, end, True
    while position < end:
        byte = data[position]
        if _opens_gap(data, start, position):
            stem_end = min(stem_end, position)
            gaps += 1
            if gaps > surplus:
                break
        elif gaps and byte != _SPACE and not _ZERO <= byte <= _NINE:
            is_numeric &= byte in (_PLUS, _MINUS, _POINT) or byte | 32 == _E
        position += 1
    if position == start:  # A word of spaces keeps all but the one that separates.
        while position + 1 < end and data[position + 1] == _SPACE:
            position += 1
        return position, position
    is_numeric &= _ZERO <= data[position - 1] <= _NINE
    return position, stem_end if is_numeric else position


@kernel
def split_text(
    data: Array, position: int, line: int, width: int, rows: RowSpans
) -> tuple[int, int, int]:
    r"""Fill `rows` with whole lines. Return how many, and the position and line that come next.

    At width 2, `cat 1 2\n` has the start 0, the word end 3, the end 7 and the surplus 0. It reads
    64 bytes at a time, so its speed is bound by memory bandwidth.
    """
    count = 0
    while count < len(rows.starts):
        start = position
        end, gaps = _scan_line(data, start)
        if end < 0:
            break
        position = end + 1
        while end > start and data[end - 1] in (_SPACE, _CR, _TAB):
            end -= 1
            gaps -= _opens_gap(data, start, end)
        if end > start:
            word_end, stem_end = _measure_word(data, start, end, gaps - width)
            rows.starts[count], rows.word_ends[count], rows.ends[count] = start, word_end, end
            rows.surplus[count], rows.stem_ends[count] = gaps - width, stem_end
            rows.lines[count] = line
            count += 1
        line += 1
    return count, position, line


@kernel
def split_binary(
    data: Array, position: int, line: int, width: int, rows: RowSpans
) -> tuple[int, int, int]:
    """Like `split_text`, for rows of a word, a space, `width` float32 and perhaps a newline.

    At width 2, `cat ` and 8 bytes have the start 0, the word end 3 and the end 12.
    """
    count = 0
    while count < len(rows.starts):
        while position < len(data) and data[position] == _LF:
            position += 1
        word_end = position
        while word_end < len(data) and data[word_end] != _SPACE:
            word_end += 1
        end = word_end + 1 + 4 * width
        if end > len(data):
            break
        rows.starts[count], rows.word_ends[count], rows.ends[count] = position, word_end, end
        rows.surplus[count], rows.stem_ends[count], rows.lines[count] = 0, word_end, line
        count, position, line = count + 1, end, line + 1
    return count, position, line
