"""Finding rows among any number of shards.

A shuffled batch draws on every shard, and a kernel cannot be handed thousands of arrays. It is
handed addresses instead. They come only from offsets that Arrow has validated, and stay good as
long as the `RowFinder` that gave them is alive.
"""

from typing import Any, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
from numba.core import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from lexpack.batching.columns import Column
from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, Ragged, list_numbers, list_parts, numbers
from lexpack.runtime.kernels import kernel
from lexpack.store.shards import Shards

# A row's span in one column is four int64: the address of its items and their number, then the
# address of its shard's ids and how many items the shard has from this row on. The items of a row
# of characters are offsets into those ids.
ADDRESS, LENGTH, BASE, ROOM = range(4)


def _array_at(typing_context: Any, address: Any, count: Any, dtype: Any) -> Any:
    """In a kernel, view the `count` numbers at `address`."""
    array_type = types.Array(dtype.dtype, 1, "C", readonly=True)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        size = context.get_constant(types.intp, array_type.dtype.bitwidth // 8)
        data = builder.inttoptr(arguments[0], array.data.type)
        populate_array(array, data, [arguments[1]], [size], size, meminfo=None)
        return array._getvalue()

    return array_type(types.int64, types.intp, dtype), generate


array_at: Any = intrinsic(_array_at)


class Cells(NamedTuple):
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
    def of(cls, array: pa.Array, column: Column) -> "Cells":
        if column.kind == "label":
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

    def layout(self) -> tuple[int, int, int, int, int]:
        """Return the addresses of the offsets (0 if none), items and ids; item size and count."""
        items = self.ids if self.token_offsets is None else self.token_offsets
        offsets = 0 if self.offsets is None else self.offsets.ctypes.data
        return offsets, items.ctypes.data, self.ids.ctypes.data, items.itemsize, len(items)


class Found(NamedTuple):
    """Some rows of a corpus, with their spans in each column."""

    rows: Array
    spans: dict[str, Array]
    shards: Array
    finder: "RowFinder"

    def refuse(self, column: Column) -> NoReturn:
        """Raise for the shard in which a kernel met an id that is too high."""
        for shard in sorted(set(self.shards.tolist())):
            self.finder.check_ids(shard, column)
        raise InputError(f"The padding id of {column.name} is not below {column.size}.")


@kernel
def _find_shards(starts: Array, rows: Array, out: Array) -> None:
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
    for index in range(len(rows)):
        shard = np.uint64(shards[index])
        offsets, items, item_size = layouts[shard, 0], layouts[shard, 1], layouts[shard, 3]
        first, length = rows[index] - starts[shard], 1
        if offsets:
            ends = array_at(offsets + 4 * first, 2, np.int32)
            first, length = ends[0], ends[1] - ends[0]
        out[index, ADDRESS] = items + first * item_size
        out[index, LENGTH] = length
        out[index, BASE] = layouts[shard, 2]
        out[index, ROOM] = layouts[shard, 4] - first


class RowFinder:
    """Finds rows by position. It opens a shard when a row of it is first asked for."""

    def __init__(self, shards: Shards, columns: tuple[Column, ...]) -> None:
        self.shards = shards
        self.columns = columns
        self._cells: dict[int, dict[str, Cells]] = {}
        self._layouts = np.zeros((len(columns), len(shards), 5), np.int64)
        self._is_open = np.zeros(len(shards), bool)

    def cells(self, shard: int) -> dict[str, Cells]:
        """Return a shard's columns, whose lengths agree. Their ids have not been checked."""
        if not self._is_open[shard]:
            # setdefault: threads that race must all note the addresses of the arrays that are kept.
            cells = self._cells.setdefault(shard, self._read(shard))
            self._layouts[:, shard] = [each.layout() for each in cells.values()]
            self._is_open[shard] = True
        return self._cells[shard]

    def find(self, rows: Array) -> Found:
        """Look up int64 positions, all of which the caller knows to be in the corpus."""
        starts, shards = self.shards.starts, np.zeros(len(rows), np.int64)
        _find_shards(starts, rows, shards)
        if not self._is_open.all():
            for shard in set(shards[~self._is_open[shards]].tolist()):
                self.cells(shard)
        spans = {}
        for column, layouts in zip(self.columns, self._layouts, strict=True):
            spans[column.name] = np.empty((len(rows), 4), np.int64)
            _find_spans(layouts, starts, rows, shards, spans[column.name])
        return Found(rows, spans, shards, self)

    def check_ids(self, shard: int, column: Column) -> None:
        """Read a column of a shard, and refuse an id that its vocabulary does not have."""
        ids = self.cells(shard)[column.name].ids
        if len(ids) and int(ids.max()) >= column.size:
            raise self.shards.damaged(shard, f"{column.name} has an id of {column.size} or more")

    def _read(self, shard: int) -> dict[str, Cells]:
        batch = self.shards[shard]
        cells = {each.name: Cells.of(batch.column(each.name), each) for each in self.columns}
        margins = {each.name: each.head + each.tail for each in self.columns}
        for column in self.columns:
            own = cells[column.name]
            fits = batch.schema.field(column.name).type == column.arrow_type
            if column.kind == "tokens" and margins[column.name]:
                fits &= not (own.lengths() < margins[column.name]).any()
            elif column.follows is not None:
                untagged = margins[column.follows] if column.kind == "tags" else 0
                fits &= np.array_equal(own.lengths() + untagged, cells[column.follows].lengths())
            if not fits:
                raise self.shards.damaged(shard, f"{column.name} has a wrong type or length")
        return cells
