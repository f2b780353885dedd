"""Numbering distinct byte strings in order of first appearance.

The table is open-addressed, with two words a slot: a key and an id. A string of up to 7 bytes is
its own key. A longer one's key is a hash, and a match is confirmed byte for byte.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.runtime.buffers import Array, read_only, string_array, string_bytes
from lexpack.runtime.kernels import inline, kernel, load_word, prefetch

_SHORT = 7
_HASHED = np.uint64(0xFF << 56)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_ONE = np.uint64(1)
_TWO = np.uint64(2)
# Keys are made, and their slots requested from memory, this many ahead of their use.
_GROUP = 32


class Interner:
    """A growing set of byte strings, each with a dense id. It costs about 60 bytes a string.

    Spans are given as `data` (uint8), `starts` and `ends` (int64); they must lie inside `data`.
    Threads may `find` at once, but not while one adds.
    """

    def __init__(self, expected: int = 1000) -> None:
        self._size = 0
        self._slots = np.zeros(0, np.uint64)
        self._offsets = np.zeros(1, np.int64)
        self._bytes = np.empty(8 * expected, np.uint8)
        self._make_room(expected)

    @classmethod
    def of(cls, strings: pa.Array) -> "Interner":
        """Intern distinct strings, so that each one's id is its position."""
        interner = cls(len(strings))
        interner.add_strings(strings)
        return interner

    def __len__(self) -> int:
        return self._size

    @property
    def table(self) -> tuple[Array, Array, Array]:
        """The arrays that `find_span` takes."""
        return self._slots, self._bytes, self._offsets

    def add(self, data: Array, starts: Array, ends: Array, out: Array | None = None) -> Array:
        """Return the uint32 id of each span, numbering those not seen before."""
        ids = np.empty(len(starts), np.uint32) if out is None else out
        spans = read_only(data), read_only(starts), read_only(ends)
        keys = np.empty(_GROUP, np.uint64)
        done = 0
        while True:
            done, self._size = _add(*spans, ids, done, self._size, keys, *self.table)
            if done == len(starts):
                return ids
            if self._size == len(self._offsets) - 1:
                self._make_room(self._size * (4 if self._size < 2**18 else 2))
            else:
                self._bytes = _grown(self._bytes, 2 * len(self._bytes) + ends[done] - starts[done])

    def add_strings(self, strings: pa.Array) -> Array:
        """Return the id of each string of an Arrow array, numbering those not seen before."""
        data, offsets = string_bytes(strings)
        return self.add(data, offsets[:-1], offsets[1:])

    def find(self, data: Array, starts: Array, ends: Array) -> Array:
        """Return the int64 id of each span, or -1 where it is absent."""
        ids = np.empty(len(starts), np.int64)
        _find(read_only(data), read_only(starts), read_only(ends), ids, *self.table)
        return ids

    def find_strings(self, strings: pa.Array) -> Array:
        """Return the id of each string of an Arrow array, or -1 where it is absent."""
        data, offsets = string_bytes(strings)
        return self.find(data, offsets[:-1], offsets[1:])

    def strings(self) -> pa.Array:
        """Return the strings in id order, as a `large_string` array that shares this memory."""
        offsets = self._offsets[: self._size + 1]
        return string_array(self._bytes[: offsets[-1]], offsets)

    def _make_room(self, strings: int) -> None:
        capacity = 1 << max(strings - 1, 1).bit_length()
        slots = np.zeros(4 * capacity, np.uint64)  # At most half of the slots are ever taken.
        if self._size:
            _move_slots(self._slots, slots)
        self._slots = slots
        self._offsets = _grown(self._offsets, capacity + 1)


def _grown(array: Array, length: int) -> Array:
    grown = np.empty(length, array.dtype)
    grown[: len(array)] = array
    return grown


@inline
def _first_bytes(word: Any, count: int) -> Any:
    return word & ((_ONE << np.uint64(8 * count)) - _ONE)


