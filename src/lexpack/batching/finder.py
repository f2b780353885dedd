"""Finding rows among any number of shards.

A shuffled batch draws on every shard, and a kernel cannot be handed thousands of arrays. It is
handed addresses instead. They come only from offsets that Arrow has validated, and stay good as
long as the `Found` that holds them is alive.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, Ragged, list_numbers, list_parts, narrowest, numbers
from lexpack.runtime.jit import array_at, kernel
from lexpack.schema import Column
from lexpack.storage.shards import Shards

# A row's span in one column is four int64: the address of its items and their number, then the
# address of its shard's ids and how many items the shard has from this row on. The items of a row
# of characters are offsets into those ids.
ADDRESS, LENGTH, BASE, ROOM = range(4)


class ColumnIds(NamedTuple):
    """One column of one shard.

    Attributes:
        ids: all of its ids.
        offsets: where each row's items begin; None where a row has one id.
        token_offsets: for characters, whose items are tokens, where each token's ids begin.
    """

    ids: Array
    offsets: Array | None = None
    token_offsets: Array | None = None

    @classmethod
    def of(cls, array: pa.Array, column: Column) -> ColumnIds:
        if column.is_scalar:
            return cls(numbers(array))
        if column.kind != "characters":
            return cls(*list_numbers(array))
        tokens, offsets = list_parts(array)
        ids, token_offsets = list_numbers(tokens)
        return cls(ids, offsets, token_offsets)

    def ragged(self) -> Ragged:
        """Return the ids of a column of lists, with the offsets that point into them."""
        offsets = self.offsets if self.token_offsets is None else self.token_offsets
        assert offsets is not None
        return Ragged(self.ids, offsets)

    def lengths(self) -> Array:
        """Return how many items each row has, as int32."""
        if self.offsets is None:
            return np.ones(len(self.ids), np.int32)
        return self.offsets[1:] - self.offsets[:-1]

    def layout(self, column: Column) -> tuple[int, int, int, int, int]:
        """Return the addresses of the offsets, items and ids; an item's size; their number."""
        tiers = [each for each in (self.offsets, self.token_offsets) if each is not None]
        if self.ids.dtype != narrowest(column.size) or any(each.itemsize != 4 for each in tiers):
            raise TypeError(f"{column.name} must have the type {column.arrow_type}")
        offsets = 0 if self.offsets is None else self.offsets.ctypes.data
        ids = self.ids.ctypes.data
        if self.token_offsets is None:
            return offsets, ids, ids, self.ids.itemsize, len(self.ids)
        return offsets, self.token_offsets.ctypes.data, ids, 4, len(self.token_offsets)


class Found(NamedTuple):
    """Some rows, ready to be padded.

    Attributes:
        rows: their positions.
        spans: their spans in each column or, in a column of one number a row, those numbers.
        refuse: raises the error for a column in which an id was found to be too high.
    """

    rows: Array
    spans: dict[str, Array]
    refuse: Callable[[Column], NoReturn]


@kernel
def _find_shards(starts: Array, rows: Array, out: Array) -> None:
    """Find each row's shard: with the starts [0, 10, 20], the rows [3, 12] give [0, 1]."""
    # All rows bisect in step and without a branch, which shuffled rows would always mispredict.
    size = len(starts) - 1
    while size > 1:
        half = size >> 1
        for index in range(len(rows)):
            is_beyond = (starts[np.uint64(out[index] + half)] - 1 - rows[index]) >> 63
            out[index] += half & is_beyond
        size -= half


@kernel
def _find_spans(layouts: Array, starts: Array, rows: Array, shards: Array, out: Array) -> None:
    """Write each row's span.

    In a shard of uint16 ids at address A with the offsets [0, 2, 5], row 1 has the span [A + 4, 3,
    A, 3]. For shuffled rows, its speed is bound by one cache miss a row.
    """
    for index in range(len(rows)):
        shard = np.uint64(shards[index])
        offsets, items, item_size = layouts[shard, 0], layouts[shard, 1], layouts[shard, 3]
        ends = array_at(offsets + 4 * (rows[index] - starts[shard]), 2, np.int32)
        first, length = ends[0], ends[1] - ends[0]
        out[index, ADDRESS] = items + first * item_size
        out[index, LENGTH] = length
        out[index, BASE] = layouts[shard, 2]
        out[index, ROOM] = layouts[shard, 4] - first


