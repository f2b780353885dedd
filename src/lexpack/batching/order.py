"""An epoch's list of batches: which rows each holds.

The list depends only on the rows' lengths, the settings, the seed and the epoch. It uses no NumPy
generator, whose streams may change between versions: saved positions depend on it.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lexpack.batching.bins import pack_rows
from lexpack.errors import InputError
from lexpack.runtime.buffers import Array, joined_ranges, narrowest, offsets_from
from lexpack.runtime.jit import kernel
from lexpack.runtime.spans import mix

# Bucketing sorts this many batches' rows at a time. More would pad less and mix less.
_POOL_BATCHES = 100
_POOL_ROWS = 16_384
GAMMA = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's step. It is odd, so no state recurs.
LAST_PART = -1


@kernel
def _shuffle(items: Array, seed: Any, stream: Any) -> None:
    """Shuffle in place by Fisher and Yates's method, with random numbers from SplitMix64.

    So [0, 1, 2] may become [2, 0, 1]. On many items, its speed is bound by cache misses.
    """
    state = mix(mix(seed + GAMMA) + stream)
    for last in range(1, len(items)):
        state += GAMMA
        other = mix(state) % np.uint64(last + 1)
        items[last], items[other] = items[other], items[last]


@kernel
def _find_batch_ends(
    rows: Array, widths: Array, most_rows: int, most_tokens: int, ends: Array
) -> int:
    """Fill each batch until one more row would break a limit, and return their number.

    With at most 6 tokens, the widths [2, 3, 3] give 2 batches, which end at [2, 3]. As many ends as
    fit are written to `ends`.
    """
    batches = count = width = 0
    for position in range(len(rows)):
        own: int = widths[rows[position]]
        if count == 0 or count == most_rows or (count + 1) * max(width, own) > most_tokens:
            batches, count, width = batches + 1, 0, 0
        count, width = count + 1, max(width, own)
        if batches <= len(ends):
            ends[batches - 1] = position + 1
    return batches


@dataclass(frozen=True)
class Epoch:
    """An epoch. Group `g` is `rows[bounds[g]:bounds[g + 1]]`; batch `b` is group `groups[b]`.

    When packing, a row is split into parts of a whole budget, and a last one. Batch `b` then has
    the part `parts[b]` of its one row, or the `LAST_PART` of each of its rows.
    """

    rows: Array
    bounds: Array
    groups: Array
    parts: Array | None = None

    def __len__(self) -> int:
        return len(self.groups)

    def select(self, batches: Array) -> tuple[Array, list[int]]:
        """Return the rows of these batches end to end, as int64, and the bounds between them."""
        groups = self.groups[batches]
        firsts, lasts = self.bounds[groups], self.bounds[groups + 1]
        parts = map(self.rows.__getitem__, map(slice, firsts.tolist(), lasts.tolist(), strict=True))
        return np.concatenate(list(parts), dtype=np.int64), offsets_from(lasts - firsts).tolist()


@dataclass(frozen=True)
class Order:
    """The settings that decide an epoch's batches. `Corpus.batches` describes them."""

    batch_size: int | None
    shuffle: bool
    bucket: bool
    max_tokens: int | None
    drop_last: bool
    pack: bool = False

    def __post_init__(self) -> None:
        if self.pack and (self.max_tokens is None or self.batch_size is not None or self.bucket):
            raise InputError(
                "pack fills each batch by tokens alone, as in batches(None, max_tokens=2048, "
                "pack=True). Give max_tokens, None as batch_size, and no bucket."
            )
        if self.batch_size is None and self.max_tokens is None:
            raise InputError("batch_size is None, so give max_tokens.")

    def count(self, size: int) -> int | None:
        """Return the number of batches of `size` rows, or None if only a plan can tell."""
        if self.max_tokens is not None or self.batch_size is None:
            return None
        return size // self.batch_size if self.drop_last else -(-size // self.batch_size)

    def plan(self, size: int, widths: Callable[[], Array], seed: int, epoch: int) -> Epoch:
        """List the batches of `size` rows. `widths()` gives each row's width when padded alone.

        Below 2**32 rows it takes 4 bytes a row and 8 a batch, and `widths()` while it runs.
        """
        rows = self._arranged(size, seed, 2 * epoch)
        if self.pack:
            packed, parts = self._packed(rows, widths())
            order = self._arranged(len(packed), seed, 2 * epoch + 1)
            return replace(packed, groups=packed.groups[order], parts=parts[order])
        rows, bounds = self._grouped(rows, widths)
        if self.bucket:
            return Epoch(rows, bounds, self._arranged(len(bounds) - 1, seed, 2 * epoch + 1))
        return Epoch(rows, bounds, np.arange(len(bounds) - 1, dtype=rows.dtype))

    def _arranged(self, size: int, seed: int, stream: int) -> Array:
        items = np.arange(size, dtype=np.uint32 if size < 2**32 else np.int64)
        if self.shuffle:
            _shuffle(items, np.uint64(seed), np.uint64(stream))
        return items

    def _grouped(self, rows: Array, measure: Callable[[], Array]) -> tuple[Array, Array]:
        most_rows, count = self.batch_size or sys.maxsize, self.count(len(rows))
        if count is not None:
            # Rows are dropped before sorting, so that it is not always the longest that go.
            rows = rows[: count * most_rows]
            if self.bucket:
                self._sort_pools(rows, measure())
            bounds = np.arange(count + 1, dtype=rows.dtype)
            bounds[:-1] *= min(most_rows, len(rows))
            bounds[-1] = len(rows)
            return rows, bounds
        widths, most_tokens = measure(), self.max_tokens or sys.maxsize
        if self.bucket:
            self._sort_pools(rows, widths)
        bounds = np.zeros(
            _find_batch_ends(rows, widths, most_rows, most_tokens, rows[:0]) + 1, rows.dtype
        )
        _find_batch_ends(rows, widths, most_rows, most_tokens, bounds[1:])
        if self.drop_last and len(rows):
            last = widths[rows[bounds[-2] :]]
            if len(last) < min(most_rows, most_tokens // int(last.max())):
                bounds = bounds[:-1]
        return rows, bounds

    def _packed(self, rows: Array, widths: Array) -> tuple[Epoch, Array]:
        """Pack the rows' last parts. Their earlier parts are batches of their own, just before."""
        budget = min(self.max_tokens or 0, 2**31 - 1)
        rows = rows if widths.all() else rows[widths[rows] > 0]
        is_long = widths > budget
        long = np.flatnonzero(is_long)
        earlier = (widths[long] - 1) // budget
        widths[long] -= earlier * budget
        bounds = pack_rows(rows, widths, budget)
        places = np.flatnonzero(is_long[rows])
        counts = earlier[np.searchsorted(long, rows[places])]
        homes = (np.searchsorted(bounds, places, "right") - 1).repeat(counts)
        count = len(bounds) - 1
        groups = np.insert(np.arange(count), homes, count + np.arange(len(places)).repeat(counts))
        parts = np.insert(np.full(count, LAST_PART), homes, joined_ranges(0 * counts, counts))
        if self.drop_last and count:
            totals = np.add.reduceat(widths[rows], bounds[:-1], dtype=np.int32)
            is_kept = (groups != totals.argmin()) | (totals.min() == budget)
            groups, parts = groups[is_kept], parts[is_kept]
        bounds = np.append(bounds, len(rows) + 1 + np.arange(len(places)))
        return Epoch(np.append(rows, rows[places]), bounds, groups), parts

    def _sort_pools(self, rows: Array, widths: Array) -> None:
        size = _POOL_BATCHES * self.batch_size if self.batch_size else _POOL_ROWS
        for first in range(0, len(rows), size):
            pool = rows[first : first + size]
            keys = widths[pool]
            # NumPy sorts narrow keys by radix.
            pool[:] = pool[keys.astype(narrowest(int(keys.max()) + 1)).argsort(kind="stable")]
