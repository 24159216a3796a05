"""The innermost loop of a product of matrices.

Numba would keep its sums in memory, so it is written in LLVM's vectors, which suit any processor.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fairsid.compiled import HAS_WIDE_VECTORS

ROWS, LANES = 4, 32 if HAS_WIDE_VECTORS else 16  # A tile of sums, which fits the registers.
_OF_FLOATS, _OF_INTEGERS = [types.float32] * 3, [types.int32, types.int32, types.int16]


def _tile(height: int, given: tuple[Any, ...]) -> Any:
    is_layer = len(given) > 7  # Biases and a floor follow.
    if any(kind.layout != "C" for kind in given[:3]):
        return None
    if [kind.dtype for kind in given[:3]] not in (_OF_FLOATS, _OF_INTEGERS):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[0])
        out, left, panel = (
            context.make_array(given[n])(context, builder, values[n]) for n in range(3)
        )
        row, column, first, last = (
            context.cast(builder, values[n], given[n], types.intp) for n in range(3, 7)
        )

        def at(array: Any, row: Any, column: Any) -> Any:
            start = builder.mul(row, builder.extract_value(array.shape, 1))
            return builder.gep(array.data, [builder.add(start, column)])

        def lanes(pointer: Any) -> Any:
            return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, LANES).as_pointer())

        rows = [builder.add(row, row.type(n)) for n in range(height)]
        places = [lanes(at(out, its, column)) for its in rows]
        final = builder.sub(builder.extract_value(left.shape, 0), row.type(1))
        rows = [builder.select(builder.icmp_signed("<", its, final), its, final) for its in rows]
        if is_layer:
            biases = context.make_array(given[7])(context, builder, values[7]).data
            starts = [_spread(builder, builder.load(builder.gep(biases, [its]))) for its in rows]
        else:
            starts = [builder.load(its, align=4) for its in places]
        sums = [cgutils.alloca_once_value(builder, its) for its in starts]
        with cgutils.for_range(builder, last, start=first) as loop:
            right = builder.load(lanes(at(panel, loop.index, row.type(0))), align=2)
            for its, total in zip(rows, sums, strict=True):
                factor = builder.load(at(left, its, loop.index))
                builder.store(_plus_product(builder, builder.load(total), factor, right), total)
        for place, total in zip(places, sums, strict=True):
            found = builder.load(total)
            if is_layer:
                floor = _spread(builder, values[8])
                found = builder.select(builder.fcmp_ordered(">", found, floor), found, floor)
            builder.store(found, place, align=4)

    return types.void(types.StarArgTuple.from_types(given)), generate


def _picked(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)(places))


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(None)
    return _picked(builder, builder.insert_element(empty, value, ir.IntType(32)(0)), None)


def _plus_product(builder: Any, total: Any, factor: Any, right: Any) -> Any:
    def halves(vector: Any) -> Any:
        pairs = ir.VectorType(ir.IntType(vector.type.element.width // 2), 2 * LANES)
        return builder.sext(builder.bitcast(vector, pairs), ir.VectorType(factor.type, 2 * LANES))

    spread = _spread(builder, factor)
    if factor.type == ir.FloatType():
        product = builder.fmul(spread, right, flags=["contract"])
        return builder.fadd(total, product, flags=["contract"])
    products = builder.mul(halves(spread), halves(right))
    even, odd = (_picked(builder, products, list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return builder.add(total, builder.add(even, odd))


@intrinsic
def add_tile(_: Any, *given: Any) -> Any:
    """`out[row:, column:][:ROWS, :LANES] += left[row:, first:last][:ROWS] @ panel[first:last]`.

    It takes out, left, panel, row, column, first and last. Rows past the end of `left` repeat its
    last. Integers are pairs, which are multiplied and summed: of 16 bits in `left`, 8 in `panel`.
    """
    return _tile(ROWS, given)


@intrinsic
def set_layer_tile(_: Any, *given: Any) -> Any:
    """`add_tile` from a bias for each row, and no lower than a floor. It takes these two last."""
    return _tile(ROWS, given)


@intrinsic
def add_row(_: Any, *given: Any) -> Any:
    """`add_tile` for one row."""
    return _tile(1, given)
