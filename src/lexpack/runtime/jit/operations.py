"""Machine operations for kernels: wide loads, vector arithmetic, prefetching and raw addresses."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from lexpack.runtime.jit.decorators import inline

# How many bytes `bytes_between` looks at.
WINDOW = 64
# How many numbers `add_scaled` and `lowest_lane` take at once: one cache line.
LANES = 16
_ONE = np.uint64(1)


def _operation(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(definition))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, to: Any) -> Any:
    """Point at `arguments[0][arguments[1]]` as another type."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), to.as_pointer())


def _load_padded(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """Load a `kind` at `arguments[0][arguments[1]]`. Bytes past the array's end read as 0."""
    size = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
    left, width = builder.sub(size, arguments[1]), size.type(context.get_abi_sizeof(kind))
    source, before = _pointer(context, builder, signature, arguments, kind), builder.block
    spare = cgutils.alloca_once(builder, kind)
    # A copy keeps this rare case small. As a loop it is unrolled, and slows the code around it.
    with builder.if_then(builder.icmp_signed("<", left, width), likely=False):
        builder.store(kind(None), spare)
        count = builder.select(builder.icmp_signed("<", left, size.type(0)), size.type(0), left)
        cgutils.raw_memcpy(builder, spare, source, count, 1)
        copied = builder.block
    pointer = builder.phi(source.type)
    pointer.add_incoming(source, before)
    pointer.add_incoming(spare, copied)
    return builder.load(pointer, align=1)


@_operation
def load_word(typing_context: Any, data: Any, position: Any) -> Any:
    """Return the 8 bytes at `position` as a little-endian uint64; bytes past the end read as 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load_padded(context, builder, signature, arguments, ir.IntType(64))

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

        window = _load_padded(context, builder, signature, arguments, vector)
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


@_operation
def add_scaled(typing_context: Any, target: Any, i: Any, source: Any, j: Any, factor: Any) -> Any:
    """Do `target[i] += source[j] * factor`, for float32 rows of `LANES`.

    Numba leaves so short a loop unvectorised.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def row(place: int) -> Any:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            rows = builder.bitcast(array.data, vector.as_pointer())
            return builder.gep(rows, [arguments[place + 1]])

        factors = vector(None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        scaled = builder.fmul(builder.load(row(2), align=4), factors)
        builder.store(builder.fadd(builder.load(row(0), align=4), scaled), row(0), align=4)
        return context.get_dummy_value()

    return types.none(target, types.intp, source, types.intp, types.float32), generate


@_operation
def lowest_lane(typing_context: Any, numbers: Any, start: Any, count: Any) -> Any:
    """Return `LANES * number + lane` for the first lowest of `count` int32 from `start` on.

    It reads `LANES` numbers, all of which must exist, and considers no more than those.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        vector = ir.VectorType(int32, LANES)
        if context.enable_boundscheck:
            size = context.make_array(signature.args[0])(context, builder, arguments[0]).nitems
            last = builder.add(arguments[1], size.type(LANES - 1))
            cgutils.do_boundscheck(context, builder, last, size)
        loaded = builder.load(_pointer(context, builder, signature, arguments, vector), align=4)
        lanes = vector(list(range(LANES)))
        keys = builder.add(builder.mul(loaded, vector([LANES] * LANES)), lanes)
        first = builder.insert_element(vector(None), builder.trunc(arguments[2], int32), int32(0))
        is_given = builder.icmp_signed(
            "<", lanes, builder.shuffle_vector(first, first, vector(None))
        )
        name = f"llvm.vector.reduce.smin.v{LANES}i32"
        lowest = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(int32, [vector]), name
        )
        found = builder.call(lowest, [builder.select(is_given, keys, vector([2**31 - 1] * LANES))])
        return builder.sext(found, ir.IntType(64))

    return types.int64(numbers, types.intp, types.intp), generate


@inline
def bytes_between(data: Any, position: int, low: int, high: int) -> Any:
    """Return a uint64 with bit `i` set if `data[position + i]` exists and is `low` to `high`."""
    left = len(data) - position
    if left >= WINDOW:
        return _compare_window(data, position, low, high - low)
    existing = (_ONE << np.uint64(max(left, 0))) - _ONE
    return _compare_window(data, position, low, high - low) & existing
