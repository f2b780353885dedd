"""CSV, with any separator, quote and escape. One kernel parses the first rows and all others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, option, quote
from lexpack.runtime.buffers import Array, read_only
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.spans import copy_spans, count_bytes, gather
from lexpack.sources.chunks import Chunk, Head
from lexpack.sources.headers import with_header
from lexpack.sources.profile import columns_of, usual_width
from lexpack.sources.reading import Hints, Reading, ambiguous
from lexpack.sources.scanner import next_of, stands_at
from lexpack.sources.table import SAMPLE_ROWS, Cells, Plan, Table, chunk_segments, kept
from lexpack.storage.lines import last_line_end

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_BLANK, _CLOSED_EARLY, _LONE_RETURN, _UNCLOSED = 1, 2, 3, 4
_NONE = 0xFF  # UTF-8 never has this byte, so it stands for a mark that the dialect lacks.
_QUOTING = "put quotes around the whole field and write each quote in it twice"


@inline
def _skip(data: Array, position: int, byte: int) -> int:
    while position < len(data) and data[position] == byte:
        position += 1
    return position


@kernel
def _find_records(
    data: Array, separator: Array, marks: Array, records: Array, fields: Array, drops: Array
) -> tuple[int, int, int]:
    """Find records and their fields. Return how many records and drops, and the last whole's end.

    A record is its first field, line, state and start. A field is its start and stop once the
    `drops` are taken out, which are the escapes and the first of each doubled quote. For example,
    `a,"b""c"` has the fields (0, 1) and (3, 6), and drops position 4. Searching for the next mark
    bounds the speed, so short fields cost more than long ones.
    """
    quote, escape, padding, between, size = marks[0], marks[1], marks[2], marks[3], len(data)
    count = field = dropped = line = position = end = 0
    while position < size:
        records[count, 0], records[count, 1], records[count, 3] = field, line, position
        state, has_more = _BLANK, True
        while has_more:
            is_quoted = position < size and data[position] == quote
            position += is_quoted
            first, start, stop = position, position - dropped, -1
            while True:
                position = next_of(
                    data, position, (quote if is_quoted else between, escape, 10, 13)
                )
                byte = data[position] if position < size else 10
                following = np.int64(data[position + 1]) if position + 1 < size else 0
                if position == size:
                    state, has_more = _UNCLOSED if is_quoted else state, False
                    stop = position - dropped if stop < 0 else stop
                    break
                is_mark = following in (quote, escape, between, 10, 13)
                if (byte == escape and is_mark) or (is_quoted and byte == following == quote):
                    drops[dropped] = position
                    dropped, line, position = dropped + 1, line + (following == 10), position + 2
                elif is_quoted and byte == quote:
                    is_quoted, stop, position = False, position - dropped, position + 1
                    after = position if between == 32 else _skip(data, position, 32)
                    if after < size and np.int64(data[after]) not in (between, 10, 13):
                        state = max(state, _CLOSED_EARLY)
                elif is_quoted or byte == escape:
                    line, position = line + (byte == 10), position + 1
                elif byte == between and not stands_at(data, position, separator):
                    state = state if stop < 0 else max(state, _CLOSED_EARLY)
                    position += 1
                elif byte == between:
                    stop = position - dropped if stop < 0 else stop
                    position = _skip(data, position + len(separator), padding)
                    break
                else:
                    # Python's csv module, used carelessly on Windows, ends lines with CR CR LF.
                    after = _skip(data, position, 13)
                    if after < size and data[after] != 10:
                        state, position = max(state, _LONE_RETURN), after
                        continue
                    stop = position - dropped if stop < 0 else stop
                    position, line, has_more = after + 1, line + 1, False
                    end = position if after < size else end
                    break
            if state == _BLANK and _skip(data, _skip(data, first, 32), 9) - first < stop - start:
                state = 0
            fields[field, 0], fields[field, 1] = start, stop
            field += 1
        records[count, 2] = state
        count += 1
    records[count, 0], records[count, 1], records[count, 3] = field, line, size
    return count, dropped, end


class _Records(NamedTuple):
    """Parsed records. All but `states` have one more entry, for the end."""

    data: Array
    spans: Array
    firsts: Array
    lines: Array
    states: Array
    starts: Array

    def column(self, at: int, rows: Array) -> pa.Array:
        spans = self.spans.take(self.firsts[rows] + at, axis=0)
        return gather(self.data, spans[:, 0], spans[:, 1])

    def fields(self, row: int) -> list[str]:
        spans = self.spans[self.firsts[row] : self.firsts[row + 1]].tolist()
        return [self.data[start:stop].tobytes().decode(errors="ignore") for start, stop in spans]


@dataclass(frozen=True)
class Dialect:
    """How fields are written. An empty string stands for none.

    A separator that ends in a space, such as `, `, may be followed by any number of spaces.
    """

    separator: str
    quote: str
    escape: str

    @classmethod
    def of(cls, reading: Reading) -> Dialect:
        return cls(reading["separator"], reading["quote"], reading["escape"])

    def _scan(self, data: Array) -> tuple[Array, Array, Array, int]:
        bare = self.separator.rstrip(" ") or self.separator
        separator = np.frombuffer(bare.encode() or bytes([_NONE]), np.uint8)
        padding = " " if bare != self.separator else ""
        codes = (ord(each) if each else _NONE for each in (self.quote, self.escape, padding))
        marks = np.array([*codes, separator[0]], np.int64)
        lines = count_bytes(data, 10) + 1
        records = np.empty((lines + 1, 4), np.int32)
        fields = np.empty((lines + count_bytes(data, int(separator[0])), 2), np.int32)
        drops = np.empty(len(data) // 2 + 1, np.int32)
        count, dropped, end = _find_records(
            read_only(data), separator, marks, records, fields, drops
        )
        return records[: count + 1], fields, drops[:dropped], end

    def parse(self, data: Array) -> _Records:
        records, fields, drops, _ = self._scan(data)
        if len(drops):
            data = copy_spans(data, np.append(0, drops + 1), np.append(drops, len(data))).values
        return _Records(data, fields, records[:, 0], records[:, 1], records[:-1, 2], records[:, 3])

    def row_end(self, data: bytes) -> int:
        """Return where the last whole record ends."""
        if not any(mark and mark.encode() in data for mark in (self.quote, self.escape)):
            return last_line_end(data)
        return self._scan(np.frombuffer(data, np.uint8))[3]

    def _sample(self, head: Head) -> tuple[_Records, list[int], Array]:
        """Return the head's records, the first that are not blank, and their fields' spans."""
        records = self.parse(np.frombuffer(head.clean, np.uint8))
        rows = np.flatnonzero(records.states != _BLANK)[:SAMPLE_ROWS].tolist()
        return records, rows, records.spans[: records.firsts[rows[-1] + 1] if rows else 0]

    def quoted_fields(self, head: Head) -> list[list[bool]]:
        """Tell for each field of the first records whether quotes enclose all of it."""
        records, rows, spans = self._sample(head)
        starts = spans[:, 0]
        are_opened = ((starts > 0) & (records.data[starts - 1] == ord(self.quote))).tolist()
        firsts, are_sound = records.firsts, (records.states == 0).tolist()
        return [
            [e and are_sound[at] for e in are_opened[firsts[at] : firsts[at + 1]]] for at in rows
        ]

    def first_rows(self, head: Head) -> list[tuple[list[str], int, int]]:
        """Return the first records that are not blank, each with its line and the next one's."""
        records, rows, spans = self._sample(head)
        data, firsts = records.data.tobytes(), records.firsts.tolist()
        cells = [data[start:stop].decode(errors="ignore") for start, stop in spans.tolist()]
        lines = records.lines.tolist()
        return [
            (cells[firsts[row] : firsts[row + 1]], lines[row], max(lines[row + 1], lines[row] + 1))
            for row in rows
        ]


