"""Kernels that copy rows from their spans into padded arrays.

Each reads `len(out)` rows from `spans[first]` on. It returns the index of a span that has an id of
`size` or more, or -1. A row too long for `out` keeps `front` tokens from its start and the rest
from its end.
"""

from typing import Any

import numpy as np

from lexpack.batching.spans import ADDRESS, BASE, LENGTH, array_at
from lexpack.runtime.buffers import Array
from lexpack.runtime.kernels import inline, kernel, prefetch

_ROWS_AHEAD = 8


@inline
def _source(position: int, front: int, skipped: int) -> int:
    return position if position < front else position + skipped


@kernel
def longest(spans: Array, first: int, count: int) -> int:
    """Return the length of the longest of `count` rows."""
    most = 0
    for index in range(first, first + count):
        most = max(most, spans[np.uint64(index), LENGTH])
    return most


@kernel
def fill_tokens(
    spans: Array, first: int, dtype: Any, size: int, front: int, pad: int, out: Array, mask: Array
) -> int:
    """Write every cell of `out` and `mask`."""
    width = out.shape[1]
    for row in range(len(out)):
        ahead = np.uint64(min(first + row + _ROWS_AHEAD, len(spans) - 1))
        coming = array_at(spans[ahead, ADDRESS], spans[ahead, LENGTH], dtype)
        prefetch(coming, 0)
        prefetch(coming, min(len(coming), width) - 1)
        ids = array_at(spans[first + row, ADDRESS], spans[first + row, LENGTH], dtype)
        kept = min(len(ids), width)
        # Padding the whole row first gives this loop one length, so its end is never mispredicted.
        for position in range(width):
            out[row, position] = pad
            mask[row, position] = position < kept
        highest = -1
        for position in range(min(kept, front)):
            out[row, position] = ids[position]
            highest = max(highest, ids[position])
        for position in range(front, kept):
            token = ids[np.uint64(position + len(ids) - kept)]
            out[row, np.uint64(position)] = token
            highest = max(highest, token)
        if highest >= size:
            return first + row
    return -1


@kernel
def fill_tags(
    spans: Array, first: int, dtype: Any, size: int, front: int, head: int, tail: int, out: Array
) -> int:
    """Write each tag under its token. The `head` and `tail` tokens of a row have none."""
    for row in range(len(out)):
        tags = array_at(spans[first + row, ADDRESS], spans[first + row, LENGTH], dtype)
        kept = min(len(tags), out.shape[1] - head - tail)
        for position in range(kept):
            tag = tags[_source(position, front - head, len(tags) - kept)]
            if tag >= size:
                return first + row
            out[row, head + position] = tag
    return -1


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
def fill_characters(spans: Array, first: int, dtype: Any, size: int, front: int, out: Array) -> int:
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
                    return first + row
                out[row, position, place] = character
    return -1


@kernel
def fill_label(spans: Array, first: int, dtype: Any, size: int, out: Array) -> int:
    """Write each row's one label."""
    for row in range(len(out)):
        out[row] = array_at(spans[first + row, ADDRESS], 1, dtype)[0]
        if out[row] >= size:
            return first + row
    return -1


@kernel
def fill_multi_hot(spans: Array, first: int, dtype: Any, size: int, out: Array) -> int:
    """Write 1 in the column of each of a row's labels."""
    for row in range(len(out)):
        labels = array_at(spans[first + row, ADDRESS], spans[first + row, LENGTH], dtype)
        for place in range(len(labels)):
            if labels[place] >= size:
                return first + row
            out[row, labels[place]] = 1
    return -1
