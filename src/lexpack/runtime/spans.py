"""Spans of bytes inside kernels: copying, decoding and hashing them."""

from typing import Any

import numpy as np
import pyarrow as pa

from lexpack.runtime.buffers import Array, Ragged, pooled, read_only, string_array
from lexpack.runtime.jit import (
    WINDOW,
    bytes_between,
    inline,
    kernel,
    load_word,
    prefetch,
    store_word,
)

# How far past its end `copy_span` may write.
COPY_SPARE = 16
CODE_POINTS = 0x110000
_SPANS_AHEAD = 16


def gather(data: Array, starts: Array, stops: Array) -> pa.Array:
    """Copy spans that lie within `data` into a `large_string` array."""
    return string_array(*copy_spans(data, starts, stops))


def copy_spans(data: Array, starts: Array, stops: Array) -> Ragged:
    """Copy spans that lie within `data` end to end."""
    starts, stops = (read_only(np.ascontiguousarray(each, np.int64)) for each in (starts, stops))
    offsets = pooled(len(starts) + 1, np.int64)
    out = pooled(_offsets_of_spans(starts, stops, offsets) + COPY_SPARE, np.uint8)
    _copy_spans(read_only(data), starts, offsets, out)
    return Ragged(out[: offsets[-1]], offsets)


@kernel
def _offsets_of_spans(starts: Array, stops: Array, offsets: Array) -> int:
    """Return the spans' total size. The starts [3, 0] and stops [5, 1] give offsets [0, 2, 3]."""
    offsets[0] = total = 0
    for span in range(len(starts)):
        offsets[span + 1] = total = total + stops[span] - starts[span]
    return total


@kernel
def _copy_spans(data: Array, starts: Array, offsets: Array, out: Array) -> None:
    """Copy spans end to end: from `abcde`, the starts [3, 0] and offsets [0, 2, 3] give `dea`."""
    for span in range(len(starts)):
        if span + _SPANS_AHEAD < len(starts):
            prefetch(data, starts[span + _SPANS_AHEAD])
        start, target = starts[span], offsets[span]
        copy_span(data, start, start + offsets[span + 1] - target, out, target)


@inline
def copy_span(data: Any, start: int, end: int, out: Any, target: int) -> None:
    """Copy bytes in steps of `COPY_SPARE`, so that a word's length rarely decides a branch."""
    while True:
        store_word(out, target, load_word(data, start))
        store_word(out, target + 8, load_word(data, start + 8))
        start, target = start + COPY_SPARE, target + COPY_SPARE
        if start >= end:
            return


@inline
def code_point_at(data: Any, position: int) -> tuple[Any, int]:
    """Return the code point at `position` of valid UTF-8, and its width in bytes."""
    at = np.uint64(position)
    lead = np.int64(data[at])
    if lead < 0x80:
        return np.uint64(lead), 1
    second = np.int64(data[at + np.uint64(1)]) & 0x3F
    if lead < 0xE0:
        return np.uint64((lead & 0x1F) << 6 | second), 2
    third = np.int64(data[at + np.uint64(2)]) & 0x3F
    if lead < 0xF0:
        return np.uint64((lead & 0x0F) << 12 | second << 6 | third), 3
    fourth = np.int64(data[at + np.uint64(3)]) & 0x3F
    return np.uint64((lead & 0x07) << 18 | second << 12 | third << 6 | fourth), 4


@inline
def start_of_character(data: Any, position: int) -> int:
    """Return where the character of valid UTF-8 that has the byte at `position` begins."""
    while data[np.uint64(position)] >> 6 == 2:
        position -= 1
    return position


@inline
def append_code_point(code: int, out: Any, used: int) -> int:
    """Write a code point as UTF-8 at `out[used:]`, and return where it ends."""
    if code < 0x80:
        out[used] = code
        return used + 1
    following = 1 + (code >= 0x800) + (code >= 0x10000)
    out[used] = (0xFF80 >> following) | code >> 6 * following
    for index in range(1, following + 1):
        out[used + index] = 0x80 | code >> 6 * (following - index) & 0x3F
    return used + following + 1


@inline
def mix(word: Any) -> Any:
    """Scramble a uint64 with the finaliser of SplitMix64."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def count_bits(bits: Any) -> int:
    """Count the set bits of a uint64."""
    count = 0
    while bits:  # LLVM turns this loop into one instruction.
        bits &= bits - np.uint64(1)
        count += 1
    return count


def count_bytes(data: Array, low: int, high: int | None = None) -> int:
    """Count one byte, or those from `low` to `high`. NumPy would first write a mask."""
    return _count_bytes(read_only(data), low, low if high is None else high)


@kernel
def _count_bytes(data: Array, low: int, high: int) -> int:
    """Count a range of bytes: `a,b,` has 2 from `a` to `z`."""
    total = 0
    for start in range(0, len(data), WINDOW):
        total += count_bits(bytes_between(data, start, low, high))
    return total
