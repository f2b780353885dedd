"""Tables, texts, token lists and records that are already in memory."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from dataclasses import dataclass
from itertools import chain, islice, tee
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError, quote
from lexpack.sources.formats.arrow import batches_table
from lexpack.sources.reading import Hints, Reading
from lexpack.sources.source import Numbered, Origin
from lexpack.sources.table import (
    SAMPLE_ROWS,
    Cells,
    Plan,
    ReadySegment,
    Segment,
    Table,
    rows_per_segment,
)
from lexpack.sources.values import is_sequence
from lexpack.storage.paths import is_url


def open_object(source: Any, name: str, hints: Hints) -> Table:
    """Look at a pandas, Polars, Arrow or Hugging Face table, or at an iterable of rows."""
    package = type(source).__module__.partition(".")[0]
    if package == "pandas" and hasattr(source, "columns"):
        return _open_pandas(source, name)
    if package == "polars" and hasattr(source, "collect"):
        source = source.collect()
    if package == "polars" and hasattr(source, "columns"):
        source = source.to_arrow()
    if isinstance(source, pa.RecordBatch):
        source = pa.Table.from_batches([source])
    if isinstance(source, pa.Array | pa.ChunkedArray):
        source = pa.Table.from_arrays([source], ["text"])
    if isinstance(source, pa.Table):
        return batches_table(
            name, "a table", {}, source.schema, lambda: source.to_batches(2**16), 0
        )
    if "datasets" in sys.modules and isinstance(source, sys.modules["datasets"].Dataset):
        tables = source.with_format("arrow")  # It applies the order of `shuffle` and `select`.
        return batches_table(
            name,
            "a table",
            {},
            source.features.arrow_schema,
            lambda: (batch for table in tables.iter(2**14) for batch in table.to_batches()),
            0,
        )
    if isinstance(source, bytes | bytearray | set | frozenset) or not isinstance(source, Iterable):
        raise InputError(
            f"{name} is {quote(source)}. Give a path, a table, or rows in a fixed order: texts, "
            "token lists, (text, label) tuples or dicts."
        )
    is_stated = hints.given.get("format") == "lines"
    reading = {"format": "lines"} if is_stated else {}
    table = open_rows(source, name, "rows in memory", reading, Numbered(f"{name}, row", 0), hints)
    if len(table.sample) == 1 and not is_stated and all(map(_names_a_file, table.sample[0])):
        raise InputError(
            f"The rows of {name}, such as {quote(table.sample[0][0])}, are all names of files. To "
            "read those files, give a list of pathlib.Path objects or of URLs, or a glob. If the "
            "names themselves are the texts, give format='lines'."
        )
    return table


def rereadable(source: Any) -> Any:
    """Return a source that gives the same rows each time. A stream of rows becomes a list."""
    is_table = any(hasattr(source, name) for name in ("shape", "collect", "to_pylist"))
    is_stream = isinstance(source, Iterable) and not isinstance(source, Sequence | Set | Mapping)
    return list(source) if is_stream and not is_table else source


def _names_a_file(cell: Any) -> bool:
    # Unlike pathlib, os.path takes a string of any length.
    is_file = isinstance(cell, str) and os.path.isfile(os.path.expanduser(cell))  # noqa: PTH111, PTH113
    return is_file or (is_url(cell) and len(cell.split()) == 1)


def _open_pandas(frame: Any, name: str) -> Table:
    """Convert only the planned columns: the others may hold what Arrow cannot."""

    def segments(plan: Plan, size: int) -> Iterator[Segment]:
        step = rows_per_segment(sample, size)
        for start in range(0, len(frame), step):
            part = frame.iloc[start : start + step]
            yield _FrameSegment(
                {at: part.iloc[:, at] for at in plan.columns}, Numbered(f"{name}, row", start), size
            )

    first = frame.head(SAMPLE_ROWS).astype(object)
    first = first.where(first.notna(), None)
    sample = [_as_lists(first.iloc[:, at]) for at in range(frame.shape[1])]
    has_names = any(isinstance(each, str) for each in frame.columns)
    header = list(map(str, frame.columns)) if has_names else None
    return Table(name, "a table", {}, header, sample, segments)


def _as_lists(cells: Iterable[Any]) -> list[Any]:
    return [list(cell) if is_sequence(cell) else cell for cell in cells]


@dataclass(frozen=True)
class _FrameSegment:
    columns: Mapping[int, Any]
    origin: Origin
    size: int

    def parse(self, plan: Plan) -> Cells:
        return Cells({at: self._column(each) for at, each in self.columns.items()}, self.origin)

    @staticmethod
    def _column(series: Any) -> Any:
        try:
            return pa.chunked_array([pa.array(series)]).combine_chunks()
        except pa.ArrowException, UnicodeError, OverflowError, TypeError:
            return series.tolist()  # The values are of mixed types.


class _Rereadable:
    """Rows that a preview may read ahead in. Of an iterator, only those rows are held."""

    def __init__(self, source: Iterable[Any], name: str) -> None:
        self._source, self._name = source, name
        rows = iter(source)
        self.first = list(islice(rows, SAMPLE_ROWS))
        self._is_iterator = rows is source
        self._unread: Iterator[Any] | None = chain(self.first, rows)

    def read(self, is_preview: bool) -> Iterator[Any]:
        rows, self._unread = self._unread, None
        if rows is None and self._is_iterator:
            raise InputError(
                f"{self._name} is an iterator that has been read already; give a list."
            )
        if rows is not None and is_preview and self._is_iterator:
            rows, self._unread = tee(rows)
        return iter(self._source) if rows is None else rows


def open_rows(
    source: Iterable[Any], name: str, layout: str, reading: Reading, origin: Numbered, hints: Hints
) -> Table:
    """Look at texts, token lists, tuples or dicts. An iterator is read once, as needed."""
    all_rows = _Rereadable(source, name)
    if not (first := all_rows.first):
        return Table(name, layout, reading, None, [], lambda plan, size: iter(()))
    model = first[0]
    keys: Sequence[Any]
    header: Sequence[str] | None
    if isinstance(model, Mapping):
        keys, unseen = keys_of([row for row in first if isinstance(row, Mapping)], hints)
        header, has_own_names = list(map(str, keys)), False
    else:
        (keys, header), unseen = _shape(first), []
        has_own_names = header is not None and not hasattr(model, "_fields")

    def segments(plan: Plan, size: int) -> Iterator[Segment]:
        rows, step = all_rows.read(plan.is_preview), rows_per_segment(sample, size)
        yield from row_segments(rows, keys, model, origin, plan, size, step)

    _check_forms(first, keys, model, origin)
    sample = [_as_lists(_column(first, key)) for key in keys]
    return Table(
        name, layout, reading, header, sample, segments, has_own_names=has_own_names, unseen=unseen
    )


def row_segments(
    rows: Iterator[Any],
    keys: Sequence[Any],
    model: Any,
    origin: Numbered,
    plan: Plan,
    size: int,
    step: int,
) -> Iterator[Segment]:
    """Yield `step` rows at a time, which are about `size` bytes. Each must be like `model`."""
    while part := list(islice(rows, step)):
        _check_forms(part, keys, model, origin)
        if isinstance(model, Mapping):
            cells = record_cells(part, keys, plan, origin)
        else:
            cells = Cells({at: _column(part, keys[at]) for at in plan.columns}, origin)
        yield ReadySegment(cells, max(size * len(part) // step, 1))
        origin = Numbered(origin.prefix, origin.first + len(part))


def keys_of(records: Sequence[Mapping[Any, Any]], hints: Hints) -> tuple[list[Any], list[str]]:
    """Return the keys of some records, then those asked for that they lack; and the latter."""
    seen = list({key: None for record in records for key in record})
    known = {str(key).strip().casefold() for key in seen}
    asked = [e for e in hints.asked if e.strip().casefold() not in known]
    roots = [e.partition(".")[0] for e in asked if not any(e.startswith(f"{k}.") for k in seen)]
    unseen = [key for key in dict.fromkeys(roots) if key.isprintable()]
    return seen + unseen, unseen


def record_cells(
    records: Sequence[Mapping[Any, Any]], keys: Sequence[Any], plan: Plan, origin: Origin
) -> Cells:
    """Take the planned columns from records. To be learnt from, each must have a text."""
    if plan.check_key and (late := set().union(*records).difference(keys)):
        for row, record in enumerate(records):
            for key in [key for key in record if key in late and record[key] is not None]:
                plan.check_key(origin, row, str(key), record[key])
                late.remove(key)
    columns: dict[Any, Sequence[Any]] = {at: _column(records, keys[at]) for at in plan.columns}
    if plan.keeps_late_keys:
        planned, every = {keys[at] for at in plan.columns}, dict.fromkeys(chain(*records))
        columns |= {str(key): _column(records, key) for key in every if key not in planned}
    cells = Cells(columns, origin)
    if plan.kept is not None:  # Every row is answered, so a text that is absent is empty.
        return cells
    is_bad = np.zeros(len(records), bool)
    for at in filter(plan.is_text, plan.columns):
        for row in [row for row, record in enumerate(records) if keys[at] not in record]:
            plan.reject(origin, row, f"it lacks the key {quote(keys[at])}")
            is_bad[row] = True
    return cells.without(is_bad)


def _column(rows: Sequence[Any], key: Any) -> Sequence[Any]:
    if rows and isinstance(rows[0], Mapping):
        return [row.get(key) for row in rows]
    return rows if key is None else [row[key] for row in rows]


def _shape(rows: Sequence[Any]) -> tuple[Sequence[Any], Sequence[str] | None]:
    """Return the key of each column in a row (None for the row itself) and the columns' names."""
    first = rows[0]
    is_record = isinstance(first, tuple) or (
        isinstance(first, list) and len(first) == 2 and type(first[0]) is not type(first[1])
    )
    are_pairs = all(isinstance(row, list) and len(row) == 2 for row in rows)
    if not is_record and are_pairs and 2 * sum(map(_starts_with_prose, rows)) > len(rows):
        raise InputError(
            f"Rows such as {quote(first)} could be two tokens, or a text and its label. "
            "Give a text and its label as a tuple, as map(tuple, rows) does."
        )
    if not is_record:
        return [None], ["text"]
    header = ("text", "label") if len(first) == 2 else None
    if header and isinstance(first[0], Integral) and isinstance(first[1], str | list):
        header = ("label", "text")  # As torchtext gives them. A number is never the text.
    return range(len(first)), getattr(first, "_fields", header)


def _starts_with_prose(row: Sequence[Any]) -> bool:
    return isinstance(row[0], str) and (len(row[0].split()) > 1 or len(row[0].encode()) > 20)


def _check_forms(rows: Sequence[Any], keys: Sequence[Any], model: Any, origin: Origin) -> None:
    def is_alike(row: Any) -> bool:
        if isinstance(model, Mapping):
            return isinstance(row, Mapping)
        if keys[0] is None:
            is_record = isinstance(row, tuple | Mapping)
            return is_sequence(row) == is_sequence(model) and not is_record
        return is_sequence(row) and isinstance(row, Sized) and len(row) == len(keys)

    is_uniform = set(map(type, rows)) == {type(model)}
    if not is_uniform or (isinstance(keys, range) and set(map(len, rows)) != {len(keys)}):
        for number, row in enumerate(rows):
            if not is_alike(row):
                raise InputError(
                    f"{origin.locate(number)}: {quote(row)} is not of the same form as the first "
                    f"row, {quote(model)}."
                )
