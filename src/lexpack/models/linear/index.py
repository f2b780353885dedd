"""Choosing the buckets that a model keeps, and numbering them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lexpack.models.linear.features import BUCKETS, FEATURE_MASK
from lexpack.runtime.buffers import Array, Ragged, offsets_from, read_only
from lexpack.runtime.jit import inline, kernel, prefetch
from lexpack.runtime.threads import in_parallel
from lexpack.storage.spill import Spill

_MOST_FEATURES = 1 << 20
_MOST_COUNTED = 0xFFFF


@inline
def _ones(bits: Any) -> Any:
    """Count the set bits of a value below 2**32."""
    bits -= bits >> np.uint64(1) & np.uint64(0x55555555)
    bits = (bits & np.uint64(0x33333333)) + (bits >> np.uint64(2) & np.uint64(0x33333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F)
    return bits * np.uint64(0x01010101) >> np.uint64(24) & np.uint64(0xFF)


@kernel
def _index(buckets: Array, table: Array) -> None:
    """Fill the table of `FeatureIndex`: the buckets [1, 3] set its first slot to 0b1010."""
    for feature in range(len(buckets)):
        slot = buckets[feature] >> 5
        if not table[slot]:
            table[slot] = feature << 32
        table[slot] |= np.uint64(1 << (buckets[feature] & 31))


@kernel
def renumber(table: Array, values: Array, offsets: Array) -> None:
    """Turn buckets into features in place: if [1, 3] are known, [3, 2, 1] gives [1, 0]."""
    count, start = np.uint64(0), 0
    for row in range(1, len(offsets)):
        for index in range(start, offsets[row]):
            prefetch(table, (values[min(index + 24, len(values) - 1)] & FEATURE_MASK) >> 5)
            entry = np.uint64(values[np.uint64(index)])
            bucket = entry & FEATURE_MASK
            slot, bit = table[bucket >> np.uint64(5)], bucket & np.uint64(31)
            below = slot & ((np.uint64(1) << bit) - np.uint64(1))
            values[count] = entry - bucket + (slot >> np.uint64(32)) + _ones(below)
            count += slot >> bit & np.uint64(1)
        start, offsets[row] = offsets[row], count


class FeatureIndex:
    """Numbers the buckets that a model knows, from 0.

    Each slot of its table has a bit for each of 32 buckets, and the number of the first of them
    that is known. That is a sixteenth of the size of a plain table, and stays in the cache.

    Attributes:
        buckets: the known buckets, ascending.
    """

    def __init__(self, buckets: Array) -> None:
        self.buckets = read_only(buckets)
        self.table = np.zeros(BUCKETS // 32, np.uint64)
        _index(self.buckets, self.table)

    def renumber(self, rows: Ragged) -> Ragged:
        """Turn rows of buckets into rows of feature numbers, in place, dropping unknown ones."""
        renumber(self.table, *rows)
        return Ragged(rows.values[: rows.offsets[-1]], rows.offsets)


def numbered(blocks: Iterable[Ragged]) -> tuple[FeatureIndex, Ragged]:
    """Return the buckets worth keeping, and each row's features, in a mapped temporary file."""
    counts, offsets = np.zeros(BUCKETS, np.uint16), []

    def counted() -> Iterator[Array]:
        for block in blocks:
            _count(block.values, counts)
            offsets.append(block.offsets)
            yield block.values

    entries = Spill(counted()).content().view(np.uint32)
    quarters = in_parallel(lambda part: np.flatnonzero(part != 0), counts.reshape(4, -1))
    used = np.concatenate([each + at * BUCKETS // 4 for at, each in enumerate(quarters)])
    index = FeatureIndex(_commonest(used, counts))
    starts = offsets_from(np.array([each[-1] for each in offsets]))
    parts = (Ragged(entries[start:], each) for start, each in zip(starts, offsets, strict=False))
    lengths, size = [], 0
    for values, bounds in in_parallel(index.renumber, parts):
        entries[size : size + len(values)] = values  # This closes the gaps of dropped entries.
        size += len(values)
        lengths.append(np.diff(bounds))
    return index, Ragged(entries[:size], offsets_from(np.concatenate(lengths)))


@kernel
def _count(entries: Array, counts: Array) -> None:
    """Count each bucket, up to 65,535: [2, 0, 2] gives [1, 0, 2]."""
    for index, entry in enumerate(entries):
        prefetch(counts, entries[min(index + 24, len(entries) - 1)] & FEATURE_MASK)
        counts[entry & FEATURE_MASK] += counts[entry & FEATURE_MASK] < _MOST_COUNTED


def _commonest(used: Array, counts: Array) -> Array:
    """Return the used buckets of the lowest count and above that leaves few enough."""
    if len(used) > _MOST_FEATURES:
        found = counts[used]
        at_least = np.bincount(found)[::-1].cumsum()[::-1]
        used = used[found >= min(np.count_nonzero(at_least > _MOST_FEATURES), _MOST_COUNTED)]
    return used.astype(np.uint32)
