"""Casts between float16 and float32, which NumPy does one number at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..._types import Array
from ..runtime.compiler import has_feature, intrinsic
from ..runtime.parallel import kernel
from ..runtime.pointers import unsigned

_IN_HARDWARE = has_feature("f16c") or has_feature("fp-armv8")


@intrinsic
def _recast(_: Any, number: Any) -> Any:
    """A float32 as the bits of a float16, or the reverse."""
    if number == types.float32:
        return types.uint16(number), lambda context, builder, signature, values: builder.bitcast(
            builder.fptrunc(values[0], ir.HalfType()), ir.IntType(16)
        )
    return types.float32(number), lambda context, builder, signature, values: builder.fpext(
        builder.bitcast(values[0], ir.HalfType()), ir.FloatType()
    )


@kernel
def _recast_all(start: int, stop: int, source: Array, target: Array) -> None:
    for index in range(unsigned(start), unsigned(stop)):
        target[index] = _recast(source[index])


def _as_kernels_see(array: Array) -> Array:
    return array.reshape(-1).view(np.uint16 if array.itemsize == 2 else np.float32)


@np.errstate(over="ignore")
def cast_floats(array: Array, dtype: np.dtype[Any]) -> Array:
    if not (_IN_HARDWARE and array.itemsize + dtype.itemsize == 6 and array.flags.c_contiguous):
        return array.astype(dtype)
    out = np.empty(array.shape, dtype)
    _recast_all(array.size, _as_kernels_see(array), _as_kernels_see(out), cost=0.2)
    return out
