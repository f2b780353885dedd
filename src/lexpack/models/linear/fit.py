"""From rows of features and their labels to weights.

A feature's value grows with its rarity and with how much it says about the label. The weights are
those of a support vector machine, plus a little naive Bayes, which helps most where rows are few
(Wang and Manning, 2012). The constants were chosen by cross-validation: see docs/classifiers.md.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from lexpack.models.calibration import NEVER
from lexpack.models.linear.features import KIND_SHIFT, TOKEN
from lexpack.models.linear.problem import SURE, Counts, Problem
from lexpack.models.linear.svm import separate
from lexpack.models.linear.weights import Triples, Weights, half_rounded
from lexpack.models.model import Task
from lexpack.runtime.buffers import Array, pooled
from lexpack.runtime.jit import LANES, float_kernel, kernel, prefetch
from lexpack.runtime.progress import track
from lexpack.runtime.threads import cores, map_ordered

T = TypeVar("T")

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


def _fit_one(
    problem: Problem, *, settings: Settings, pool: Executor, on_pass: Callable[[], None]
) -> Weights:
    """Fit each group of `LANES` labels as a task of its own, so any pool gives the same weights."""
    classes = problem.classes
    counts = problem.counts() if classes <= LANES else None  # Those of more take too much memory.
    every_value = _feature_values(problem, settings.buckets, counts)
    every_square = every_value * every_value
    smoothing = (_BAYES_SMOOTHING * classes * problem.shares()).astype(np.float32)
    rivals = None
    if classes > _MANY_LABELS:
        from lexpack.models.linear.rivals import Rivals  # SciPy is slow to import.

        rivals = Rivals(problem, every_square)

    def orders(rows: Array) -> Iterator[Array]:
        generator = np.random.default_rng(settings.seed)
        for _ in range(settings.passes):
            yield generator.permutation(rows)
            on_pass()

    def fit_group(first: int) -> tuple[Triples, Array]:
        group, values = problem.of_labels(first, LANES), every_value
        if rivals:
            group, used = rivals.narrowed(group, settings.seed + first)
            values = values[used]
        weights, intercepts = separate(group, values * values, settings.cost, orders(group.rows))
        if settings.bayes:
            _add_bayes(
                *(counts or group.counts()), smoothing[first:], settings.bayes * values, weights
            )
        intercepts[np.diff(group.positives.offsets) == 0] = NEVER
        kept = _strongest(weights, values, group.classes, _MOST_WEIGHTS * group.classes // classes)
        features = used[kept.features] if rivals else kept.features
        return Triples(features, kept.labels + first, kept.weights), intercepts

    parts, intercepts = zip(*map_ordered(pool, fit_group, range(0, classes, LANES)), strict=True)
    return Weights.of(every_square, parts, np.concatenate(intercepts))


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


def fit_without(
    problem: Problem, folds: list[Array], settings: Settings, use: Callable[[Weights, Array], T]
) -> list[T]:
    """Fit the problem without each fold of rows, and return `use(weights, fold)` for each.

    The fits run side by side, so that even one group of labels keeps every core busy.
    """
    groups = -(-problem.classes // LANES)
    with (
        track("Training", len(folds) * groups * settings.passes) as advance,
        ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool,
        ThreadPoolExecutor(min(cores(), max(_MOST_THREADS // groups, 2))) as fitters,
        _stopping(advance) as on_pass,
    ):
        fit = partial(_fit_one, settings=settings, pool=pool, on_pass=on_pass)
        return list(fitters.map(lambda fold: use(fit(problem.without(fold)), fold), folds))
