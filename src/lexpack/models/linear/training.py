"""Training: hashing a corpus once, fitting it, and measuring the fit on held-out rows."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain

import numpy as np

from lexpack.dataset.corpus import Corpus
from lexpack.models.linear.features import BUCKETS, FeatureIndex, Hasher, small_blocks
from lexpack.models.linear.fitting import Problem, fit
from lexpack.models.linear.lanes import LANES
from lexpack.models.linear.weights import Weights
from lexpack.runtime.buffers import Array, Ragged, offsets_from
from lexpack.runtime.intrinsics import prefetch
from lexpack.runtime.kernels import kernel
from lexpack.runtime.parallel import cores, in_parallel
from lexpack.runtime.progress import track
from lexpack.store.spill import Spill

_MOST_FEATURES = 1 << 20
_MOST_THREADS = 8  # Each holds 64 bytes for every feature and for every row.
_MOST_COUNTED = 0xFFFF


@kernel
def _count(buckets: Array, counts: Array) -> None:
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
        run = partial(fit, passes=passes, seed=seed, pool=pool, on_pass=on_pass)
        return list(fitters.map(run, problems))
