"""From rows of features and their labels to weights.

A feature's value grows with its rarity and with how much it says about the label. The weights are
those of a support vector machine, plus a little naive Bayes, which helps most where rows are few
(Wang and Manning, 2012). The constants were chosen by cross-validation: see docs/classifiers.md.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.models.calibration import NEVER
from lexpack.models.linear.features import BUCKETS, KIND_SHIFT, FeatureIndex, Hasher, small_blocks
from lexpack.models.linear.svm import separate
from lexpack.models.linear.weights import Weights
from lexpack.runtime.buffers import Array, Ragged, offsets_from
from lexpack.runtime.jit import LANES, kernel, prefetch
from lexpack.runtime.progress import track
from lexpack.runtime.threads import cores, in_parallel, map_ordered
from lexpack.storage.spill import Spill

_MOST_FEATURES = 1 << 20
_MOST_THREADS = 8  # Each holds 64 bytes for every feature and for every row.
_MOST_COUNTED = 0xFFFF

_KIND_VALUES = np.array([1, 1, 0.5, 0.5])  # Tokens, pairs, skipping pairs, pieces.
_PRIOR_ROWS = 3  # A feature's labels are smoothed as if this many typical rows had it too.
_INFORMATION_FLOOR = 0.02
_INFORMATION_POWER = 0.2
_BAYES_SHARE = 0.05
_BAYES_SMOOTHING = 0.3
_LEAST_WEIGHT = 0.03
_MOST_WEIGHTS = 1 << 23


@kernel
def _tally(features: Array, offsets: Array, rows: Array, counts: Array) -> None:
    """Count the features of some rows: the rows [0, 2] and [2] give [1, 0, 2]."""
    for row in rows:
        for feature in features[offsets[row] : offsets[row + 1]]:
            counts[feature] += 1


@dataclass(frozen=True)
class Problem:
    """What to fit.

    Attributes:
        features: the distinct features of every row.
        buckets: the bucket of each feature.
        rows: the rows to learn from.
        positives: for each label, those of `rows` that have it.
        multi_label: whether each label is decided by itself.
    """

    features: Ragged
    buckets: Array
    rows: Array
    positives: list[Array]
    multi_label: bool

    def without(self, held_out: Array) -> "Problem":
        """Return the same problem with some rows left out."""
        is_kept = np.ones(len(self.features.offsets) - 1, np.bool_)
        is_kept[held_out] = False
        rows, *positives = (each[is_kept[each]] for each in (self.rows, *self.positives))
        return Problem(self.features, self.buckets, rows, positives, self.multi_label)

    def counts(self, rows: Array) -> tuple[Array, Array]:
        """Return the features that these rows have, and how many of the rows have each."""
        counts = np.zeros(len(self.buckets), np.float32)
        _tally(*self.features, rows, counts)
        found = np.flatnonzero(counts != 0)
        return found, counts[found]

    def shares(self, groups: list[Array]) -> list[float]:
        """Return the part that each group of rows has of the features of them all."""
        lengths = np.diff(self.features.offsets)
        sizes = np.array([lengths[rows].sum() + 1e-3 for rows in groups])
        return [float(share) for share in sizes / sizes.sum()]


def _feature_values(problem: Problem) -> Array:
    """Weigh each feature by its kind, its rarity, and how far its labels are from the usual mix."""
    is_labelled = np.zeros(len(problem.features.offsets) - 1, np.bool_)
    is_labelled[np.concatenate(problem.positives)] = True
    groups = [*problem.positives, problem.rows[~is_labelled[problem.rows]]]
    shares = problem.shares(groups)

    # The Kullback-Leibler divergence, arranged so that a count of 0 adds nothing to the sum.
    unseen = _PRIOR_ROWS * np.log(_PRIOR_ROWS)
    totals, sums = np.zeros(len(problem.buckets)), np.full(len(problem.buckets), unseen)
    for rows, share in zip(groups, shares, strict=True):
        found, counts = problem.counts(rows)
        smoothed = counts / share + _PRIOR_ROWS
        totals[found] += counts
        sums[found] += share * (smoothed * np.log(smoothed) - unseen)
    divergence = sums / (totals + _PRIOR_ROWS) - np.log(totals + _PRIOR_ROWS)
    entropy = max(-float(np.dot(shares, np.log(shares))), 0.01)

    information = (divergence.clip(0) / entropy + _INFORMATION_FLOOR) ** _INFORMATION_POWER
    rarity = 1 + np.log((1 + sum(map(len, groups))) / (1 + totals))
    values: Array = _KIND_VALUES[problem.buckets >> KIND_SHIFT] * rarity * information
    return np.where(totals > 0, values, 0).astype(np.float32)


def _strongest(weights: Array, values: Array, most: int) -> tuple[Array, Array]:
    """Return the features whose weights matter most, and those weights to half precision."""
    kept = np.flatnonzero(np.abs(weights) > _LEAST_WEIGHT * values)
    if len(kept) > most:
        strength = np.abs(weights[kept]) / values[kept]
        kept = np.sort(kept[strength.argpartition(-most)[-most:]])
    return kept.astype(np.uint32), weights[kept].astype(np.float16).astype(np.float32)


def _fit_one(
    problem: Problem, *, passes: int, seed: int, pool: Executor, on_pass: Callable[[], None]
) -> Weights:
    """Fit each group of `LANES` labels as a task of its own, so any pool gives the same weights."""
    values = _feature_values(problem)
    squares = values * values
    shares = problem.shares(problem.positives)
    classes = len(shares)

    def orders() -> Iterator[Array]:
        generator = np.random.default_rng(seed)
        for _ in range(passes):
            yield generator.permutation(problem.rows)
            on_pass()

    def fit_group(first: int) -> tuple[list[tuple[Array, Array]], Array]:
        positives = problem.positives[first : first + LANES]
        weights, intercepts = separate(problem.features, squares, positives, orders())
        columns = []
        for lane, rows in enumerate(positives):
            column = weights[:, lane].copy()
            if not problem.multi_label:
                found, counts = problem.counts(rows)
                smoothing = _BAYES_SMOOTHING * classes * shares[first + lane]
                column[found] += _BAYES_SHARE * values[found] * np.log1p(counts / smoothing)
            if not len(rows):
                intercepts[lane] = NEVER
            columns.append(_strongest(column, values, _MOST_WEIGHTS // classes))
        return columns, intercepts

    groups = list(map_ordered(pool, fit_group, range(0, classes, LANES)))
    columns = [column for group, _ in groups for column in group]
    return Weights.of(squares, columns, np.concatenate([each for _, each in groups]))


@kernel
def _count(buckets: Array, counts: Array) -> None:
    """Count each bucket, up to 65,535: [2, 0, 2] gives [1, 0, 2]."""
    for index, bucket in enumerate(buckets):
        prefetch(counts, buckets[min(index + 24, len(buckets) - 1)])
        counts[bucket] += counts[bucket] < _MOST_COUNTED


def _commonest(counts: Array) -> Array:
    """Return the buckets of the lowest count and above that leaves few enough."""
    used = np.flatnonzero(counts != 0)
    if len(used) > _MOST_FEATURES:
        found = counts[used]
        at_least = np.bincount(found)[::-1].cumsum()[::-1]
        used = used[found >= min(np.count_nonzero(at_least > _MOST_FEATURES), _MOST_COUNTED)]
    return used.astype(np.uint32)


def hashed(corpus: Corpus, hasher: Hasher) -> tuple[FeatureIndex, Ragged]:
    """Return the features worth keeping, and those of each row, in a mapped temporary file."""
    counts, lengths = np.zeros(BUCKETS, np.uint16), []

    def counted() -> Iterator[Array]:
        blocks = chain.from_iterable(map(small_blocks, corpus.blocks()))
        with track("Hashing n-grams", len(corpus)) as advance:
            for block in in_parallel(hasher, blocks):
                _count(block.values, counts)
                lengths.append(np.diff(block.offsets))
                yield block.values
                advance(len(lengths[-1]))

    buckets = Spill(counted()).content().view(np.uint32)
    index = FeatureIndex(_commonest(counts))
    return index, index.renumber(Ragged(buckets, offsets_from(np.concatenate(lengths))))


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


def fit_all(problems: list[Problem], *, passes: int, seed: int) -> list[Weights]:
    """Fit problems side by side, so that even one group of labels keeps two cores busy."""
    groups = -(-len(problems[0].positives) // LANES)
    with (
        track("Training", len(problems) * groups * passes) as advance,
        ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool,
        ThreadPoolExecutor(min(cores(), 2)) as fitters,
        _stopping(advance) as on_pass,
    ):
        run = partial(_fit_one, passes=passes, seed=seed, pool=pool, on_pass=on_pass)
        return list(fitters.map(run, problems))
