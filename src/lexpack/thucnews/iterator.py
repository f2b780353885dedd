"""The scripts' batch iterator."""

import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import chain
from typing import Any

import numpy as np

from lexpack.errors import InputError, check_whole, require
from lexpack.runtime.buffers import Array
from lexpack.thucnews.rows import RowList, RowTuple

type TensorBatch = tuple[tuple[Any, ...], Any]

# Padding about this many ids in one call spreads its cost, and keeps them in the cache.
_CELLS_AT_ONCE = 2**16


class DatasetIterater:
    """Batches of `((x, length, ...), y)`, as int64 tensors on `device`.

    Each loop is a whole epoch with every row once, whether or not the last loop finished. As in
    the scripts, a subclass may override `_to_tensor` or `__next__`, and loops then call it.

    Args:
        batches: a split from `build_dataset`, or any list of `(ids, label, length, ...)` tuples.
            It is not copied, so shuffling it between epochs takes effect.
        batch_size: the rows in each batch but the last.
        device: a torch device, or its name.
        shuffle: give each epoch a new order.
        seed: fixes those orders. None draws from NumPy's global generator.
        pad_id: what pads a list of your own whose rows differ in length.
    """

    # These are here, and not in `__init__`, because subclasses often replace that method.
    _pad_id: int | None = None
    _shuffler: np.random.Generator | None = None
    _stepped: Iterator[TensorBatch] | None = None
    _n_batches: int | None = None
    _residue: bool | None = None
    _next: int | None = None
    _index = 0

    def __init__(
        self,
        batches: Sequence[RowTuple],
        batch_size: int,
        device: Any,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        pad_id: int | None = None,
    ) -> None:
        check_whole("batch_size", batch_size, 1)
        self.batches = batches
        self.batch_size = batch_size
        self.device = device
        self._pad_id = pad_id
        if shuffle:
            self._shuffler = np.random.default_rng(
                np.random.randint(2**31) if seed is None else seed
            )

    @property
    def n_batches(self) -> int:
        """The number of full batches in an epoch. Set it to shorten the epoch."""
        return len(self.batches) // self.batch_size if self._n_batches is None else self._n_batches

    @n_batches.setter
    def n_batches(self, count: int) -> None:
        self._n_batches = count

    @property
    def residue(self) -> bool:
        """Whether one more batch follows the full ones. Set it to False to leave that out."""
        return len(self.batches) % self.batch_size > 0 if self._residue is None else self._residue

    @residue.setter
    def residue(self, follows: bool) -> None:
        self._residue = bool(follows)

    @property
    def index(self) -> int:
        """How many batches the latest epoch has given. Set it to choose the next batch."""
        return self._index

    @index.setter
    def index(self, batch: int) -> None:
        check_whole("index", batch, 0)
        self._index = self._next = batch
        self._stepped = None

    def __len__(self) -> int:
        return self.n_batches + self.residue

    def __iter__(self) -> Iterator[TensorBatch]:
        return self._epoch() if type(self).__next__ is _OWN_NEXT else self

    def __next__(self) -> TensorBatch:
        """Step through an epoch of its own, which starts again after it ends."""
        self._stepped = self._stepped or self._epoch()
        try:
            return next(self._stepped)
        except StopIteration:
            self._stepped = None
            raise

    def _to_tensor(self, datas: Sequence[RowTuple]) -> TensorBatch:
        """Turn a list of rows into one batch. The names are the scripts'."""
        (batch,) = self._tensors(self._columns_of(datas), len(datas))
        return batch

    def _epoch(self) -> Iterator[TensorBatch]:
        rows, self._next = self._ordered(), self._next or 0
        stop = min((self.n_batches + self.residue) * self.batch_size, len(rows))
        while (first := self._next) is not None:
            self._next = None
            for given, batch in enumerate(self._batches(rows, first * self.batch_size, stop), 1):
                self._index = first + given
                yield batch
                if self._next is not None:  # The loop's body has set `index`.
                    break
        self._index = 0

    def _ordered(self) -> Sequence[RowTuple]:
        rows = self.batches
        if self._shuffler is None:
            return rows
        order = self._shuffler.permutation(len(rows))
        if isinstance(rows, RowList) and rows.is_compact:
            return rows.take(order)
        return [rows[position] for position in order.tolist()]

    def _batches(self, rows: Sequence[RowTuple], first: int, stop: int) -> Iterator[TensorBatch]:
        step = self.batch_size
        is_own = getattr(self._to_tensor, "__func__", None) is _OWN_TO_TENSOR
        if is_own and isinstance(rows, RowList) and rows.is_compact and rows.layout is not None:
            if rows.layout.pad_size:
                step *= max(_CELLS_AT_ONCE // (step * rows.layout.pad_size), 1)
            for start in range(first, stop, step):
                columns = rows.columns(start, min(start + step, stop))
                yield from self._tensors(columns, self.batch_size)
        else:
            for start in range(first, stop, step):
                yield self._to_tensor(list(rows[start : start + step]))

    def _tensors(self, columns: Sequence[Array], size: int) -> Iterator[TensorBatch]:
        """Divide ids, labels, lengths and any extras into batches of `size` rows."""
        torch = require("torch", "torch")
        tensors = [torch.from_numpy(each).to(self.device or "cpu").split(size) for each in columns]
        return (((x, *rest), y) for x, y, *rest in zip(*tensors, strict=True))

    def _columns_of(self, rows: Sequence[RowTuple]) -> Sequence[Array]:
        ids, labels, lengths, *extras = zip(*rows, strict=True)
        numbers = np.array(labels, np.int64), np.array(lengths, np.int64)
        layout = self.batches.layout if isinstance(self.batches, RowList) else None
        is_ragged = len(set(map(len, ids))) > 1
        if is_ragged and layout is not None:
            x = _matrix(ids, layout.pad_id)
            return x, *numbers, *layout.extras(x, numbers[1])
        if is_ragged and self._pad_id is None:
            raise InputError(
                "These rows differ in length, and a plain list does not say what pads them. "
                "Set config.pad_size, or give DatasetIterater pad_id=vocab[PAD]."
            )
        return _matrix(ids, self._pad_id or 0), *numbers, *(_matrix(each, 0) for each in extras)


# Loops take a shortcut past these two methods, unless a subclass or a patch has replaced them.
_OWN_NEXT, _OWN_TO_TENSOR = DatasetIterater.__next__, DatasetIterater._to_tensor


def _matrix(rows: Sequence[Sequence[int]], filler: int) -> Array:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    matrix = np.full((len(rows), lengths.max(initial=1)), filler, np.int64)
    values = np.fromiter(chain.from_iterable(rows), np.int64, lengths.sum())
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = values
    return matrix


def build_iterator(
    dataset: Sequence[RowTuple], config: Any, *, shuffle: bool = False, seed: int | None = None
) -> DatasetIterater:
    """Return batches of `config.batch_size` rows on `config.device`, by default in file order."""
    return DatasetIterater(dataset, config.batch_size, config.device, shuffle=shuffle, seed=seed)


def get_time_dif(start_time: float) -> timedelta:
    """Return the time since `start_time`, a value of `time.time()`, in whole seconds."""
    return timedelta(seconds=round(time.time() - start_time))
