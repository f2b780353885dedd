"""Arrow arrays as NumPy buffers and back, without copying.

These go through raw buffers because `pyarrow.array` and `Array.to_numpy` import pandas where it is
installed, which takes longer than a small build.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]


class Ragged(NamedTuple):
    """Rows of any length: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

    values: Array
    offsets: Array


def read_only(array: Array) -> Array:
    """Return a read-only view. Numba compiles a kernel anew when writability differs."""
    view = array.view()
    view.flags.writeable = False
    return view


def pooled(count: int, dtype: DTypeLike) -> Array:
    """Like `numpy.empty`, from Arrow's allocator, whose pages are kept and do not fault again."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def narrowest(size: int) -> np.dtype[Any]:
    """Return the narrowest unsigned type that holds the ids below `size`."""
    return np.min_scalar_type(max(size - 1, 0))


def offsets_from(lengths: Array) -> Array:
    """Return the int64 offsets of rows with these lengths."""
    offsets = pooled(len(lengths) + 1, np.int64)
    offsets[0] = 0
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def row_numbers(offsets: Array) -> Array:
    """Return the row of each value: the offsets [0, 2, 2, 3] give [0, 0, 2]."""
    return np.arange(len(offsets) - 1).repeat(np.diff(offsets))


def stacked(first: Ragged, second: Ragged) -> Ragged:
    """Return the rows of `first` and then those of `second`. Both have offsets from 0."""
    offsets = np.concatenate([first.offsets[:-1], second.offsets + len(first.values)])
    return Ragged(np.concatenate([first.values, second.values]), offsets)


def joined_ranges(firsts: Array, stops: Array) -> Array:
    """Join ranges end to end: the firsts [5, 0] and the stops [7, 1] give [5, 6, 0]."""
    offsets = offsets_from(stops - firsts)
    positions: Array = (firsts - offsets[:-1]).repeat(stops - firsts) + np.arange(offsets[-1])
    return positions


def _view(buffer: pa.Buffer | None, dtype: DTypeLike, start: int = 0, count: int = -1) -> Array:
    if buffer is None or count == 0:
        return read_only(np.zeros(max(count, 0), dtype))
    view = np.frombuffer(buffer, dtype, count, start * np.dtype(dtype).itemsize)
    # A buffer that came over the network can start anywhere, and kernels assume alignment.
    return read_only(view if view.flags.aligned else view.copy())


def _offsets(array: pa.Array) -> Array:
    is_large = array.type in (pa.large_string(), pa.large_binary())
    dtype = np.int64 if is_large or pa.types.is_large_list(array.type) else np.int32
    if len(array) == 0:
        return read_only(np.zeros(1, dtype))
    return _view(array.buffers()[1], dtype, array.offset, len(array) + 1)


def numbers(array: pa.Array) -> Array:
    """View an Arrow array of numbers without nulls."""
    kind = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    return _view(array.buffers()[1], f"{kind}{array.type.byte_width}", array.offset, len(array))


def string_bytes(array: pa.Array) -> Ragged:
    """View an Arrow string array as UTF-8 bytes, with int64 offsets that need not start at 0."""
    offsets = _offsets(array).astype(np.int64, copy=False)
    return Ragged(_view(array.buffers()[2], np.uint8), read_only(offsets))


def list_parts(array: pa.Array) -> tuple[pa.Array, Array]:
    """Return the items that an Arrow list array spans, and offsets into them that start at 0."""
    offsets = _offsets(array)
    first, last = int(offsets[0]), int(offsets[-1])
    return array.values[first:last], read_only(offsets - first) if first else offsets


def list_numbers(array: pa.Array) -> Ragged:
    """View an Arrow array of lists of numbers."""
    items, offsets = list_parts(array)
    return Ragged(numbers(items), offsets)


def number_array(values: Array) -> pa.Array:
    """Wrap a one-dimensional NumPy array of numbers."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def string_array(data: Array | bytes, offsets: Array) -> pa.Array:
    """Wrap UTF-8 bytes and their offsets as a `large_string` array, without checking them."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def strings_of(texts: Iterable[str]) -> pa.Array:
    """Copy Python strings into a `large_string` array."""
    encoded = list(map(str.encode, texts))
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return string_array(b"".join(encoded), offsets_from(lengths))


def code_points(text: str) -> Array:
    """Return the int32 code point of each character."""
    return np.frombuffer(text.encode("utf-32-le"), "<i4")


def token_lists(rows: Sequence[Sequence[str]]) -> pa.Array:
    """Copy lists of short strings into a `list` array, without making bytes for each string."""
    tokens = list(chain.from_iterable(rows))
    text = "".join(tokens)
    data = np.frombuffer(text.encode(), np.uint8)
    offsets = offsets_from(np.fromiter(map(len, tokens), np.int64, len(tokens)))
    if len(data) > len(text):  # The offsets count characters so far.
        offsets = np.append(np.flatnonzero(data >> 6 != 2), len(data)).take(offsets)
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return list_array(string_array(data, offsets), offsets_from(lengths))


def list_array(items: pa.Array, offsets: Array) -> pa.Array:
    """Group `items` into rows, as a `list` array. There must be fewer than 2**31 items."""
    if offsets[-1] >= 2**31:
        raise OverflowError(f"{offsets[-1]:,} items do not fit one Arrow list array")
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int32))]
    return pa.Array.from_buffers(pa.list_(items.type), len(offsets) - 1, buffers, children=[items])
