"""Decorators and machine operations for Numba kernels.

Numba notices an edit only in the file of the kernel that it cached. After changing a function that
kernels in other files call, run `make clean`.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic

from lexpack.runtime.progress import log

F = TypeVar("F", bound=Callable[..., Any])

# Without Numba's runtime a kernel cannot allocate, and pays no reference counting for its arrays.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and fills the caller's arrays."""
    return cast(F, numba.njit(cache=True, **_OPTIONS)(function))


def float_kernel(function: F) -> F:
    """Like `kernel`, but floating-point sums may be reordered so that they vectorise."""
    relaxed = {"reassoc", "contract", "nsz", "arcp"}
    return cast(F, numba.njit(cache=True, fastmath=relaxed, **_OPTIONS)(function))


def inline(function: F) -> F:
    """Compile a helper that only kernels call, into each of them."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(definition))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@_operation
def _load_unaligned(typing_context: Any, data: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(data, types.intp), generate


@numba.njit(no_cpython_wrapper=True, **_OPTIONS)  # type: ignore[untyped-decorator]
def _load_last_bytes(data: Any, position: int) -> Any:
    word, index = np.uint64(0), len(data)
    while index > position:
        index -= 1
        word = word << np.uint64(8) | np.uint64(data[index])
    return word


@inline
def load_word(data: Any, position: int) -> Any:
    """Return the 8 bytes at `position` as a little-endian uint64; bytes past the end read as 0."""
    if position + 8 <= len(data):
        return _load_unaligned(data, position)
    return _load_last_bytes(data, position)


@_operation
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = builder.bitcast(
            _address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        builder.call(function, [address, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@_operation
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Count the zero bits below the lowest set bit of a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


@functools.cache
def _announce_compiling() -> None:
    log.info("Compiling kernels. This takes a few seconds, and later runs reuse them.")


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("lexpack."):
            _announce_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
