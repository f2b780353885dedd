"""Kernels that copy rows from their spans into padded arrays.

Each reads `len(out)` rows from `spans[first]` on, and returns whether all their ids were below
`size`. A row too long for `out` keeps `front` tokens from its start and the rest from its end.
"""

from typing import Any

import numpy as np

from lexpack.batching.spans import ADDRESS, BASE, LENGTH, ROOM
from lexpack.runtime.buffers import Array
from lexpack.runtime.intrinsics import array_at, prefetch
from lexpack.runtime.kernels import inline, kernel

_ROWS_AHEAD = 8


@inline
def _source(position: int, front: int, skipped: int) -> int:
    return position if position < front else position + skipped


@kernel
def fill_tokens(
    spans: Array, first: int, dtype: Any, size: int, front: int, pad: int, out: Array, mask: Array
) -> bool:
    """Write every cell of `out` and `mask`."""
    width, signs = out.shape[1], 0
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
    """Write each tag under its token. The `head` and `tail` tokens of a row have none."""
    for row in range(len(out)):
        tags = array_at(spans[first + row, ADDRESS], spans[first + row, LENGTH], dtype)
        kept = min(len(tags), out.shape[1] - head - tail)
        for position in range(kept):
            tag = tags[_source(position, front - head, len(tags) - kept)]
            if tag >= size:
                return False
            out[row, head + position] = tag
    return True


@kernel
def longest_token(spans: Array, first: int, count: int, front: int, width: int) -> int:
    """Return the most characters in any token that is kept."""
    most = 0
    for index in range(first, first + count):
        length = spans[index, LENGTH]
        offsets = array_at(spans[index, ADDRESS], length + 1, np.int32)
        kept = min(length, width)
        for position in range(kept):
            token = _source(position, front, length - kept)
            most = max(most, offsets[token + 1] - offsets[token])
    return most


@kernel
def fill_characters(
    spans: Array, first: int, dtype: Any, size: int, front: int, out: Array
) -> bool:
    """Write as many of each token's first characters as fit."""
    for row in range(len(out)):
        length = spans[first + row, LENGTH]
        offsets = array_at(spans[first + row, ADDRESS], length + 1, np.int32)
        ids = array_at(spans[first + row, BASE], offsets[length], dtype)
        kept = min(length, out.shape[1])
        for position in range(kept):
            token = _source(position, front, length - kept)
            for place in range(min(offsets[token + 1] - offsets[token], out.shape[2])):
                character = ids[np.uint64(offsets[token] + place)]
                if character >= size:
                    return False
                out[row, position, place] = character
    return True


@kernel
def fill_multi_hot(spans: Array, first: int, dtype: Any, size: int, out: Array) -> bool:
    """Write 1 in the column of each of a row's labels."""
    for row in range(len(out)):
        labels = array_at(spans[first + row, ADDRESS], spans[first + row, LENGTH], dtype)
        for place in range(len(labels)):
            if labels[place] >= size:
                return False
            out[row, labels[place]] = 1
    return True
