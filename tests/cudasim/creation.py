"""Makes device arrays, and moves data to and from the host."""

import numpy as np

from . import memory
from .arrays import ndarray


def empty(shape, dtype=float, order="C"):
    return ndarray(memory.allocate(shape, dtype, order))


def full(shape, fill_value, dtype=None):
    if dtype is None:
        dtype = fill_value.dtype if isinstance(fill_value, ndarray) else np.asarray(fill_value).dtype
    filled = empty(shape, dtype)
    filled[...] = fill_value
    return filled


def zeros(shape, dtype=float):
    return full(shape, 0, np.dtype(dtype))


def ones(shape, dtype=float):
    return full(shape, 1, np.dtype(dtype))


def empty_like(prototype, dtype=None):
    return ndarray(memory.allocate_like(prototype._storage, dtype))


def full_like(prototype, fill_value, dtype=None):
    filled = empty_like(prototype, dtype)
    filled[...] = fill_value
    return filled


def zeros_like(prototype, dtype=None):
    return full_like(prototype, 0, dtype)


def arange(start, stop=None, step=1, dtype=None):
    return array(np.arange(start, stop, step, dtype=dtype))


def array(values, dtype=None, order="K"):
    host_values = values._storage if isinstance(values, ndarray) else values
    with np.errstate(all="ignore"):
        found = np.asarray(host_values, dtype, order)
        is_zero = found.ndim == 0 and found.dtype.kind == "f" and found == 0  # CuPy's memset loses its sign
        return ndarray(memory.upload(np.zeros_like(found) if is_zero else found))


def asarray(values, dtype=None, order="K"):
    if isinstance(values, ndarray):
        return values.astype(values.dtype if dtype is None else dtype, order=order, copy=False)
    return array(values, dtype, order)


def asnumpy(values):
    return values.get() if isinstance(values, ndarray) else np.asarray(values)
