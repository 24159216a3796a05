"""Laying out and reading tables as the processor's cache likes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from fairsid.ragged import Array

LINE = 64  # Bytes.


@register_jitable
def aligned_bytes(size: int) -> Array:
    """Zeros from the start of a line, so that no vector is read from two."""
    spare = np.zeros(size + LINE, np.uint8)
    start = -np.int64(spare.ctypes.data) % LINE
    return spare[start : start + size]


def aligned(array: Array) -> Array:
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


@intrinsic
def _prefetch(_: Any, table: Any, row: Any) -> Any:
    """Ask for a row before it is needed. A candidate's is seldom in the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(table)(context, builder, arguments[0])
        size, flag = builder.extract_value(array.strides, 0), ir.IntType(32)
        start = builder.mul(context.cast(builder, arguments[1], row, types.intp), size)
        first = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [start])
        kind = ir.FunctionType(ir.VoidType(), [first.type, flag, flag, flag])
        ask = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(LINE)) as (offset, _):
            builder.call(ask, [builder.gep(first, [offset]), flag(0), flag(3), flag(1)])

    return types.void(table, row), generate


prefetch: Any = _prefetch  # Its callers do not pass the first argument.
