"""Fitting thousands of labels: each group of them learns from only the rows that matter to it.

Most rows have nothing in common with a given label, and move its weights very little. So a group
keeps its own rows, the rows that are most like them, and a random sample of the others. The work
then grows with the rows, not with the rows times the labels.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from lexpack.encoding.interned import take_rows
from lexpack.models.linear.features import FEATURE_MASK
from lexpack.models.linear.problem import Counts, Problem
from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.jit import kernel

_RIVALS = 20  # The least number for each label.
_RIVALS_A_ROW = 4
_MOST_ROWS_A_FEATURE = 200  # A commoner feature says little about likeness, and costs the most.


class Rivals:
    """An index from each rare feature to its rows, which takes 8 bytes an entry."""

    def __init__(self, problem: Problem, squares: Array) -> None:
        entries, offsets = take_rows(problem.entries, problem.rows)
        features = (entries & FEATURE_MASK).astype(np.int32)
        shape = len(problem.rows), problem.features
        matrix: Any = sparse.csr_array((squares[features], features, offsets), shape)
        matrix.data /= np.sqrt(matrix.sum(1)).repeat(np.diff(offsets)).clip(1e-6)
        matrix.data *= (np.bincount(features) <= _MOST_ROWS_A_FEATURE)[features]
        matrix.eliminate_zeros()
        self._rows_by_feature = matrix.T.tocsr()

    def narrowed(self, group: Problem, seed: int) -> tuple[Problem, Array]:
        """Return a group's problem on fewer rows, and the features that it has renumbered."""
        rivals = self._likest(group, group.counts())
        size = min(max(len(rivals) // 2, _RIVALS), len(group.rows))
        sample = np.random.default_rng(seed).choice(group.rows, size, replace=False)
        rows = np.unique(np.concatenate([group.positives.values, rivals, sample]))
        entries = take_rows(group.entries, rows)
        used = np.empty(len(entries.values) + 1, np.uint32)
        used = used[: _renumber(entries.values, np.zeros(group.features, np.uint32), used)]
        positives = Ragged(rows.searchsorted(group.positives.values), group.positives.offsets)
        return Problem(entries, len(used), np.arange(len(rows)), positives, group.degrees), used

    def _likest(self, group: Problem, counts: Counts) -> Array:
        """Return the rows that share the most with each label's rows."""
        index = self._rows_by_feature
        bounds = counts.labels.searchsorted(np.arange(group.classes + 1)).astype(index.indptr.dtype)
        centres = counts.rows, counts.features.astype(bounds.dtype), bounds
        likeness = sparse.csr_array(centres, (group.classes, group.features)) @ index
        wanted = _RIVALS + _RIVALS_A_ROW * np.diff(group.positives.offsets)
        found = []
        for (start, stop), most in zip(pairwise(likeness.indptr), wanted, strict=True):
            rows = likeness.indices[start:stop]
            if len(rows) > most:
                rows = rows[likeness.data[start:stop].argpartition(-most)[-most:]]
            found.append(rows)
        return group.rows.take(np.concatenate(found))


@kernel
def _renumber(entries: Array, numbers: Array, used: Array) -> int:
    """Number features by first appearance: [7, 3, 7] becomes [0, 1, 0], and `used` is [7, 3]."""
    count = 0
    for index, entry in enumerate(entries):
        used[count] = feature = entry & FEATURE_MASK
        if not numbers[feature]:
            count += 1
            numbers[feature] = count
        entries[index] = entry - feature + numbers[feature] - 1
    return count
