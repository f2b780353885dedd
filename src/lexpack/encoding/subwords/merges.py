"""BPE's merges: their table, and merging the bytes of one word.

The pair with the lowest rank is merged first, and of equal ones the leftmost. A tournament tree
over the word's pairs finds it, so a word of n bytes takes time in proportion to n log n.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import inline, kernel

_ID_BITS = 21
NO_TOKEN = ID_LIMIT = 2**_ID_BITS - 1
"""Ids and ranks are below this. As an id, it stands for a byte that the vocabulary lacks."""

_NO_MERGE, _NEVER_JOINED = ID_LIMIT, ID_LIMIT + 1
_EMPTY = -1
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
# A key of the tree is a rank above the position of a pair's left symbol.
_POSITION_BITS = 32
_POSITION = 2**_POSITION_BITS - 1
_NO_KEY = _NO_MERGE << _POSITION_BITS
_SYMBOL, _BEFORE, _AFTER, _TREE = range(4)


class Merges(NamedTuple):
    """A tokenizer's merges.

    Attributes:
        slots: an open-addressed table. A slot packs a left id, a right id and their rank.
        results: the id that each rank's merge gives.
        byte_ids: the id of each byte.
        byte_ranks: the rank of each pair of bytes, `_NO_MERGE`, or `_NEVER_JOINED` if no merge has
            the first at the end of its left side and the second at the start of its right side.
    """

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
    slots = np.full(4 << len(merges).bit_length(), _EMPTY, np.int64)
    _store(listed, slots)
    return Merges(slots, listed[:, 2].astype(np.int32), byte_ids, byte_ranks)


def scratch(longest: int) -> Array:
    """Return the room that `merge_bytes` needs for words of up to this many bytes."""
    return np.empty((_TREE + 1, 4 * longest + 4), np.int64)


@inline
def _slot_of(pair: int, slots: Any) -> Any:
    mask = np.uint64(len(slots) - 1)
    slot = np.uint64(pair) * _SPREAD >> np.uint64(40) & mask
    while slots[slot] >> _ID_BITS != pair and slots[slot] != _EMPTY:
        slot = slot + np.uint64(1) & mask
    return slot


@kernel
def _store(merges: Array, slots: Array) -> None:
    """Fill the table. If one pair has the ranks 3 and 7, it keeps 7, as the library does."""
    for rank in range(len(merges)):
        pair = merges[rank, 0] << _ID_BITS | merges[rank, 1]
        slots[_slot_of(pair, slots)] = pair << _ID_BITS | rank


@inline
def _key(left: int, right: int, position: int, slots: Any) -> Any:
    rank = slots[_slot_of(left << _ID_BITS | right, slots)] & ID_LIMIT  # If empty, `_NO_MERGE`.
    return rank << _POSITION_BITS | position


@inline
def _update(tree: Any, leaf: int, key: int) -> None:
    node = np.uint64(leaf)
    tree[node] = key
    while node > 1:
        key = min(key, tree[node ^ np.uint64(1)])
        node >>= np.uint64(1)
        tree[node] = key


@inline
def _merge_run(size: int, merges: Any, work: Any, ids: Any, used: int) -> int:
    """Merge the first `size` symbols of `work`, whose pairs' keys begin the tree's row."""
    symbols, before, after, tree = work[_SYMBOL], work[_BEFORE], work[_AFTER], work[_TREE]
    leaves = 2
    while leaves < size:
        leaves *= 2
    for position in range(leaves):
        tree[leaves + position] = tree[position] if position < size - 1 else _NO_KEY
        before[position], after[position] = position - 1, position + 1
    for node in range(leaves - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])
    while tree[1] < _NO_KEY:
        left = tree[1] & _POSITION
        merged = symbols[left] = merges.results[tree[1] >> _POSITION_BITS]
        gone, previous = after[left], before[left]
        following = after[left] = after[gone]
        key = _NO_KEY
        if following < size:
            before[following] = left
            key = _key(merged, symbols[following], left, merges.slots)
        if previous >= 0:
            _update(
                tree, leaves + previous, _key(symbols[previous], merged, previous, merges.slots)
            )
        _update(tree, leaves + gone, _NO_KEY)
        _update(tree, leaves + left, key)
    position = 0
    while position < size:
        ids[used] = symbols[position]
        used, position = used + 1, after[position]
    return used


@inline
def merge_bytes(
    data: Any, start: int, end: int, merges: Any, work: Any, ids: Any, used: int
) -> int:
    """Write the ids of the word `data[start:end]` at `ids[used:]`, and return where they end.

    No token spans two bytes that are never joined, so the runs between those are merged apart. With
    an English vocabulary, that makes most Chinese characters a run of their own.
    """
    size = 0
    for position in range(start, end):
        byte = data[np.uint64(position)]
        following = position + 1 < end
        rank = (
            merges.byte_ranks[byte, data[np.uint64(position + 1)]] if following else _NEVER_JOINED
        )
        work[_SYMBOL, size], work[_TREE, size] = (
            merges.byte_ids[byte],
            rank << _POSITION_BITS | size,
        )
        size += 1
        if rank == _NEVER_JOINED:
            used, size = _merge_run(size, merges, work, ids, used), 0
    return used
