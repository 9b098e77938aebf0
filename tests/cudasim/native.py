"""The ctypes side of include/interface.h and runtime/launch.cpp."""

import ctypes
import functools
from itertools import chain

from . import build

MAX_PARAMETERS = 64


class Parameter(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_char), ("is_pointer", ctypes.c_bool), ("size", ctypes.c_uint))


class Kernel(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("run_thread", ctypes.c_void_p),
        ("allocate_static_shared", ctypes.c_void_p),
        ("parameter_count", ctypes.c_int),
        ("parameters", Parameter * MAX_PARAMETERS),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.POINTER(Kernel)),
        ("arguments", ctypes.POINTER(ctypes.c_char_p)),
        ("arrays", ctypes.POINTER(ctypes.c_size_t)),
        ("array_count", ctypes.c_size_t),
        ("dynamic_shared_bytes", ctypes.c_size_t),
        ("seed", ctypes.c_ulonglong),
        ("grid_shape", ctypes.c_uint * 3),
        ("block_shape", ctypes.c_uint * 3),
    )


class Failure(ctypes.Structure):
    _fields_ = (("message", ctypes.c_char * 256), ("caller", ctypes.c_size_t))


def load_kernels(library_path):
    library = ctypes.CDLL(library_path)
    count = ctypes.c_int.in_dll(library, "cudasim_kernel_count").value
    return {kernel.name.decode(): kernel for kernel in (Kernel * count).in_dll(library, "cudasim_kernels")}


def launch(kernel, grid, block, values, spans, shared_bytes, seed):
    """Run a kernel on the bytes of its arguments. Return a `Failure`, or None."""
    description = Launch(
        kernel=ctypes.pointer(kernel),
        arguments=(ctypes.c_char_p * len(values))(*values),
        arrays=(ctypes.c_size_t * (2 * len(spans)))(*chain.from_iterable(spans)),
        array_count=len(spans),
        dynamic_shared_bytes=shared_bytes,
        seed=seed,
        grid_shape=grid,
        block_shape=block,
    )
    failure = _entry_point()(description)
    return failure.contents if failure else None


@functools.cache
def _entry_point():
    # PyDLL holds the GIL, which keeps two Python threads out of the runtime's global state.
    function = ctypes.PyDLL(build.runtime_library()).cudasim_launch
    function.argtypes = [ctypes.POINTER(Launch)]
    function.restype = ctypes.POINTER(Failure)
    return function
