"""A matrix of documents in shards: in memory, in a temporary file, or stored with its words."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.bow.bags import MAX_DIM, Bags, row_runs
from lexpack.errors import InputError, check_choice, check_whole, option
from lexpack.runtime.buffers import Array, list_array, list_numbers, number_array, numbers
from lexpack.runtime.progress import track
from lexpack.runtime.threads import in_parallel
from lexpack.storage.drafts import Draft
from lexpack.storage.manifest import MANIFEST, FileEntry, Stored
from lexpack.storage.shards import Shards, write_shard
from lexpack.storage.spill import Spill
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.stored import StoredLexicons, write_vocabulary

KIND = "matrix"
MEMORY_BYTES = 64 * 2**20
_WEIGHT_TYPES = ("uint8", "uint16", "int32", "int64", "float32", "float64")


class Matrix:
    """The rows of a matrix. Only those that are asked for are read.

    Attributes:
        held: the one type that holds every weight.
        dim: the width that it was stored with. Every id is below it.
        is_dense: whether its shards have every cell.
    """

    def __init__(
        self, shards: Shards, held: np.dtype[Any], dim: int = MAX_DIM, is_dense: bool = False
    ) -> None:
        self.shards, self.held, self.dim, self.is_dense = shards, held, dim, is_dense
        self._views: dict[int, Bags | Array] = {}

    @classmethod
    def of(cls, blocks: Iterable[Bags]) -> Matrix:
        """Keep the first 64 MB of blocks in memory, and map the rest from a temporary file."""
        kept, stream, size = list[Bags](), filter(len, blocks), 0
        for block in stream:
            if (size := size + sum(each.nbytes for each in block.arrays)) > MEMORY_BYTES:
                spilled = (array for each in chain([block], stream) for array in each.arrays)
                arrays = Spill(spilled).arrays()
                kept += map(Bags, arrays[::3], arrays[1::3], arrays[2::3], strict=True)
            else:
                kept.append(block)
        held = np.result_type(np.uint8, *{each.weights.dtype for each in kept if len(each.ids)})
        batches = [_sparse_batch(each, each.weights.dtype) for each in kept]
        return cls(Shards(_schema(MAX_DIM, held, False), batches), held)

    @classmethod
    def open(cls, stored: Stored) -> Matrix:
        """Wrap a stored version. No shard is read."""
        with stored.interpreting():
            content = stored.content
            check_whole("dim", content["dim"], 0)
            check_choice("weights", content["weights"], _WEIGHT_TYPES)
            if content["dim"] > MAX_DIM:
                raise ValueError(f"it gives {content['dim']} columns")
            dim, held, is_dense = (
                content["dim"],
                np.dtype(content["weights"]),
                bool(content["dense"]),
            )
            names = list(content["shards"])
        return cls(Shards.open(stored, names, _schema(dim, held, is_dense)), held, dim, is_dense)

    def __reduce__(self) -> tuple[Any, ...]:
        if (stored := self.shards.stored) is None:
            return Matrix, (self.shards, self.held)
        return _reopen, (stored.root, stored.identity)

    def __len__(self) -> int:
        return self.shards.rows

    def __iter__(self) -> Iterator[Bags]:
        """Yield every document in order, in blocks of the size of one task."""
        for shard in range(len(self.shards)):
            view = self._view(shard)
            ends = view.offsets if isinstance(view, Bags) else np.arange(len(view) + 1) * self.dim
            yield from (self._sparse(shard, rows) for rows in row_runs(ends))

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the weights that callers get: sums of narrow integers would wrap."""
        return self.held if self.held.kind == "f" else np.dtype(np.int64)

    def numbered(self) -> Iterator[tuple[int, Bags]]:
        """Yield each block with the position of its first document."""
        first = 0
        for block in self:
            yield first, block
            first += len(block)

    def take(self, rows: Array) -> Bags:
        """Copy the documents at these positions, in this order."""
        found = list(self.shards.locate(rows))
        block = Bags.join([self._sparse(shard, local) for shard, _, local in found])
        if (rows[:-1] <= rows[1:]).all():
            return block
        return block[np.concatenate([places for _, places, _ in found]).argsort()]

    def take_dense(self, rows: Array, dim: int) -> Array:
        """Copy the documents at these positions into a new array."""
        matrix = np.zeros((len(rows), dim), self.dtype)
        for shard, places, local in self.shards.locate(rows):
            if self.is_dense:
                matrix[places] = self._view(shard)[local]
            else:
                block = self._sparse(shard, local)
                matrix[np.repeat(places, np.diff(block.offsets)), block.ids] = block.weights
        return matrix

    def lexicon(self) -> Lexicon | None:
        """Read the words that it was stored with, if there are any."""
        if (stored := self.shards.stored) is None:
            return None
        with stored.interpreting():
            lexicon = StoredLexicons(stored)["tokens"] if stored.content["words"] else None
        if lexicon is not None and len(lexicon) != self.dim:
            raise stored.damaged(MANIFEST, f"{self.dim} columns have {len(lexicon)} words")
        return lexicon

    def _view(self, shard: int) -> Bags | Array:
        if shard not in self._views:
            batch = self.shards[shard]
            if self.is_dense:
                cells = numbers(batch.column(0).values)[: len(batch) * self.dim]
                self._views[shard] = cells.reshape(len(batch), self.dim)
            else:
                ids, weights = map(list_numbers, batch.columns)
                if not np.array_equal(ids.offsets, weights.offsets):
                    raise self.shards.damaged(shard, "its ids and weights do not line up")
                self._views[shard] = Bags(ids.values, weights.values, ids.offsets.astype(np.int64))
        return self._views[shard]

    def _sparse(self, shard: int, rows: slice | Array) -> Bags:
        block = self._view(shard)[rows]
        if not isinstance(block, Bags):
            return Bags.from_dense(block)
        if self.shards.stored and len(block.ids) and block.ids.view(np.uint32).max() >= self.dim:
            raise self.shards.damaged(shard, f"it has an id outside its {self.dim} columns")
        return block


