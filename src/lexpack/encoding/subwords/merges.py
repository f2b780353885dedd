"""BPE's merges: their table, and merging the bytes of many words at once.

In a word, the pair with the lowest rank is merged first, and of equal ones the leftmost. Each merge
must wait for the look-ups of the one before it. So the words of a window take turns, one merge
each, and the processor overlaps their look-ups.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lexpack.encoding.subwords.gaps import GONE
from lexpack.runtime.buffers import Array, pooled
from lexpack.runtime.jit import LANES, inline, kernel, lowest_lane
from lexpack.runtime.perfect import perfect_hash, slot_of

_ID_BITS = 21
NO_TOKEN = ID_LIMIT = 2**_ID_BITS - 1
"""Ids and ranks are below this. As an id, it stands for bytes that are left to the library."""

_NO_MERGE, _NEVER_JOINED = ID_LIMIT, ID_LIMIT + 1
# The time for a run grows as the square of its length, so no run may be longer than this window.
_WINDOW = 1024
_SHIFT = np.uint64(_ID_BITS)
# The rows of a window. Each symbol has the first four, and each run the others.
_SYMBOL, _RANK, _BEFORE, _AFTER, _START, _END, _LEFT = range(7)


class Merges(NamedTuple):
    """A tokenizer's merges.

    Attributes:
        pilots: those of a perfect hash of the pairs.
        slots: each packs a left id, a right id and their rank.
        results: the id that each rank's merge gives.
        byte_ids: the id of each byte.
        byte_ranks: the rank of each pair of bytes, `_NO_MERGE`, or `_NEVER_JOINED` if no merge has
            the first at the end of its left side and the second at the start of its right side.
    """

    pilots: Array
    slots: Array
    results: Array
    byte_ids: Array
    byte_ranks: Array


def merge_table(spelled: Mapping[int, bytes], merges: Sequence[tuple[int, int, int]]) -> Merges:
    """Index merges, each a left id, a right id and a result, given the bytes of each id."""
    byte_ids = np.full(256, NO_TOKEN, np.int32)
    for each, token in spelled.items():
        if len(token) == 1:
            byte_ids[token[0]] = each
    ranks: dict[tuple[int, int], int] = {}
    for rank, (left, right, _) in enumerate(merges):
        if (first := spelled.get(left)) and (second := spelled.get(right)):
            if len(first) == len(second) == 1:
                ranks[first[0], second[0]] = rank
            ranks.setdefault((first[-1], second[0]), _NO_MERGE)
    byte_ranks = np.full((256, 256), _NEVER_JOINED, np.int32)
    for pair, rank in ranks.items():
        byte_ranks[pair] = rank
    listed = np.array(merges, np.int64).reshape(-1, 3)
    # A pair that is listed twice has its last rank, as in the library.
    pairs, firsts = np.unique((listed[:, 0] << _ID_BITS | listed[:, 1])[::-1], return_index=True)
    pilots, size, places = perfect_hash(pairs)
    slots = np.full(size, _NO_MERGE, np.uint64)
    slots[places] = pairs << _ID_BITS | len(listed) - 1 - firsts
    return Merges(pilots, slots, listed[:, 2].astype(np.int32), byte_ids, byte_ranks)


def merged(data: Array, word_ends: Array, merges: Merges) -> Array:
    """Merge words that lie end to end. A token's id is at its start, and `GONE` elsewhere."""
    is_last = np.zeros(len(data), np.bool_)
    is_last[word_ends - 1] = True
    ids = pooled(len(data), np.int32)
    _merge_all(data, is_last, merges, np.zeros((_LEFT + 1, _WINDOW + 2 * LANES), np.int32), ids)
    return ids


@inline
def _load_window(data: Any, is_last: Any, merges: Any, work: Any) -> int:
    """Make each byte a symbol, from place 1 on, and return how many whole runs there are.

    A run ends with its word, or between two bytes that are never joined. With an English
    vocabulary, most Chinese characters are a run of their own.
    """
    size, runs = min(len(data), _WINDOW), np.uint64(0)
    for at in range(size + 2):
        work[_BEFORE, at], work[_AFTER, at] = at - 1, at + 1
    work[_RANK, 0] = _NEVER_JOINED
    for at in range(size):
        byte, following = data[at], data[np.uint64(min(at + 1, len(data) - 1))]
        rank = max(merges.byte_ranks[byte, following], _NEVER_JOINED * is_last[at])
        work[_SYMBOL, at + 1], work[_RANK, at + 1] = merges.byte_ids[byte], rank
        work[_END, runs] = at + 2
        runs += np.uint64(rank == _NEVER_JOINED)
    work[_START, 0] = 1
    for run in range(np.int64(runs)):
        work[_START, run + 1] = work[_END, run]
    return np.int64(runs)  # type: ignore[return-value]


@inline
def _choose_pairs(runs: int, work: Any) -> int:
    """Find each run's next merge. Keep only the runs that have one, and return how many."""
    ranks, kept = work[_RANK], np.uint64(0)
    for run in range(runs):
        start, end = work[_START, run], work[_END, run]
        best, base = lowest_lane(ranks, start, end - start), start
        while end - start > LANES:
            start += LANES
            key = lowest_lane(ranks, start, end - start)
            if key | LANES - 1 < best:
                best, base = key, start
        work[_START, kept], work[_END, kept] = work[_START, run], end
        work[_LEFT, kept] = base + (best & LANES - 1)
        kept += np.uint64(best < _NO_MERGE * LANES)
    return np.int64(kept)  # type: ignore[return-value]


@inline
def _rank(left: Any, right: Any, earlier: Any, merges: Any) -> Any:
    """Return the rank of two symbols, given the `earlier` rank of the place where they meet."""
    pair = np.uint64(np.uint32(left)) << _SHIFT | np.uint32(right)
    # Only the rank is left if the slot holds this pair. Any other differs above the rank.
    rest = merges.slots[slot_of(pair, merges.pilots, len(merges.slots))] ^ pair << _SHIFT
    return min(rest, np.uint64(_NO_MERGE)) | np.uint64(earlier & _NEVER_JOINED)


@inline
def _merge_pairs(runs: int, merges: Any, work: Any) -> None:
    symbols, ranks, before, after = work[_SYMBOL], work[_RANK], work[_BEFORE], work[_AFTER]
    for run in range(runs):
        left = np.uint32(work[_LEFT, run])
        right, previous = np.uint32(after[left]), np.uint32(before[left])
        following, token = np.uint32(after[right]), merges.results[np.uint32(ranks[left])]
        ranks[left] = _rank(token, symbols[following], ranks[right], merges)
        ranks[previous] = _rank(symbols[previous], token, ranks[previous], merges)
        symbols[left], symbols[right], ranks[right] = token, GONE, _NO_MERGE
        after[left], before[following] = following, left


@kernel
def _merge_all(data: Array, is_last: Array, merges: Any, work: Array, ids: Array) -> None:
    """If `a b` and `ab c` merge, `abcb` gives the id of `abc`, `GONE` twice, and that of `b`."""
    done = 0
    while done < len(data):
        runs = _load_window(data[done:], is_last[done:], merges, work)
        size = work[_END, runs - 1] - 1 if runs else _WINDOW
        if not runs:
            work[_SYMBOL, 1] = NO_TOKEN
        while runs:
            runs = _choose_pairs(runs, work)
            _merge_pairs(runs, merges, work)
        for at in range(size):
            ids[np.uint64(done + at)] = work[_SYMBOL, at + 1]
        done += size
