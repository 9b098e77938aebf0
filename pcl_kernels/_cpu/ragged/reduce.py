"""Reduce each segment of rows to one row."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._types import MAX, MEAN, MIN, RUN_LENGTH, Array
from ..runtime.compiler import Compiled, helper
from ..runtime.parallel import kernel
from ..runtime.pointers import prefetch, unsigned
from ..runtime.vectors import convert, load_some, select, splat, store, store_some

WIDE_LANES = 32  # channels reduced at once, where a row has more than eight
# Narrow rows are combined this many per turn of the inner loop. Most voxels then take one turn, which makes
# the branch predictable. With wide rows, or mostly lone ones, the idle work would cost more than that saves.
BATCH, MIN_BATCHED_LENGTH = 3, 1.1
LOOK_AHEAD = 32  # rows between asking for one and reading it
CACHED_BYTES = 8 * 2**20  # values larger than this are prefetched


@helper
def _combine(total: Any, value: Any, operation: int) -> Any:
    if operation == MIN:
        return select((value < total) | (value != value), value, total)
    if operation == MAX:
        return select((value > total) | (value != value), value, total)
    return total + value


class Column(NamedTuple):
    """A vector's worth of the rows' channels, in segment order."""

    values: Array
    order: Array | None
    weights: Array | None
    channel: int
    zero: Any  # a vector of the totals' type


@helper
def row_at(order: Array | None, position: int) -> int:
    return position if order is None else order[unsigned(position)]


@helper
def _weighted(row: Any, weights: Array | None, position: int) -> Any:
    return row if weights is None else row * weights[unsigned(position)]


@helper
def _read(column: Column, position: int) -> Any:
    values, order, weights, channel, zero = column
    channels = values.shape[1]
    start = row_at(order, position) * channels + channel
    return _weighted(convert(load_some(values, start, channels - channel, zero), zero), weights, position)


@helper
def _fold_run(column: Column, first: int, end: int, operation: int, batch: int) -> Any:
    total = _read(column, first) if operation in (MIN, MAX) else column.zero
    end = min(first + RUN_LENGTH, end)
    while True:
        remaining = column.zero + (end - first)
        for offset in range(batch):
            # From the end on, a row changes no total: it is the last row again, or zeros in a sum.
            row = _read(column, min(first + offset, end - 1) if offset else first)
            if offset and operation not in (MIN, MAX):
                row = select(remaining > offset, row, 0)
            total = _combine(total, row, operation)
        first += batch
        if first >= end:
            return total


@helper
def _fold_segment(column: Column, first: int, end: int, operation: int, batch: int) -> Any:
    if first == end:
        return column.zero
    total = _fold_run(column, first, end, operation, batch)
    run = first + RUN_LENGTH
    while run < end:
        total = _combine(total, _fold_run(column, run, end, operation, batch), operation)
        run += RUN_LENGTH
    return total / (end - first) if operation == MEAN else total


@helper
def prefetch_row(values: Array, order: Array | None, position: int, wide: bool) -> None:
    start = row_at(order, position) * values.shape[1]
    prefetch(values, start)
    channel = 0
    while wide and channel + 1 < values.shape[1]:
        channel = min(channel + 64 // values.itemsize, values.shape[1] - 1)
        prefetch(values, start + channel)


@functools.cache
def _reducer(operation: int, lanes: int, batch: int) -> Compiled:
    """A kernel in which these are constants, so that no choice is left in its loops."""
    wide = lanes == WIDE_LANES

    def reduce(
        start: int,
        stop: int,
        values: Array,
        order: Array | None,
        weights: Array | None,
        row_splits: Array,
        accumulator: Any,
        out: Array,
    ) -> None:
        channels, zero = values.shape[1], splat(accumulator.type(0), lanes)
        prefetch_end = row_splits[stop] if values.nbytes > CACHED_BYTES else 0
        for segment in range(start, stop):
            first, end = row_splits[unsigned(segment)], row_splits[unsigned(segment + 1)]
            if first + 2 * LOOK_AHEAD <= prefetch_end:
                for ahead in range(min(end - first, LOOK_AHEAD) if wide else 2 * BATCH):
                    prefetch_row(values, order, first + LOOK_AHEAD + ahead, wide)
            for channel in range(0, channels if wide else 1, lanes):
                total = _fold_segment(
                    Column(values, order, weights, channel, zero), first, end, operation, batch
                )
                position, row = segment * channels + channel, convert(total, out.dtype)
                if position + lanes <= stop * channels:  # a masked store is slow
                    store(out, position, row)  # later rows overwrite the excess
                else:
                    store_some(out, position, channels - channel, row)

    return kernel(reduce)


def segment_reduce(
    values: Array, order: Array | None, row_splits: Array, operation: int, weights: Array | None = None
) -> Array:
    segments = len(row_splits) - 1
    out = np.empty((segments, *values.shape[1:]), values.dtype)
    if out.size:
        channels = out.size // segments
        lanes = 4 if channels <= 4 else 8 if channels <= 8 else WIDE_LANES
        accumulator = np.dtype(np.float64) if operation == MEAN else values.dtype
        arguments = values.reshape(-1, channels), order, weights, row_splits, accumulator, out.reshape(-1)
        length = len(values if order is None else order) / segments
        batch = BATCH if length > MIN_BATCHED_LENGTH and lanes != WIDE_LANES else 1
        _reducer(operation, lanes, batch)(segments, *arguments, cost=(3 + length) * (1 + channels / 8))
    return out


@kernel
def _segment_mode(start: int, stop: int, labels: Array, row_splits: Array, winners: Array) -> None:
    for segment in range(start, stop):
        winner, votes = -1, 0
        run_start = row_splits[segment]
        for position in range(row_splits[segment], row_splits[segment + 1]):
            if labels[unsigned(position)] != labels[unsigned(run_start)]:
                run_start = position
            if position - run_start >= votes:
                winner, votes = run_start, position - run_start + 1
        winners[segment] = winner


def segment_mode(labels: Array, row_splits: Array) -> Array:
    winners = np.empty(len(row_splits) - 1, np.int32)
    _segment_mode(len(winners), labels, row_splits, winners, cost=3 + len(labels) / max(len(winners), 1))
    return winners
