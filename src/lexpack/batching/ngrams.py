"""Hashed n-grams. Trained models depend on these values, so they never change.

An n-gram's ids are folded into a 64-bit state from the last to the first. The state of each n-gram
therefore extends that of the shorter one which ends at the same position.
"""

from typing import Any

import numpy as np

from lexpack.runtime.buffers import Array
from lexpack.runtime.kernels import inline, kernel

MOST_BUCKETS = 2**32
HASH_START = np.uint64(0x243F6A8885A308D3)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@inline
def hash_step(state: Any, token: Any) -> Any:
    """Fold one more id into a uint64 `state`, which begins as `HASH_START`."""
    product = (state ^ np.uint64(token)) * _MULTIPLIER
    return product ^ (product >> _HALF)


@inline
def hash_bucket(state: Any, buckets: int) -> Any:
    """Return the id of a hashed n-gram, from 1 to `buckets` - 1."""
    return 1 + np.int64(((state >> _HALF) * np.uint64(buckets - 1)) >> _HALF)


@kernel
def fill_ngrams(ids: Array, lengths: Array, buckets: int, states: Array, out: Array) -> None:
    """Set `out[row, end, n - 2]` to the n-gram that ends there, and leave the rest as it is.

    `states` is uint64 scratch space for one row.
    """
    for row in range(len(ids)):
        for end in range(lengths[row]):
            states[end] = hash_step(HASH_START, ids[row, end])
        for order in range(out.shape[2]):
            for start in range(lengths[row] - order - 1):
                last = np.uint64(start + order + 1)
                state = hash_step(states[last], ids[row, start])
                states[last], out[row, last, order] = state, hash_bucket(state, buckets)
