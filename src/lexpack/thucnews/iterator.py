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

TensorBatch = tuple[tuple[Any, ...], Any]

# Padding about this many ids in one call spreads its cost, and keeps them in the cache.
_CELLS_AT_ONCE = 2**16


class DatasetIterater:
    """Batches of `((x, length, ...), y)`, as int64 tensors on `device`.

    Each loop is a whole epoch with every row once, whether or not the last loop finished.

    Args:
        batches: a split from `build_dataset`, or any list of `(ids, label, length, ...)` tuples.
            It is not copied, so shuffling it between epochs takes effect.
        batch_size: the rows in each batch but the last.
        device: a torch device, or its name.
        shuffle: give each epoch a new order.
        seed: fixes those orders. None draws from NumPy's global generator.
        pad_id: what pads a list of your own whose rows differ in length.
    """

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
        self._shuffler = None
        if shuffle:
            self._shuffler = np.random.default_rng(
                np.random.randint(2**31) if seed is None else seed
            )
        self._stepped: Iterator[TensorBatch] | None = None

    def __len__(self) -> int:
        return -(-len(self.batches) // self.batch_size)

    def __iter__(self) -> Iterator[TensorBatch]:
        torch = require("torch", "torch")
        size, device = self.batch_size, torch.device(self.device or "cpu")
        for arrays in self._stretches():
            tensors = [torch.from_numpy(array).to(device).split(size) for array in arrays]
            for x, y, *rest in zip(*tensors, strict=True):
                yield (x, *rest), y

    def __next__(self) -> TensorBatch:
        """Step through an epoch of its own, which starts again after it ends."""
        self._stepped = self._stepped or iter(self)
        try:
            return next(self._stepped)
        except StopIteration:
            self._stepped = None
            raise

    def _stretches(self) -> Iterator[Sequence[Array]]:
        """Yield the columns of a whole number of batches at a time."""
        rows, step = self.batches, self.batch_size
        order = None if self._shuffler is None else self._shuffler.permutation(len(rows))
        if isinstance(rows, RowList) and rows.is_compact and rows.layout is not None:
            compact = rows if order is None else rows.take(order)
            if rows.layout.pad_size:
                step *= max(_CELLS_AT_ONCE // (step * rows.layout.pad_size), 1)
            for start in range(0, len(rows), step):
                yield compact.columns(start, start + step)
            return
        if order is not None:
            rows = [rows[position] for position in order.tolist()]
        for start in range(0, len(rows), step):
            yield self._columns_of(rows[start : start + step])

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


def _matrix(rows: Sequence[Sequence[int]], filler: int) -> Array:
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    matrix = np.full((len(rows), max(lengths.max(), 1)), filler, np.int64)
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
