"""Ids that stand at the first byte or character of their tokens, with gaps between them."""

import numpy as np

from lexpack.runtime.buffers import Array, Ragged, pooled
from lexpack.runtime.jit import kernel

GONE = -1
"""Fills the places of a token after its first."""


def without_gaps(ids: Array, bounds: Array) -> Ragged:
    """Close up int32 ids in place, and return those between each bound and the next."""
    counts = pooled(len(ids) + 1, np.int32)
    _close_up(ids, counts)
    return Ragged(ids[: counts[-1]].view(np.uint32), counts[bounds].astype(np.int64))


@kernel
def _close_up(ids: Array, counts: Array) -> None:
    """Also count the ids before each place: [7, GONE, 9] gives [7, 9] and [0, 1, 1, 2]."""
    used = counts[0] = 0
    for position in range(len(ids)):
        each = ids[np.uint64(used)] = ids[position]
        used = counts[position + 1] = used + (each != GONE)
