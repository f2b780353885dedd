"""Sources that are columns already: Arrow tables, and Parquet and Arrow files."""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from lexpack.errors import InputError, StoreError
from lexpack.runtime.buffers import string_bytes
from lexpack.sources.reading import Reading
from lexpack.sources.scanner import is_utf8
from lexpack.sources.source import ClassList, Numbered, Origin
from lexpack.sources.table import (
    SAMPLE_ROWS,
    Cells,
    Packed,
    Plan,
    Segment,
    Segmenter,
    Table,
)
from lexpack.sources.values import compute
from lexpack.storage.files import is_packed, open_binary
from lexpack.storage.paths import Location
from lexpack.storage.urls import Url

_REQUEST_BYTES = 2**21
_MOST_PARTS = 256


@dataclass(frozen=True)
class _ArraysSegment:
    columns: Mapping[int, pa.Array]
    origin: Origin
    size: int

    def parse(self, plan: Plan) -> Cells:
        for array in self.columns.values():
            if not is_sound(array):
                raise InputError(
                    f"{self.origin.locate(0)} or soon after: a string is not UTF-8. "
                    "Write the table again from decoded text."
                )
        return Cells(self.columns, self.origin)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would take its whole buffers along.
        columns = {at: pa.concat_arrays([array]) for at, array in self.columns.items()}
        return type(self), (columns, self.origin, self.size)


def is_sound(array: pa.Array) -> bool:
    """Tell whether an array from outside has valid offsets and UTF-8."""
    try:
        if array.type not in (pa.string(), pa.large_string()):
            array.validate(full=True)
            return True
        array.view(pa.binary() if array.type == pa.string() else pa.large_binary()).validate(
            full=True
        )
    except pa.ArrowInvalid:
        return False
    data, offsets = string_bytes(array)
    starts = offsets[:-1][offsets[:-1] < offsets[-1]]
    return is_utf8(data[offsets[0] : offsets[-1]]) and not (data[starts] >> 6 == 2).any()


def batches_table(
    name: str,
    layout: str,
    reading: Reading,
    schema: pa.Schema,
    batches: Callable[[], Iterable[pa.RecordBatch]],
    first_row: int,
) -> Table:
    """Look at record batches."""
    first = next((batch for batch in batches() if len(batch)), None)
    if first is None:
        return Table(name, layout, reading, schema.names, [], lambda plan, size: iter(()))

    classes = _classes(schema, name)

    def segments(plan: Plan, size: int) -> Iterator[Segment]:
        selected = (batch.select(plan.columns) for batch in batches())
        return _segments(selected, Numbered(f"{name}, row", first_row), classes, plan, size)

    columns = _prepared(range(len(schema)), first[:SAMPLE_ROWS], classes)
    sample = list(map(_sample, columns.values()))
    return Table(name, layout, reading, schema.names, sample, segments, classes=classes)


