"""Dividing a JSON array of objects between its items, without parsing them."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import inline, kernel
from lexpack.sources.chunks import Chunk, TextFile
from lexpack.sources.scanner import next_of

_CUT_SHORT, _CLOSED, _IRREGULAR = 0, 1, 2
_MOST_ITEM_BYTES = 2**22
_QUOTE, _BACKSLASH, _COMMA, _OPEN, _CLOSE, _END = b'"\\,{}]'


@inline
def _after_spaces(data: Array, position: int) -> int:
    while position < len(data) and np.int64(data[position]) in (32, 10, 13, 9):
        position += 1
    return position


@inline
def _closing_quote(data: Array, position: int) -> int:
    """Return where the string ends whose opening quote is at `position`."""
    while True:
        position = before = next_of(data, position + 1, (_QUOTE,))
        while data[before - 1] == _BACKSLASH:
            before -= 1
        if position == len(data) or (position - before) % 2 == 0:
            return position


@kernel
def _find_items(data: Array, ends: Array) -> tuple[int, int]:
    """Find the comma or bracket after each object. Return how many there are, and why no more.

    `{"a":"}"}, {}]` gives the ends 9 and 13, and `_CLOSED`. Only quotes and braces are looked at.
    """
    count = position = 0
    while True:
        position = _after_spaces(data, position)
        if position < len(data) and data[position] != _OPEN:
            return count, _IRREGULAR
        depth = 1
        while depth and position < len(data):
            position = next_of(data, position + 1, (_QUOTE, _OPEN, _CLOSE))
            if position < len(data) and data[position] == _QUOTE:
                position = _closing_quote(data, position)
            elif position < len(data):
                depth += 1 if data[position] == _OPEN else -1
        position = _after_spaces(data, position + 1)
        if position >= len(data):
            return count, _CUT_SHORT
        if data[position] != _COMMA and data[position] != _END:
            return count, _IRREGULAR
        ends[count], count = position, count + 1
        if data[position] == _END:
            return count, _CLOSED
        position += 1


def item_chunks(file: TextFile, start: int, size: int) -> Iterator[tuple[Chunk, Array] | None]:
    """Yield chunks of whole objects, and the objects' ends. `start` is just inside the array.

    It yields None and stops at anything but objects, commas and the file's last bracket.
    """
    held, parts = b"", file.stream(size, start)
    for part in parts:
        held += part
        ends = np.empty(len(held) // 3 + 1, np.int32)
        count, state = _find_items(np.frombuffer(held, np.uint8), ends)
        if count:
            length = int(ends[count - 1]) + 1
            carried = None if file.is_plain else held[:length]
            yield Chunk(file, start, start + length, carried), ends[:count].copy()
            held, start = held[length:], start + length
        if state == _CLOSED and not any(each.strip() for each in chain([held], parts)):
            return
        if state != _CUT_SHORT or len(held) > _MOST_ITEM_BYTES:
            break
    yield None
