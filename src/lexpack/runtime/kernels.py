"""Decorators for Numba kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from lexpack.runtime.kernel_cache import use_cache

F = TypeVar("F", bound=Callable[..., Any])

# Without Numba's runtime a kernel cannot allocate, and pays no reference counting for its arrays.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and fills the caller's arrays."""
    return _cached(function)


def float_kernel(function: F) -> F:
    """Like `kernel`, but floating-point sums may be reordered so that they vectorise."""
    return _cached(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def _cached(function: F, **options: Any) -> F:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    use_cache(dispatcher)
    return cast(F, dispatcher)


def inline(function: F) -> F:
    """Compile a helper that only kernels call, into each of them."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def specialised(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Return a kernel for arguments of exactly these types, which it does not stop to check."""
    entry: Callable[..., Any] = function.compile(tuple(map(numba.typeof, examples)))  # type: ignore[attr-defined]
    return entry