@inline
def _key(data: Any, start: int, end: int) -> Any:
    length = end - start
    if length <= _SHORT:
        return _first_bytes(load_word(data, start), length) | np.uint64((length + 1) << 56)
    mixed = np.uint64(length) * _SPREAD
    while start < end - 8:
        mixed = (mixed ^ load_word(data, start)) * _SPREAD
        mixed ^= mixed >> np.uint64(29)
        start += 8
    mixed = (mixed ^ load_word(data, end - 8)) * _SPREAD
    return (mixed ^ (mixed >> np.uint64(29))) | _HASHED


@inline
def _home(key: Any, slots: Any) -> Any:
    spread = ((key ^ (key >> np.uint64(32))) * _SPREAD) >> np.uint64(30)
    return spread & np.uint64(len(slots) - 2)


@inline
def _is_stored_as(data: Any, start: int, end: int, stored: Any, offsets: Any, known: Any) -> bool:
    """Compare a span of 8 or more bytes with the string whose id is `known`."""
    shift = offsets[known] - start
    if offsets[known + _ONE] - shift != end:
        return False
    while start < end - 8:
        if load_word(data, start) != load_word(stored, start + shift):
            return False
        start += 8
    return bool(load_word(data, end - 8) == load_word(stored, end - 8 + shift))


@inline
def _slot(key: Any, data: Any, start: int, end: int, slots: Any, stored: Any, offsets: Any) -> Any:
    """Return the slot that holds the span, or the empty one where it belongs."""
    slot = _home(key, slots)
    while True:
        if slots[slot] == key:
            if key < _HASHED or _is_stored_as(
                data, start, end, stored, offsets, slots[slot + _ONE]
            ):
                return slot
        elif not slots[slot]:
            return slot
        slot = (slot + _TWO) & np.uint64(len(slots) - 2)


@inline
def find_span(data: Any, start: int, end: int, slots: Any, stored: Any, offsets: Any) -> Any:
    """Return the id of `data[start:end]` in an `Interner.table`, or -1."""
    slot = _slot(_key(data, start, end), data, start, end, slots, stored, offsets)
    return np.int64(slots[slot + _ONE]) if slots[slot] else -1


@kernel
def _find(
    data: Array, starts: Array, ends: Array, ids: Array, slots: Array, stored: Array, offsets: Array
) -> None:
    for span in range(len(starts)):
        ids[span] = find_span(data, starts[span], ends[span], slots, stored, offsets)


@kernel
def _add(
    data: Array,
    starts: Array,
    ends: Array,
    ids: Array,
    done: int,
    size: int,
    keys: Array,
    slots: Array,
    stored: Array,
    offsets: Array,
) -> tuple[int, int]:
    """Intern spans from `done` on until all are done or an array is full; return both counts."""
    while done < len(starts):
        group = min(_GROUP, len(starts) - done)
        for ahead in range(group):
            span = np.uint64(done + ahead)
            keys[ahead] = _key(data, starts[span], ends[span])
            prefetch(slots, _home(keys[ahead], slots))
        for ahead in range(group):
            span = np.uint64(done + ahead)
            start, end = starts[span], ends[span]
            slot = _slot(keys[ahead], data, start, end, slots, stored, offsets)
            if not slots[slot]:
                used = offsets[size]
                if size == len(offsets) - 1 or used + end - start > len(stored):
                    return done + ahead, size
                for index in range(end - start):
                    stored[np.uint64(used + index)] = data[np.uint64(start + index)]
                offsets[size + 1] = used + end - start
                slots[slot] = keys[ahead]
                slots[slot + _ONE] = size
                size += 1
            ids[span] = slots[slot + _ONE]
        done += group
    return done, size


@kernel
def _move_slots(old: Array, new: Array) -> None:
    for source in range(0, len(old), 2):
        if old[source]:
            slot = _home(old[source], new)
            while new[slot]:
                slot = (slot + _TWO) & np.uint64(len(new) - 2)
            new[slot] = old[source]
            new[slot + _ONE] = old[source + 1]
