"""A block: consecutive documents, as the three arrays of a compressed sparse row matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, joined_ranges, offsets_from

if TYPE_CHECKING:
    from scipy.sparse import csr_array


MAX_DIM = 2**28
# Below this, a whole number is exact as a float64 too, so the two kinds of weight can be mixed.
WHOLE_LIMIT = 2**53
# How many entries one task takes: enough to hide its overhead, few enough to stay in the cache.
TASK_ENTRIES = 2**17


@dataclass(frozen=True)
class Bags:
    """Document `i` has the int32 `ids[offsets[i]:offsets[i + 1]]`. The int64 offsets start at 0."""

    ids: Array
    weights: Array
    offsets: Array

    @classmethod
    def empty(cls, documents: int = 0) -> Bags:
        """Return documents without words."""
        return cls(np.zeros(0, np.int32), np.zeros(0, np.uint8), np.zeros(documents + 1, np.int64))

    @classmethod
    def join(cls, blocks: Sequence[Bags]) -> Bags:
        """Copy the documents of several blocks into one."""
        blocks = [cls.empty(), *blocks]
        return cls(
            np.concatenate([block.ids for block in blocks]),
            np.concatenate([block.weights for block in blocks]),
            offsets_from(np.concatenate([np.diff(block.offsets) for block in blocks])),
        )

    @classmethod
    def from_dense(cls, matrix: Array) -> Bags:
        """Return the cells of a two-dimensional array that are not zero."""
        filled = matrix != 0
        ids = np.nonzero(filled)[1].astype(np.int32)
        return cls(ids, matrix[filled], offsets_from(np.count_nonzero(filled, axis=1)))

    @classmethod
    def counted(cls, ids: Array, offsets: Array) -> Bags:
        """Count each row's ids but -1: [3, -1, 0, 3] gives the ids [0, 3] and weights [1, 2]."""
        matrix = (
            cls(ids, np.ones(len(ids), np.int32), offsets).where(ids >= 0).to_csr(MAX_DIM, "i4")
        )
        matrix.sum_duplicates()
        return cls(matrix.indices.copy(), narrowed(matrix.data), matrix.indptr.astype(np.int64))

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        return self.ids, self.weights, self.offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: slice | Array) -> Bags:
        """View the documents from a slice's start to its stop, or copy those in an array."""
        entries: slice | Array
        if isinstance(rows, slice):
            bounds = self.offsets[rows.start : rows.stop + 1]
            entries, offsets = slice(bounds[0], bounds[-1]), bounds - bounds[0]
        else:
            starts, stops = self.offsets[rows], self.offsets[rows + 1]
            entries, offsets = joined_ranges(starts, stops), offsets_from(stops - starts)
        return Bags(self.ids[entries], self.weights[entries], offsets)

    def where(self, kept: Array) -> Bags:
        """Return the same documents with only the entries of a mask."""
        if kept.all():
            return self
        return Bags(self.ids[kept], self.weights[kept], offsets_from(kept)[self.offsets])

    def row_of(self, entry: int) -> int:
        """Return which document holds an entry."""
        return int(np.searchsorted(self.offsets, entry, side="right")) - 1

    def pairs(self, dtype: DTypeLike) -> Iterator[list[tuple[int, Any]]]:
        """Yield each document as a list of `(id, weight)`."""
        ids, weights = self.ids.tolist(), self.weights.astype(dtype, copy=False).tolist()
        for start, stop in pairwise(self.offsets.tolist()):
            yield list(zip(ids[start:stop], weights[start:stop], strict=True))

    def to_csr(self, dim: int, dtype: DTypeLike) -> csr_array[Any, tuple[int, int]]:
        """Return a matrix that may share this block's memory."""
        from scipy.sparse import csr_array

        # Several of scikit-learn's solvers take only 32-bit indices.
        offsets = self.offsets.astype(np.int32) if len(self.ids) < 2**31 else self.offsets
        weights = self.weights.astype(dtype, copy=False)
        return csr_array((weights, self.ids, offsets), shape=(len(self), dim))

    def in_order(self) -> Bags:
        """Return these documents with ids ascending, repeated ids added up, and no zero weight."""
        ascends = np.ones(len(self.ids) + 1, bool)
        np.less(self.ids[:-1], self.ids[1:], out=ascends[1:-1])
        ascends[self.offsets] = True
        if ascends.all() and self.weights.all():
            return self
        matrix = self.to_csr(MAX_DIM, np.float64).copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        whole = self.weights.dtype.kind != "f"
        limit = WHOLE_LIMIT - 1 if whole else np.finfo(self.weights.dtype).max
        if np.abs(matrix.data).max(initial=0) > limit:
            raise InputError(f"The weights of a repeated id add up to more than {limit}.")
        weights = narrowed(matrix.data) if whole else matrix.data.astype(self.weights.dtype)
        return Bags(matrix.indices.astype(np.int32), weights, matrix.indptr.astype(np.int64))


def narrowed(whole: Array) -> Array:
    """Copy whole numbers into the narrowest type that holds them."""
    least, most = whole.min(initial=0), whole.max(initial=0)
    for dtype in (np.uint8, np.uint16, np.int32):
        if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
            return whole.astype(dtype)
    return whole.astype(np.int64)


def row_runs(offsets: Array, size: int = TASK_ENTRIES) -> Iterator[slice]:
    """Divide rows into runs of at most `size` items and rows. A longer row is a run of its own."""
    start, rows = 0, len(offsets) - 1
    while start < rows:
        fitting = int(np.searchsorted(offsets, int(offsets[start]) + size, side="right")) - 1
        stop = min(max(fitting, start + 1), start + size)
        yield slice(start, stop)
        start = stop
