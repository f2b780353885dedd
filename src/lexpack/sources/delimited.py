"""CSV. A kernel finds where records end and checks their quotes; PyArrow parses them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array, number_array, read_only, string_bytes
from lexpack.runtime.kernels import kernel
from lexpack.sources.chunks import Chunk, Head, last_line_end
from lexpack.sources.lines import columns_of, usual_width
from lexpack.sources.names import find_header
from lexpack.sources.scanning import find_either, spell
from lexpack.sources.tables import SAMPLE_ROWS, Cells, Plan, Reading, Table, chunk_pieces, kept
from lexpack.sources.values import is_blank, whole

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_ONE_COLUMN = "\x1f"
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_CLOSED_EARLY, _UNCLOSED = 1, 2


@kernel
def _find_records(
    data: Array, delimiter: int, is_padded: bool, lines: Array, faults: Array
) -> tuple[int, int]:
    """Note the line and the fault of each record. Return their number and the last whole's end."""
    records = line = end = 0
    position, is_quoted = -1, False
    lines[0] = faults[0] = 0
    while True:
        position = find_either(data, position + 1, 34, 10)
        if position == len(data):
            break
        if data[position] == 10:
            line += 1
            if not is_quoted:
                records, end = records + 1, position + 1
                lines[records], faults[records] = line, 0
        elif is_quoted:
            if position + 1 < len(data) and data[position + 1] == 34:
                position += 1
                continue
            is_quoted = False
            after = position + 1
            while after < len(data) and data[after] == 32:
                after += 1
            following = data[after] if after < len(data) else 10
            if following != delimiter and following != 10 and following != 13:
                faults[records] = _CLOSED_EARLY
        else:
            before = position
            while is_padded and before > end and data[before - 1] == 32:
                before -= 1
            is_quoted = position == end or (before > end and data[before - 1] == delimiter)
    if is_quoted:
        faults[records] = _UNCLOSED
    return records + (end < len(data)), end


@dataclass(frozen=True)
class _Dialect:
    """Parses records of `width` fields. In a padded file a space follows each delimiter."""

    delimiter: str
    is_padded: bool
    width: int
    header: tuple[str, ...] | None

    def _records(self, data: Array) -> tuple[Array, Array, int]:
        lines, faults = np.empty((2, np.count_nonzero(data == 10) + 2), np.int32)
        count, end = _find_records(
            read_only(data), ord(self.delimiter), self.is_padded, lines, faults
        )
        return lines[:count], faults[:count], end

    def cut(self, data: bytes) -> int:
        if b'"' not in data:
            return last_line_end(data)
        return self._records(np.frombuffer(data, np.uint8))[2]

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data = self._without_stray_returns(chunk, chunk.read())
        lines, faults, _ = self._records(data)
        self._check_quotes(chunk, plan, data, lines, faults)
        columns, misfits = self._parse(data)
        if len(columns[0]) + len(misfits) != len(lines):
            raise InputError(f"{chunk.lines().locate(0)} or after: the quotes are not valid CSV.")
        skipped = np.zeros(len(lines), bool)
        for row, text, count in misfits:
            if text.strip(f" \t{self.delimiter}"):
                fields = f"{count} fields" if count > 1 else "one field"
                fault = f"{quote(text)} has {fields} where the others have {self.width}"
                if count > self.width:
                    fault += f" (a text that holds {quote(self.delimiter)} needs quotes around it)"
                plan.reject(chunk.lines(), int(lines[row]), fault)
                skipped[row] = True
        rows = np.delete(np.arange(len(lines)), [row for row, _, _ in misfits])
        rows_kept = np.flatnonzero(~self._are_filler(columns) & (faults[rows] == 0))
        chosen = {at: columns[at] for at in plan.columns}
        if len(rows_kept) < len(rows):
            chosen = {at: each.take(number_array(rows_kept)) for at, each in chosen.items()}
        origin = kept(chunk.lines(), lines[rows[rows_kept]])
        return Cells(chosen, origin, int((skipped | (faults != 0)).sum()))

    def _without_stray_returns(self, chunk: Chunk, data: Array) -> Array:
        """PyArrow would end a record at a lone carriage return, which may as well be text."""
        if (data[np.flatnonzero(data[:-1] == 13) + 1] == 10).all():
            return data

        def replace(match: re.Match[bytes]) -> bytes:
            if match[1] == b"":  # Something other than a line end follows.
                line = text.count(b"\n", 0, match.start())
                raise InputError(
                    f"{chunk.lines().locate(line)}: a carriage return is neither inside quotes "
                    "nor part of a line end. Remove it, or quote the field."
                )
            # Python's csv module, used carelessly on Windows, ends lines with CR CR LF.
            return b"\n" if match[1] else match[0]

        text, padding = data.tobytes(), " *" * self.is_padded
        field = rf"(?:^|{re.escape(self.delimiter)}{padding}){_QUOTED}"
        pattern = rf"(?m){field}|\r++(?:(\n|(?!\Z))|\Z)".encode()
        return np.frombuffer(re.sub(pattern, replace, text), np.uint8)

    def _check_quotes(
        self, chunk: Chunk, plan: Plan, data: Array, lines: Array, faults: Array
    ) -> None:
        if not faults.any():
            return
        spans = np.diff(lines, append=np.count_nonzero(data[:-1] == 10) + 1)
        advice = 'put quotes around the whole field and write each quote in it twice ("")'
        for row in np.flatnonzero(faults):
            # Skipping this would lose the rows that the quote has swallowed.
            if faults[row] == _UNCLOSED or spans[row] > 1:
                raise InputError(
                    f"{chunk.lines().locate(int(lines[row]))}: a quote opens a field that is not "
                    f"properly closed. To keep a quote as text, {advice}."
                )
            plan.reject(chunk.lines(), int(lines[row]), f"text follows a closing quote; {advice}")

    def _parse(self, data: Array) -> tuple[list[pa.Array], list[tuple[int, str, int]]]:
        """Return all columns, and the records with another number of fields."""
        from pyarrow import csv

        def note(row: Any) -> str:
            misfits.append((row.number - 1 - lead, row.text, row.actual_columns))
            return "skip"

        misfits: list[tuple[int, str, int]] = []
        buffer: Any = data
        if self.is_padded:
            mark = re.escape(self.delimiter)
            pattern = rf"(?m)((?:^|{mark}))(?:(?<={mark}) +)?({_QUOTED})?".encode()
            buffer = re.sub(pattern, rb"\1\2", data.tobytes())
        # PyArrow would drop a U+FEFF that happens to start the chunk.
        if lead := int(bytes(buffer[:3]) == "\ufeff".encode()):
            buffer = b"\n" + bytes(buffer)
        names = list(map(str, range(self.width)))
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(buffer)),
            csv.ReadOptions(
                use_threads=False, block_size=len(buffer) + 2, column_names=names, skip_rows=lead
            ),
            csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
        return [whole(column) for column in table.columns], misfits

    def _are_filler(self, columns: list[pa.Array]) -> Array:
        """Find rows of delimiters alone, and the copies of the header that joining files leaves."""
        are_blank = np.ones(len(columns[0]), bool)
        for column in columns:
            if are_blank.any():
                are_blank &= is_blank(column)
        are_headers = np.full(len(columns[0]), self.header is not None and self.width > 1)
        for column, name in zip(columns, self.header or (), strict=False):
            if are_headers.any():
                data, offsets = string_bytes(column)
                are_headers &= spell(data, offsets[:-1], offsets[1:], name.encode())
        are_blank |= are_headers
        return are_blank


