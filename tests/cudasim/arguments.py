"""Checks a launch's arguments against the kernel's C++ signature, which CuPy never does."""

from typing import NamedTuple

import numpy as np

from . import memory
from .arrays import ndarray
from .cuda import current_device_id

POINTER_BYTES = 8


class Parameter(NamedTuple):
    label: str
    dtype: np.dtype  # of the value or of the element pointed to; void for a struct
    is_pointer: bool

    def mismatch(self, given):
        name = f"a struct of {self.dtype.itemsize} bytes" if self.dtype.kind == "V" else self.dtype.name
        return TypeError(f"{self.label} must be {'an array of ' * self.is_pointer}{name}, not {given}")


def read_signature(kernel):
    return [
        Parameter(
            label=f"argument {position} of {kernel.name.decode()}",
            dtype=np.dtype(f"{parameter.kind.decode()}{parameter.size}"),
            is_pointer=parameter.is_pointer,
        )
        for position, parameter in enumerate(kernel.parameters[: kernel.parameter_count])
    ]


def pack(signature, arguments):
    """Return each argument's bytes, and the address ranges that the kernel may touch."""
    spans = []
    values = [
        (_pack_pointer if parameter.is_pointer else _pack_value)(parameter, argument, spans)
        for parameter, argument in zip(signature, arguments, strict=True)
    ]
    return values, spans


def _pack_pointer(parameter, array, spans):
    if array is None:
        return bytes(POINTER_BYTES)
    if not isinstance(array, ndarray):
        raise parameter.mismatch(_describe(array))
    storage = array._storage
    if parameter.dtype.kind != "V" and storage.dtype != parameter.dtype:
        raise parameter.mismatch(_describe(array))
    if not storage.flags.c_contiguous:
        raise TypeError(f"{parameter.label} is not contiguous, and CuPy would ignore its strides")
    if array._device_id != current_device_id():
        raise ValueError(f"{parameter.label} is on device {array._device_id}, which is not the current one")
    if storage.size == 0:
        return bytes(POINTER_BYTES)
    address = memory.address_of(storage)
    spans.append((address, address + storage.nbytes))
    return address.to_bytes(POINTER_BYTES, "little")


def _pack_value(parameter, argument, spans):
    if not isinstance(argument, int | float | np.generic | np.ndarray):
        raise parameter.mismatch(_describe(argument))
    value = np.asarray(argument)  # Python's scalars become bool, int64 and float64, as in CuPy
    if parameter.dtype.kind == "V":
        matches = value.dtype.kind == "V" and value.size == 1 and value.nbytes == parameter.dtype.itemsize
    else:
        matches = value.dtype == parameter.dtype and not isinstance(argument, np.ndarray)
    if not matches:
        raise parameter.mismatch(f"{_describe(argument)} ({value.nbytes} bytes)")
    if parameter.dtype.kind == "V":
        spans += _spans_pointed_to(value.tobytes())
    return value.tobytes()


def _spans_pointed_to(struct):
    words = np.frombuffer(struct, np.uint64, len(struct) // POINTER_BYTES).tolist()
    return [(word, word + memory.exposed[word].nbytes) for word in words if word in memory.exposed]


def _describe(argument):
    if isinstance(argument, ndarray):
        return f"a device array of {argument.dtype}"
    if isinstance(argument, np.ndarray):
        return f"a NumPy array of {argument.dtype}"
    return type(argument).__name__
