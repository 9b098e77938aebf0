"""Reductions of rows of any dtype over segments, in the arithmetic that every reducer shares."""

from typing import Any

import numpy as np

from ..._dispatch import Backend
from ..._types import MAX, MEAN, MIN, SUM, Array

_OPERATIONS = {"mean": MEAN, "sum": SUM, "min": MIN, "max": MAX}
ARITHMETIC = tuple(_OPERATIONS)


def _working_dtype(dtype: np.dtype[Any], reduce: str) -> type[np.generic]:
    """Which of the primitive's four dtypes holds ``dtype``."""
    if dtype.kind == "f":
        return np.float64 if dtype.itemsize == 8 else np.float32
    if reduce == "mean":
        return np.float64
    return np.uint64 if dtype == np.uint64 else np.int64


def widen_half(backend: Backend, array: Array) -> Array:
    """Floats in a dtype that the primitives sum in."""
    return cast(backend, array, np.promote_types(array.dtype, np.float32))


def cast(backend: Backend, array: Array, dtype: np.dtype[Any]) -> Array:
    """The array itself if it has this dtype. A float that is too large becomes inf."""
    if array.dtype == dtype:
        return array
    return (
        backend.kernels.cast_floats(array, dtype)
        if array.dtype.kind == dtype.kind == "f"
        else array.astype(dtype)
    )


def splits_of_table(backend: Backend, table: Array) -> Array:
    """The row splits of a flattened (Q, k) array."""
    return backend.xp.arange(len(table) + 1, dtype=np.int64) * table.shape[1]


def _check_sums_fit(backend: Backend, sums: Array, dtype: np.dtype[Any]) -> None:
    """For the int64 sums of narrower integers, which are exact."""
    lowest, highest, _ = backend.kernels.survey(sums.reshape(-1))
    if lowest < np.iinfo(dtype).min or highest > np.iinfo(dtype).max:
        culprit = highest if highest > np.iinfo(dtype).max else lowest
        raise ValueError(
            f"a sum of values is {culprit}, which their dtype, {dtype}, cannot hold: pass them as int64"
        )


def _check_wide_sums_fit(backend: Backend, values: Array, order: Array | None, row_splits: Array) -> None:
    """For 64-bit integers. Their high and low halves are summed apart, which 2**31 rows cannot overflow."""
    kernels, dtype = backend.kernels, values.dtype
    lowest, highest, _ = kernels.survey(values.reshape(-1).view(np.int64))
    rows = len(values if order is None else order)
    if max(-lowest, highest) * rows < 2**63 and (lowest >= 0 or dtype.kind == "i"):
        return
    high, low = (
        kernels.segment_reduce(half.astype(np.int64), order, row_splits, SUM)
        for half in (values >> 32, values & 2**32 - 1)
    )
    lowest, highest, _ = kernels.survey((high + (low >> 32)).reshape(-1))
    if lowest < np.iinfo(dtype).min >> 32 or highest > np.iinfo(dtype).max >> 32:
        culprit = float(max(lowest, highest, key=abs) << 32)
        raise ValueError(
            f"a sum of values is about {culprit:.3g}, which their dtype, {dtype}, cannot hold: subtract an "
            "offset from them, or pass them as float64"
        )


def reduce_rows(
    backend: Backend, values: Array, order: Array | None, row_splits: Array, reduce: str
) -> Array:
    """The mean, sum, min or max of each segment of ``values[order]``, or of ``values``."""
    dtype = values.dtype
    widened = cast(backend, values, np.dtype(_working_dtype(dtype, reduce)))
    result = backend.kernels.segment_reduce(widened, order, row_splits, _OPERATIONS[reduce])
    if reduce == "sum" and dtype in (np.int64, np.uint64) and values.size and result.size:
        _check_wide_sums_fit(backend, values, order, row_splits)
    if (
        result.dtype == dtype
        or (dtype.kind != "f" and reduce == "mean")
        or (dtype.kind == "b" and reduce == "sum")
    ):
        return result
    if dtype.kind != "f" and reduce == "sum" and result.size:
        _check_sums_fit(backend, result, dtype)
    return cast(backend, result, dtype)


def extreme_rows(
    backend: Backend, values: Array, order: Array | None, row_splits: Array, reduce: str
) -> Array:
    """The int32 row that has each segment's "min" or "max", in each channel."""
    widened = cast(backend, values, np.dtype(_working_dtype(values.dtype, reduce)))
    return backend.kernels.segment_extreme_rows(widened, order, row_splits, _OPERATIONS[reduce])


def take_rows(backend: Backend, values: Array, rows: Array, fill: Any = 0) -> Array:
    rows = rows.astype(np.int32, copy=False)
    return backend.kernels.gather_rows(values, rows, np.full(values.shape[1:], fill, values.dtype))
