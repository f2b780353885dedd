"""Tables, texts, token lists and records that are already in memory."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from itertools import chain, islice
from numbers import Integral
from typing import Any

import pyarrow as pa

from lexpack.errors import InputError, quote
from lexpack.sources.columnar import batches_table
from lexpack.sources.model import Origin
from lexpack.sources.tables import SAMPLE_ROWS, Cells, Numbered, Piece, Plan, Table
from lexpack.sources.values import column_of, is_sequence


@dataclass(frozen=True)
class ValuesPiece:
    """Rows as Python values, in a list for each planned column."""

    columns: Mapping[int, Sequence[Any]]
    origin: Origin
    size: int

    def parse(self, plan: Plan) -> Cells:
        for at, cells in self.columns.items():
            if plan.is_text(at) and len({type(cell) for cell in cells}) > 1:
                _refuse_mixed(cells, self.origin)
        columns = {at: column_of(cells, self.origin) for at, cells in self.columns.items()}
        return Cells(columns, self.origin)


def _refuse_mixed(cells: Sequence[Any], origin: Origin) -> None:
    for row, cell in enumerate(cells):
        if is_sequence(cell) != is_sequence(cells[0]):
            raise InputError(f"{origin.locate(row)}: texts and token lists are mixed.")


def rows_per_piece(sample: Sequence[Sequence[Any]], size: int) -> int:
    """Return how many rows like those of the sample make about `size` bytes."""
    total = sum(2 * len(str(cell)) for column in sample for cell in column[:50])
    return max(size * min(len(sample[0]), 50) // max(total, 1), 1)


def open_object(source: Any, name: str) -> Table:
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
        return batches_table(name, "a table", source.schema, lambda: source.to_batches(2**16), 0)
    if "datasets" in sys.modules and isinstance(source, sys.modules["datasets"].Dataset):
        tables = source.with_format("arrow")  # It applies the order of `shuffle` and `select`.
        return batches_table(
            name,
            "a table",
            source.features.arrow_schema,
            lambda: (batch for table in tables.iter(2**14) for batch in table.to_batches()),
            0,
        )
    if isinstance(source, bytes | bytearray | set | frozenset) or not isinstance(source, Iterable):
        raise InputError(
            f"{name} is {quote(source)}. Give a path, a table, or rows in a fixed order: texts, "
            "token lists, (text, label) tuples or dicts."
        )
    return open_rows(source, name, "rows in memory", Numbered(f"{name}, row", 0))


def _open_pandas(frame: Any, name: str) -> Table:
    """Convert only the planned columns: the others may hold what Arrow cannot."""

    def pieces(plan: Plan, size: int) -> Iterator[Piece]:
        step = rows_per_piece(sample, size)
        for start in range(0, len(frame), step):
            part = frame.iloc[start : start + step]
            yield _FramePiece(
                {at: part.iloc[:, at] for at in plan.columns}, Numbered(f"{name}, row", start), size
            )

    first = frame.head(SAMPLE_ROWS).astype(object)
    first = first.where(first.notna(), None)
    sample = [
        [list(cell) if is_sequence(cell) else cell for cell in first.iloc[:, at]]
        for at in range(frame.shape[1])
    ]
    has_names = any(isinstance(each, str) for each in frame.columns)
    return Table(
        name, "a table", list(map(str, frame.columns)) if has_names else None, sample, pieces
    )


@dataclass(frozen=True)
class _FramePiece:
    columns: Mapping[int, Any]
    origin: Origin
    size: int

    def parse(self, plan: Plan) -> Cells:
        try:
            arrays = {at: pa.chunked_array([pa.array(e)]) for at, e in self.columns.items()}
        except (
            pa.ArrowException,
            UnicodeError,
            OverflowError,
            TypeError,
        ):  # Values of mixed types.
            lists = {at: series.tolist() for at, series in self.columns.items()}
            return ValuesPiece(lists, self.origin, self.size).parse(plan)
        return Cells({at: array.combine_chunks() for at, array in arrays.items()}, self.origin)


def open_rows(source: Iterable[Any], name: str, layout: str, origin: Numbered) -> Table:
    """Look at texts, token lists, tuples or dicts. An iterator is read once, as needed."""
    rest = iter(source)
    first = list(islice(rest, SAMPLE_ROWS))
    if not first:
        return Table(name, layout, None, [], lambda plan, size: iter(()))
    keys, header = _shape(first)
    unread = [rest]

    def pieces(plan: Plan, size: int) -> Iterator[Piece]:
        if unread:
            rows: Iterator[Any] = chain(first, unread.pop())
        elif rest is source:
            raise InputError(f"{name} is an iterator that has been read already; give a list.")
        else:
            rows = iter(source)
        start, step = origin.first, rows_per_piece(sample, size)
        while part := list(islice(rows, step)):
            where = Numbered(origin.prefix, start)
            columns = _cells(part, keys, plan.columns, first[0], where)
            for at in filter(plan.is_text, plan.columns) if isinstance(first[0], Mapping) else ():
                _check_key(part, keys[at], where)
            yield ValuesPiece(columns, where, max(size * len(part) // step, 1))
            start += len(part)

    sample = list(_cells(first, keys, range(len(keys)), first[0], origin).values())
    sample = [[list(cell) if is_sequence(cell) else cell for cell in each] for each in sample]
    return Table(name, layout, header, sample, pieces)


def _check_key(rows: Sequence[Mapping[Any, Any]], key: Any, origin: Origin) -> None:
    for number, row in enumerate(rows):
        if key not in row:
            raise InputError(f"{origin.locate(number)}: it lacks the key {quote(key)}. Mend it.")


def _shape(rows: Sequence[Any]) -> tuple[Sequence[Any], Sequence[str] | None]:
    """Return the key of each column in a row (None for the row itself) and the columns' names."""
    first = rows[0]
    if isinstance(first, Mapping):
        keys = list({key: None for row in rows if isinstance(row, Mapping) for key in row})
        return keys, list(map(str, keys))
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


def _cells(
    rows: Sequence[Any], keys: Sequence[Any], wanted: Iterable[int], model: Any, origin: Origin
) -> dict[int, Sequence[Any]]:
    def is_alike(row: Any) -> bool:
        if isinstance(model, Mapping):
            return isinstance(row, Mapping)
        if keys[0] is None:
            return is_sequence(row) == is_sequence(model) and not isinstance(row, tuple)
        return is_sequence(row) and isinstance(row, Sized) and len(row) == len(keys)

    is_uniform = set(map(type, rows)) == {type(model)}
    if not is_uniform or (isinstance(keys, range) and set(map(len, rows)) != {len(keys)}):
        for number, row in enumerate(rows):
            if not is_alike(row):
                raise InputError(
                    f"{origin.locate(number)}: {quote(row)} is not of the same form as the first "
                    f"row, {quote(model)}."
                )
    if isinstance(model, Mapping):
        return {at: [row.get(keys[at]) for row in rows] for at in wanted}
    return {at: rows if keys[at] is None else [row[at] for row in rows] for at in wanted}
