"""The features of a text: its hashed n-grams, and how often each occurs.

A row of features has one uint32 entry for each distinct feature. Its low 24 bits are the feature's
bucket, or later its number. Its high 8 bits count the feature's repeats in that row.

Stored models depend on these hashes, so they are part of the model format.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from lexpack.encoding.splitter import Splitter
from lexpack.runtime.buffers import Array, Ragged
from lexpack.runtime.folding import fold
from lexpack.runtime.jit import inline, kernel
from lexpack.runtime.spans import code_point_at

BUCKETS = 1 << 24
FEATURE_MASK, REPEATS_SHIFT = np.uint32(BUCKETS - 1), np.uint32(24)
# What a feature counts for, by its number of repeats: TF-IDF's sublinear term frequency.
FREQUENCIES = 1 + np.log1p(np.arange(256, dtype=np.float32))

# A bucket's top two bits give its kind: a token, two neighbours, two tokens with one between them,
# or a few characters from inside a word.
KIND_SHIFT = 22
TOKEN, PAIR, SKIP, PIECE = range(4)

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
START, END = np.uint64(1), np.uint64(2)

_EDGE = np.uint64(0x110000)  # Marks both ends of a word. It is not a code point.
_FIRST_IDEOGRAPH = 0x3400
_BLOCK_BYTES = 1 << 17
LEAST_SLOTS = 1 << 11


def features_of(texts: Ragged, splitter: Splitter) -> Ragged:
    """Return the entries of each row of UTF-8."""
    return count_repeats(hash_tokens(fold(texts), splitter)[0])


def hash_tokens(folded: Ragged, splitter: Splitter) -> tuple[Ragged, Array, Array, Array]:
    """Return every bucket of each folded row, in order, with repeats.

    For each token it also returns its first byte, the end of its bytes, and the end of its buckets.
    """
    starts, ends, offsets = splitter.spans(folded)
    tokens = int(offsets[-1])
    found = np.empty(5 * len(folded.values) + 7 * tokens + 2 * len(offsets) + 4, np.uint32)
    stops = np.empty(tokens, np.int64)
    hash_spans(folded.values, starts, ends, offsets, found, stops)
    return Ragged(found, offsets), starts[:tokens], ends[:tokens], stops


def count_repeats(rows: Ragged) -> Ragged:
    """Turn rows of buckets into rows of entries, in place."""
    slots = max(1 << (2 * int(rows.offsets[-1])).bit_length(), LEAST_SLOTS)
    merge_repeats(*rows, np.zeros(min(slots, BUCKETS), np.uint32))
    return Ragged(rows.values[: rows.offsets[-1]], rows.offsets)


def small_blocks(texts: Ragged) -> Iterator[Ragged]:
    """Divide texts into blocks whose features fit in the cache. No text is split."""
    data, offsets = texts
    work = offsets - offsets[0] + np.arange(len(offsets))
    cuts = np.searchsorted(work, np.arange(0, work[-1], _BLOCK_BYTES))
    for start, stop in pairwise(sorted({*cuts.tolist(), len(offsets) - 1})):
        yield Ragged(data, offsets[start : stop + 1])


@inline
def unpacked(entry: Any) -> tuple[Any, Any]:
    """Return an entry's feature, and what that counts for in its row."""
    return entry & FEATURE_MASK, FREQUENCIES[entry >> REPEATS_SHIFT]


@inline
def mix(value: Any) -> Any:
    value *= MULTIPLIER
    return value ^ (value >> np.uint64(32))


@inline
def add(kind: int, key: Any, found: Array, count: Any) -> Any:
    """Append the bucket of `key` to `found`, and return the new count."""
    found[count] = (key * MULTIPLIER) >> np.uint64(64 - KIND_SHIFT) | np.uint64(kind << KIND_SHIFT)
    return count + np.uint64(1)


@inline
def _add_pieces(window: Any, code: Any, found: Array, count: Any) -> tuple[Any, Any]:
    """Append the runs of 2 to 5 characters that end in `code`, and return the next window.

    A window has the number of characters so far, then the hashes of the last 1, 2, 3 and 4.
    """
    size, one, two, three, four = window
    two, three, four, five = mix(one + code), mix(two + code), mix(three + code), mix(four + code)
    written = count
    for key in (two, three, four, five):  # All are written, to save a branch. Only `size` count.
        written = add(PIECE, key, found, written)
    return (min(size + np.uint64(1), np.uint64(4)), mix(code), two, three, four), count + size


@kernel
def hash_spans(
    data: Array, starts: Array, ends: Array, offsets: Array, found: Array, stops: Array
) -> None:
    """Write each row's buckets, and change `offsets` from those of tokens to those of buckets.

    With ^ and $ for the ends of a row and < and > for those of a word, `ab c` gives the tokens
    `ab` and `c`, the pairs `^ ab`, `ab c` and `c $`, the skipping pairs `^ c` and `ab $`, and the
    pieces `<a`, `ab`, `<ab`, `b>`, `ab>` and `<ab>`. A run of one-letter tokens, as in Thai, has
    the pieces of one word. An ideograph inside a longer token is a piece by itself too.
    """
    zero = count = np.uint64(0)
    empty, opened = (zero, zero, zero, zero, zero), (np.uint64(1), mix(_EDGE), zero, zero, zero)
    first = 0
    for row in range(1, len(offsets)):
        before, last, window = START, START, empty
        for token in range(first, offsets[row]):
            position, end = starts[token], ends[token]
            code, width = code_point_at(data, position)
            if position + width == end and code >= _FIRST_IDEOGRAPH:
                key, window = mix(MULTIPLIER + code), empty
            else:
                is_word = position + width < end
                key, window = MULTIPLIER, opened if is_word else window
                while position < end:
                    code, width = code_point_at(data, position)
                    position += width
                    key = mix(key + code)
                    window, count = _add_pieces(window, code, found, count)
                    if code >= _FIRST_IDEOGRAPH:
                        count = add(PIECE, mix(code), found, count)
                if is_word:
                    window, count = empty, _add_pieces(window, _EDGE, found, count)[1]
            count = add(PAIR, mix(last) + key, found, add(TOKEN, key, found, count))
            if token > first:
                count = add(SKIP, mix(before) + key, found, count)
            before, last, stops[token] = last, key, count
        count = add(SKIP, mix(before) + END, found, add(PAIR, mix(last) + END, found, count))
        first, offsets[row] = offsets[row], count


@kernel
def merge_repeats(found: Array, offsets: Array, slots: Array) -> None:
    """Keep each row's first entry for a bucket, and count the others in it.

    The row [7, 9, 7] becomes 7 with one repeat, and 9. `slots` is a hash table of 1 plus an entry's
    position. Those of earlier rows count as empty, so it is never cleared.
    """
    one, count, start = np.uint64(1), np.uint64(0), 0
    for row in range(1, len(offsets)):
        first, size = count, LEAST_SLOTS
        while size < min(8 * (offsets[row] - start), len(slots)):
            size *= 2
        mask = np.uint64(size - 1)
        for index in range(start, offsets[row]):
            bucket = found[np.uint64(index)]
            slot = bucket & mask
            while slots[slot] > first and found[slots[slot] - one] & FEATURE_MASK != bucket:
                slot = (slot + one) & mask
            if slots[slot] <= first:
                found[count] = bucket
                count += one
                slots[slot] = count
            elif found[slots[slot] - one] >> REPEATS_SHIFT < len(FREQUENCIES) - 1:
                found[slots[slot] - one] += BUCKETS
        start, offsets[row] = offsets[row], count
