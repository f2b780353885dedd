"""All that touches Numba: decorators for kernels, their cache, and machine operations.

This is the only folder that uses Numba's private API. That is why `pyproject.toml` has a ceiling on
Numba's version.
"""

from lexpack.runtime.jit.cache import Compiled, recording
from lexpack.runtime.jit.decorators import float_kernel, inline, kernel, specialised
from lexpack.runtime.jit.operations import (
    LANES,
    WINDOW,
    add_scaled,
    array_at,
    bytes_between,
    load_word,
    lowest_lane,
    prefetch,
    store_word,
    trailing_zeros,
)

__all__ = [
    "LANES",
    "WINDOW",
    "Compiled",
    "add_scaled",
    "array_at",
    "bytes_between",
    "float_kernel",
    "inline",
    "kernel",
    "load_word",
    "lowest_lane",
    "prefetch",
    "recording",
    "specialised",
    "store_word",
    "trailing_zeros",
]
