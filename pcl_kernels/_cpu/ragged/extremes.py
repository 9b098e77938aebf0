"""Which row has each segment's minimum or maximum, and the gradient that goes to it."""

import functools
import math

import numpy as np

from ..._types import MAX, Array
from ..runtime.compiler import Compiled
from ..runtime.parallel import kernel
from ..runtime.pointers import is_index, prefetch, unsigned
from ..runtime.vectors import load_some, select, splat, store_some
from .reduce import CACHED_BYTES, LOOK_AHEAD, WIDE_LANES, prefetch_row, row_at

LANES = 16
ROWS_AHEAD = 12  # between asking for a group's gradient and reading it


@functools.cache
def _finder(finds_maximum: bool, lanes: int) -> Compiled:
    def find(
        start: int, stop: int, values: Array, order: Array | None, row_splits: Array, out: Array
    ) -> None:
        channels, zero = values.shape[1], splat(values.dtype.type(0), lanes)
        prefetch_end = row_splits[stop] if values.nbytes > CACHED_BYTES else 0
        for segment in range(start, stop):
            first, end = row_splits[unsigned(segment)], row_splits[unsigned(segment + 1)]
            for channel in range(0, channels, lanes):
                count, row = (channels - channel) * (first < end), row_at(order, first) if first < end else -1
                best = load_some(values, max(row, 0) * channels + channel, count, zero)
                winners = splat(np.int32(row), lanes)
                for position in range(first, end):
                    if channel == 0 and position + LOOK_AHEAD < prefetch_end:
                        prefetch_row(values, order, position + LOOK_AHEAD, True)
                    row = row_at(order, position)
                    value = load_some(values, row * channels + channel, count, zero)
                    stays = (value <= best if finds_maximum else value >= best) | (best != best)
                    best, winners = select(stays, best, value), select(stays, winners, np.int32(row))
                store_some(out, segment * channels + channel, channels - channel, winners)

    return kernel(find)


def segment_extreme_rows(values: Array, order: Array | None, row_splits: Array, operation: int) -> Array:
    segments, channels = len(row_splits) - 1, math.prod(values.shape[1:])
    out = np.empty((segments, *values.shape[1:]), np.int32)
    if out.size:
        cost = (3 + len(values) / segments) * (1 + channels / 8)
        _finder(operation == MAX, LANES if channels <= LANES else WIDE_LANES)(
            segments, values.reshape(-1, channels), order, row_splits, out.reshape(-1), cost=cost
        )
    return out


@kernel
def _route(start: int, stop: int, grad: Array, winners: Array, groups: Array, out: Array) -> None:
    channels = out.shape[1]
    for row in range(start, stop):
        group = groups[unsigned(row)]
        count = channels * is_index(group, len(grad))  # loads of nothing give zeros
        source = group * count
        if row + ROWS_AHEAD < stop:
            later = groups[unsigned(row + ROWS_AHEAD)] * channels
            for channel in range(0, channels, LANES):
                prefetch(winners, later + channel)
                prefetch(grad, later + channel)
                prefetch(out, (row + ROWS_AHEAD) * channels + channel)
        for channel in range(0, channels, LANES):
            wins = load_some(winners, source + channel, count - channel, LANES) == row
            routed = select(wins, load_some(grad, source + channel, count - channel, LANES), 0)
            store_some(out, row * channels + channel, channels - channel, routed)


def route_to_winners(grad: Array, winners: Array, groups: Array) -> Array:
    shape, channels = (len(groups), *grad.shape[1:]), math.prod(grad.shape[1:])
    if not grad.size:
        return np.zeros(shape, grad.dtype)
    out = np.empty((len(groups), channels), grad.dtype)
    _route(len(groups), grad.reshape(-1, channels), winners.reshape(-1), groups, out, cost=2 + channels / 4)
    return out.reshape(shape)
