"""Copying many spans of bytes."""

import numpy as np
import pyarrow as pa

from lexpack.runtime.buffers import Array, Ragged, offsets_from, pooled, read_only, string_array
from lexpack.runtime.intrinsics import COPY_SPARE, copy_span, prefetch
from lexpack.runtime.kernels import kernel

_SPANS_AHEAD = 16


def gather(data: Array, starts: Array, stops: Array) -> pa.Array:
    """Copy spans that lie within `data` into a `large_string` array."""
    return string_array(*copy_spans(data, starts, stops))


def copy_spans(data: Array, starts: Array, stops: Array) -> Ragged:
    """Copy spans that lie within `data` end to end."""
    offsets = offsets_from(stops - starts)
    out = pooled(int(offsets[-1]) + COPY_SPARE, np.uint8)
    _copy_spans(read_only(data), read_only(np.ascontiguousarray(starts, np.int64)), offsets, out)
    return Ragged(out[: offsets[-1]], offsets)


@kernel
def _copy_spans(data: Array, starts: Array, offsets: Array, out: Array) -> None:
    for span in range(len(starts)):
        if span + _SPANS_AHEAD < len(starts):
            prefetch(data, starts[span + _SPANS_AHEAD])
        start, target = starts[span], offsets[span]
        copy_span(data, start, start + offsets[span + 1] - target, out, target)
