"""Whole-array passes that come before an operator's real work."""

from typing import Any

import cupy
import numpy as np

from ..._types import Array, HostArray, Survey
from ..launch import BLOCK, REALS, Source, dtypes

MAX_THREADS = 1024 * BLOCK  # fills a large GPU; more would only add atomics
SIGN_BIT = np.uint64(1 << 63)

_source = Source("ragged/arrays.cu")
_survey = _source.template("survey", dtypes("int32", "int64"))
_finite_extent = _source.template("finite_extent", REALS)


def free_memory() -> int:
    return int(cupy.cuda.Device().mem_info[0] + cupy.get_default_memory_pool().free_bytes())


def all_ones(shape: int | tuple[int, ...], dtype: type[np.integer]) -> Array:
    """Integers with every bit set, by a memset."""
    array = cupy.empty(shape, dtype)
    array.data.memset_async(0xFF, array.nbytes)
    return array


def cast_floats(array: Array, dtype: np.dtype[Any]) -> Array:
    return array.astype(dtype)


def contiguous(array: Array) -> Array:
    return array if array.flags.c_contiguous else array.copy()


def survey(values: Array) -> Survey:
    result = cupy.zeros(3, np.uint64)
    _survey[values.dtype](min(len(values), MAX_THREADS), values, len(values), result)
    inverted_lowest, highest, descents = result.get().tolist()
    return Survey(2**63 - 1 - inverted_lowest, highest - 2**63, descents == 0)


def finite_extent(points: Array) -> HostArray:
    result = cupy.zeros((2, 3), np.uint64)
    _finite_extent[points.dtype](min(len(points), MAX_THREADS), points, *points.shape, result)
    ranks = result.get()
    if not ranks[1, 0]:
        return np.array([[np.inf] * 3, [-np.inf] * 3], points.dtype)
    ranks[0] = ~ranks[0]
    return np.where(ranks & SIGN_BIT, ranks ^ SIGN_BIT, ~ranks).view(np.float64).astype(points.dtype)
