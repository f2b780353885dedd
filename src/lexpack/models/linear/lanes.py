"""Rows of sixteen float32, each one cache line and one vector operation."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from lexpack.runtime.buffers import Array

LANES = 16


def lane_zeros(rows: int) -> Array:
    """Return float32 [rows, LANES] in which no row straddles two cache lines."""
    room = np.zeros((rows + 1) * LANES, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + rows * LANES].reshape(rows, LANES)


def _add_scaled(typing_context: Any, target: Any, i: Any, source: Any, j: Any, factor: Any) -> Any:
    """In a kernel, do `target[i] += source[j] * factor`, for float32 rows of `LANES`.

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


add_scaled: Any = intrinsic(_add_scaled)
