"""Kernels that copy rows from their spans into padded arrays, and hash their n-grams.

Each copying kernel reads `len(out)` rows from `spans[first]` on, and returns whether all their ids
were below `size`. A row too long for `out` keeps `front` tokens from its start and the rest from
its end.

Trained models depend on the n-gram hashes, so those never change. An n-gram's ids are folded into a
64-bit state from the last to the first, so its state extends that of the shorter n-gram.
"""

from typing import Any

import numpy as np

from lexpack.batching.finder import ADDRESS, BASE, LENGTH, ROOM
from lexpack.runtime.buffers import Array
from lexpack.runtime.jit import array_at, inline, kernel, prefetch

# What torch's and Hugging Face's losses ignore.
NO_TAG = -100
_ROWS_AHEAD = 8

MOST_BUCKETS = 2**32
HASH_START = np.uint64(0x243F6A8885A308D3)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


@inline
def source_position(position: int, front: int, skipped: int) -> int:
    """Return where a token was before truncation left out `skipped` tokens after `front`."""
    return position if position < front else position + skipped


@kernel
def fill_tokens(
    spans: Array, first: int, dtype: Any, size: int, front: int, pad: int, out: Array, mask: Array
) -> bool:
    """Write every cell of `out` and `mask`.

    At width 3 with pad 0, the rows [5, 6] and [1, 2, 3, 4] give [5, 6, 0] and [1, 2, 3], with the
    masks [1, 1, 0] and [1, 1, 1]. Its speed is bound by writing 16 bytes for each cell.
    """
    width, signs = out.shape[1], 0  # `signs` turns negative if any id is `size` or more.
    for row in range(len(out)):
        ahead = np.uint64(min(first + row + _ROWS_AHEAD, len(spans) - 1))
        coming = array_at(spans[ahead, ADDRESS], 0, dtype)
        prefetch(coming, 0)
        prefetch(coming, min(spans[ahead, LENGTH], width))
        span = np.uint64(first + row)
        length = spans[span, LENGTH]
        # Reading on into the shard's next rows gives this loop the same length for every row, so
        # that it vectorises well and its end is never mispredicted.
        ids = array_at(spans[span, ADDRESS], spans[span, ROOM], dtype)
        readable = min(width, len(ids))
        for position in range(readable):
            token: Any = np.int64(ids[position])
            token = token if position < length else pad
            out[row, position] = token
            mask[row, position] = position < length
            signs |= size - 1 - token
        for position in range(readable, width):
            out[row, position], mask[row, position] = pad, 0
        if length > width:
            for position in range(front, width):
                token = np.int64(ids[np.uint64(position + length - width)])
                out[row, np.uint64(position)] = token
                signs |= size - 1 - token
    return signs >= 0


@kernel
def fill_tags(
    spans: Array, first: int, dtype: Any, size: int, front: int, head: int, tail: int, out: Array
) -> bool:
    """Write each tag under its token. The `head` and `tail` tokens of a row have none.

    With one head token and width 4, the tags [2, 0] turn a row of -100 into [-100, 2, 0, -100].
    """
    for row in range(len(out)):
        tags = array_at(spans[first + row, ADDRESS], spans[first + row, LENGTH], dtype)
        kept = min(len(tags), out.shape[1] - head - tail)
        for position in range(kept):
            tag = tags[source_position(position, front - head, len(tags) - kept)]
            if tag >= size:
                return False
            out[row, head + position] = tag
    return True


@kernel
def shift_right(cells: Array, lengths: Array, depth: int) -> None:
    """Move each row's padding to its left: [5, 6, 0] with the length 2 gives [0, 5, 6].

    A token takes `depth` cells.
    """
    width = cells.shape[1]
    for row in range(len(cells)):
        shift, padding = width - lengths[row] * depth, cells[row, width - 1]
        for place in range(width - 1, -1, -1):
            cells[row, place] = cells[row, place - shift] if place >= shift else padding


@kernel
def longest_token(spans: Array, first: int, count: int, front: int, width: int) -> int:
    """Return the most characters in any token that is kept: 3 for the row `a`, `cat`."""
    most = 0
    for index in range(first, first + count):
        length = spans[index, LENGTH]
        offsets = array_at(spans[index, ADDRESS], length + 1, np.int32)
        kept = min(length, width)
        for position in range(kept):
            token = source_position(position, front, length - kept)
            most = max(most, offsets[token + 1] - offsets[token])
    return most


@kernel
def fill_characters(
    spans: Array, first: int, dtype: Any, size: int, front: int, pad: int, out: Array
) -> bool:
    """Write every cell of `out`, with as many of each token's first characters as fit.

    With room for 2 characters, the tokens [[7], [4, 5, 6]] give [[7, pad], [4, 5]]. Like
    `fill_tokens`, it reads on into the shard's next tokens.
    """
    depth, signs = out.shape[2], 0
    for row in range(len(out)):
        length, room = spans[first + row, LENGTH], spans[first + row, ROOM]
        offsets = array_at(spans[first + row, ADDRESS], room, np.int32)
        ids = array_at(spans[first + row, BASE], offsets[room - 1], dtype)
        kept = min(length, out.shape[1])
        for position in range(kept):
            token = source_position(position, front, length - kept)
            start, count = offsets[token], offsets[token + 1] - offsets[token]
            readable = min(depth, len(ids) - start)
            for place in range(readable):
                character: Any = np.int64(ids[np.uint64(start + place)])
                character = character if place < count else pad
                out[row, position, place] = character
                signs |= size - 1 - character
            for place in range(readable, depth):
                out[row, position, place] = pad
        rest = out[row].reshape(-1)
        for cell in range(kept * depth, len(rest)):
            rest[np.uint64(cell)] = pad
    return signs >= 0


@kernel
def fill_multi_hot(spans: Array, first: int, dtype: Any, size: int, out: Array) -> bool:
    """Write 1 in the column of each label: of 4 labels, [0, 2] gives [1, 0, 1, 0]."""
    for row in range(len(out)):
        labels = array_at(spans[first + row, ADDRESS], spans[first + row, LENGTH], dtype)
        for place in range(len(labels)):
            if labels[place] >= size:
                return False
            out[row, labels[place]] = 1
    return True


@inline
def hash_step(state: Any, token: Any) -> Any:
    """Fold one more id into a uint64 `state`, which begins as `HASH_START`."""
    product = (state ^ np.uint64(token)) * _MULTIPLIER
    return product ^ (product >> _HALF)


@inline
def hash_bucket(state: Any, buckets: int) -> Any:
    """Return the id of a hashed n-gram, from 1 to `buckets` - 1."""
    return 1 + np.int64(((state >> _HALF) * np.uint64(buckets - 1)) >> _HALF)


@kernel
def fill_ngrams(ids: Array, lengths: Array, buckets: int, states: Array, out: Array) -> None:
    """Set `out[row, end, n - 2]` to the n-gram that ends there, and leave the rest as it is.

    For 2-grams, the ids [a, b, c] give [0, hash(a, b), hash(b, c)]. `states` is uint64 scratch
    space for one row.
    """
    for row in range(len(ids)):
        for end in range(lengths[row]):
            states[end] = hash_step(HASH_START, ids[row, end])
        for order in range(out.shape[2]):
            for start in range(lengths[row] - order - 1):
                last = np.uint64(start + order + 1)
                state = hash_step(states[last], ids[row, start])
                states[last], out[row, last, order] = state, hash_bucket(state, buckets)
