"""JSON Lines, and files that are one JSON value."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array
from lexpack.sources.chunks import MAX_ROW_BYTES, Chunk, Head, too_long, undecodable
from lexpack.sources.columnar import is_sound
from lexpack.sources.memory import ValuesPiece, open_rows
from lexpack.sources.scanning import find_fields
from lexpack.sources.tables import (
    SAMPLE_ROWS,
    Cells,
    Numbered,
    Plan,
    Reading,
    Table,
    chunk_pieces,
    kept,
)
from lexpack.sources.values import whole

_JSON_ERRORS = (ValueError, RecursionError)
_DECODER = json.JSONDecoder(strict=False)  # A raw tab in a string is text.
_SPACE = re.compile(r"\s*")


def object_of(line: str) -> dict[str, Any] | None:
    """Return the JSON object that a line holds, if it holds one."""
    with suppress(*_JSON_ERRORS):
        if isinstance(value := _DECODER.decode(line), dict):
            return value
    return None


def _arrow_type(cells: Sequence[Any]) -> pa.DataType:
    """Guess a column's type. A wrong guess costs only speed."""
    first = next((cell for cell in cells if cell not in (None, [])), "")
    if isinstance(first, list):
        return pa.list_(pa.int64() if isinstance(first[0], int) else pa.large_string())
    return {int: pa.int64(), bool: pa.bool_()}.get(type(first), pa.large_string())


