"""The features of a text: hashed n-grams, each counted once however often it occurs.

Stored models depend on these hashes, so they are part of the model format.
"""

import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Self

import numpy as np

from lexpack.runtime.buffers import Array, Ragged, read_only, string_bytes, strings_of
from lexpack.runtime.jit import inline, kernel, prefetch
from lexpack.vocab.lexicon import Lexicon

BUCKETS = 1 << 24
# A bucket's top two bits give its kind: a token, two neighbours, two tokens with one between them,
# or a few bytes from inside a token.
KIND_SHIFT = 22
TOKEN, PAIR, SKIP, PIECE = range(4)

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_START, _END = np.uint64(1), np.uint64(2)
_EDGE = np.uint64(0xFF)  # Marks both ends of a token: UTF-8 never has this byte.
_BLOCK_SIZE = 1 << 15


@inline
def _mix(value: Any) -> Any:
    value *= _MULTIPLIER
    return value ^ (value >> np.uint64(32))


@inline
def _add(kind: int, key: Any, seen: Array, found: Array, count: Any) -> Any:
    """Append the bucket of `key` to `found`, unless its bit is set in `seen`."""
    bucket = (key * _MULTIPLIER) >> np.uint64(64 - KIND_SHIFT) | np.uint64(kind << KIND_SHIFT)
    slot, bit = bucket >> np.uint64(6), bucket & np.uint64(63)
    word = seen[slot]
    seen[slot] = word | np.uint64(1) << bit
    found[count] = bucket
    return count + (~word >> bit & np.uint64(1))


@inline
def _add_pieces(spelling: Array, seen: Array, found: Array, count: Any) -> Any:
    """Append each run of 3, 4 and 5 bytes. That covers the single characters of Chinese words."""
    window = _EDGE
    for index in range(len(spelling) + 1):
        byte = np.uint64(spelling[index]) if index < len(spelling) else _EDGE
        window = window << np.uint64(8) | byte
        for size in range(3, min(index + 2, 5) + 1):
            piece = window << np.uint64(64 - 8 * size) | np.uint64(size)
            count = _add(PIECE, _mix(_mix(piece >> np.uint64(24)) + piece), seen, found, count)
    return count


@kernel
def _describe(data: Array, starts: Array, keys: Array, pieces: Array) -> None:
    """Hash each token, and bound how many character n-grams it has: 9 for `cat`, 0 for `猫`."""
    for token in range(len(keys)):
        key, characters = _MULTIPLIER, 0
        for index in range(starts[token], starts[token + 1]):
            key = _mix(key + np.uint64(data[index]))
            characters += data[index] & 0xC0 != 0x80
        keys[token] = key
        pieces[token] = 3 * (starts[token + 1] - starts[token]) if characters > 1 else 0


@kernel
def _extract(
    ids: Array,
    offsets: Array,
    keys: Array,
    pieces: Array,
    data: Array,
    starts: Array,
    seen: Array,
    found: Array,
    ends: Array,
) -> None:
    """Write the distinct buckets of each row, and where each row's buckets end.

    With ^ and $ for the ends, `a b` gives the buckets of the tokens `a` and `b`, the pairs `^ a`,
    `a b` and `b $`, and the skipping pairs `^ b` and `a $`. Its speed is bound by random access to
    the 2 MB of bits in `seen`.
    """
    count = np.uint64(0)
    for row in range(len(offsets) - 1):
        first, before, last = count, _START, _START
        for index in range(offsets[row], offsets[row + 1]):
            token = ids[np.uint64(index)]
            key = keys[token]
            count = _add(TOKEN, key, seen, found, count)
            count = _add(PAIR, _mix(last) + key, seen, found, count)
            if index > offsets[row]:
                count = _add(SKIP, _mix(before) + key, seen, found, count)
            if pieces[token]:
                count = _add_pieces(data[starts[token] : starts[token + 1]], seen, found, count)
            before, last = last, key
        count = _add(PAIR, _mix(last) + _END, seen, found, count)
        count = _add(SKIP, _mix(before) + _END, seen, found, count)
        for index in range(first, count):
            seen[found[np.uint64(index)] >> np.uint32(6)] = 0
        ends[row] = count


