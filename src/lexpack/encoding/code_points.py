"""Splitting UTF-8 into code points, which a table numbers without hashing."""

import numpy as np
import pyarrow as pa

from lexpack.encoding.interned import Interned
from lexpack.runtime.buffers import Array, pooled, string_bytes
from lexpack.runtime.jit import kernel
from lexpack.runtime.spans import CODE_POINTS, code_point_at, count_bytes, gather

_MOST_TYPES = 2**16 - 1


def split_code_points(texts: pa.Array) -> Interned | None:
    """Tokenize valid strings, or return None if 16 bits cannot number their code points."""
    data, bounds = string_bytes(texts)
    text = data[bounds[0] : bounds[-1]]
    size = len(text) - count_bytes(text, 0x80, 0xBF)
    ids, offsets = pooled(size, np.uint16), pooled(len(bounds), np.int64)
    starts, ends = np.empty((2, min(size, _MOST_TYPES)), np.int64)
    is_basic_plane = text.max(initial=0) < 0xF0
    known = np.zeros(2**16 if is_basic_plane else CODE_POINTS, np.uint16)
    types = _number(data, bounds, known, ids, offsets, starts, ends)
    if types < 0:
        return None
    return Interned(ids, offsets, gather(data, starts[:types], ends[:types]))


@kernel
def _number(
    data: Array, bounds: Array, known: Array, ids: Array, offsets: Array, starts: Array, ends: Array
) -> int:
    """Number code points by first appearance. Return how many are distinct, or -1 if too many.

    The text `aba` gives the ids [0, 1, 0]. `known` has 1 + the id of each code point that was seen.
    Its speed is bound by decoding UTF-8.
    """
    offsets[0] = count = types = 0
    for row in range(len(bounds) - 1):
        position, end = bounds[row], bounds[row + 1]
        while position < end:
            code, width = code_point_at(data, position)
            if not known[code]:
                if types == len(starts):
                    return -1
                starts[types], ends[types] = position, position + width
                types += 1
                known[code] = types
            ids[np.uint64(count)] = known[code] - 1
            count += 1
            position += width
        offsets[row + 1] = count
    return types
