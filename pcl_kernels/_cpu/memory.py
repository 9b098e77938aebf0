"""Pointers, atomics, prefetches and byte copies for kernels, as LLVM IR that compiles for any CPU.

Positions count an array's elements from its start, whatever its shape, and are not checked. A pointer serves
wherever an array does, and compiles faster. It keeps nothing alive: take it from an argument, not a local.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import helper, intrinsic

_BYTE = ir.IntType(8)
_INT32 = ir.IntType(32)


def element_address(context: Any, builder: Any, array_type: Any, array: Any, position: Any) -> Any:
    """Emit the address of an array's element."""
    if isinstance(array_type, types.CPointer):
        return builder.gep(array, [position])
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [position])


@intrinsic
def pointer_into(_: Any, array: Any, position: Any) -> Any:
    """A pointer to an array's element."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return element_address(context, builder, array, *values)

    return types.CPointer(array.dtype)(array, types.intp), emit


@intrinsic
def fetch_add(_: Any, pointer: Any, amount: Any) -> Any:
    """Atomically add ``amount`` to the integer at ``pointer``, and return what it held before."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", values[0], values[1], "monotonic")

    return pointer.dtype(pointer, pointer.dtype), emit


@intrinsic
def replace_if(_: Any, pointer: Any, expected: Any, value: Any) -> Any:
    """Atomically put ``value`` at ``pointer`` if it holds ``expected``, and return whether it did."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*values, "seq_cst"), 1)

    return types.boolean(pointer, pointer.dtype, pointer.dtype), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading ``array``'s element into the cache. Any position is harmless."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(element_address(context, builder, array, *values), _BYTE.as_pointer())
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
        to = element_address(context, builder, target, values[0], values[1])
        origin = element_address(context, builder, source, values[2], values[3])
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
