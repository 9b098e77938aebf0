"""Sort rows into segments, and reduce each segment to one row."""

from typing import Any, NamedTuple

import numpy as np

from .._types import MAX, MEAN, MIN, RUN_LENGTH, SUM, Array
from .compiler import helper, jit
from .memory import is_index, unsigned
from .parallel import kernel
from .simd import convert, load_some, select, splat, store_some

LANES = 8  # channels reduced at once
BATCH = 4  # rows combined per turn of the inner loop; divides RUN_LENGTH
TILE = 16  # segments whose rows stay in the cache while their channels take turns


@jit
def _accumulate(counts: Array, row_splits: Array) -> None:
    row_splits[0] = total = 0
    for segment in range(len(counts)):
        total += counts[segment]
        row_splits[unsigned(segment + 1)] = total


def running_total(counts: Array) -> Array:
    """The int64 row splits of segments that have these lengths."""
    row_splits = np.empty(len(counts) + 1, np.int64)
    _accumulate(counts, row_splits)
    return row_splits


@kernel
def _rank_rows(start: int, stop: int, groups: Array, sizes: Array, ranks: Array) -> None:
    for row in range(start, stop):
        group = groups[unsigned(row)]
        if is_index(group, len(sizes)):
            ranks[unsigned(row)] = sizes[unsigned(group)]
            sizes[unsigned(group)] += 1


@kernel
def _place_rows(start: int, stop: int, groups: Array, ranks: Array, row_splits: Array, order: Array) -> None:
    for row in range(start, stop):
        group = groups[unsigned(row)]
        if is_index(group, len(row_splits) - 1):
            position = row_splits[unsigned(group)] + ranks[unsigned(row)]
            if position < row_splits[unsigned(group + 1)]:
                order[unsigned(position)] = row


def place_rows(groups: Array, ranks: Array, sizes: Array) -> tuple[Array, Array]:
    """``group_rows``, given each row's rank in its group. A group keeps its first ``sizes[group]`` rows."""
    row_splits = running_total(sizes)
    order = np.empty(row_splits[-1], np.int32)
    _place_rows(len(groups), groups, ranks, row_splits, order, cost=1.5)
    return order, row_splits


def group_rows(groups: Array, num_groups: int) -> tuple[Array, Array]:
    """A stable sort of rows by their int32 group: the int32 ``order``, and the groups' ``row_splits``.

    Rows whose group is out of range are left out. ``order`` may run on past ``row_splits[-1]``.
    """
    sizes = np.zeros(num_groups, np.int32)
    ranks = np.empty(len(groups), np.int32)
    _rank_rows.in_order(len(groups), groups, sizes, ranks, cost=2)
    return place_rows(groups, ranks, sizes)


@helper
def _combine(total: Any, value: Any, operation: int) -> Any:
    if operation == MIN:
        return select((value < total) | (value != value), value, total)
    if operation == MAX:
        return select((value > total) | (value != value), value, total)
    return total + value


class Column(NamedTuple):
    """Up to LANES channels of the rows, in segment order."""

    values: Array
    order: Array | None
    channel: int
    accumulator: Any  # the dtype of the totals


@helper
def _row_at(order: Array | None, position: int) -> int:
    return position if order is None else order[unsigned(position)]


@helper
def _read(column: Column, position: int, end: int, operation: int) -> Any:
    """The row at ``position``. From ``end`` on, one that changes no total: zeros, or the last row again."""
    values, order, channel, accumulator = column
    channels = values.shape[1]
    count = channels - channel
    if operation != MIN and operation != MAX:
        count &= (position - end) >> 63
    row = _row_at(order, min(position, end - 1))
    return convert(load_some(values, row * channels + channel, count, LANES), accumulator)


@helper
def _fold_run(column: Column, first: int, end: int, operation: int) -> Any:
    """Rows go in batches, so that most voxels take one turn of the loop and its branch is predictable."""
    total = splat(column.accumulator.type(0), LANES)
    if operation in (MIN, MAX):
        total = _read(column, first, end, operation)
    end = min(first + RUN_LENGTH, end)
    while True:
        for offset in range(BATCH):
            total = _combine(total, _read(column, first + offset, end, operation), operation)
        first += BATCH
        if first >= end:
            return total


@helper
def _fold_segment(column: Column, first: int, end: int, operation: int) -> Any:
    if first == end:
        return splat(column.accumulator.type(0), LANES)
    total = _fold_run(column, first, end, operation)
    run = first + RUN_LENGTH
    while run < end:
        total = _combine(total, _fold_run(column, run, end, operation), operation)
        run += RUN_LENGTH
    return total / (end - first) if operation == MEAN else total


@helper
def _reduce_range(start: int, stop: int, rows: Any, row_splits: Array, operation: int, out: Array) -> None:
    values, order, accumulator = rows
    channels = values.shape[1]
    for tile in range(start, stop, TILE):
        for channel in range(0, channels, LANES):
            column = Column(values, order, channel, accumulator)
            for segment in range(tile, min(tile + TILE, stop)):
                first, end = row_splits[unsigned(segment)], row_splits[unsigned(segment + 1)]
                total = convert(_fold_segment(column, first, end, operation), out.dtype)
                store_some(out, segment * channels + channel, channels - channel, total)


@kernel
def _reduce_segments(start: int, stop: int, rows: Any, row_splits: Array, operation: int, out: Array) -> None:
    # Each call is inlined with its operation as a constant, which takes the choice out of the loops.
    if operation == SUM:
        _reduce_range(start, stop, rows, row_splits, SUM, out)
    elif operation == MEAN:
        _reduce_range(start, stop, rows, row_splits, MEAN, out)
    elif operation == MIN:
        _reduce_range(start, stop, rows, row_splits, MIN, out)
    else:
        _reduce_range(start, stop, rows, row_splits, MAX, out)


def reduce_segments(values: Array, order: Array | None, row_splits: Array, operation: int) -> Array:
    """Reduce each segment of ``values[order]``, or of ``values``, to one row; an empty one gives 0.

    ``values`` is float32, float64, int64 or uint64, and a float for a mean, which is summed in float64.
    """
    segments = len(row_splits) - 1
    out = np.empty((segments, *values.shape[1:]), values.dtype)
    if out.size:
        channels = out.size // segments
        accumulator = np.dtype(np.float64) if operation == MEAN else values.dtype
        arguments = (values.reshape(-1, channels), order, accumulator), row_splits, operation, out.reshape(-1)
        _reduce_segments(segments, *arguments, cost=(3 + len(values) / segments) * (1 + channels / LANES))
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
    """Where each segment's first longest run of equal int64 ``labels`` starts, or -1. Segments are sorted."""
    winners = np.empty(len(row_splits) - 1, np.int32)
    _segment_mode(len(winners), labels, row_splits, winners, cost=3 + len(labels) / max(len(winners), 1))
    return winners
