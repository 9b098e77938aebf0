"""Reductions of rows of any dtype over segments, which ``segment_reduce`` and the voxel functions share."""

import math
from typing import Any

import numpy as np

from ..._dispatch import Backend
from ..._types import MAX, MEAN, MIN, SUM, Array

_OPERATIONS = {"mean": MEAN, "sum": SUM, "min": MIN, "max": MAX}
ARITHMETIC = tuple(_OPERATIONS)
REDUCTIONS = (*ARITHMETIC, "first", "mode")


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


def _as_labels(xp: Any, column: Array) -> Array:
    """Int64 that sort and compare as ``column`` does, with NaN as one label above all others."""
    if column.dtype == np.uint64:
        return column.view(np.int64) ^ np.int64(-(2**63))
    if column.dtype.kind != "f":
        return column.astype(np.int64, copy=False)
    bits = column.view(f"i{column.itemsize}").astype(np.int64)
    magnitude = bits & (2 ** (8 * column.itemsize - 1) - 1)
    return xp.where(column != column, np.int64(2**63 - 1), xp.where(bits < 0, -magnitude, magnitude))


def majority(backend: Backend, values: Array, groups: Array, num_groups: int, empty: int = 0) -> Array:
    """Each group's commonest value in each channel: the smallest on a tie, and `empty` if it has none."""
    xp, kernels = backend.xp, backend.kernels
    channels = math.prod(values.shape[1:])
    result = xp.empty((num_groups, *values.shape[1:]), values.dtype)

    def pick(rows: Array, indices: Array, fill: int = 0) -> Array:
        return kernels.gather_rows(rows, indices, np.array(fill, rows.dtype))

    for channel in range(channels):
        column = kernels.contiguous(values.reshape(-1, channels)[:, channel])
        labels = _as_labels(xp, column)
        # Two stable sorts leave each group's labels in order, so that votes for one label form a run.
        by_label = xp.argsort(labels, kind="stable").astype(np.int32)
        by_group, row_splits = kernels.group_rows(pick(groups, by_label), num_groups)
        order = pick(by_label, by_group)
        winners = kernels.segment_mode(pick(labels, order), row_splits)
        result.reshape(-1, channels)[:, channel] = pick(pick(column, order), winners, empty)
    return result
