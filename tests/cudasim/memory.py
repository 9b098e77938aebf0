"""Device memory, held in NumPy arrays."""

import ctypes
import math
import operator
import weakref

import numpy as np

ALIGNMENT = 256  # as cudaMalloc
GAP = 256  # unused bytes on both sides, so that an overrun does not land in another array
POISON = 0xCD  # a large negative number in every signed and floating type

# The arrays whose `data.ptr` was taken, by address. A kernel may reach them through a pointer in a struct.
exposed = weakref.WeakValueDictionary()


def address_of(storage):
    return storage.__array_interface__["data"][0]


def allocate(shape, dtype, order="C"):
    """Return aligned storage, filled with poison."""
    shape = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufcV":
        raise ValueError(f"Unsupported dtype {dtype}")
    padded = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT + 2 * GAP, np.uint8)
    padded.fill(POISON)
    return np.ndarray(shape, dtype, padded, GAP + -address_of(padded) % ALIGNMENT, order=order)


def allocate_like(values, dtype=None):
    """Keeps Fortran order, as CuPy does, so that a missing `ascontiguousarray` shows."""
    return allocate(values.shape, values.dtype if dtype is None else dtype, "F" if values.flags.fnc else "C")


def upload(values):
    storage = allocate_like(values)
    storage[...] = values
    return storage


class MemoryPointer:
    mem = None

    def __init__(self, storage):
        self._storage = storage

    @property
    def ptr(self):
        if self._storage.size == 0:
            return 0
        address = address_of(self._storage)
        if address not in exposed or exposed[address].nbytes < self._storage.nbytes:
            exposed[address] = self._storage
        return address

    def memset_async(self, value, size):
        ctypes.memset(self.ptr, value, size)
