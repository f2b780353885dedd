"""Sources that are columns already: Arrow tables, and Parquet and Arrow files."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from lexpack.errors import InputError, StoreError
from lexpack.runtime.buffers import string_bytes
from lexpack.sources.reading import Reading
from lexpack.sources.scanner import is_utf8
from lexpack.sources.source import ClassList, Origin
from lexpack.sources.table import SAMPLE_ROWS, Cells, Numbered, Plan, Segment, Table
from lexpack.sources.values import compute
from lexpack.storage.files import is_packed, open_binary
from lexpack.storage.paths import Location
from lexpack.storage.urls import Url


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
    narrowed: Callable[[Sequence[int], int], Iterable[pa.RecordBatch]] | None = None,
) -> Table:
    """Look at record batches. `narrowed` reads only some columns, about so many rows at a time."""
    first = next((batch for batch in batches() if len(batch)), None)
    if first is None:
        return Table(name, layout, reading, schema.names, [], lambda plan, size: iter(()))

    classes = _classes(schema, name)

    def prepared(positions: Iterable[int], batch: pa.RecordBatch) -> dict[int, pa.Array]:
        pairs = zip(positions, batch.columns, strict=True)
        return {at: _unless_hidden(each) if at in classes else each for at, each in pairs}

    def segments(plan: Plan, size: int) -> Iterator[Segment]:
        row = first_row
        step = max(size * len(first) // max(first.select(plan.columns).nbytes, 1), 1)
        selected = (batch.select(plan.columns) for batch in batches())
        for batch in narrowed(plan.columns, step) if narrowed else selected:
            count = max(round(batch.nbytes / size), 1)
            rows = max(-(-len(batch) // count), 1)
            for start in range(0, len(batch), rows):
                columns = prepared(plan.columns, batch.slice(start, rows))
                yield _ArraysSegment(
                    columns, Numbered(f"{name}, row", row + start), batch.nbytes // count
                )
            row += len(batch)

    sample = list(map(_sample, prepared(range(len(schema)), first[:SAMPLE_ROWS]).values()))
    return Table(name, layout, reading, schema.names, sample, segments, classes=classes)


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


def open_parquet(path: Location) -> Table:
    from pyarrow import parquet

    def read(
        columns: Sequence[int] | None = None, rows: int = SAMPLE_ROWS
    ) -> Iterator[pa.RecordBatch]:
        names = None if columns is None else [schema.names[at] for at in columns]
        with _opened(path, "Parquet") as file:
            reader = parquet.ParquetFile(file, pre_buffer=False)
            yield from reader.iter_batches(rows, columns=names, use_threads=False)

    with _opened(path, "Parquet") as file:
        schema = parquet.ParquetFile(file).schema_arrow
    return batches_table(str(path), "Parquet", {"format": "parquet"}, schema, read, 1, read)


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