class _Scratch(threading.local):
    """Each thread's bit for every bucket. `_extract` leaves them all clear."""

    def __init__(self) -> None:
        self.seen = np.zeros(BUCKETS // 64, np.uint64)


_scratch = _Scratch()


class Hasher:
    """Turns rows of token ids into rows of distinct buckets.

    Attributes:
        spellings: the UTF-8 bytes that each id is hashed as.
    """

    def __init__(self, spellings: Ragged) -> None:
        self.spellings = Ragged(*map(read_only, spellings))
        self._keys = np.empty(len(spellings.offsets) - 1, np.uint64)
        self._pieces = np.empty(len(self._keys), np.int64)
        _describe(*self.spellings, self._keys, self._pieces)

    @classmethod
    def of(cls, lexicon: Lexicon) -> Self:
        """Spell each token with its case folded, and the unknown token with no letters."""
        tokens = list(map(str.casefold, lexicon.tokens))
        if lexicon.unk_id is not None:
            tokens[lexicon.unk_id] = ""
        return cls(string_bytes(strings_of(tokens)))

    def __call__(self, rows: Ragged) -> Ragged:
        ids = read_only(rows.values.astype(np.uint32, copy=False))
        offsets = rows.offsets.astype(np.int64)
        # `take` also refuses ids that are outside the vocabulary.
        room = 3 * len(ids) + 2 * len(offsets) + int(self._pieces.take(ids).sum())
        found, bounds = np.empty(room, np.uint32), np.zeros(len(offsets), np.int64)
        seen = _scratch.seen
        _extract(ids, offsets, self._keys, self._pieces, *self.spellings, seen, found, bounds[1:])
        return Ragged(found[: bounds[-1]], bounds)


def small_blocks(rows: Ragged) -> Iterator[Ragged]:
    """Divide rows into blocks whose features fit in the cache. No row is split."""
    values, offsets = rows
    work = offsets - offsets[0] + np.arange(len(offsets))
    cuts = np.searchsorted(work, np.arange(0, work[-1], _BLOCK_SIZE))
    for start, stop in pairwise(sorted({*cuts.tolist(), len(offsets) - 1})):
        first, last = offsets[start], offsets[stop]
        yield Ragged(values[first:last], offsets[start : stop + 1] - first)


@inline
def _ones(bits: Any) -> Any:
    """Count the set bits of a value below 2**32."""
    bits -= bits >> np.uint64(1) & np.uint64(0x55555555)
    bits = (bits & np.uint64(0x33333333)) + (bits >> np.uint64(2) & np.uint64(0x33333333))
    bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F)
    return bits * np.uint64(0x01010101) >> np.uint64(24) & np.uint64(0xFF)


@kernel
def _index(buckets: Array, table: Array) -> None:
    """Fill the table of `FeatureIndex`: the buckets [1, 3] set its first entry to 0b1010."""
    for feature in range(len(buckets)):
        slot = buckets[feature] >> 5
        if not table[slot]:
            table[slot] = feature << 32
        table[slot] |= np.uint64(1 << (buckets[feature] & 31))


@kernel
def _renumber(table: Array, values: Array, offsets: Array) -> None:
    """Turn buckets into features in place: if [1, 3] are known, [3, 2, 1] gives [1, 0]."""
    count, start = np.uint64(0), 0
    for row in range(1, len(offsets)):
        for index in range(start, offsets[row]):
            prefetch(table, values[min(index + 24, len(values) - 1)] >> 5)
            bucket = np.uint64(values[np.uint64(index)])
            entry, bit = table[bucket >> np.uint64(5)], bucket & np.uint64(31)
            below = entry & ((np.uint64(1) << bit) - np.uint64(1))
            values[count] = (entry >> np.uint64(32)) + _ones(below)
            count += entry >> bit & np.uint64(1)
        start, offsets[row] = offsets[row], count


class FeatureIndex:
    """Numbers the buckets that a model knows, from 0.

    Each entry of its table has a bit for each of 32 buckets, and the number of the first of them
    that is known. That is a sixteenth of the size of a plain table, and stays in the cache.

    Attributes:
        buckets: the known buckets, ascending.
    """

    def __init__(self, buckets: Array) -> None:
        self.buckets = read_only(buckets)
        self._table = np.zeros(BUCKETS // 32, np.uint64)
        _index(self.buckets, self._table)

    def renumber(self, rows: Ragged) -> Ragged:
        """Turn rows of buckets into rows of feature numbers, in place, dropping unknown ones."""
        _renumber(self._table, *rows)
        return Ragged(rows.values[: rows.offsets[-1]], rows.offsets)
