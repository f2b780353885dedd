"""A JSON array of objects, divided between its items so that workers can parse them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import inline, kernel
from lexpack.sources.chunks import Chunk, TextFile
from lexpack.sources.formats.json_lines import Objects
from lexpack.sources.formats.json_values import DECODER, JSON_ERRORS, Items, invalid
from lexpack.sources.formats.memory import open_rows, record_cells, row_segments
from lexpack.sources.reading import Hints
from lexpack.sources.scanner import next_of
from lexpack.sources.source import Numbered, Origin
from lexpack.sources.table import Cells, Plan, Segment, Table, rows_per_segment

_ARRAY_OF_OBJECTS = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[(?=\s*\{)")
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


def _item_chunks(file: TextFile, start: int, size: int) -> Iterator[tuple[Chunk, Array] | None]:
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


@dataclass(frozen=True)
class _ArraySegment:
    """Some objects of an array. `ends` has the place of the comma or bracket after each."""

    chunk: Chunk
    ends: Array
    origin: Origin
    objects: Objects

    @property
    def size(self) -> int:
        return self.chunk.size

    def parse(self, plan: Plan) -> Cells:
        data = self.chunk.read().data
        if len(data) == self.size:  # Otherwise a byte-order mark was taken out, and the ends moved.
            lines, starts = data.copy(), np.append(0, self.ends[:-1] + 1)
            lines[self.ends] = ord("\n")
            cells = self.objects.cells(lines, starts, self.ends, self.origin, plan)
            if cells is not None:
                return cells
        text = f"[{data[:-1].tobytes().decode()}]"
        try:
            records = DECODER.decode(text)
        except JSON_ERRORS as error:
            line = self.chunk.first_line() + text.count("\n", 0, getattr(error, "pos", 0))
            raise invalid(self.chunk.file.path, line, getattr(error, "msg", "too deep")) from None
        return record_cells(records, self.objects.schema.names, plan, self.origin)


def open_array(items: Items, origin: Numbered, hints: Hints) -> Table:
    """Look at a file of JSON values. If it is an array of objects, workers parse it."""
    table = open_rows(items, str(items.head.file.path), "JSON", {"format": "json"}, origin, hints)
    keys, opening = table.header or (), _ARRAY_OF_OBJECTS.match(items.head.data)
    if items.are_arrays_rows or not opening or not keys or not all(map(str.isprintable, keys)):
        return table
    objects, sample = Objects.like(keys, table.sample), table.sample

    def segments(plan: Plan, size: int) -> Iterator[Segment]:
        done = 0
        for found in _item_chunks(items.head.file, opening.end(), size):
            where = replace(origin, first=origin.first + done)
            if found:
                yield _ArraySegment(*found, where, objects)
                done += len(found[1])
            else:  # The general reader takes the rest, or says what is wrong with it.
                rest, step = islice(items, done, None), rows_per_segment(sample, size)
                yield from row_segments(rest, keys, next(iter(items)), where, plan, size, step)

    return replace(table, segments=segments)
