"""A trained linear function, kept sparse so that its size does not grow with the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lexpack.models.linear.features import FEATURE_MASK, FREQUENCIES, REPEATS_SHIFT, unpacked
from lexpack.runtime.buffers import Array, Ragged, joined_ranges, offsets_from
from lexpack.runtime.jit import LANES, add_scaled, inline, kernel, prefetch

_MOST_DENSE = 1 << 24


def lane_zeros(rows: int) -> Array:
    """Return float32 [rows, LANES] in which no row straddles two cache lines."""
    room = np.zeros((rows + 1) * LANES, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + rows * LANES].reshape(rows, LANES)


def half_rounded(weights: Array) -> Array:
    """Round float32 weights in place to the 11 bits that a float16 keeps."""
    bits = weights.view(np.uint32)
    bits += 1 << 12
    bits &= 0xFFFF_E000
    return weights


@kernel
def _place(
    features: Array, own: Array, weights: Array, cursors: Array, labels: Array, values: Array
) -> None:
    """Add some weights, each with its feature and its `own` label, to the compressed rows.

    If feature 1 has its cursor at 5, its weight goes to `values[5]`, and the cursor moves to 6.
    """
    for index, feature in enumerate(features):
        labels[cursors[feature]] = own[index]
        values[cursors[feature]] = weights[index]
        cursors[feature] += 1


@kernel
def _spread(starts: Array, labels: Array, values: Array, dense: Array) -> None:
    """Expand compressed rows: a feature with weight 0.5 for label 1 gives [0, 0.5, 0, ...]."""
    for feature in range(len(dense)):
        for entry in range(starts[feature], starts[feature + 1]):
            dense[feature, labels[entry]] += values[entry]


@inline
def _finish(sums: Array, row: int, square: Any, intercepts: Array) -> None:
    """Divide a row's sums by its Euclidean length, and add the intercepts."""
    length = np.sqrt(square + np.float32(1e-12))
    for label in range(len(intercepts)):
        sums[row, label] = sums[row, label] / length + intercepts[label]


@kernel
def score_sparse(
    entries: Array,
    offsets: Array,
    squares: Array,
    starts: Array,
    labels: Array,
    values: Array,
    intercepts: Array,
    sums: Array,
) -> None:
    """Score each row. Features with {0: 5} and {0: 5, 1: 20}, and squares 9 and 16, give [2, 4].

    Its speed is bound by cache misses in the weights, which are prefetched.
    """
    last = len(entries) - 1
    for row in range(len(sums)):
        square = np.float32(0)
        for index in range(offsets[row], offsets[row + 1]):
            prefetch(starts, entries[min(index + 24, last)] & FEATURE_MASK)
            prefetch(squares, entries[min(index + 24, last)] & FEATURE_MASK)
            coming = starts[entries[min(index + 12, last)] & FEATURE_MASK]
            prefetch(labels, coming)
            prefetch(values, coming)
            feature, frequency = unpacked(entries[np.uint64(index)])
            square += squares[feature] * frequency * frequency
            for at in range(starts[feature], starts[feature + 1]):
                sums[row, labels[np.uint64(at)]] += values[np.uint64(at)] * frequency
        _finish(sums, row, square, intercepts)


@kernel
def _score_dense(
    entries: Array, offsets: Array, dense: Array, intercepts: Array, sums: Array
) -> None:
    """As `score_sparse`, from dense weights. Their last column holds the squares."""
    width, last = dense.shape[1], len(entries) - 1
    groups = width // LANES
    for row in range(len(sums)):
        square = np.float32(0)
        for index in range(offsets[row], offsets[row + 1]):
            prefetch(dense, (entries[min(index + 24, last)] & FEATURE_MASK) * width)
            feature, frequency = unpacked(entries[np.uint64(index)])
            for group in range(groups):
                add_scaled(sums, row * groups + group, dense, feature * groups + group, frequency)
            square += dense[feature, np.uint64(width - 1)] * frequency * frequency
        _finish(sums, row, square, intercepts)


def dense_scores(rows: Ragged, dense: Array, intercepts: Array) -> Array:
    """Return float32 [rows, labels], from weights whose last column holds the squares."""
    sums = np.zeros((len(rows.offsets) - 1, dense.shape[1]), np.float32)
    _score_dense(*rows, dense, intercepts, sums)
    return sums[:, : len(intercepts)]


class Triples(NamedTuple):
    """Weights, each with its feature and its label."""

    features: Array
    labels: Array
    weights: Array


@dataclass(frozen=True)
class Weights:
    """A sparse matrix [features, labels], in compressed rows.

    Attributes:
        squares: the square of each feature's value; a row is scaled to length 1 by them.
        starts: where each feature's weights start, then how many there are in all.
        labels: the label of each weight.
        values: the weight, already multiplied by the feature's value.
        intercepts: one for each label.
    """

    squares: Array
    starts: Array
    labels: Array
    values: Array
    intercepts: Array

    @classmethod
    def of(cls, squares: Array, parts: Sequence[Triples], intercepts: Array) -> Self:
        """Join the weights of groups of labels."""
        features = np.concatenate([part.features for part in parts])
        starts = offsets_from(np.bincount(features, minlength=len(squares))).astype(np.uint32)
        labels, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
        cursors = starts.copy()
        for part in parts:
            _place(*part, cursors, labels, values)
        return cls(squares, starts, labels, values, intercepts)

    def scores(self, rows: Ragged, *, in_bulk: bool = False) -> Array:
        """Return float32 [rows, labels] for rows of entries.

        `in_bulk` allows a dense copy of up to 64 MB, which gives the very same sums sooner.
        """
        if in_bulk and self._dense is not None:
            return dense_scores(rows, self._dense, self.intercepts)
        sums = np.zeros((len(rows.offsets) - 1, len(self.intercepts)), np.float32)
        sparse = self.squares, self.starts, self.labels, self.values
        score_sparse(*rows, *sparse, self.intercepts, sums)
        return sums

    def terms(self, entries: Array, label: int) -> Array:
        """Return what each entry of one row adds to a label's score."""
        features, frequencies = entries & FEATURE_MASK, FREQUENCIES[entries >> REPEATS_SHIFT]
        firsts, stops = (each[features].astype(np.int64) for each in (self.starts, self.starts[1:]))
        places, owners = (
            joined_ranges(firsts, stops),
            np.arange(len(features)).repeat(stops - firsts),
        )
        values = self.values[places] * (self.labels[places] == label)
        weights = np.bincount(owners, values, len(features))
        length = np.sqrt(self.squares[features] @ np.square(frequencies) + 1e-12)
        terms: Array = weights * frequencies / length
        return terms

    @property
    def _width(self) -> int:
        return (len(self.intercepts) // LANES + 1) * LANES  # With one column to spare, at least.

    @cached_property
    def _dense(self) -> Array | None:
        features = len(self.squares)
        if features * self._width > _MOST_DENSE:
            return None
        dense = lane_zeros(features * self._width // LANES).reshape(features, self._width)
        _spread(self.starts, self.labels, self.values, dense)
        dense[:, -1] = self.squares
        return dense
