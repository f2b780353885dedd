"""A matrix held in parts: reading any of its rows, or all of them a little at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lexpack.bow.block import Block, spans
from lexpack.bow.spooling import spool
from lexpack.runtime.buffers import Array, offsets_from


class Rows:
    """Documents in consecutive parts, which a subclass may keep elsewhere.

    Attributes:
        starts: the position of each part's first row, then the number of rows.
        held: the one type that holds every weight.
    """

    def __init__(self, blocks: Iterable[Block]) -> None:
        self._blocks = spool(blocks)
        self.starts = offsets_from(np.array([len(block) for block in self._blocks], np.int64))
        types = {block.weights.dtype for block in self._blocks if len(block.ids)}
        self.held: np.dtype[Any] = np.result_type(np.uint8, *types)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __iter__(self) -> Iterator[Block]:
        """Yield every document in order, in blocks of the size of one task."""
        for part in range(len(self.starts) - 1):
            for rows in spans(self._offsets(part)):
                yield self._sparse(part, rows)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the weights that callers get: sums of narrow integers would wrap."""
        return self.held if self.held.kind == "f" else np.dtype(np.int64)

    def numbered(self) -> Iterator[tuple[int, Block]]:
        """Yield each block with the position of its first document."""
        first = 0
        for block in self:
            yield first, block
            first += len(block)

    def take(self, rows: Array) -> Block:
        """Copy the documents at these positions, in this order."""
        order = np.argsort(rows, kind="stable")
        block = Block.join(
            [self._sparse(part, local) for part, _, local in self._find(rows, order)]
        )
        return block if (rows[:-1] <= rows[1:]).all() else block[np.argsort(order)]

    def take_dense(self, rows: Array, dim: int) -> Array:
        """Copy the documents at these positions into a new array."""
        matrix = np.zeros((len(rows), dim), self.dtype)
        for part, places, local in self._find(rows, np.argsort(rows, kind="stable")):
            self._fill(matrix, places, part, local)
        return matrix

    def _find(self, rows: Array, order: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield each part that has some of `rows`, their places there, and those in the part."""
        ascending = rows[order]
        cuts = np.searchsorted(ascending, self.starts)
        for part in np.flatnonzero(np.diff(cuts)).tolist():
            run = slice(cuts[part], cuts[part + 1])
            yield part, order[run], ascending[run] - self.starts[part]

    def _offsets(self, part: int) -> Array:
        return self._blocks[part].offsets

    def _sparse(self, part: int, rows: slice | Array) -> Block:
        return self._blocks[part][rows]

    def _fill(self, matrix: Array, places: Array, part: int, rows: Array) -> None:
        block = self._sparse(part, rows)
        matrix[np.repeat(places, np.diff(block.offsets)), block.ids] = block.weights
