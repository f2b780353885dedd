"""A matrix in the store: shards of sparse or dense rows, and its words."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.bow.block import MAX_DIM, Block
from lexpack.bow.rows import Rows
from lexpack.errors import InputError, check_choice, check_whole, option
from lexpack.runtime.buffers import Array, list_array, list_numbers, number_array, numbers
from lexpack.runtime.parallel import in_parallel
from lexpack.runtime.progress import track
from lexpack.store.manifest import MANIFEST, FileEntry
from lexpack.store.publishing import Draft
from lexpack.store.reading import Stored
from lexpack.store.shards import Shards, write_shard
from lexpack.vocab.lexicon import Lexicon
from lexpack.vocab.stored import read_vocabulary, write_vocabulary
from lexpack.vocab.vocabulary import Vocabulary

KIND = "matrix"
_WEIGHT_TYPES = ("uint8", "uint16", "int32", "int64", "float32", "float64")


class StoredRows(Rows):
    """The rows of one stored version. Only the rows that are asked for are read."""

    def __init__(self, stored: Stored) -> None:
        self.stored = stored
        with stored.interpreting():
            content = stored.content
            check_whole("dim", content["dim"], 0)
            check_choice("weights", content["weights"], _WEIGHT_TYPES)
            if content["dim"] > MAX_DIM:
                raise ValueError(f"it gives {content['dim']} columns")
            self.dim: int = content["dim"]
            self.is_dense = bool(content["dense"])
            self._has_words = bool(content["words"])
            self.held = np.dtype(content["weights"])
            names = list(content["shards"])
        self._shards = Shards.open(stored, names, _schema(self.dim, self.held, self.is_dense))
        self.starts = self._shards.starts
        self._views: dict[int, Block | Array] = {}

    @classmethod
    def open(cls, path: Path) -> "StoredRows":
        """Open the current version of a folder."""
        return cls(Stored.open(path, KIND))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.stored.root, self.stored.identity)

    def lexicon(self) -> Lexicon | None:
        """Read the words, if there are any."""
        if not self._has_words:
            return None
        with self.stored.interpreting():
            lexicon = read_vocabulary(self.stored)["tokens"]
        if len(lexicon) != self.dim:
            raise self.stored.damaged(MANIFEST, f"{self.dim} columns have {len(lexicon)} words")
        return lexicon

    def _view(self, part: int) -> Block | Array:
        if part not in self._views:
            batch = self._shards[part]
            if self.is_dense:
                cells = numbers(batch.column(0).values)[: len(batch) * self.dim]
                self._views[part] = cells.reshape(len(batch), self.dim)
            else:
                ids, weights = map(list_numbers, batch.columns)
                if not np.array_equal(ids.offsets, weights.offsets):
                    raise self._shards.damaged(part, "its ids and weights do not line up")
                self._views[part] = Block(ids.values, weights.values, ids.offsets.astype(np.int64))
        return self._views[part]

    def _offsets(self, part: int) -> Array:
        view = self._view(part)
        return view.offsets if isinstance(view, Block) else np.arange(len(view) + 1) * self.dim

    def _sparse(self, part: int, rows: slice | Array) -> Block:
        block = self._view(part)[rows]
        if not isinstance(block, Block):
            return Block.from_dense(block)
        if len(block.ids) and block.ids.view(np.uint32).max() >= self.dim:
            raise self._shards.damaged(part, f"it has an id outside its {self.dim} columns")
        return block

    def _fill(self, matrix: Array, places: Array, part: int, rows: Array) -> None:
        if self.is_dense:
            matrix[places] = self._view(part)[rows]
        else:
            super()._fill(matrix, places, part, rows)


def store(
    draft: Draft, rows: Rows, dim: int, lexicon: Lexicon | None, shard_size: int, dense: bool
) -> StoredRows:
    """Write rows into a draft, commit it, and open the result."""
    dense = dense and dim > 0
    if dense and min(shard_size, len(rows)) * dim >= 2**31:
        raise InputError(
            f"A dense shard of {shard_size} rows and {dim} columns is too large. "
            f"Store the matrix sparse, or lower {option('shard_size')}."
        )
    schema = _schema(dim, rows.held, dense)

    def write(task: tuple[int, list[Block]]) -> FileEntry:
        block = Block.join(task[1]).in_order()
        if dense:
            cells = number_array(block.to_csr(dim, rows.held).toarray().ravel())
            columns = [pa.FixedSizeListArray.from_arrays(cells, dim)]
        else:
            values = (block.ids, block.weights.astype(rows.held, copy=False))
            columns = [list_array(number_array(each), block.offsets) for each in values]
        batch = pa.RecordBatch.from_arrays(columns, schema=schema)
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
        files += write_vocabulary(draft.folder, Vocabulary({"tokens": lexicon}))
    return StoredRows(draft.commit(content, files))


def _schema(dim: int, held: np.dtype[Any], dense: bool) -> pa.Schema:
    weight = pa.from_numpy_dtype(held)
    if dense:
        return pa.schema([("weights", pa.list_(weight, dim))])
    return pa.schema([("ids", pa.list_(pa.int32())), ("weights", pa.list_(weight))])


def _regrouped(rows: Rows, size: int) -> Iterator[list[Block]]:
    group: list[Block] = []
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


def _reopen(path: Path, identity: str) -> StoredRows:
    rows = StoredRows.open(path)
    if rows.stored.identity != identity:
        raise InputError(f"{path} has changed since this corpus was pickled. Load it again.")
    return rows
