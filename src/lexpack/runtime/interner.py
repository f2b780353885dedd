"""Numbering distinct byte strings in order of first appearance.

The table is open-addressed. A slot is two words: 96 bits of key, then a 32-bit id. A string of up
to 11 bytes is its own key, with its length. A longer one's key is a hash, and a match is confirmed
byte for byte.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.runtime.buffers import Array, pooled, read_only, string_array, string_bytes
from lexpack.runtime.jit import inline, kernel, load_word, prefetch
from lexpack.runtime.spans import COPY_SPARE, copy_span

_SHORT = 11
_HASHED = np.uint64(0xFF << 56)
_ID_BITS = np.uint64(32)
_ID = np.uint64(2**32 - 1)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_ONE, _TWO = np.uint64(1), np.uint64(2)
# For each short length, the bits of the first and second word that belong to the string.
_FIRST_BYTES = np.array([256 ** min(size, 8) - 1 for size in range(_SHORT + 1)], np.uint64)
_LATER_BYTES = np.array([256 ** max(size - 8, 0) - 1 for size in range(_SHORT + 1)], np.uint64)
# Keys are made, and their slots requested from memory, this many ahead of their use.
_GROUP = 64


class Interner:
    """A growing set of byte strings, each with a dense id. It costs about 60 bytes a string.

    Spans are given as `data` (uint8), `starts` and `ends` (int64); they must lie inside `data`.
    Threads may `find` at once, but not while one adds.
    """

    def __init__(self, expected: int = 1000) -> None:
        self._size = 0
        self._slots = np.zeros(0, np.uint64)
        self._offsets = np.zeros(1, np.int64)
        self._bytes = np.empty(COPY_SPARE, np.uint8)
        self.reserve(expected)

    @classmethod
    def of(cls, strings: pa.Array) -> Interner:
        """Intern distinct strings, so that each one's id is its position."""
        # In an emptier table a failed search ends sooner, and most of WordPiece's searches fail.
        interner = cls(len(strings) * (4 if len(strings) < 2**16 else 1))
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
        keys = np.empty((4, _GROUP), np.uint64)
        done = 0
        while True:
            done, self._size = _add(*spans, ids, done, self._size, keys, *self.table)
            if done == len(starts):
                return ids
            if self._size == len(self._offsets) - 1:
                self.reserve(self._size * (4 if self._size < 2**16 else 2))
            else:
                self._grow_bytes(2 * len(self._bytes) + ends[done] - starts[done])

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

    def reserve(self, strings: int) -> None:
        """Make room for this many strings in all, which is quicker than growing as they come."""
        capacity = 1 << max(strings - 1, 1).bit_length()
        if capacity < len(self._offsets):
            return
        slots = pooled(4 * capacity, np.uint64)  # At most half of the slots are ever taken.
        slots.fill(0)
        if self._size:
            _move_slots(self._slots, slots)
        offsets = pooled(capacity + 1, np.int64)
        offsets[: self._size + 1] = self._offsets[: self._size + 1]
        self._slots, self._offsets = slots, offsets
        self._grow_bytes(max(10 * capacity, len(self._bytes)))

    def _grow_bytes(self, size: int) -> None:
        used, grown = self._offsets[self._size], pooled(size, np.uint8)
        grown[:used] = self._bytes[:used]
        self._bytes = grown


@inline
def _key(data: Any, start: int, end: int) -> tuple[Any, Any]:
    """Return a span's key as a slot holds it, with 0 for the id. The second word is never 0."""
    length = np.uint64(end - start)
    if length <= _SHORT:
        first = load_word(data, start) & _FIRST_BYTES[length]
        later = load_word(data, start + 8) & _LATER_BYTES[length]
        return first, later << _ID_BITS | (length + _ONE) << np.uint64(56)
    mixed = length * _SPREAD
    while start < end - 8:
        mixed = (mixed ^ load_word(data, start)) * _SPREAD
        mixed ^= mixed >> np.uint64(29)
        start += 8
    return mixed ^ load_word(data, end - 8), _HASHED


