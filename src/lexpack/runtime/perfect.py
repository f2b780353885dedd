"""A perfect hash: each of a fixed set of numbers gets a slot of its own.

A look-up then reads one slot and takes no branch, so the processor can overlap many of them. Keys
fall into small buckets, and each bucket has a pilot: the first number that sends all its keys to
free slots. This is the method of PTHash (Pibiri and Trani, 2021).
"""

from typing import Any

import numpy as np

from lexpack.runtime.buffers import Array, offsets_from
from lexpack.runtime.jit import inline, kernel

_SPREAD, _STIR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_HALF = np.uint64(32)
_KEYS_A_BUCKET = 3
_PILOTS = 2**16


def perfect_hash(keys: Array) -> tuple[Array, int, Array]:
    """Return the pilots and the number of slots for distinct int64 keys, and each key's slot."""
    pilots = np.zeros(len(keys) // _KEYS_A_BUCKET + 1, np.uint16)
    hashes = keys.astype(np.uint64) * _SPREAD
    buckets = ((hashes >> _HALF) * np.uint64(len(pilots)) >> _HALF).astype(np.int64)
    order, counts = buckets.argsort(), np.bincount(buckets, minlength=len(pilots))
    size, slots = len(keys) + len(keys) // 8 + 8, np.empty(len(keys), np.int64)
    members = hashes[order], offsets_from(counts), (-counts).argsort(kind="stable")
    while not _find_pilots(*members, np.zeros(size, np.bool_), pilots, slots):
        size *= 2
    return pilots, size, slots[order.argsort()]


@inline
def _scaled(hashed: Any, size: int) -> Any:
    return (hashed >> _HALF) * np.uint64(size) >> _HALF


@inline
def _piloted(hashed: Any, pilot: Any, size: int) -> Any:
    return _scaled((hashed ^ np.uint64(pilot) * _SPREAD) * _STIR, size)


@inline
def slot_of(key: Any, pilots: Any, size: int) -> Any:
    """Return a key's slot. Any other number gives some slot too, so the caller must compare."""
    hashed = np.uint64(key) * _SPREAD
    return _piloted(hashed, pilots[_scaled(hashed, len(pilots))], size)


@kernel
def _find_pilots(
    hashes: Array, bounds: Array, order: Array, is_taken: Array, pilots: Array, slots: Array
) -> bool:
    """Place the buckets in this order, the fullest first. Return whether each found a pilot.

    If pilot 0 sends two keys of a bucket to the slots [4, 4], and pilot 1 to [2, 7], it gets 1.
    """
    for bucket in order:
        first, stop, placed = bounds[bucket], bounds[bucket + 1], -1
        for pilot in range(_PILOTS):
            pilots[bucket], placed = pilot, first
            while placed < stop:
                slots[placed] = _piloted(hashes[placed], pilot, len(is_taken))
                if is_taken[slots[placed]]:
                    break
                is_taken[slots[placed]] = True
                placed += 1
            if placed == stop:
                break
            for undone in range(first, placed):
                is_taken[slots[undone]] = False
        if placed != stop:
            return False
    return True
