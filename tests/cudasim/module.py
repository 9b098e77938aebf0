"""Stands in for `cupy.RawModule` and its kernels."""

import functools
import math

from . import arguments, build, native
from .state import counters, settings

MAX_GRID_SHAPE = (2**31 - 1, 65535, 65535)
MAX_BLOCK_SHAPE = (1024, 1024, 64)
MAX_BLOCK_THREADS = 1024
DEFAULT_SHARED_BYTES = 48 * 1024
MAX_SHARED_BYTES = 227 * 1024  # the size of `dynamic_shared` in runtime/memory.cpp


class KernelError(RuntimeError):
    """A kernel did something that is wrong or undefined on a GPU."""


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=None):
        if not isinstance(options, tuple):
            raise TypeError(f"options must be a tuple, not {type(options).__name__}")
        self._inputs = (code, options, tuple(name_expressions or ()))

    def get_function(self, name):
        library, kernels = _load(*self._inputs)
        if name not in kernels:
            raise ValueError(f'{name} is neither an extern "C" kernel nor one of the name expressions')
        return RawKernel(name, kernels[name], library)


class RawKernel:
    def __init__(self, name, kernel, library):
        self.name = name
        self.max_dynamic_shared_size_bytes = DEFAULT_SHARED_BYTES
        self._kernel = kernel
        self._library = library
        self._signature = arguments.read_signature(kernel)

    def __call__(self, grid, block, args, shared_mem=0):
        grid = _three_dimensional("grid", grid, MAX_GRID_SHAPE)
        block = _three_dimensional("block", block, MAX_BLOCK_SHAPE)
        if math.prod(block) > MAX_BLOCK_THREADS:
            raise ValueError(f"block {block} has more than {MAX_BLOCK_THREADS} threads")
        if not 0 <= shared_mem <= min(self.max_dynamic_shared_size_bytes, MAX_SHARED_BYTES):
            raise ValueError(f"{self.name} may not use {shared_mem} bytes of dynamic shared memory")
        if len(args) != len(self._signature):
            raise TypeError(f"{self.name} takes {len(self._signature)} arguments, not {len(args)}")
        values, spans = arguments.pack(self._signature, args)

        counters.launches += 1
        failure = native.launch(self._kernel, grid, block, values, spans, shared_mem, settings.seed)
        if failure is not None:
            message, caller = failure.message.decode(), failure.caller
            place = ", called from ".join(build.source_lines(self._library, caller))
            raise KernelError(f"{place}: {self.name}: {message}")


@functools.cache
def _load(code, options, name_expressions):
    library = build.kernel_library(code, options, name_expressions)
    return library, native.load_kernels(library)


def _three_dimensional(name, shape, limits):
    if not isinstance(shape, tuple) or not 1 <= len(shape) <= 3:
        raise TypeError(f"{name} must be a tuple of one to three integers, not {shape!r}")
    if min(shape) < 1:
        raise ValueError(f"zero-size launch: {name} is {shape}, and CuPy would run it as size 1")
    if any(size > limit for size, limit in zip(shape, limits, strict=False)):
        raise ValueError(f"{name} {shape} exceeds {limits}")
    return (*shape, 1, 1)[:3]
