"""From rows of features and their labels to weights.

A feature's value grows with its rarity and with how much it says about the label. The weights are
those of a support vector machine, plus a little naive Bayes, which helps most where rows are few
(Wang and Manning, 2012). The constants were chosen by cross-validation: see docs/performance.md.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lexpack.encoding.interned import take_rows
from lexpack.models.calibration import NEVER
from lexpack.models.linear.features import KIND_SHIFT, TOKEN
from lexpack.models.linear.problem import SURE, Counts, Problem
from lexpack.models.linear.svm import separate
from lexpack.models.linear.weights import Triples, Weights, dense_scores, half_rounded
from lexpack.models.model import Task
from lexpack.runtime.buffers import Array, pooled
from lexpack.runtime.jit import LANES, float_kernel, kernel, prefetch
from lexpack.runtime.progress import track
from lexpack.runtime.threads import cores, map_ordered

_MOST_THREADS = 8  # Each holds 64 bytes for every feature and 80 for every row.
_MANY_LABELS = 1000
QUICK_PASSES = 3

_KIND_VALUES = np.array([1, 1, 0.5, 0.5], np.float32)  # Tokens, pairs, skipping pairs, pieces.
_DOUBT = 0.5  # An n-gram of n rows keeps n / (n + this) of its value.
_PRIOR_ROWS = 3  # A feature's labels are smoothed as if this many typical rows had it too.
_UNSEEN = np.float32(_PRIOR_ROWS * np.log(_PRIOR_ROWS))
_INFORMATION_FLOOR = 0.02
_INFORMATION_POWER = 0.3
_COST, _MULTI_LABEL_COST = 1.5, 0.4
_BAYES_SHARE, _BAYES_TOKENS = 0.1, 10
_BAYES_SMOOTHING = 0.3
_LEAST_WEIGHT = 0.03
_MOST_WEIGHTS = 1 << 23


@dataclass(frozen=True)
class Settings:
    """What all fits of one model share.

    Attributes:
        buckets: the bucket of each feature.
        cost: the support vector machine's C.
        bayes: how much naive Bayes is added.
    """

    buckets: Array
    cost: float
    bayes: float
    passes: int
    seed: int

    @classmethod
    def of(cls, task: Task, buckets: Array, rows: int, passes: int | None) -> Self:
        """Choose them for a task with so many rows, lessons included."""
        # These reach the accuracy of many more passes.
        passes = passes or (
            QUICK_PASSES if rows > 100_000 else 4 if task.classes > _MANY_LABELS else 6
        )
        if task.multi_label:  # A label that is left out is often right too, so errors cost less.
            return cls(buckets, _MULTI_LABEL_COST, 0.0, passes, task.seed)
        # Naive Bayes is overconfident on long texts, so they get less of it.
        tokens = max(float(task.train.lengths().mean()), _BAYES_TOKENS)
        return cls(buckets, _COST, _BAYES_SHARE * _BAYES_TOKENS / tokens, passes, task.seed)

    def for_doubtful_labels(self) -> Self:
        """Return settings for naive Bayes alone, which follows classes and not single rows."""
        return replace(self, bayes=0.5, passes=0)


@float_kernel
def _add_divergences(
    labels: Array, features: Array, rows: Array, shares: Array, totals: Array, sums: Array
) -> None:
    """Add some counts' terms of each feature's Kullback-Leibler divergence from the usual labels.

    The terms are arranged so that a count of 0 would add nothing.
    """
    for at, feature in enumerate(features):
        smoothed = rows[at] / shares[labels[at]] + np.float32(_PRIOR_ROWS)
        totals[feature] += rows[at]
        sums[feature] += shares[labels[at]] * (smoothed * np.log(smoothed) - _UNSEEN)


def _feature_values(problem: Problem, buckets: Array, counts: Counts | None) -> Array:
    """Weigh each feature by its kind, its rarity, and how far its labels are from the usual mix.

    `counts` are those of all the problem's labels, if they are at hand.
    """
    counted = problem.classes if counts else 0
    problem = problem.with_label_for_none()
    shares = problem.shares().astype(np.float32)
    totals, sums = np.zeros(len(buckets), np.float32), np.full(len(buckets), _UNSEEN)
    if counts:
        _add_divergences(*counts, shares, totals, sums)
    for first in range(counted, problem.classes, LANES):
        _add_divergences(*problem.of_labels(first, LANES).counts(), shares[first:], totals, sums)
    divergence = sums / (totals + _PRIOR_ROWS) - np.log(totals + _PRIOR_ROWS)
    entropy = max(-float(np.dot(shares, np.log(shares))), 0.01)

    kinds = buckets >> KIND_SHIFT
    information = (divergence.clip(0) / entropy + _INFORMATION_FLOOR) ** _INFORMATION_POWER
    rarity = 1 + np.log((1 + float(problem.degrees.sum() / SURE)) / (1 + totals))
    trust = np.where(kinds == TOKEN, totals > 0, totals / (totals + _DOUBT))
    values: Array = _KIND_VALUES[kinds] * rarity * information * trust
    return values


@kernel
def _add_bayes(
    labels: Array, features: Array, rows: Array, smoothing: Array, values: Array, weights: Array
) -> None:
    """Add naive Bayes to weights: 3 rows, smoothing 1 and the value 2 add 2 log 4."""
    for at, feature in enumerate(features):
        prefetch(weights, features[min(at + 16, len(features) - 1)] * LANES)
        evidence = np.log(np.float32(1) + rows[at] / smoothing[labels[at]])
        weights[feature, labels[at]] += values[feature] * evidence


@kernel
def _keep_strong(
    weights: Array, values: Array, lanes: int, features: Array, labels: Array, kept: Array
) -> int:
    """List the weights that matter, and return how many they are.

    With the values [1], the weights [[0.001, -0.5]] give the feature 0, the label 1 and -0.5.
    """
    count = np.uint64(0)
    for feature in range(len(weights)):
        least = np.float32(_LEAST_WEIGHT) * values[feature]
        for lane in range(lanes):
            features[count], labels[count], kept[count] = feature, lane, weights[feature, lane]
            count += np.uint64(abs(kept[count]) > least)
    return int(count)


def _strongest(weights: Array, values: Array, lanes: int, most: int) -> Triples:
    """Return at most so many weights, the strongest, with no more digits than a float16 has."""
    room = len(weights) * lanes + 1
    found = pooled(room, np.uint32), pooled(room, np.uint32), pooled(room, np.float32)
    chosen: Any = slice(_keep_strong(weights, values, lanes, *found))
    if chosen.stop > most:
        strengths = np.abs(found[2][chosen]) / values.take(found[0][chosen])
        chosen = np.flatnonzero(strengths > np.partition(strengths, -most - 1)[-most - 1])
    features, labels, kept = (each[chosen].copy() for each in found)
    return Triples(features, labels, half_rounded(kept))


class _Fit:
    """One fit. Each group of `LANES` labels is a task of its own, so any pool gives one result."""

    def __init__(
        self, problem: Problem, settings: Settings, pool: Executor, on_pass: Callable[[], None]
    ) -> None:
        self._problem, self._settings, self._pool, self._on_pass = problem, settings, pool, on_pass
        # The counts of more labels would take too much memory to keep.
        self._counts = problem.counts() if problem.classes <= LANES else None
        self._values = _feature_values(problem, settings.buckets, self._counts)
        self._smoothing = (_BAYES_SMOOTHING * problem.classes * problem.shares()).astype(np.float32)
        self._rivals = None
        if problem.classes > _MANY_LABELS:
            from lexpack.models.linear.rivals import Rivals  # SciPy is slow to import.

            self._rivals = Rivals(problem, np.square(self._values))

    def weights(self) -> Weights:
        groups = map_ordered(self._pool, self._sparse, range(0, self._problem.classes, LANES))
        parts, intercepts = zip(*groups, strict=True)
        return Weights.of(np.square(self._values), parts, np.concatenate(intercepts))

    def scores(self, rows: Array) -> Array:
        """Score some rows. With few labels, the solver's own array can do that as it is."""
        entries = take_rows(self._problem.entries, rows)
        if self._problem.classes >= LANES:
            return self.weights().scores(entries)
        return dense_scores(entries, *self._dense(self._problem, self._values, 0))

    def _sparse(self, first: int) -> tuple[Triples, Array]:
        group, values = self._problem.of_labels(first, LANES), self._values
        if self._rivals:
            group, used = self._rivals.narrowed(group, self._settings.seed + first)
            values = values[used]
        weights, intercepts = self._dense(group, values, first)
        most = _MOST_WEIGHTS * group.classes // self._problem.classes
        kept = _strongest(weights, values, group.classes, most)
        features = used[kept.features] if self._rivals else kept.features
        return Triples(features, kept.labels + first, kept.weights), intercepts

    def _dense(self, group: Problem, values: Array, first: int) -> tuple[Array, Array]:
        cost, bayes = self._settings.cost, self._settings.bayes
        weights, intercepts = separate(group, np.square(values), cost, self._orders(group.rows))
        if bayes:
            counts = self._counts or group.counts()
            _add_bayes(*counts, self._smoothing[first:], bayes * values, weights)
        intercepts[np.diff(group.positives.offsets) == 0] = NEVER
        return weights, intercepts

    def _orders(self, rows: Array) -> Iterator[Array]:
        generator = np.random.default_rng(self._settings.seed)
        for _ in range(self._settings.passes):
            yield generator.permutation(rows)
            self._on_pass()


@contextmanager
def _stopping(advance: Callable[[int], None]) -> Iterator[Callable[[], None]]:
    """Give what threads call after each pass. It ends them once the block is left, as by Ctrl-C."""
    has_stopped = threading.Event()

    def on_pass() -> None:
        if has_stopped.is_set():
            raise CancelledError
        advance(1)

    try:
        yield on_pass
    finally:
        has_stopped.set()


def fit_without(problem: Problem, folds: list[Array], settings: Settings) -> list[Any]:
    """Fit without each fold of rows. Return the fold's scores, or for an empty fold the `Weights`.

    The fits run side by side, so that even one group of labels keeps every core busy.
    """
    groups = -(-problem.classes // LANES)
    with (
        track("Training", len(folds) * groups * settings.passes) as advance,
        ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool,
        ThreadPoolExecutor(min(cores(), max(_MOST_THREADS // groups, 2))) as fitters,
        _stopping(advance) as on_pass,
    ):

        def run(fold: Array) -> Weights | Array:
            fit = _Fit(problem.without(fold), settings, pool, on_pass)
            return fit.scores(fold) if len(fold) else fit.weights()

        return list(fitters.map(run, folds))
