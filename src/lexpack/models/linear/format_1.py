"""The features of a default model of format 1, which keeps giving the answers that it gave.

It reads ids, so an unknown token has no letters. Its pieces are runs of bytes, and each feature
counts once.
"""

from typing import Any

import numpy as np

from lexpack.models.linear.features import (
    END,
    FEATURE_MASK,
    MULTIPLIER,
    PAIR,
    PIECE,
    SKIP,
    START,
    TOKEN,
    add,
    count_repeats,
    mix,
)
from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.jit import inline, kernel

_EDGE = np.uint64(0xFF)  # Marks both ends of a token: UTF-8 never has this byte.


def features_of_ids(rows: Ragged, spellings: Ragged) -> Ragged:
    """Return the entries of each row of ids, given the bytes that each id is hashed as."""
    ids = rows.values[rows.offsets[0] : rows.offsets[-1]]
    starts, ends = spellings.offsets.take(ids), spellings.offsets[1:].take(ids)
    offsets = rows.offsets.astype(np.int64) - rows.offsets[0]
    found = np.empty(3 * (int((ends - starts).sum()) + len(ids) + len(offsets)), np.uint32)
    _hash_tokens(spellings.values, starts, ends, offsets, found)
    entries, offsets = count_repeats(Ragged(found, offsets))
    return Ragged(entries & FEATURE_MASK, offsets)


@inline
def _add_pieces(spelling: Array, found: Array, count: Any) -> Any:
    """Append each run of 3, 4 and 5 bytes."""
    window = _EDGE
    for index in range(len(spelling) + 1):
        byte = np.uint64(spelling[index]) if index < len(spelling) else _EDGE
        window = window << np.uint64(8) | byte
        for size in range(3, min(index + 2, 5) + 1):
            piece = window << np.uint64(64 - 8 * size) | np.uint64(size)
            count = add(PIECE, mix(mix(piece >> np.uint64(24)) + piece), found, count)
    return count


@kernel
def _hash_tokens(data: Array, starts: Array, ends: Array, offsets: Array, found: Array) -> None:
    """As `features._hash_tokens`, but the pieces of `ab` are `<ab`, `ab>` and `<ab>`."""
    count, first = np.uint64(0), 0
    for row in range(1, len(offsets)):
        before, last = START, START
        for token in range(first, offsets[row]):
            spelling, key, characters = data[starts[token] : ends[token]], MULTIPLIER, 0
            for byte in spelling:
                key = mix(key + np.uint64(byte))
                characters += byte & 0xC0 != 0x80
            count = add(PAIR, mix(last) + key, found, add(TOKEN, key, found, count))
            if token > first:
                count = add(SKIP, mix(before) + key, found, count)
            if characters > 1:
                count = _add_pieces(spelling, found, count)
            before, last = last, key
        count = add(SKIP, mix(before) + END, found, add(PAIR, mix(last) + END, found, count))
        first, offsets[row] = offsets[row], count
