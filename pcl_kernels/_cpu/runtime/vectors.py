"""Register vectors for kernels, as generic LLVM IR: LLVM splits them to fit whichever CPU it is on.

Vectors take Python's arithmetic, bitwise and comparison operators, lane by lane. A number on the right is
converted to the vector's type and repeated. Nothing is widened, fused or reordered, so a lane holds what
scalar IEEE arithmetic gives. Positions count an array's elements from its start, as in ``pointers``.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .compiler import Compiled, intrinsic
from .pointers import element_address

_INT32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of ``lanes`` numbers, or of a mask when ``dtype`` is boolean."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"{dtype}x{lanes}")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def llvm_suffix(self) -> str:
        return f"v{self.lanes}{'f' if self.is_float else 'i'}{self.dtype.bitwidth}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


_INDEX = Vector(types.intp, 1)


def _count_lanes(lanes: Any) -> int:
    """A ``lanes`` argument is a constant, or a vector to match."""
    return lanes.lanes if isinstance(lanes, Vector) else lanes.literal_value


def _repeat(builder: Any, value: Any, lanes: int) -> Any:
    undefined = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first_lane = builder.insert_element(undefined, value, _INT32(0))
    return builder.shuffle_vector(first_lane, undefined, ir.Constant(ir.VectorType(_INT32, lanes), None))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return _repeat(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def pick(builder: Any, symbol: str, vector: Vector, left: Any, right: Any) -> Any:
    """Emit ``left`` in the lanes where it is less (``<``) or greater (``>``), and ``right`` in the rest."""
    compare = builder.fcmp_ordered if vector.is_float else builder.icmp_signed
    return builder.select(compare(symbol, left, right), left, right)


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.Constant(ir.VectorType(_INT32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, _repeat(builder, builder.trunc(count, _INT32), lanes))


# ---- Operators


def _define_operator(function: Any, emit: Callable[..., Any], *, gives_mask: bool = False) -> None:
    @type_callable(function)
    def infer(_: Any) -> Any:
        def result_type(left: Any, right: Any) -> Vector | None:
            if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
                return Vector(types.boolean, left.lanes) if gives_mask else left
            return None

        return result_type

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, right = signature.args
        return emit(builder, vector, values[0], _as_vector(context, builder, values[1], right, vector))


def _define_arithmetic(name: str, for_floats: str, for_integers: str) -> None:
    def emit(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        return getattr(builder, for_floats if vector.is_float else for_integers)(left, right)

    _define_operator(getattr(operator, f"__{name}__"), emit)
    _define_operator(getattr(operator, f"__i{name}__"), emit)


def _define_comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        if vector.is_float:  # as in Python, only != holds for NaN
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned
        return compare(symbol, left, right)

    _define_operator(getattr(operator, name), emit, gives_mask=True)


_define_arithmetic("add", "fadd", "add")
_define_arithmetic("sub", "fsub", "sub")
_define_arithmetic("mul", "fmul", "mul")
_define_arithmetic("truediv", "fdiv", "sdiv")
_define_arithmetic("and", "and_", "and_")
_define_arithmetic("or", "or_", "or_")
_define_arithmetic("lshift", "shl", "shl")
_define_arithmetic("rshift", "lshr", "lshr")  # zeros come in, even for a negative number
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_comparison(_name, _symbol)


@intrinsic
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector that holds ``value`` in each of a constant number of lanes."""
    vector = Vector(types.unliteral(value), _count_lanes(lanes))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeat(builder, values[0], vector.lanes)

    return vector(vector.dtype, lanes), emit


@intrinsic
def lane_numbers(_: Any, lanes: Any) -> Any:
    """The int32 vector 0, 1, 2 and so on."""
    vector = Vector(types.int32, _count_lanes(lanes))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(context.get_value_type(vector), list(range(vector.lanes)))

    return vector(lanes), emit