@kernel
def _find_labels(
    layouts: Array, starts: Array, rows: Array, shards: Array, dtype: Any, out: Array
) -> None:
    """Copy each row's label: in a shard with the labels [4, 9], the rows [1, 0] give [9, 4]."""
    for index in range(len(rows)):
        shard = np.uint64(shards[index])
        labels = array_at(layouts[shard, 1], layouts[shard, 4], dtype)
        out[index] = labels[np.uint64(rows[index] - starts[shard])]


def _spans(column: Column, layouts: Array, starts: Array, rows: Array, shards: Array) -> Array:
    if column.is_scalar:
        labels = np.empty(len(rows), np.int64)
        _find_labels(layouts, starts, rows, shards, narrowest(column.size), labels)
        return labels
    spans = np.empty((len(rows), 4), np.int64)
    _find_spans(layouts, starts, rows, shards, spans)
    return spans


def find_rows(column_ids: Mapping[Column, ColumnIds], rows: Array) -> Found:
    """Find rows in columns that are not in shards. The positions and offsets are trusted."""
    zeros = np.zeros(max(len(rows), 1), np.int64)
    spans = {
        column.name: _spans(column, np.array([each.layout(column)]), zeros, rows, zeros)
        for column, each in column_ids.items()
    }

    def refuse(column: Column) -> NoReturn:
        highest = column_ids[column].ids.max()  # This also keeps the arrays alive.
        raise InputError(f"{column.name} has the id {highest}, but only {column.size} exist.")

    return Found(rows, spans, refuse)


class RowFinder:
    """Finds rows by position. It opens a shard when a row of it is first asked for."""

    def __init__(self, shards: Shards, columns: tuple[Column, ...]) -> None:
        self.shards = shards
        self.columns = columns
        self._column_ids: dict[int, dict[str, ColumnIds]] = {}
        self._layouts = np.zeros((len(columns), len(shards), 5), np.int64)
        self._is_open = np.zeros(len(shards), bool)

    def column_ids(self, shard: int) -> dict[str, ColumnIds]:
        """Return a shard's columns, whose lengths agree. Their ids have not been checked."""
        if not self._is_open[shard]:
            # setdefault: threads that race must all note the addresses of the arrays that are kept.
            column_ids = self._column_ids.setdefault(shard, self._read(shard))
            self._layouts[:, shard] = [column_ids[each.name].layout(each) for each in self.columns]
            self._is_open[shard] = True
        return self._column_ids[shard]

    def find(self, rows: Array) -> Found:
        """Look up int64 positions, all of which the caller knows to be in the corpus."""
        starts, shards = self.shards.starts, np.zeros(len(rows), np.int64)
        _find_shards(starts, rows, shards)
        if not self._is_open.all():
            for shard in set(shards[~self._is_open[shards]].tolist()):
                self.column_ids(shard)
        spans = {
            column.name: _spans(column, layouts, starts, rows, shards)
            for column, layouts in zip(self.columns, self._layouts, strict=True)
        }
        return Found(rows, spans, partial(self._refuse, shards))

    def check_ids(self, shard: int, column: Column) -> None:
        """Read a column of a shard, and refuse an id that its vocabulary does not have."""
        ids = self.column_ids(shard)[column.name].ids
        if len(ids) and int(ids.max()) >= column.size:
            raise self.shards.damaged(shard, f"{column.name} has an id of {column.size} or more")

    def _refuse(self, shards: Array, column: Column) -> NoReturn:
        for shard in sorted(set(shards.tolist())):
            self.check_ids(shard, column)
        raise self.shards.damaged(shards[0], f"{column.name} changed while it was being read")

    def _read(self, shard: int) -> dict[str, ColumnIds]:
        batch = self.shards[shard]
        column_ids = {
            each.name: ColumnIds.of(batch.column(each.name), each) for each in self.columns
        }
        margins = {each.name: each.fixed for each in self.columns}
        for column in self.columns:
            own, fits = column_ids[column.name], True
            if column.kind == "tokens" and margins[column.name]:
                fits = not (own.lengths() < margins[column.name]).any()
            elif column.kind == "pair":
                text = str(column.follows)
                fits = not (own.ids > column_ids[text].lengths() - margins[text]).any()
            elif column.follows is not None:
                untagged = margins[column.follows] if column.kind == "tags" else 0
                fits = np.array_equal(
                    own.lengths() + untagged, column_ids[column.follows].lengths()
                )
            if not fits:
                raise self.shards.damaged(shard, f"{column.name} has a wrong length")
        return column_ids
