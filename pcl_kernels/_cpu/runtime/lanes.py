"""Operations across a vector's lanes: masks as bits, reductions, and packing chosen lanes together."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import Compiled, has_feature, intrinsic
from .pointers import element_address
from .vectors import Vector, call, pick

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_REGISTER = ir.VectorType(_INT32, 8)  # what one AVX2 permutation moves


def _slice(builder: Any, vector: Any, start: int, lanes: int) -> Any:
    numbers = ir.Constant(ir.VectorType(_INT32, lanes), list(range(start, start + lanes)))
    return builder.shuffle_vector(vector, vector, numbers)


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, width = _INT64(0), min(mask.lanes, 8)
        for start in range(0, mask.lanes, width):  # a register at a time: narrowing them into one is slower
            byte = builder.bitcast(_slice(builder, values[0], start, width), ir.IntType(width))
            bits = builder.or_(bits, builder.shl(builder.zext(byte, _INT64), _INT64(start)))
        return bits

    return types.int64(mask), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def low_bits(_: Any, count: Any) -> Any:
    """An integer whose lowest ``count`` bits are set, for up to 63: the mask of so many lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(builder.shl(_INT64(1), values[0]), _INT64(1))

    return types.int64(types.int64), emit


@intrinsic
def without_lowest_bit(_: Any, bits: Any) -> Any:
    """For going through a mask's lanes, with ``trailing_zeros``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.and_(values[0], builder.sub(values[0], _INT64(1)))

    return types.int64(types.int64), emit


@intrinsic
def gather(_: Any, array: Any, positions: Any) -> Any:
    """A vector of the elements at a vector of positions."""
    vector = Vector(array.dtype, positions.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(_INT32, range(vector.lanes)):
            position = builder.zext(builder.extract_element(values[1], lane), _INT64)
            element = builder.load(element_address(context, builder, array, values[0], position))
            result = builder.insert_element(result, element, lane)
        return result

    return vector(array, positions), emit


@intrinsic
def scatter(_: Any, array: Any, positions: Any, vector: Any) -> Any:
    """Write each lane at its position, in order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane in map(_INT32, range(vector.lanes)):
            position = builder.zext(builder.extract_element(values[1], lane), _INT64)
            address = element_address(context, builder, array, values[0], position)
            builder.store(builder.extract_element(values[2], lane), address)

    return types.void(array, positions, Vector(array.dtype, positions.lanes)), emit


def _define_reduction(combine: Callable[..., Any]) -> Compiled:
    def define(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            rest, lanes = values[0], vector.lanes
            while lanes > 1:
                lanes //= 2
                halves = _slice(builder, rest, 0, lanes), _slice(builder, rest, lanes, lanes)
                rest = combine(builder, vector, *halves)
            return builder.extract_element(rest, _INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(define)


# Of a vector that holds no NaN, and whose lanes number a power of two.
smallest = _define_reduction(lambda builder, vector, *halves: pick(builder, "<", vector, *halves))
largest = _define_reduction(lambda builder, vector, *halves: pick(builder, ">", vector, *halves))
integer_sum = _define_reduction(lambda builder, vector, *halves: builder.add(*halves))
float_sum = _define_reduction(lambda builder, vector, *halves: builder.fadd(*halves))  # halves, lane by lane


def _permutations(module: Any, lanes: int) -> Any:
    """A table, by the bits of a register's ``lanes``, of the words that bring those lanes to its front."""
    name, words = f"packing_permutations_{lanes}", _REGISTER.count // lanes
    if name in module.globals:
        return module.globals[name]
    rows = [
        [word for word in range(_REGISTER.count) if bits >> word // words & 1] for bits in range(1 << lanes)
    ]
    registers = [ir.Constant(_REGISTER, row + [0] * (_REGISTER.count - len(row))) for row in rows]
    table = ir.Constant(ir.ArrayType(_REGISTER, len(rows)), registers)
    return cgutils.global_constant(module, name, table, linkage="linkonce_odr")


def _pack_by_register(builder: Any, address: Any, value: Any, bits: Any, vector: Vector) -> None:
    lanes = 256 // vector.dtype.bitwidth
    table = _permutations(builder.module, lanes)
    for start in range(0, vector.lanes, lanes):
        chosen = builder.and_(builder.lshr(bits, _INT64(start)), _INT64((1 << lanes) - 1))
        permutation = builder.load(builder.gep(table, [_INT64(0), chosen]), align=1)
        register = builder.bitcast(_slice(builder, value, start, lanes), _REGISTER)
        packed = call(builder, "llvm.x86.avx2.permd", _REGISTER, register, permutation)
        builder.store(packed, builder.bitcast(address, _REGISTER.as_pointer()), align=1)
        address = builder.gep(address, [builder.ctpop(chosen)])


def _pack_by_lane(builder: Any, address: Any, value: Any, bits: Any, vector: Vector) -> None:
    for lane in range(vector.lanes):
        builder.store(builder.extract_element(value, _INT32(lane)), address)
        address = builder.gep(address, [builder.and_(builder.lshr(bits, _INT64(lane)), _INT64(1))])


@intrinsic
def store_chosen(_: Any, array: Any, position: Any, vector: Any, bits: Any) -> Any:
    """Write the lanes whose ``bits`` are set from ``position`` on, and junk up to a whole vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pack = _pack_by_register if has_feature("avx2") else _pack_by_lane
        address = element_address(context, builder, array, values[0], values[1], vector.lanes)
        pack(builder, address, values[2], values[3], vector)

    return types.void(array, types.intp, Vector(array.dtype, vector.lanes), types.int64), emit