@inline
def _home(first: Any, second: Any, slots: Any) -> Any:
    spread = first * _SPREAD + second
    spread = (spread ^ spread >> _ID_BITS) * _SPREAD
    return spread >> np.uint64(30) & np.uint64(len(slots) - 2)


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
def _slot(
    first: Any,
    second: Any,
    slot: Any,
    data: Any,
    start: int,
    end: int,
    slots: Any,
    stored: Any,
    offsets: Any,
) -> Any:
    """Return the slot, from this one on, that holds the span, or the empty one where it belongs."""
    while True:
        held = slots[slot + _ONE]
        if not (slots[slot] ^ first) | (held ^ second) >> _ID_BITS:
            if second != _HASHED or _is_stored_as(data, start, end, stored, offsets, held & _ID):
                return slot
        elif not held:
            return slot
        slot = (slot + _TWO) & np.uint64(len(slots) - 2)


@inline
def find_span(data: Any, start: int, end: int, slots: Any, stored: Any, offsets: Any) -> Any:
    """Return the id of `data[start:end]` in an `Interner.table`, or -1."""
    first, second = _key(data, start, end)
    home = _home(first, second, slots)
    held = slots[_slot(first, second, home, data, start, end, slots, stored, offsets) + _ONE]
    return np.int64(held & _ID) if held else -1


@kernel
def _find(
    data: Array, starts: Array, ends: Array, ids: Array, slots: Array, stored: Array, offsets: Array
) -> None:
    """Look spans up: in a table of `a` and `b`, the spans `b` and `c` give [1, -1]."""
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
    """Intern spans from `done` on until all are done or an array is full; return both counts.

    From an empty table, `a`, `b`, `a` give the ids [0, 1, 0]. Its speed is bound by one random
    access to the table for each span, so the slots of a group of spans are prefetched. Most spans
    are then found in their home slots, without a branch.
    """
    firsts, seconds, homes, missed = keys[0], keys[1], keys[2], keys[3]
    while done < len(starts):
        group = min(_GROUP, len(starts) - done)
        for ahead in range(group):
            span = np.uint64(done + ahead)
            first, second = _key(data, starts[span], ends[span])
            firsts[ahead], seconds[ahead], homes[ahead] = first, second, _home(first, second, slots)
            prefetch(slots, homes[ahead])
        misses = np.uint64(0)
        for ahead in range(group):
            ids[np.uint64(done + ahead)] = held = slots[homes[ahead] + _ONE]  # Its low half.
            differs = slots[homes[ahead]] ^ firsts[ahead] | (held ^ seconds[ahead]) >> _ID_BITS
            missed[misses] = ahead
            misses += np.uint64((differs != 0) | (seconds[ahead] == _HASHED))
        for each in missed[:misses]:
            span = np.uint64(done) + each
            start, end, first, second = starts[span], ends[span], firsts[each], seconds[each]
            slot = _slot(first, second, homes[each], data, start, end, slots, stored, offsets)
            if not slots[slot + _ONE]:
                used = offsets[size]
                if size == len(offsets) - 1 or used + end - start + COPY_SPARE > len(stored):
                    return np.int64(span), size  # type: ignore[return-value]
                copy_span(data, start, end, stored, used)
                offsets[size + 1] = used + end - start
                slots[slot], slots[slot + _ONE] = first, second | np.uint64(size)
                size += 1
            ids[span] = slots[slot + _ONE]
        done += group
    return done, size


@kernel
def _move_slots(old: Array, new: Array) -> None:
    """Put every entry into a larger, empty table. If `a` had the id 0, it still has."""
    for source in range(0, len(old), 2):
        if old[source + 1]:
            slot = _home(old[source], old[source + 1] & ~_ID, new)
            while new[slot + _ONE]:
                slot = (slot + _TWO) & np.uint64(len(new) - 2)
            new[slot], new[slot + _ONE] = old[source], old[source + 1]