@dataclass(frozen=True)
class _CsvParser:
    dialect: Dialect
    width: int

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data = chunk.read().data
        records = self.dialect.parse(data)
        if plan.kept is not None:  # `,` and `""` are then rows of empty cells.
            widths, firsts = np.diff(records.firsts), data[records.starts[:-1]]
            has_cells = (widths == self.width) & ((widths > 1) | (firsts > ord(" ")))
            records.states[(records.states == _BLANK) & has_cells] = 0
        is_filled = records.states != _BLANK
        is_bad = is_filled & ((records.states != 0) | (np.diff(records.firsts) != self.width))
        for row in np.flatnonzero(is_bad).tolist():
            self._reject(
                chunk, plan, records, row, data[records.starts[row] : records.starts[row + 1]]
            )
        rows = np.flatnonzero(is_filled & ~is_bad)
        columns = {at: records.column(at, rows) for at in plan.columns}
        return Cells(columns, kept(chunk.lines(), records.lines[rows]), int(is_bad.sum()))

    def _reject(self, chunk: Chunk, plan: Plan, records: _Records, row: int, raw: Array) -> None:
        origin, line, state = chunk.lines(), int(records.lines[row]), records.states[row]
        text = raw.tobytes().decode().rstrip("\r\n")
        if rivals := list(self._rivals(text, plan)):
            raise ambiguous(
                f"{origin.locate(line)}: {quote(text)} is not standard CSV, but it fits another "
                "way of quoting.",
                rivals,
            )
        if state == _LONE_RETURN:
            raise InputError(
                f"{origin.locate(line)}: a carriage return is neither inside quotes nor part of a "
                "line end. Save the file with one kind of line end, or quote the field."
            )
        as_text = f"If quotes are only text in this file, give '' to {option('quote')}"
        # Skipping this would lose the rows that the quote has swallowed.
        if state == _UNCLOSED or (state and "\n" in text):
            raise InputError(
                f"{origin.locate(line)}: a quote opens a field that is not properly closed. To "
                f"keep a quote as text, {_QUOTING}. {as_text}."
            )
        count = len(records.fields(row))
        fields = f"{count} fields" if count > 1 else "one field"
        fault = f"{quote(text)} has {fields} where the others have {self.width}"
        if state:
            fault = f"text follows a closing quote; {_QUOTING}. {as_text}"
        elif count > self.width:
            fault += f" (a text that holds {quote(self.dialect.separator)} needs quotes around it)"
        plan.reject(origin, line, fault)

    def _rivals(self, text: str, plan: Plan) -> Iterator[Reading]:
        """Yield the other quote or escape under which a record that does not fit is sound."""
        for change in ({"escape": "\\"}, {"quote": "'"}, {"quote": "'", "escape": "\\"}):
            if all(mark in text and key not in plan.given for key, mark in change.items()):
                dialect = replace(self.dialect, **change)
                first = dialect.parse(np.frombuffer(text.encode(), np.uint8))
                # The record may go on in a line that this dialect has not joined to it.
                is_open = first.states[0] == _UNCLOSED and "escape" in change
                if is_open or (first.states[0] == 0 and first.firsts[1] == self.width):
                    yield change
                    return


