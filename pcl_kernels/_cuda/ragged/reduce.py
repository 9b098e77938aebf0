"""Reduce each segment of rows to one row."""

import math

import cupy
import numpy as np

from ..._types import MEAN, RUN_LENGTH, Array
from ..launch import REALS, Source, dtypes
from .arrays import all_ones
from .rows import segment_ids

_VALUES_AND_TOTALS = [
    *(dtypes(name, name) for name in ("float32", "float64", "int64", "uint64")),
    dtypes("float32", "float64"),
]

_source = Source("ragged/reduce.cu")
_fold_full_runs = _source.template("fold_full_runs", _VALUES_AND_TOTALS)
_segment_reduce = _source.template("segment_reduce", _VALUES_AND_TOTALS)
_bid_for_mode = _source.kernel("bid_for_mode")
_bid_for_extreme = _source.template("bid_for_extreme", dtypes("float32", "float64", "int64", "uint64"))
_route_to_winners = _source.template("route_to_winners", REALS)


def segment_reduce(
    values: Array, order: Array | None, row_splits: Array, operation: int, weights: Array | None = None
) -> Array:
    segments = len(row_splits) - 1
    out = cupy.empty((segments, *values.shape[1:]), values.dtype)
    if out.size:
        channels = out.size // segments
        run_totals = cupy.empty(
            len(values if order is None else order) // RUN_LENGTH * channels,
            np.float64 if operation == MEAN else values.dtype,
        )
        arguments = values, order, weights, row_splits, segments, channels, operation, run_totals
        _fold_full_runs[values.dtype, run_totals.dtype](run_totals.size, *arguments)
        _segment_reduce[values.dtype, run_totals.dtype](out.size, *arguments, out)
    return out


def segment_mode(labels: Array, row_splits: Array) -> Array:
    best_bids = cupy.zeros(len(row_splits) - 1, np.uint64)
    _bid_for_mode(len(labels), labels, row_splits, len(best_bids), best_bids)
    return ~best_bids.astype(np.int32)


def segment_extreme_rows(values: Array, order: Array | None, row_splits: Array, operation: int) -> Array:
    extremes, channels = segment_reduce(values, order, row_splits, operation), math.prod(values.shape[1:])
    winners = all_ones(extremes.shape, np.int32)
    if winners.size:
        owners = segment_ids(row_splits, len(values))
        _bid_for_extreme[values.dtype](
            values.size, values, order, owners, row_splits[-1:], channels, extremes, winners
        )
    return winners


def route_to_winners(grad: Array, winners: Array, groups: Array) -> Array:
    out = cupy.empty((len(groups), *grad.shape[1:]), grad.dtype)
    channels = math.prod(grad.shape[1:])
    _route_to_winners[grad.dtype](out.size, grad, winners, len(grad), groups, len(groups), channels, out)
    return out
