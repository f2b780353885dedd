"""Cutting text into code points. Each is its own index, so this needs no hashing."""

import numpy as np
import pyarrow as pa

from lexpack.encoding.pieces import Pieces, compact
from lexpack.runtime.buffers import Array, pooled, string_bytes
from lexpack.runtime.intrinsics import CODE_POINTS, decode
from lexpack.runtime.kernels import kernel
from lexpack.runtime.spans import gather

_MOST_TYPES = 2**16 - 1


def cut_code_points(texts: pa.Array) -> Pieces | None:
    """Cut an Arrow array of valid strings, or return None if 16 bits cannot number its types."""
    data, bounds = string_bytes(texts)
    size = int(bounds[-1] - bounds[0])
    ids, offsets = pooled(size, np.uint16), np.zeros(len(bounds), np.int64)
    starts, ends = np.empty((2, min(size, _MOST_TYPES)), np.int64)
    is_basic_plane = data[bounds[0] : bounds[-1]].max(initial=0) < 0xF0
    known = np.zeros(2**16 if is_basic_plane else CODE_POINTS, np.uint16)
    types = _number(data, bounds, known, ids, offsets, starts, ends)
    if types < 0:
        return None
    return Pieces(
        compact(ids[: offsets[-1]], types), offsets, gather(data, starts[:types], ends[:types])
    )


@kernel
def _number(
    data: Array, bounds: Array, known: Array, ids: Array, offsets: Array, starts: Array, ends: Array
) -> int:
    """`known` has 1 + the id of each code point seen. Returns the number of types, or -1."""
    count = types = 0
    for row in range(len(bounds) - 1):
        position, end = bounds[row], bounds[row + 1]
        while position < end:
            code, width = decode(data, position)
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