def open_csv(head: Head, reading: Reading, hints: Hints) -> Table:
    dialect = Dialect.of(reading)
    records, first_line = dialect.first_rows(head), 0
    if records and head.lines[0].lstrip('"').lower().startswith("sep="):
        first_line = records.pop(0)[2]
    rows = [fields for fields, _, _ in records]

    def open_at(index: int | None) -> Table:
        marks = SEPARATORS.get(dialect.separator.rstrip(" "), quote(dialect.separator))
        layout = f"CSV with {marks if dialect.separator else 'one column'}"
        header, below, width, line = None, rows, usual_width(rows), first_line
        if index is not None:
            header, below, line = rows[index], rows[index + 1 :], records[index][2]
            layout += f" and a header on line {records[index][1] + 1}"
            # Either the header or the rows may end with separators that the other lacks.
            width = usual_width(below) if below else len(header)
            surplus = (
                cell for row in below if len(row) == width for cell in row[len(header or ()) :]
            )
            if any(map(str.strip, header[width:])) or any(map(str.strip, surplus)):
                width = len(header)
            header = (header + [""] * width)[:width]
        start = head.position(line)
        return Table(
            str(head.file.path),
            layout,
            {**reading, "header": header is not None},
            header,
            columns_of(below, width),
            chunk_segments(head.file, start, _CsvParser(dialect, width), dialect.row_end),
            head.file.size_from(start),
            is_certain=2 * sum(len(row) == width for row in below) >= len(below),
        )

    return with_header(rows, hints, open_at)
