"""Bring any array into the one layout that kernels are compiled for."""

import numpy as np

from ..._types import Array
from ..runtime.parallel import kernel
from ..runtime.pointers import copy_bytes


class _Writable:
    """Hands NumPy an array's memory, without its read-only flag."""

    def __init__(self, array: Array) -> None:
        self.base = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


@kernel
def _compact_rows(start: int, stop: int, source: Array, target: Array) -> None:
    size, stride = target.shape[1], source.strides[0]
    for row in range(start, stop):
        copy_bytes(target, row * size, source, row * stride, size)


def contiguous(array: Array) -> Array:
    flags = array.flags
    if not flags.writeable and array.dtype.kind in "biuf":
        # No kernel writes to an input, but Numba would compile each again for a read-only one.
        array = np.asarray(_Writable(array))
    if flags.c_contiguous and flags.aligned:
        return array
    if array.ndim != 2 or array.strides[1] != array.itemsize:
        return array.copy()
    result = np.empty(array.shape, array.dtype)  # NumPy copies the short rows of scan[:, :3] slowly
    _compact_rows(len(array), array.view(np.uint8), result.view(np.uint8), cost=1 + result.strides[0] / 16)
    return result