def _sparse_batch(block: Bags, held: np.dtype[Any]) -> pa.RecordBatch:
    values = (block.ids, block.weights.astype(held, copy=False))
    columns = [list_array(number_array(each), block.offsets) for each in values]
    return pa.RecordBatch.from_arrays(columns, names=["ids", "weights"])


def store(
    draft: Draft, rows: Matrix, dim: int, lexicon: Lexicon | None, shard_size: int, dense: bool
) -> Matrix:
    """Write rows into a draft, commit it, and open the result."""
    dense = dense and dim > 0
    if dense and min(shard_size, len(rows)) * dim >= 2**31:
        raise InputError(
            f"A dense shard of {shard_size} rows and {dim} columns is too large. "
            f"Store the matrix sparse, or lower {option('shard_size')}."
        )

    def write(task: tuple[int, list[Bags]]) -> FileEntry:
        block = Bags.join(task[1]).in_order()
        if dense:
            cells = number_array(block.to_csr(dim, rows.held).toarray().ravel())
            column = pa.FixedSizeListArray.from_arrays(cells, dim)
            batch = pa.RecordBatch.from_arrays([column], names=["weights"])
        else:
            batch = _sparse_batch(block, rows.held)
        return write_shard(draft.folder, f"rows-{task[0]:05}.arrow", batch)

    files = []
    tasks = enumerate(_regrouped(rows, shard_size))
    with track("Writing shards", len(rows)) as advance:
        # A dense shard can be gigabytes, so only one is held at a time.
        for entry in map(write, tasks) if dense else in_parallel(write, tasks):
            files.append(entry)
            advance(entry.rows or 0)
    content = {
        "dim": dim,
        "dense": dense,
        "weights": rows.held.name,
        "words": lexicon is not None,
        "shards": [entry.name for entry in files],
    }
    if lexicon is not None:
        files += write_vocabulary(draft.folder, {"tokens": lexicon})
    return Matrix.open(draft.commit(content, files))


def _schema(dim: int, held: np.dtype[Any], dense: bool) -> pa.Schema:
    weight = pa.from_numpy_dtype(held)
    if dense:
        return pa.schema([("weights", pa.list_(weight, dim))])
    return pa.schema([("ids", pa.list_(pa.int32())), ("weights", pa.list_(weight))])


def _regrouped(rows: Matrix, size: int) -> Iterator[list[Bags]]:
    group: list[Bags] = []
    for first, block in rows.numbered():
        start = 0
        while start < len(block):
            stop = min(start + size - (first + start) % size, len(block))
            group.append(block[start:stop])
            if (first + stop) % size == 0:
                yield group
                group = []
            start = stop
    if group:
        yield group


def _reopen(path: Path, identity: str) -> Matrix:
    rows = Matrix.open(stored := Stored.open(path, KIND))
    if stored.identity != identity:
        raise InputError(f"{path} has changed since this corpus was pickled. Load it again.")
    return rows