@dataclass(frozen=True)
class _Objects:
    """Parses lines with PyArrow, or with Python where they do not all fit the schema."""

    schema: pa.Schema

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data = chunk.read()
        bounds, _, lines = find_fields(data, "\n", 1)
        are_braced = (data[bounds[0]] == ord("{")) & (data[bounds[1] - 2] == ord("}"))
        columns = self._with_arrow(data, plan) if len(lines) and are_braced.all() else None
        if columns and all(len(each) == len(lines) for each in columns.values()):
            return Cells(columns, kept(chunk.lines(), lines))
        return self._with_python(chunk, plan, data.tobytes().decode().split("\n"), lines)

    def _with_arrow(self, data: Array, plan: Plan) -> dict[int, pa.Array] | None:
        from pyarrow import json as arrow_json

        schema = pa.schema([self.schema.field(at) for at in plan.columns])
        try:
            table = arrow_json.read_json(
                pa.BufferReader(pa.py_buffer(data)),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
        except pa.ArrowInvalid:
            return None
        columns = dict(zip(plan.columns, map(whole, table.columns), strict=True))
        # PyArrow does not tell a null from a missing key, and lets some lone surrogates through.
        is_doubtful = any(
            (each.null_count and plan.is_text(at)) or not is_sound(each)
            for at, each in columns.items()
        )
        return None if is_doubtful else columns

    def _with_python(self, chunk: Chunk, plan: Plan, texts: list[str], lines: Array) -> Cells:
        keys = self.schema.names
        needed = [keys[at] for at in plan.columns if plan.is_text(at)]
        objects, rows = [], []
        for row, line in enumerate(lines.tolist()):
            value = object_of(texts[line])
            if value is None:
                plan.reject(chunk.lines(), line, f"{quote(texts[line])} is not one JSON object")
            elif missing := [key for key in needed if key not in value]:
                plan.reject(chunk.lines(), line, f"it lacks the key {quote(missing[0])}")
            else:
                objects.append(value)
                rows.append(row)
        columns = {at: [each.get(keys[at]) for each in objects] for at in plan.columns}
        cells = ValuesPiece(columns, kept(chunk.lines(), lines[rows]), chunk.size).parse(plan)
        return Cells(cells.columns, cells.origin, len(lines) - len(rows))


def open_json_lines(head: Head, reading: Reading) -> Table:
    name, lines = str(head.file.path), head.filled(SAMPLE_ROWS)
    if lines and lines[0].lstrip().startswith("["):
        return _open_value(head)
    objects = list(filter(None, map(object_of, lines)))
    if lines and not objects:
        line = next(at for at, each in enumerate(head.lines, 1) if each.strip())
        raise InputError(f"{name}, line {line}: {quote(lines[0])} is not a JSON object with keys.")
    keys = [key for key in {key: None for each in objects for key in each} if key.isprintable()]
    sample = [[each.get(key) for each in objects] for key in keys]
    schema = pa.schema(list(zip(keys, map(_arrow_type, sample), strict=True)))
    pieces = chunk_pieces(head.file, head.start, _Objects(schema))
    return Table(name, "JSON Lines", keys, sample, pieces, head.file.size_from(head.start))


class _Reader:
    """Reads JSON values one at a time from a file, holding little more than one of them."""

    def __init__(self, head: Head) -> None:
        self._path = head.file.path
        self._parts = head.file.stream(2**20, head.start)
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text, self._position, self._line = "", 0, 1
        self._is_fresh = False

    def _extend(self) -> bool:
        """At least double what is unread, unless the file has ended."""
        self._line += self._text.count("\n", 0, self._position)
        self._text, self._position = self._text[self._position :], 0
        before, self._is_fresh = len(self._text), True
        if before > MAX_ROW_BYTES:
            raise too_long(f"{self._path}, line {self._line}")
        try:
            for part in self._parts:
                self._text += self._decoder.decode(part)
                if len(self._text) > min(2 * before, MAX_ROW_BYTES):
                    break
        except UnicodeDecodeError as error:
            raise undecodable(self._path, error, self._line + self._text.count("\n") - 1) from None
        return len(self._text) > before

    def peek(self) -> str:
        """Return the next character that is not whitespace, or nothing at the end."""
        while True:
            self._position = _SPACE.match(self._text, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._text) or not self._extend():
                return self._text[self._position : self._position + 1]

    def skip(self, mark: str) -> bool:
        is_there = self.peek() == mark
        self._position += is_there
        return is_there

    def items(self) -> list[Any]:
        """Return the next items of an array: in one call, all the whole objects that are held."""
        self.peek()
        end = self._text.rfind("},", self._position) + 1 if self._is_fresh else 0
        self._is_fresh = False
        # Cut inside a string or a nested value, this does not parse.
        with suppress(*_JSON_ERRORS):
            if end and (items := _DECODER.decode(f"[{self._text[self._position : end]}]")):
                self._position = end
                return list(items)
        return [self.value()]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except _JSON_ERRORS as error:
                message, position = getattr(error, "msg", "too deep"), getattr(error, "pos", 0)
                is_cut = len(self._text) - position < 16 or message.startswith("Unterminated")
                position -= self._position
                if not (is_cut and self._extend()):
                    raise self.fault(message, position) from None
            else:
                length = end - self._position
                # A number at the very end may go on in the next part.
                if len(self._text) - end > 2 or isinstance(value, dict) or not self._extend():
                    self._position += length
                    return value

    def fault(self, message: str, offset: int = 0) -> InputError:
        line = self._line + self._text.count("\n", 0, self._position + max(offset, 0))
        return InputError(
            f"{self._path}, line {line}: this is not valid JSON ({message}). Mend it."
        )


@dataclass(frozen=True)
class _Items:
    """The rows of a JSON file, read anew by each loop."""

    head: Head

    def __iter__(self) -> Iterator[Any]:
        return (tuple(item) if isinstance(item, list) else item for item in self._items())

    def _items(self) -> Iterator[Any]:
        reader = _Reader(self.head)
        while reader.peek():
            if not reader.skip("["):
                yield from _rows_in(reader.value())
                continue
            while not reader.skip("]"):
                yield from reader.items()
                if not reader.skip(",") and reader.peek() != "]":
                    raise reader.fault("a comma or ] is missing")
            if reader.peek():
                raise reader.fault("more follows the array")


def _rows_in(value: Any) -> list[Any]:
    """Unwrap `{"data": [rows]}`, and columns as lists or as pandas writes them by default."""
    if not isinstance(value, dict) or not value:
        return [value]
    parts = list(value.values())
    if all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        return [{name: column[key] for name, column in value.items()} for key in parts[0]]
    lists = [part for part in parts if isinstance(part, list)]
    if len(lists) == len(parts) > 1 and len(set(map(len, lists))) == 1 and "tokens" not in value:
        return [dict(zip(value, cells, strict=True)) for cells in zip(*lists, strict=True)]
    if len(lists) == 1 and lists[0] and all(isinstance(row, dict) for row in lists[0]):
        return lists[0]
    return [value]


def _open_value(head: Head) -> Table:
    name = str(head.file.path)
    return open_rows(_Items(head), name, "JSON", Numbered(f"{name}, item", 1))


def open_json(head: Head, reading: Reading) -> Table:
    lines = head.filled(2)
    is_lines = len(lines) > 1 and any(map(object_of, lines))
    return open_json_lines(head, reading) if is_lines else _open_value(head)
