"""Checking a stored model's arrays. Kernels trust them, so a wrong one must not get that far."""

from collections.abc import Mapping

import numpy as np

from lexpack.runtime.buffers import Array


def checked_array(
    arrays: Mapping[str, Array], name: str, dtype: type, *shape: int | None, below: float = np.inf
) -> Array:
    """Return an array of finite numbers under a limit. None in `shape` allows any size."""
    values: Array = arrays[name].astype(dtype, casting="safe", copy=False)
    is_in_range = not values.size or (-np.inf < values.min() <= values.max() < below)
    sizes = zip(shape, values.shape, strict=False)
    if values.ndim != len(shape) or any(a not in (None, b) for a, b in sizes) or not is_in_range:
        raise ValueError(f"{name} has a wrong shape or value")
    return values


def checked_offsets(
    arrays: Mapping[str, Array], name: str, dtype: type, rows: int, items: int
) -> Array:
    """Return the offsets of so many rows, among so many items."""
    values = checked_array(arrays, name, dtype, rows + 1, below=items + 1)
    if values[0] != 0 or (values[1:] < values[:-1]).any():
        raise ValueError(f"{name} is out of order")
    return values
