"""Asking for a table's row before it is needed. Candidates' rows are seldom in the cache."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LINE = 64  # Bytes.


@intrinsic
def prefetch(_: Any, table: Any, row: Any) -> Any:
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
