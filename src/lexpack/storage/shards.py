"""Shards: uncompressed Arrow IPC files of one record batch each."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from lexpack.errors import DamagedError
from lexpack.runtime.buffers import Array, offsets_from
from lexpack.storage.files import sync
from lexpack.storage.manifest import MANIFEST, FileEntry, Stored
from lexpack.storage.paths import Location


class _HashingSink:
    """Passes Arrow's writes to a file, and hashes them while they are in the cache."""

    closed = False

    def __init__(self, write: Callable[[Any], int]) -> None:
        self._write = write
        self.hash = xxhash.xxh3_128()
        self.size = 0

    def write(self, content: Any) -> None:
        self.hash.update(content)
        self.size += self._write(content)


def write_shard(folder: Location, name: str, batch: pa.RecordBatch) -> FileEntry:
    """Write one record batch durably into a draft's folder."""
    with (folder / name).open("wb") as file:
        sink = _HashingSink(file.write)
        with pa.ipc.new_file(sink, batch.schema) as writer:
            writer.write_batch(batch)
    sync(folder / name)
    return FileEntry(name, sink.size, sink.hash.hexdigest(), batch.num_rows)


def read_shard(stored: Stored, name: str, schema: pa.Schema) -> pa.RecordBatch:
    """Map one shard, which must have `schema`, no nulls, and offsets that stay inside its buffers.

    The check costs one pass over the offsets. Whoever indexes by the values must check those.
    """
    with stored.interpreting(name):
        batch = pa.ipc.open_file(stored.mapped(name)).get_batch(0)
        if batch.schema != schema or batch.num_rows != stored.files[name].rows:
            raise ValueError("its columns or rows are not those in the manifest")
        batch.validate(full=True)
        if any(map(_has_nulls, batch.columns)):
            raise ValueError("it has missing values")
    return batch


def _has_nulls(array: pa.Array) -> bool:
    return bool(array.null_count) or (pa.types.is_list(array.type) and _has_nulls(array.values))


class Shards:
    """The record batches of one corpus, in memory or stored. Each is checked when first used.

    Attributes:
        starts: the position of each shard's first row, then the number of rows.
        stored: the version that holds the shards, or None in memory.
    """

    def __init__(self, schema: pa.Schema, batches: Sequence[pa.RecordBatch] = ()) -> None:
        self.schema = schema
        self.stored: Stored | None = None
        self.names: Sequence[str] = ()
        self.starts = offsets_from(np.array([batch.num_rows for batch in batches], np.int64))
        self._batches = dict(enumerate(batches))

    @classmethod
    def open(cls, stored: Stored, names: Sequence[str], schema: pa.Schema) -> Shards:
        """Refer to stored shards without reading them."""
        shards = cls(schema)
        shards.stored, shards.names = stored, names
        with stored.interpreting(MANIFEST):
            entries = [stored.files[name] for name in names]
            if not all(
                type(entry.rows) is int and 0 <= entry.rows <= 8 * entry.size for entry in entries
            ):
                raise ValueError("a shard cannot have the rows that it is said to have")
        shards.starts = offsets_from(np.array([entry.rows for entry in entries], np.int64))
        return shards

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> pa.RecordBatch:
        if index not in self._batches and self.stored is not None:
            # setdefault: threads that race must all get the batch that stays referenced.
            self._batches.setdefault(index, read_shard(self.stored, self.names[index], self.schema))
        return self._batches[index]

    def locate(self, rows: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield each shard that has some of `rows`, their places among `rows`, and those in it.

        With shards of 3 rows, the rows [4, 0, 5] give (0, [1], [0]) and (1, [0, 2], [1, 2]).
        """
        order = rows.argsort(kind="stable")
        ascending = rows[order]
        bounds = np.searchsorted(ascending, self.starts)
        for shard in np.flatnonzero(np.diff(bounds)).tolist():
            run = slice(bounds[shard], bounds[shard + 1])
            yield shard, order[run], ascending[run] - self.starts[shard]

    def items(self, column: str) -> int:
        """Count the items in a column of lists. It reads only the shards' headers."""
        if (stored := self.stored) is None:
            return sum(len(batch.column(column).values) for batch in self)
        with stored.interpreting():
            files = map(pa.ipc.open_file, stored.outlines(self.names))
            return sum(len(file.get_batch(0).column(column).values) for file in files)

    def damaged(self, index: int, cause: str) -> DamagedError:
        """Return the error to raise for a shard whose values are impossible."""
        if self.stored is None:
            return DamagedError(f"A corpus in memory is damaged: {cause}.")
        return self.stored.damaged(self.names[index], cause)
