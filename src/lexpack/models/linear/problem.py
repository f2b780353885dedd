"""What a linear model is fitted to: rows of features, and the rows that have each label."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lexpack.models.linear.features import FEATURE_MASK
from lexpack.models.model import Targets
from lexpack.runtime.buffers import Array, Ragged, offsets_from, pooled, row_numbers
from lexpack.runtime.jit import kernel, prefetch

SURE = 255  # The degree of a label that a row certainly has.


class Counts(NamedTuple):
    """How many rows have both a label and a feature, for the pairs that occur."""

    labels: Array
    features: Array
    rows: Array


@dataclass(frozen=True)
class Problem:
    """One fit.

    Attributes:
        entries: those of every row, as `features` describes them.
        features: how many features there are.
        rows: the rows to learn from.
        positives: for each label, those of `rows` that have it.
        degrees: how probable each of those is, as a uint8 up to `SURE`.
    """

    entries: Ragged
    features: int
    rows: Array
    positives: Ragged
    degrees: Array

    @classmethod
    def of(cls, entries: Ragged, features: int, targets: Targets, classes: int) -> Self:
        order = targets.labels.argsort(kind="stable")
        bounds = offsets_from(np.bincount(targets.labels, minlength=classes))
        degrees = np.rint(targets.probabilities[order] * SURE).astype(np.uint8)
        rows = np.arange(len(entries.offsets) - 1)
        return cls(entries, features, rows, Ragged(targets.rows[order], bounds), degrees)

    @property
    def classes(self) -> int:
        return len(self.positives.offsets) - 1

    def labels_of_positives(self) -> Array:
        return row_numbers(self.positives.offsets)

    def without(self, held_out: Array) -> Self:
        """Return the same problem with some rows left out."""
        is_kept = np.ones(len(self.entries.offsets) - 1, np.bool_)
        is_kept[held_out] = False
        rows, bounds = self.positives
        stays = is_kept[rows]
        positives = Ragged(rows[stays], offsets_from(stays)[bounds])
        kept = self.rows[is_kept[self.rows]]
        return replace(self, rows=kept, positives=positives, degrees=self.degrees[stays])

    def of_labels(self, first: int, count: int) -> Self:
        """Return the problem of `count` labels from `first`, numbered from 0."""
        bounds = self.positives.offsets[first : first + count + 1]
        span = slice(bounds[0], bounds[-1])
        positives = Ragged(self.positives.values[span], bounds - bounds[0])
        return replace(self, positives=positives, degrees=self.degrees[span])

    def with_label_for_none(self) -> Self:
        """Return the problem with one more label, for the rows that have no other."""
        rows, bounds = self.positives
        none = self.rows[np.bincount(rows, minlength=len(self.entries.offsets))[self.rows] == 0]
        positives = Ragged(np.append(rows, none), np.append(bounds, len(rows) + len(none)))
        degrees = np.append(self.degrees, np.full(len(none), SURE, np.uint8))
        return replace(self, positives=positives, degrees=degrees)

    def shares(self) -> Array:
        """Return the part that each label's rows have of the features of them all."""
        lengths = np.diff(self.entries.offsets)[self.positives.values] * (self.degrees / SURE)
        sizes = np.bincount(self.labels_of_positives(), lengths, self.classes) + 1e-3
        shares: Array = sizes / sizes.sum()
        return shares

    def counts(self) -> Counts:
        """Count the features of each label's rows. Call it for a few labels at a time."""
        offsets, rows = self.entries.offsets, self.positives.values
        room = min(int((offsets[rows + 1] - offsets[rows]).sum()), self.classes * self.features) + 1
        found, counts = pooled(room, np.int64), pooled(room, np.float32)
        sums, sizes = np.zeros(self.features, np.float32), np.empty(self.classes, np.int64)
        _tally(*self.entries, *self.positives, self.degrees, sums, found, counts, sizes)
        labels = np.arange(self.classes).repeat(sizes)
        return Counts(labels, found[: len(labels)], counts[: len(labels)])


@kernel
def _tally(
    entries: Array,
    offsets: Array,
    rows: Array,
    bounds: Array,
    degrees: Array,
    sums: Array,
    found: Array,
    counts: Array,
    sizes: Array,
) -> None:
    """List each label's features, with how many of its rows have each. `sums` stays all 0.

    A label with the rows [0, 2] and [2] gives the features [0, 2], the counts [1, 2] and size 2.
    """
    count = 0
    for label in range(len(sizes)):
        first = count
        for at in range(bounds[label], bounds[label + 1]):
            coming = offsets[rows[min(at + 4, len(rows) - 1)]]
            for line in range(4):
                prefetch(entries, coming + 16 * line)
            share = np.float32(degrees[at] / SURE)
            for entry in entries[offsets[rows[at]] : offsets[rows[at] + 1]]:
                found[np.uint64(count)] = feature = entry & FEATURE_MASK
                count += sums[feature] == 0
                sums[feature] += share
        for index in range(first, count):
            counts[index], sums[found[index]] = sums[found[index]], 0
        sizes[label] = count - first
