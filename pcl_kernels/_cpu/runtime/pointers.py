"""Pointers, atomics, prefetches and byte copies for kernels, as LLVM IR that compiles for any CPU.

Positions count an array's elements from its start, whatever its shape, and only the checked mode checks them.
A pointer serves wherever an array does, and compiles faster. It keeps nothing alive: take it from an
argument, not a local.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import CHECKED, helper, intrinsic

if CHECKED:
    from . import checked

_BYTE = ir.IntType(8)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_Pointer = checked.BoundedPointer if CHECKED else types.CPointer


def _address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    if isinstance(array_type, types.Array):
        array = context.make_array(array_type)(context, builder, array).data
    elif CHECKED:
        array = checked.address_in(builder, array)
    return builder.gep(array, [position])


def element_address(
    context: Any, builder: Any, array_type: Any, array: Any, position: Any, count: Any = 1
) -> Any:
    """Emit the address of ``count`` elements that are about to be read or written."""
    address = _address(context, builder, array_type, array, position)
    if CHECKED:
        end = builder.gep(address, [_INT64(count) if isinstance(count, int) else count])
        checked.guard(context, builder, array_type, array, address, end)
        if isinstance(count, int) and count > 1:
            checked.count_work(builder)
    return address


@intrinsic
def pointer_into(_: Any, array: Any, position: Any) -> Any:
    """A pointer to an array's element."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values)
        if not CHECKED:
            return address
        return checked.bounded(builder, address, *checked.bounds_of(context, builder, array, values[0]))

    return _Pointer(array.dtype)(array, types.intp), emit


def _limited(builder: Any, address: Any, count: Any) -> Any:
    return checked.bounded(builder, address, address, builder.gep(address, [count])) if CHECKED else address


@intrinsic
def part_of(_: Any, array: Any, position: Any, count: Any) -> Any:
    """A pointer that may reach only ``count`` elements, for one of several buffers in an array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _limited(builder, element_address(context, builder, array, *values), values[2])

    return _Pointer(array.dtype)(array, types.intp, types.intp), emit


@helper
def row_of(array: Any, row: int) -> Any:
    """A pointer that may reach only one row of a matrix."""
    return part_of(array, row * array.shape[1], array.shape[1])


@intrinsic
def words_at(_: Any, address: Any, count: Any) -> Any:
    """A pointer to ``count`` int64s at an address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _limited(builder, builder.inttoptr(values[0], _INT64.as_pointer()), values[1])

    return _Pointer(types.int64)(types.int64, types.intp), emit


@intrinsic
def address_for_c(_: Any, array: Any, position: Any, count: Any) -> Any:
    """The address of ``count`` elements, as an int64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(element_address(context, builder, array, *values), _INT64)

    return types.int64(array, types.intp, types.intp), emit


def _define_atomic(operation: str) -> Any:
    def define(_: Any, pointer: Any, operand: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = element_address(context, builder, pointer, values[0], _INT64(0))
            return builder.atomic_rmw(operation, address, values[1], "seq_cst")

        return pointer.dtype(pointer, pointer.dtype), emit

    return intrinsic(define)


# Atomically change or replace the integer at a pointer. They return what it held before.
fetch_add, fetch_or, fetch_max, exchange = map(_define_atomic, ("add", "or", "max", "xchg"))


@intrinsic
def peek(_: Any, pointer: Any) -> Any:
    """Read an int64 that another thread may be writing."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(
            element_address(context, builder, pointer, values[0], _INT64(0)), "acquire", 8
        )

    return types.int64(pointer), emit


@intrinsic
def replace_if(_: Any, pointer: Any, expected: Any, value: Any) -> Any:
    """Atomically put ``value`` at ``pointer`` if it holds ``expected``, and return whether it did."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = element_address(context, builder, pointer, values[0], _INT64(0))
        return builder.extract_value(builder.cmpxchg(address, *values[1:], "seq_cst"), 1)

    return types.boolean(pointer, pointer.dtype, pointer.dtype), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading ``array``'s element into the cache. Any position is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), _BYTE.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        for_reading, keep_in_all_levels, is_data = _INT32(0), _INT32(3), _INT32(1)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, for_reading, keep_in_all_levels, is_data])

    return types.void(array, types.intp), emit


@intrinsic
def move_bytes(
    _: Any, target: Any, target_position: Any, source: Any, source_position: Any, size: Any
) -> Any:
    """Copy ``size`` bytes between arrays that do not overlap. A constant size becomes register moves."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(array_type: Any, array: Any, position: Any) -> Any:
            itemsize = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
            count = builder.sdiv(builder.add(values[4], _INT64(itemsize - 1)), _INT64(itemsize))
            return element_address(context, builder, array_type, array, position, count)

        to, origin = address(target, *values[:2]), address(source, *values[2:4])
        cgutils.raw_memcpy(builder, to, origin, values[4], 1)

    return types.void(target, types.intp, source, types.intp, types.intp), emit


@helper
def copy_bytes(target: Any, to: int, source: Any, origin: int, size: int) -> None:
    """Copy a row between byte arrays; a short one by two overlapping moves, not by a call to memcpy."""
    if size > 32 or size < 4:
        move_bytes(target, to, source, origin, size)
    elif size >= 16:
        move_bytes(target, to, source, origin, 16)
        move_bytes(target, to + size - 16, source, origin + size - 16, 16)
    elif size >= 8:
        move_bytes(target, to, source, origin, 8)
        move_bytes(target, to + size - 8, source, origin + size - 8, 8)
    else:
        move_bytes(target, to, source, origin, 4)
        move_bytes(target, to + size - 4, source, origin + size - 4, 4)


@helper
def unsigned(index: int) -> Any:
    """An index that Numba does not test for wrapping around from the end."""
    return np.uint64(index)


@helper
def widened(number: int) -> Any:
    """An int32 as an int64, so that the helpers that take it are compiled for one type."""
    return np.int64(number)


@helper
def is_index(index: int, count: int) -> bool:
    """Whether ``0 <= index < count``."""
    return unsigned(index) < unsigned(count)
