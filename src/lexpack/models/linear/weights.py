"""A trained linear function, kept sparse so that its size does not grow with the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lexpack.runtime.buffers import Array, Ragged, offsets_from
from lexpack.runtime.jit import LANES, add_scaled, kernel, prefetch

_MOST_DENSE = 1 << 24


def lane_zeros(rows: int) -> Array:
    """Return float32 [rows, LANES] in which no row straddles two cache lines."""
    room = np.zeros((rows + 1) * LANES, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + rows * LANES].reshape(rows, LANES)


@kernel
def _place(
    label: int, features: Array, weights: Array, cursors: Array, labels: Array, values: Array
) -> None:
    """Add one label's weights to the compressed rows.

    If feature 1 has its cursor at 5, its weight goes to `values[5]`, and the cursor moves to 6.
    """
    for index, feature in enumerate(features):
        labels[cursors[feature]] = label
        values[cursors[feature]] = weights[index]
        cursors[feature] += 1


@kernel
def _spread(starts: Array, labels: Array, values: Array, dense: Array) -> None:
    """Expand compressed rows: a feature with weight 0.5 for label 1 gives [0, 0.5, 0, ...]."""
    for feature in range(len(dense)):
        for entry in range(starts[feature], starts[feature + 1]):
            dense[feature, labels[entry]] += values[entry]


@kernel
def _sum_sparse(
    features: Array, offsets: Array, starts: Array, labels: Array, values: Array, sums: Array
) -> None:
    """Add up each row's weights by label: features with {0: 1} and {0: 2, 1: 3} give [3, 3].

    Its speed is bound by cache misses in the weights, which are prefetched.
    """
    last = len(features) - 1
    for row in range(len(sums)):
        for index in range(offsets[row], offsets[row + 1]):
            prefetch(starts, features[min(index + 24, last)])
            coming = starts[features[min(index + 12, last)]]
            prefetch(labels, coming)
            prefetch(values, coming)
            feature = features[np.uint64(index)]
            for entry in range(starts[feature], starts[feature + 1]):
                sums[row, labels[np.uint64(entry)]] += values[np.uint64(entry)]


@kernel
def _sum_dense(features: Array, offsets: Array, dense: Array, sums: Array) -> None:
    """As `_sum_sparse`, from dense weights: [1, 0] and [2, 3] give [3, 3]."""
    groups, last = dense.shape[1] // LANES, len(features) - 1
    for row in range(len(sums)):
        for index in range(offsets[row], offsets[row + 1]):
            prefetch(dense, features[min(index + 24, last)] * dense.shape[1])
            first = features[np.uint64(index)] * groups
            for group in range(groups):
                add_scaled(sums, row * groups + group, dense, first + group, np.float32(1))


@kernel
def _measure(features: Array, offsets: Array, squares: Array, lengths: Array) -> None:
    """Write each row's Euclidean length: features with the squares 9 and 16 give 5."""
    for row in range(len(lengths)):
        total = np.float32(1e-12)
        for feature in features[offsets[row] : offsets[row + 1]]:
            total += squares[feature]
        lengths[row] = np.sqrt(total)


@dataclass(frozen=True)
class Weights:
    """A sparse matrix [features, labels], in compressed rows.

    Attributes:
        squares: the square of each feature's value; a row is scaled to length 1 by them.
        starts: where each feature's entries start, then how many there are in all.
        labels: the label of each entry.
        values: its weight, already multiplied by the feature's value.
        intercepts: one for each label.
    """

    squares: Array
    starts: Array
    labels: Array
    values: Array
    intercepts: Array

    @classmethod
    def of(cls, squares: Array, columns: Sequence[tuple[Array, Array]], intercepts: Array) -> Self:
        """Join each label's distinct features and their weights."""
        counts = np.bincount(np.concatenate([each for each, _ in columns]), minlength=len(squares))
        starts = offsets_from(counts).astype(np.uint32)
        labels, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
        cursors = starts.copy()
        for label, (features, weights) in enumerate(columns):
            _place(label, features, weights, cursors, labels, values)
        return cls(squares, starts, labels, values, intercepts)

    def scores(self, rows: Ragged, *, in_bulk: bool = False) -> Array:
        """Return float32 [rows, labels] for rows of distinct features.

        `in_bulk` allows a dense copy of up to 64 MB, which gives the very same sums sooner.
        """
        count = len(rows.offsets) - 1
        sums, lengths = np.zeros((count, self._width), np.float32), np.empty(count, np.float32)
        if in_bulk and self._dense is not None:
            _sum_dense(*rows, self._dense, sums)
        else:
            _sum_sparse(*rows, self.starts, self.labels, self.values, sums)
        _measure(*rows, self.squares, lengths)
        scores: Array = sums[:, : len(self.intercepts)] / lengths[:, None] + self.intercepts
        return scores

    @property
    def _width(self) -> int:
        return len(self.intercepts) + -len(self.intercepts) % LANES

    @cached_property
    def _dense(self) -> Array | None:
        features = len(self.squares)
        if features * self._width > _MOST_DENSE:
            return None
        dense = lane_zeros(features * self._width // LANES).reshape(features, self._width)
        _spread(self.starts, self.labels, self.values, dense)
        return dense
