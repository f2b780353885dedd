"""Machine operations that kernels call: whole words, vector compares, addresses, prefetching."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from lexpack.runtime.kernels import inline

# How many bytes `bytes_between` looks at.
WINDOW = 64
# How far past its end `copy_span` may write.
COPY_SPARE = 16
CODE_POINTS = 0x110000


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(definition))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, to: Any) -> Any:
    """Point at `arguments[0][arguments[1]]` as another type."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), to.as_pointer())


@_operation
def _load_word(typing_context: Any, data: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _pointer(context, builder, signature, arguments, ir.IntType(64)), align=1
        )

    return types.uint64(data, types.intp), generate


@_operation
def store_word(typing_context: Any, data: Any, position: Any, word: Any) -> Any:
    """Write a uint64 over the 8 bytes at `position`, all of which must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if context.enable_boundscheck:
            size = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
            cgutils.do_boundscheck(context, builder, builder.add(arguments[1], size.type(7)), size)
        pointer = _pointer(context, builder, signature, arguments, ir.IntType(64))
        builder.store(arguments[2], pointer, align=1)
        return context.get_dummy_value()

    return types.none(data, types.intp, types.uint64), generate


@_operation
def _compare_window(typing_context: Any, data: Any, position: Any, low: Any, spread: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, lanes = ir.VectorType(ir.IntType(8), WINDOW), ir.VectorType(ir.IntType(32), WINDOW)

        def repeated(byte: Any) -> Any:
            first = builder.insert_element(vector(None), byte, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, lanes(None))

        window = builder.load(_pointer(context, builder, signature, arguments, vector), align=1)
        above_low = builder.sub(window, repeated(arguments[2]))
        is_inside = builder.icmp_unsigned("<=", above_low, repeated(arguments[3]))
        return builder.bitcast(is_inside, ir.IntType(WINDOW))

    return types.uint64(data, types.intp, types.uint8, types.uint8), generate


@_operation
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        pointer = _pointer(context, builder, signature, arguments, ir.IntType(8))
        builder.call(function, [pointer, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@_operation
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Count the zero bits below the lowest set bit of a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


@_operation
def array_at(typing_context: Any, address: Any, count: Any, dtype: Any) -> Any:
    """View the `count` numbers at `address`."""
    array_type = types.Array(dtype.dtype, 1, "C", readonly=True)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        from numba.np.arrayobj import populate_array  # Slow to import, and only compiling needs it.

        array = context.make_array(array_type)(context, builder)
        size = context.get_constant(types.intp, array_type.dtype.bitwidth // 8)
        data = builder.inttoptr(arguments[0], array.data.type)
        populate_array(array, data, [arguments[1]], [size], size, meminfo=None)
        return array._getvalue()

    return array_type(types.int64, types.intp, dtype), generate


@inline
def load_word(data: Any, position: int) -> Any:
    """Return the 8 bytes at `position` as a little-endian uint64; bytes past the end read as 0."""
    if position + 8 <= len(data):
        return _load_word(data, position)
    word, index = np.uint64(0), len(data)
    while index > position:
        index -= 1
        word = word << np.uint64(8) | np.uint64(data[np.uint64(index)])
    return word


@inline
def bytes_between(data: Any, position: int, low: int, high: int) -> Any:
    """Return a uint64 with bit `i` set if `data[position + i]` exists and is `low` to `high`."""
    if position + WINDOW <= len(data):
        return _compare_window(data, position, low, high - low)
    bits, index = np.uint64(0), len(data)
    while index > position:
        index -= 1
        byte = data[np.uint64(index)]
        bits = bits << np.uint64(1) | np.uint64((byte >= low) & (byte <= high))
    return bits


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
def decode(data: Any, position: int) -> tuple[Any, int]:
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
def mix(word: Any) -> Any:
    """Scramble a uint64 with the finaliser of SplitMix64."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))
