"""The module that plays `cupy`. To offer another of NumPy's functions, add its name to a table."""

import numpy as np

from . import creation, cuda
from .arrays import ndarray, on_device
from .module import RawModule

__all__ = ["RawModule", "cuda", "ndarray"]

_CREATION = "array asarray asnumpy arange empty zeros ones full empty_like zeros_like full_like"
_FUNCTIONS = """
    ascontiguousarray broadcast_to concatenate copyto stack take where
    abs clip cos floor isfinite isnan maximum minimum sin sqrt
    all any count_nonzero cumsum diff max min searchsorted sum
"""
_WAITING_FUNCTIONS = "bincount flatnonzero nonzero repeat unique"
_TYPES = "dtype bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"


def _define(names, make):
    globals().update({name: make(name) for name in names.split()})


_define(_CREATION, lambda name: getattr(creation, name))
_define(_FUNCTIONS, lambda name: on_device(getattr(np, name)))
_define(_WAITING_FUNCTIONS, lambda name: on_device(getattr(np, name), waits=True))
_define(_TYPES, lambda name: getattr(np, name))


@on_device
def sort(values, axis=-1, kind=None):
    return np.sort(values, axis, kind="stable")


@on_device
def argsort(values, axis=-1, kind=None):
    return np.argsort(values, axis, kind="stable")


def get_default_memory_pool():
    return cuda.MemoryPool()