def _segments(
    batches: Iterable[pa.RecordBatch],
    origin: Numbered,
    classes: Container[int],
    plan: Plan,
    size: int,
) -> Iterator[Segment]:
    """Divide batches of the planned columns."""
    row = origin.first
    for batch in batches:
        count = max(round(batch.nbytes / size), 1)
        rows = max(-(-len(batch) // count), 1)
        for start in range(0, len(batch), rows):
            columns = _prepared(plan.columns, batch.slice(start, rows), classes)
            yield _ArraysSegment(columns, replace(origin, first=row + start), batch.nbytes // count)
        row += len(batch)


def _prepared(
    positions: Iterable[int], batch: pa.RecordBatch, classes: Container[int]
) -> dict[int, pa.Array]:
    pairs = zip(positions, batch.columns, strict=True)
    return {at: _unless_hidden(each) if at in classes else each for at, each in pairs}


def _sample(column: pa.Array) -> list[Any]:
    """Return a column's values or, where they cannot be a text or a label, a word for each."""
    if not re.search("binary|time|date|duration|interval|extension", _leaf_types(column.type)):
        with suppress(UnicodeDecodeError, KeyError, TypeError):
            return list(column.to_pylist(maps_as_pydicts="strict"))
    return [f"{column.type} {row}".replace(" ", "-") for row in range(len(column))]


def _leaf_types(kind: pa.DataType) -> str:
    inner = (_leaf_types(kind.field(at).type) for at in range(kind.num_fields))
    return " ".join(inner) or str(kind)


def _classes(schema: pa.Schema, name: str) -> dict[int, ClassList]:
    """Return the class names of each of Hugging Face's `ClassLabel` columns."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        listed = [features[key].get("feature", features[key]).get("names") for key in schema.names]
        return {
            at: ClassList(tuple(map(str, e)), Path(name), 0) for at, e in enumerate(listed) if e
        }
    return {}


def _unless_hidden(labels: pa.Array) -> pa.Array:
    """Turn the -1 with which Hugging Face hides a test label into a null."""
    if not pa.types.is_integer(labels.type):
        return labels
    return compute().if_else(compute().less(labels, 0), None, labels)


@contextmanager
def _opened(path: Location, layout: str) -> Iterator[pa.NativeFile]:
    try:
        if is_packed(path):
            with open_binary(path) as file:
                yield pa.BufferReader(file.read())
        elif isinstance(path, Url):
            with path.open("rb", 0) as file:
                yield pa.PythonFile(file, "r")
        else:
            with pa.memory_map(str(path)) as file:
                yield file
    except StoreError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as {layout}: {error}") from None


@contextmanager
def _parquet(path: Location) -> Iterator[Any]:
    from pyarrow import parquet

    # Without a buffer, a whole column of a row group is read at once. That is free only in a map.
    buffer_size = _REQUEST_BYTES if isinstance(path, Url) else 0
    with _opened(path, "Parquet") as file:
        yield parquet.ParquetFile(file, pre_buffer=False, buffer_size=buffer_size)


@dataclass(frozen=True)
class _RowGroups:
    """Some row groups of a Parquet file, which are read `step` rows at a time."""

    path: Location
    groups: range
    first_row: int
    step: int
    names: Sequence[str]
    classes: Container[int]

    def __call__(self, plan: Plan, size: int) -> Iterator[Segment]:
        with _parquet(self.path) as reader:
            batches = reader.iter_batches(self.step, self.groups, self.names, use_threads=False)
            origin = Numbered(f"{self.path}, row", self.first_row)
            yield from _segments(batches, origin, self.classes, plan, size)


@dataclass(frozen=True)
class _Parquet(Packed):
    """Divides a Parquet file between its row groups. `counts` are their numbers of rows."""

    path: Location
    counts: Sequence[int]
    first: pa.RecordBatch
    classes: Container[int]

    def streams(self, plan: Plan, size: int) -> Iterable[tuple[Segmenter, int]]:
        sample = self.first.select(plan.columns)
        row_bytes, names = max(sample.nbytes / len(sample), 1), sample.schema.names
        # Each part reads the file's footer again, which grows with the number of row groups.
        least = max(size / row_bytes, sum(self.counts) / _MOST_PARTS)
        start, rows, first_row = 0, 0, 1
        for stop, count in enumerate(self.counts, 1):
            rows += count
            if rows >= least or (rows and stop == len(self.counts)):
                step = -(-rows // max(round(rows * row_bytes / size), 1))
                groups = _RowGroups(
                    self.path, range(start, stop), first_row, step, names, self.classes
                )
                yield groups, int(rows * row_bytes)
                start, rows, first_row = stop, 0, first_row + rows


def open_parquet(path: Location) -> Table:
    with _parquet(path) as reader:
        schema, groups = reader.schema_arrow, range(reader.num_row_groups)
        counts = [reader.metadata.row_group(at).num_rows for at in groups]
        first = list(islice(filter(len, reader.iter_batches(SAMPLE_ROWS, use_threads=False)), 1))
    table = batches_table(str(path), "Parquet", {"format": "parquet"}, schema, lambda: first, 1)
    if not first:
        return table
    return replace(table, segments=_Parquet(path, counts, first[0], frozenset(table.classes)))


def open_arrow(path: Location) -> Table:
    def open_reader(file: pa.NativeFile) -> Any:
        is_file = file.read_at(6, 0) == b"ARROW1"
        return pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)

    def read() -> Iterator[pa.RecordBatch]:
        with _opened(path, "Arrow") as file:
            reader = open_reader(file)
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            for batch in reader:
                batch.validate(full=True)
                yield batch

    with _opened(path, "Arrow") as file:
        schema = open_reader(file).schema
        schema.names  # noqa: B018  Names are decoded, and so checked, only when asked for.
    return batches_table(str(path), "Arrow", {"format": "arrow"}, schema, read, 1)
