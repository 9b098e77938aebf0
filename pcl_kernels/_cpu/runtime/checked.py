"""The checked mode, which ``PCL_KERNELS_CHECKED=1`` turns on. Without that, this module is never imported.

A pointer carries the bounds of the array that it came from, and any load, store, atomic or byte copy outside
them raises ``IndexError``, as an array's own indices then do. Fresh memory is filled with ``poison``, so that
a result which depends on it is wrong every time, and not just when the heap is unkind.
"""

import ctypes
import operator
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model
from numba.np import arrayobj

_INT64 = ir.IntType(64)

poison = ctypes.c_uint8(0xA5)  # no one byte shows every fault, so the tests vary its value
work = ctypes.c_int64(0)  # unless it is 0, each vector load or store adds 1. Count on one thread
llvmlite.binding.add_symbol("pcl_kernels_poison", ctypes.addressof(poison))
llvmlite.binding.add_symbol("pcl_kernels_work", ctypes.addressof(work))


class BoundedPointer(types.CPointer):
    """The Numba type of an address, with the first and the end of those that it may reach."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"bounded({dtype}*)"


@register_model(BoundedPointer)
class _BoundedPointerModel(models.StructModel):
    def __init__(self, manager: Any, pointer: BoundedPointer) -> None:
        fields = [("address", types.CPointer(pointer.dtype)), ("first", types.int64), ("end", types.int64)]
        super().__init__(manager, pointer, fields)


def _as_number(builder: Any, address: Any) -> Any:
    return address if address.type == _INT64 else builder.ptrtoint(address, _INT64)


def bounded(builder: Any, address: Any, first: Any, end: Any) -> Any:
    """Emit a bounded pointer."""
    return cgutils.make_anonymous_struct(
        builder, [address, _as_number(builder, first), _as_number(builder, end)]
    )


def address_in(builder: Any, pointer: Any) -> Any:
    """Emit a bounded pointer's own address."""
    return builder.extract_value(pointer, 0)


def bounds_of(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, Any]:
    """Emit the first and end addresses of an array, or of a bounded pointer."""
    if isinstance(kind, BoundedPointer):
        return builder.extract_value(value, 1), builder.extract_value(value, 2)
    array = context.make_array(kind)(context, builder, value)
    first = _as_number(builder, array.data)
    if kind.layout in "CF":
        return first, builder.add(first, builder.mul(array.nitems, array.itemsize))
    shape, strides = (cgutils.unpack_tuple(builder, field) for field in (array.shape, array.strides))
    return arrayobj.get_array_memory_extents(context, builder, kind, array, shape, strides, array.data)


def guard(context: Any, builder: Any, kind: Any, value: Any, first: Any, end: Any) -> None:
    """Emit the check that a range of addresses is empty, or within an array or a pointer's bounds."""
    lowest, highest = bounds_of(context, builder, kind, value)
    first, end = _as_number(builder, first), _as_number(builder, end)
    outside = builder.or_(builder.icmp_signed("<", first, lowest), builder.icmp_signed(">", end, highest))
    wrong = builder.select(
        builder.icmp_signed("<", first, end), outside, builder.icmp_signed(">", first, end)
    )
    with builder.if_then(wrong, likely=False):
        place = f"{context.fndesc.modname}.{context.fndesc.qualname}"
        context.call_conv.return_user_exc(
            builder, IndexError, (f"{place} goes outside its {kind.dtype} array",)
        )


def _guarded_element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address = builder.gep(address_in(builder, values[0]), [values[1]])
    guard(context, builder, signature.args[0], values[0], address, builder.gep(address, [_INT64(1)]))
    return address


@lower_builtin(operator.getitem, BoundedPointer, types.Integer)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_guarded_element(context, builder, signature, values))


@lower_builtin(operator.setitem, BoundedPointer, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> None:
    builder.store(values[2], _guarded_element(context, builder, signature, values))


def _symbol(builder: Any, name: str, kind: Any) -> Any:
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, kind, name)


def count_work(builder: Any) -> None:
    """Emit the counting of one access."""
    counter = _symbol(builder, "pcl_kernels_work", _INT64)
    count = builder.load(counter)
    with builder.if_then(cgutils.is_not_null(builder, count), likely=False):
        builder.store(builder.add(count, _INT64(1)), counter)


def spoil(builder: Any, address: Any, size: Any) -> None:
    """Emit the filling of ``size`` bytes with the poison."""
    cgutils.memset(
        builder, address, size, builder.load(_symbol(builder, "pcl_kernels_poison", ir.IntType(8)))
    )


_allocate = arrayobj._empty_nd_impl


def _allocate_poisoned(context: Any, builder: Any, array_type: Any, shape: Any) -> Any:
    array = _allocate(context, builder, array_type, shape)
    spoil(builder, array.data, builder.mul(array.nitems, array.itemsize))
    return array


arrayobj._empty_nd_impl = _allocate_poisoned  # behind every array that a kernel makes
