"""JSON Lines, and files of one or more JSON values."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, quote
from lexpack.runtime.buffers import Array
from lexpack.sources import names
from lexpack.sources.chunks import Chunk, Head
from lexpack.sources.formats.arrow import is_sound
from lexpack.sources.formats.json_arrays import item_chunks
from lexpack.sources.formats.memory import keys_of, open_rows, record_cells, row_segments
from lexpack.sources.reading import Hints, narrowed
from lexpack.sources.scanner import find_fields
from lexpack.sources.source import Numbered, Origin
from lexpack.sources.table import (
    SAMPLE_ROWS,
    Cells,
    Kept,
    Plan,
    Segment,
    Table,
    chunk_segments,
    kept,
    rows_per_segment,
)
from lexpack.sources.values import is_null, whole
from lexpack.storage.lines import MAX_ROW_BYTES, too_long, undecodable

_JSON_ERRORS = (ValueError, RecursionError)
_DECODER = json.JSONDecoder(strict=False)  # A raw tab in a string is text.
_SPACE = re.compile(r"[\s\ufeff]*")  # Joining files leaves their byte-order marks.
_ARRAY_OF_OBJECTS = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[(?=\s*\{)")


def _values_in(line: str) -> list[Any]:
    """Return the JSON values that stand one after another in a line, or none if it is not JSON."""
    found, position = [], 0
    try:
        while (position := _SPACE.match(line, position).end()) < len(line):  # type: ignore[union-attr]
            value, position = _DECODER.raw_decode(line, position)
            found.append(value)
    except _JSON_ERRORS:
        return []
    return found


def _objects_in(line: str) -> list[dict[str, Any]]:
    with suppress(*_JSON_ERRORS):  # The usual line is one object and nothing else.
        value, end = _DECODER.raw_decode(line)
        if end == len(line) and isinstance(value, dict):
            return [value]
    found = _values_in(line)
    return found if all(isinstance(each, dict) for each in found) else []


def is_json(lines: Sequence[str]) -> bool:
    """Recognise JSON records from a file's first lines."""
    start = "".join(lines[:3])
    return bool(re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:|\s*\[\s*\[\s*"', start)) or (
        2 * sum(bool(_values_in(e)) for e in lines[:10] if e[0] in "{[") > len(lines[:10]) > 0
    )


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

    @classmethod
    def like(cls, keys: Sequence[str], sample: Sequence[Sequence[Any]]) -> "_Objects":
        return cls(pa.schema(list(zip(keys, map(_arrow_type, sample), strict=True))))

    def __call__(self, chunk: Chunk, plan: Plan) -> Cells:
        data = chunk.read().data
        bounds, _, lines = find_fields(data, "\n", 1)
        are_braced = (data[bounds[0]] == ord("{")) & (data[bounds[1] - 2] == ord("}"))
        if len(lines) and are_braced.all():
            cells = self.cells(data, bounds[0], bounds[1] - 1, kept(chunk.lines(), lines), plan)
            if cells is not None:
                return cells
        return self._with_python(chunk, plan, data.tobytes().decode().split("\n"), lines)

    def cells(
        self, data: Array, starts: Array, stops: Array, origin: Origin, plan: Plan
    ) -> Cells | None:
        """Parse objects that have only spaces between them, or return None if Python has to."""
        table, keys = self._with_arrow(data, plan), self.schema.names
        if table is None or len(table) != len(starts):
            return None
        for key in table.schema.names:
            if plan.check_key and key not in keys and table[key].null_count < len(table):
                row = int(is_null(whole(table[key])).argmin())
                value = _objects_in(data[starts[row] : stops[row]].tobytes().decode())
                plan.check_key(origin, row, key, value[0][key])
        return Cells({at: whole(table[keys[at]]) for at in plan.columns}, origin)

    def _with_arrow(self, data: Array, plan: Plan) -> "pa.Table | None":
        from pyarrow import json as arrow_json

        if plan.has_paths:
            return None
        others = "error" if plan.keeps_late_keys else "infer" if plan.check_key else "ignore"
        try:
            table = arrow_json.read_json(
                pa.BufferReader(pa.py_buffer(data)),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(
                    explicit_schema=pa.schema([self.schema.field(at) for at in plan.columns]),
                    unexpected_field_behavior=others,
                ),
            )
            table.schema.names  # noqa: B018  Names are decoded, and so checked, only when asked for.
        except (pa.ArrowInvalid, UnicodeDecodeError):
            return None
        # PyArrow does not tell a null from a missing key, and lets some lone surrogates through.
        needs_python = any(
            (each.null_count and plan.is_text(at)) or not is_sound(whole(each))
            for at, each in zip(plan.columns, table.columns, strict=False)
        )
        return None if needs_python else table

    def _with_python(self, chunk: Chunk, plan: Plan, texts: list[str], lines: Array) -> Cells:
        records, places, skipped = [], [], 0
        for line in lines.tolist():
            if not (found := _objects_in(texts[line])):
                plan.reject(chunk.lines(), line, f"{quote(texts[line])} is not one JSON object")
                skipped += 1
            records += found
            places += [line] * len(found)
        origin = Kept(chunk.lines(), np.array(places, np.int32))
        cells = record_cells(records, self.schema.names, plan, origin)
        return replace(cells, skipped=cells.skipped + skipped)


def _open_lines(head: Head, hints: Hints) -> Table:
    records = [each for line in head.filled(SAMPLE_ROWS) for each in _objects_in(line)]
    keys, unseen = keys_of(records, hints)
    keys = [key for key in keys if key.isprintable()]
    sample = [[each.get(key) for each in records] for key in keys]
    return Table(
        str(head.file.path),
        "JSON Lines",
        {"format": "jsonl"},
        keys,
        sample,
        chunk_segments(head.file, 0, _Objects.like(keys, sample)),
        head.file.size_from(0),
        unseen=unseen,
    )


class _Reader:
    """Reads JSON values one at a time from a file, holding little more than one of them."""

    def __init__(self, head: Head) -> None:
        self._path = head.file.path
        self._parts = head.file.stream(2**20)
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
        # If that place is inside a string or a nested value, this does not parse.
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
        return _invalid(self._path, line, message)


def _invalid(name: object, line: int, message: str) -> InputError:
    return InputError(f"{name}, line {line}: this is not valid JSON ({message}). Correct it.")


@dataclass(frozen=True)
class _Items:
    """The rows of a file of JSON values, read anew by each loop. An array gives its items."""

    head: Head
    are_arrays_rows: bool

    def __iter__(self) -> Iterator[Any]:
        reader = _Reader(self.head)
        while reader.peek():
            if self.are_arrays_rows or not reader.skip("["):
                yield from _as_rows([reader.value()])
                continue
            while not reader.skip("]"):
                yield from _as_rows(reader.items())
                if not reader.skip(",") and reader.peek() != "]":
                    raise reader.fault("a comma or ] is missing")


@dataclass(frozen=True)
class _ArraySegment:
    """Some objects of an array. `ends` has the place of the comma or bracket after each."""

    chunk: Chunk
    ends: Array
    origin: Origin
    objects: _Objects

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
            records = _DECODER.decode(text)
        except _JSON_ERRORS as error:
            line = self.chunk.first_line() + text.count("\n", 0, getattr(error, "pos", 0))
            raise _invalid(self.chunk.file.path, line, getattr(error, "msg", "too deep")) from None
        return record_cells(records, self.objects.schema.names, plan, self.origin)


def _open_array(items: _Items, origin: Numbered, hints: Hints) -> Table:
    """Look at a file of JSON values. If it is an array of objects, workers parse it."""
    table = open_rows(items, str(items.head.file.path), "JSON", {"format": "json"}, origin, hints)
    keys, opening = table.header or (), _ARRAY_OF_OBJECTS.match(items.head.data)
    if items.are_arrays_rows or not opening or not keys or not all(map(str.isprintable, keys)):
        return table
    objects, sample = _Objects.like(keys, table.sample), table.sample

    def segments(plan: Plan, size: int) -> Iterator[Segment]:
        done = 0
        for found in item_chunks(items.head.file, opening.end(), size):
            where = replace(origin, first=origin.first + done)
            if found:
                yield _ArraySegment(*found, where, objects)
                done += len(found[1])
            else:  # The general reader takes the rest, or says what is wrong with it.
                rest, step = islice(items, done, None), rows_per_segment(sample, size)
                yield from row_segments(rest, keys, next(iter(items)), where, plan, size, step)

    return replace(table, segments=segments)


def _as_rows(items: Iterable[Any]) -> list[Any]:
    return [tuple(item) if isinstance(item, list) else item for item in items]


def _is_record(value: Any) -> bool:
    """Tell an object that has a text of its own from one that holds rows or columns."""
    texts = (cell for key, cell in value.items() if names.folded(key) in names.TEXT)
    return "tokens" in value or any(isinstance(cell, str) for cell in texts)


def _rows_in(value: Any, name: str) -> list[Any]:
    """Unwrap `{"data": [rows]}`, columns as lists, and the forms that pandas writes."""
    if not isinstance(value, dict):
        return _as_rows(value if isinstance(value, list) else [value])
    parts = list(value.values())
    if not value or ("text" in value and _is_record(value)) or "tokens" in value:
        return [value]
    if all(isinstance(part, dict) for part in parts) and _is_record(parts[0]):
        return parts
    if parts[1:] and all(isinstance(e, dict) and e.keys() == parts[0].keys() for e in parts):
        return [{name: column[key] for name, column in value.items()} for key in parts[0]]
    if value.keys() - {"index"} == {"columns", "data"}:
        with suppress(TypeError, ValueError):
            return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
    lists = dict(_lists_in(value))
    rows = max(map(len, lists.values()), default=0)
    columns = {key: each for key, each in lists.items() if len(each) == rows and key in value}
    tables = [key for key, each in lists.items() if isinstance(each[0], dict | list)]
    if len(columns) > 1 and (len(columns) == len(value) or not tables):
        return [dict(zip(columns, e, strict=True)) for e in zip(*columns.values(), strict=True)]
    tables = narrowed(
        tables,
        lambda key: isinstance(lists[key][0], dict) and _is_record(lists[key][0]),
        lambda key: key in ("data", "rows"),
    )
    if len(tables) == 1:
        return _as_rows(lists[tables[0]])
    if tables or (len(lists) > 1 and not _is_record(value)):
        raise InputError(
            f"{name} is one object with the lists {quote(tables or list(lists))}, so it does not "
            "show which are the rows. Save the rows as one list of objects, each with its label."
        )
    return [value]


def _lists_in(value: dict[str, Any], depth: int = 3) -> Iterator[tuple[str, list[Any]]]:
    """Yield each list that has items, with its dotted path. Lists are not entered."""
    for key, part in value.items():
        if isinstance(part, list) and part:
            yield key, part
        elif isinstance(part, dict) and depth:
            yield from ((f"{key}.{path}", each) for path, each in _lists_in(part, depth - 1))


def _splits_in(value: dict[str, Any]) -> dict[str | None, Any]:
    """Return the parts of an object whose keys name splits, or else the object itself."""
    named = {key: names.split_named(key) for key, e in value.items() if isinstance(e, list | dict)}
    if not any(named.values()):
        return {None: value}
    found = list(named.values())
    return {
        split if split and found.count(split) == 1 else key: value[key]
        for key, split in named.items()
        if split
        or (isinstance(value[key], list) and any(isinstance(e, list | dict) for e in value[key]))
    }


def open_json(head: Head) -> dict[str | None, Callable[[Hints], Table]]:
    """Return what opens the file's rows, or each split if it is one object of splits."""
    name, lines = str(head.file.path), head.filled(10)
    are_objects = len(lines) > 1 and 2 * sum(map(bool, map(_objects_in, lines))) >= len(lines)
    if are_objects and "[" not in (lines[0].lstrip()[0], lines[0].rstrip()[-1]):
        return {None: partial(_open_lines, head)}

    def opener(rows: Iterable[Any], place: str) -> Callable[[Hints], Table]:
        return partial(open_rows, rows, name, "JSON", {"format": "json"}, Numbered(place, 1))

    reader = _Reader(head)
    if reader.peek() == "{":
        value = reader.value()
        if not reader.peek():
            return {
                split: opener(_rows_in(part, name), f"{name}, {f'{split}, ' if split else ''}item")
                for split, part in _splits_in(value).items()
            }
    first = _values_in(lines[0]) if len(lines) > 1 else []
    are_arrays_rows = bool(first) and isinstance(first[0], list) and str in map(type, first[0])
    return {None: partial(_open_array, _Items(head, are_arrays_rows), Numbered(f"{name}, item", 1))}
