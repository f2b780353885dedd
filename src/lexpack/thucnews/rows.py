"""A split as the scripts' list of row tuples, made only if something looks at a row."""

from collections import UserList
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.batching.padding import pad
from lexpack.errors import check_whole
from lexpack.runtime.buffers import (
    Array,
    Ragged,
    list_array,
    narrowest,
    number_array,
    offsets_from,
)
from lexpack.schema import Column

type RowTuple = tuple[Any, ...]
type Extras = Callable[[Array, Array], tuple[Array, ...]]

_ROWS_AT_ONCE = 256
_MOST_LENT = 32


def no_extras(x: Array, lengths: Array) -> tuple[Array, ...]:
    return ()


@dataclass(frozen=True)
class RowShape:
    """What a variant's rows hold.

    Attributes:
        size: every id is below this.
        pad_size: the width of every row, or None to pad each batch to its longest.
        extras: given padded ids and lengths, returns the columns that follow the length.
    """

    size: int
    pad_id: int
    pad_size: int | None
    extras: Extras = no_extras

    @cached_property
    def integers(self) -> Array:
        """One Python integer for each id, which all rows share."""
        return np.arange(self.size, dtype=object)


class RowList(UserList[RowTuple]):
    """A list of `(ids, label, length, ...)` tuples.

    Rows stay compact for `len`, slices, a look at a few of them and `DatasetIterater`. Anything
    else, such as a loop, an edit or `random.shuffle`, turns them all into Python lists.
    """

    layout: RowShape | None = None
    _ids: pa.Array
    _labels: Array
    _lent: dict[int, RowTuple]  # Rows that a caller holds, and may edit in place.

    @classmethod
    def _compact(cls, ids: pa.Array, labels: Array, layout: RowShape | None) -> RowList:
        rows = cls.__new__(cls)
        rows._ids, rows._labels, rows._lent, rows.layout = ids, labels, {}, layout
        return rows

    @property
    def is_compact(self) -> bool:
        """Whether `columns` and `take` still give these rows."""
        return not self._is_listed and all(
            [row] == self._tuples(at, at + 1) for at, row in self._lent.items()
        )

    @property
    def _is_listed(self) -> bool:
        return "data" in vars(self)

    @cached_property
    def data(self) -> list[RowTuple]:  # type: ignore[override]
        starts = range(0, len(self), _ROWS_AT_ONCE)
        rows = [row for start in starts for row in self._tuples(start, start + _ROWS_AT_ONCE)]
        for at, row in self._lent.items():
            rows[at] = row
        return rows

    def _tuples(self, start: int, stop: int) -> list[RowTuple]:
        assert self.layout is not None
        x, *others = self.columns(start, stop)
        columns = [column.tolist() for column in (self.layout.integers.take(x), *others)]
        if not self.layout.pad_size:
            for at in (0, *range(3, len(columns))):
                columns[at] = [row[:n] for row, n in zip(columns[at], columns[2], strict=True)]
        return list(zip(*columns, strict=True))

    def columns(self, start: int, stop: int) -> tuple[Array, ...]:
        """Return some compact rows as int64 arrays: ids, labels, lengths and any extras."""
        assert self.layout is not None
        layout = self.layout
        batch = pad(
            pa.RecordBatch.from_arrays([self._ids[start:stop]], ["input_ids"]),
            (Column("input_ids", "tokens", "tokens", layout.size, layout.pad_id),),
            max_length=layout.pad_size,
            padding="max_length" if layout.pad_size else "longest",
            include=("lengths",),
        )
        x, lengths = batch["input_ids"], batch["lengths"]
        return x, self._labels[start:stop].copy(), lengths, *layout.extras(x, lengths)

    def take(self, positions: Array) -> RowList:
        """Return compact rows in another order."""
        ids = self._ids.take(number_array(positions))
        return self._compact(ids, self._labels[positions], self.layout)

    def __len__(self) -> int:
        return len(self.data if self._is_listed else self._labels)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            if self.is_compact:
                return self._compact(self._ids[index], self._labels[index], self.layout)
            return self._alike(self.data[index])
        if self._is_listed or len(self._lent) >= _MOST_LENT:
            return self.data[index]
        at = range(len(self))[index]
        return self._lent.setdefault(at, *self._tuples(at, at + 1))

    def __add__(self, other: Iterable[RowTuple]) -> RowList:
        return self._alike([*self, *other])

    def copy(self) -> RowList:
        return self[:]  # type: ignore[no-any-return]

    __copy__ = copy

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of (ids, label, length, ...)>"

    def _alike(self, data: list[RowTuple]) -> RowList:
        rows = RowList(data)
        rows.layout = self.layout
        return rows


def pad_size_of(config: Any) -> int | None:
    """Return the width that `config` asks for; 0 and None both leave rows as they are."""
    if not config.pad_size:
        return None
    check_whole("config.pad_size", config.pad_size, 0)
    return int(config.pad_size)


def split_rows(
    ids: Ragged, labels: list[Array], layout: RowShape
) -> tuple[RowList, RowList, RowList]:
    """Share out the encoded texts of three files, given each file's labels."""
    values = number_array(ids.values.astype(narrowest(layout.size), copy=False))
    rows = list_array(values, ids.offsets)
    bounds = pairwise(offsets_from(np.array(list(map(len, labels)))).tolist())
    train, dev, test = (
        RowList._compact(rows[start:stop], each, layout)
        for (start, stop), each in zip(bounds, labels, strict=True)
    )
    return train, dev, test