@intrinsic
def select(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """``chosen`` in the lanes where ``mask`` holds, and ``otherwise``, a vector or a number, in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            values[0], values[1], _as_vector(context, builder, values[2], otherwise, chosen)
        )

    return chosen(mask, chosen, otherwise), emit


def _define_function(name: str) -> Compiled:
    def define(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return call(builder, f"llvm.{name}.{vector.llvm_suffix}", values[0].type, values[0])

        return vector(vector), emit

    return intrinsic(define)


floor, absolute, square_root, bit_counts = map(_define_function, ("floor", "fabs", "sqrt", "ctpop"))


def _define_extreme(symbol: str) -> Compiled:
    def define(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return pick(builder, symbol, left, *values)

        return left(left, left), emit

    return intrinsic(define)


# Of two vectors, lane by lane. Where either is NaN, they give the second.
minimum, maximum = map(_define_extreme, "<>")


@intrinsic
def copy_sign(_: Any, magnitude: Any, sign: Any) -> Any:
    """Each lane of ``magnitude`` with the sign bit of ``sign``'s."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call(builder, f"llvm.copysign.{magnitude.llvm_suffix}", values[0].type, *values)

    return magnitude(magnitude, magnitude), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, fused where the CPU can: the one result here that differs between CPUs."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = _as_vector(context, builder, values[1], right, left)
        return call(builder, f"llvm.fmuladd.{left.llvm_suffix}", factor.type, values[0], factor, values[2])

    return left(left, right, left), emit


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as a dtype, or another vector's. An integer dtype must hold it."""
    result = Vector(dtype.dtype, vector.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if result == vector:
            return values[0]
        if result.is_float and not vector.is_float:
            instruction = builder.sitofp
        elif result.is_float:
            instruction = builder.fpext if result.dtype.bitwidth > vector.dtype.bitwidth else builder.fptrunc
        elif vector.is_float:
            instruction = builder.fptosi
        else:
            instruction = builder.sext if result.dtype.bitwidth > vector.dtype.bitwidth else builder.trunc
        return instruction(values[0], context.get_value_type(result))

    return result(vector, dtype), emit


# ---- Loads and stores


def _vector_address(
    context: Any, builder: Any, array: Any, values: Any, vector: Vector, count: Any = None
) -> Any:
    """The address of a vector, or of its first ``count`` lanes."""
    used = vector.lanes
    if count is not None:
        used = pick(builder, "<", _INDEX, pick(builder, ">", _INDEX, count, count.type(0)), count.type(used))
    address = element_address(context, builder, array, values[0], values[1], used)
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


def _load_first(context: Any, builder: Any, address: Any, count: Any, vector: Vector) -> Any:
    mask = _first_lanes(builder, count, vector.lanes)
    zeros = ir.Constant(context.get_value_type(vector), None)
    return call(
        builder, f"llvm.masked.load.{vector.llvm_suffix}.p0", zeros.type, address, _INT32(1), mask, zeros
    )


@intrinsic
def load(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    """A vector of the elements from ``position`` on."""
    vector = Vector(array.dtype, _count_lanes(lanes))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_vector_address(context, builder, array, values, vector), align=1)

    return vector(array, types.intp, lanes), emit


@intrinsic
def load_some(_: Any, array: Any, position: Any, count: Any, lanes: Any) -> Any:
    """A vector of the ``count`` elements from ``position`` on, as many as fit, and then zeros."""
    vector = Vector(array.dtype, _count_lanes(lanes))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _vector_address(context, builder, array, values, vector, values[2])
        return _load_first(context, builder, address, values[2], vector)

    return vector(array, types.intp, types.intp, lanes), emit


def _shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


@intrinsic
def next_axes(_: Any, point: Any) -> Any:
    """(y, z, x) for (x, y, z). A fourth lane stays."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], values[0], [1, 2, 0, 3])

    return point(point), emit


def _transpose(builder: Any, quads: list[Any]) -> list[Any]:
    """The first three columns of eight rows of four, by the shuffles that stay within half a register."""
    rows = [_shuffle(builder, quads[row], quads[row + 4], list(range(8))) for row in range(4)]
    front, back = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
    xy, xy_rest = _shuffle(builder, rows[0], rows[1], front), _shuffle(builder, rows[2], rows[3], front)
    zw, zw_rest = _shuffle(builder, rows[0], rows[1], back), _shuffle(builder, rows[2], rows[3], back)
    first, second = [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]
    x, y = _shuffle(builder, xy, xy_rest, first), _shuffle(builder, xy, xy_rest, second)
    return [x, y, _shuffle(builder, zw, zw_rest, first)]


@intrinsic
def load_xyz(_: Any, points: Any, first_row: Any) -> Any:
    """The first three columns of eight rows, as vectors. The last row stands in for any past the end."""
    quad, result = Vector(points.dtype, 4), types.UniTuple(Vector(points.dtype, 8), 3)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, first = values
        rows, columns = cgutils.unpack_tuple(
            builder, context.make_array(points)(context, builder, array).shape
        )
        slots = [cgutils.alloca_once(builder, context.get_value_type(quad)) for _ in range(8)]

        def address(row: Any, count: Any = None) -> Any:
            return _vector_address(context, builder, points, (array, builder.mul(row, columns)), quad, count)

        # A load of four may run into the next row, so there has to be one.
        with builder.if_else(builder.icmp_signed("<", builder.add(first, first.type(8)), rows), True) as ways:
            with ways[0]:
                for lane, slot in enumerate(slots):
                    builder.store(builder.load(address(builder.add(first, first.type(lane))), align=1), slot)
            with ways[1]:
                last, three = builder.sub(rows, rows.type(1)), rows.type(3)
                for lane, slot in enumerate(slots):
                    row = pick(builder, "<", _INDEX, builder.add(first, first.type(lane)), last)
                    builder.store(_load_first(context, builder, address(row, three), three, quad), slot)
        return context.make_tuple(
            builder, result, _transpose(builder, [builder.load(slot) for slot in slots])
        )

    return result(points, types.intp), emit


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write every lane, from ``position`` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _vector_address(context, builder, array, values, vector), align=1)

    return types.void(array, types.intp, Vector(array.dtype, vector.lanes)), emit


@intrinsic
def store_some(_: Any, array: Any, position: Any, count: Any, vector: Any) -> Any:
    """Write the first ``count`` lanes, from ``position`` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _vector_address(context, builder, array, values, vector, values[2])
        mask = _first_lanes(builder, values[2], vector.lanes)
        name = f"llvm.masked.store.{vector.llvm_suffix}.p0"
        call(builder, name, ir.VoidType(), values[3], address, _INT32(1), mask)

    return types.void(array, types.intp, types.intp, Vector(array.dtype, vector.lanes)), emit