class _Record(NamedTuple):
    fields: list[str]
    line: int
    next_line: int


def _first_records(text: str, delimiter: str, is_padded: bool = False) -> Iterator[_Record]:
    """Yield the records that are not blank. The `csv` module would refuse long fields."""
    mark = re.escape(delimiter)
    quoted = r'"([^"]*+(?:""[^"]*+)*+)(?:"|\Z)'  # The text may end in the middle of a field.
    field = re.compile(rf"(?:{quoted})?([^{mark}\n]*+)(?:({mark}){' *' * is_padded}|\n|\Z)")
    fields: list[str] = []
    line = start = 0
    for match in field.finditer(text):
        fields.append((match[1] or "").replace('""', '"') + match[2].rstrip("\r"))
        if not match[3]:
            following = line + text.count("\n", start, match.end() - 1) + 1
            if "".join(fields).strip():
                yield _Record(fields, line, following)
            fields, line, start = [], following, match.end()


def find_delimiter(head: Head, reading: Reading) -> tuple[str, bool]:
    """Return the delimiter that cuts the first records evenly, and whether it shows a header."""
    if said := re.fullmatch(r'"?sep=([,;\t|])"?\s*', head.lines[0], re.IGNORECASE):
        return said[1], True
    text = "\n".join(head.lines)
    scores = {_ONE_COLUMN: (False, 0.5)}
    for delimiter in filter(text.__contains__, _DELIMITERS):
        rows = [each.fields for each in islice(_first_records(text, delimiter), 50)]
        header, width = find_header(rows, reading, is_usual=False), usual_width(rows)
        if header is not None and len(rows[header]) == 1:
            scores[_ONE_COLUMN], header = (True, 0.5), None
        evenness = sum(len(row) == width > 1 for row in rows) / max(len(rows), 1)
        scores[delimiter] = header is not None, evenness + 0.001
    best = max(scores, key=scores.__getitem__)
    return best, scores[best][0] and best != _ONE_COLUMN


def open_csv(head: Head, reading: Reading) -> Table:
    delimiter, _ = find_delimiter(head, reading)
    text = "\n".join(head.lines)
    records = list(islice(_first_records(text, delimiter), SAMPLE_ROWS))
    later = [field for each in records[:20] for field in each.fields[1:2] if field]
    if (
        is_padded := len(later) > 1
        and later[0][0] == " "
        and 2 * sum(e[0] == " " for e in later) > len(later)
    ):
        records = list(islice(_first_records(text, delimiter, is_padded), SAMPLE_ROWS))
    header, start = None, head.start
    if head.lines[0].lstrip('"').lower().startswith("sep=") and records:
        start = head.position(records.pop(0).next_line)
    rows = [each.fields for each in records]
    layout = f"CSV with {_DELIMITERS.get(delimiter, 'one column')}"
    width = usual_width(rows)
    if (found := find_header(rows, reading, is_usual=True)) is not None:
        header, rows, start = (
            rows[found],
            rows[found + 1 :],
            head.position(records[found].next_line),
        )
        layout += f" and a header on line {records[found].line + 1}"
        # Either the header or the rows may end with delimiters that the other lacks.
        width = usual_width(rows) if rows else len(header)
        if any(map(str.strip, header[width:])) or any(
            cell.strip() for row in rows if len(row) == width for cell in row[len(header) :]
        ):
            width = len(header)
        header = (header + [""] * width)[:width]
    dialect = _Dialect(delimiter, is_padded, width, tuple(header) if header else None)
    pieces = chunk_pieces(head.file, start, dialect, dialect.cut)
    sample = columns_of(rows, width)
    return Table(str(head.file.path), layout, header, sample, pieces, head.file.size_from(start))
