"""The decorators that make kernels and their helpers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

from lexpack.runtime.jit.cache import KernelCache

# Without Numba's runtime a kernel cannot allocate, and pays no reference counting for its arrays.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and fills the caller's arrays."""
    return _cached(function)


def float_kernel[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, but floating-point sums may be reordered so that they vectorise."""
    return _cached(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def _cached[F: Callable[..., Any]](function: F, **options: Any) -> F:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    with suppress(OSError):  # Without the source file, as in a frozen program, nothing is cached.
        dispatcher._cache = KernelCache(function)
    # This hook imports every installed package that extends Numba, even to load a cached kernel.
    # The compiler imports them itself when it runs.
    dispatcher._compilation_chain_init_hook = lambda: None
    return cast(F, dispatcher)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper that only kernels call, into each of them."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def specialised(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Return a kernel for arguments of exactly these types, which it does not stop to check."""
    entry: Callable[..., Any] = function.compile(tuple(map(numba.typeof, examples)))  # type: ignore[attr-defined]
    return entry
