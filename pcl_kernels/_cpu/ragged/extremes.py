"""Which row has each segment's minimum or maximum, and the gradient that goes to it."""

import functools
import math

import numpy as np

from ..._types import MAX, Array
from ..runtime.compiler import Compiled
from ..runtime.parallel import kernel
from ..runtime.pointers import is_index, unsigned
from ..runtime.vectors import load_some, select, splat, store_some
from .reduce import CACHED_BYTES, LOOK_AHEAD, prefetch_row, row_at

LANES = 16


@functools.cache
def _finder(finds_maximum: bool) -> Compiled:
    def find(
        start: int, stop: int, values: Array, order: Array | None, row_splits: Array, out: Array
    ) -> None:
        channels, no_rows = values.shape[1], splat(np.int32(-1), LANES)
        prefetch_end = row_splits[stop] if values.nbytes > CACHED_BYTES else 0
        for segment in range(start, stop):
            first, end = row_splits[unsigned(segment)], row_splits[unsigned(segment + 1)]
            for ahead in range(
                first + LOOK_AHEAD, min(min(end, first + LOOK_AHEAD) + LOOK_AHEAD, prefetch_end)
            ):
                prefetch_row(values, order, ahead, True)
            for channel in range(0, channels, LANES):
                best, winners = splat(values.dtype.type(0), LANES), no_rows
                for position in range(first, end):
                    row = row_at(order, position)
                    value = load_some(values, row * channels + channel, channels - channel, LANES)
                    beats = value > best if finds_maximum else value < best
                    wins = beats | ((value != value) & (best == best)) | (winners < 0)
                    best, winners = select(wins, value, best), select(wins, no_rows * 0 + row, winners)
                store_some(out, segment * channels + channel, channels - channel, winners)

    return kernel(find)


def segment_extreme_rows(values: Array, order: Array | None, row_splits: Array, operation: int) -> Array:
    segments, channels = len(row_splits) - 1, math.prod(values.shape[1:])
    out = np.empty((segments, *values.shape[1:]), np.int32)
    if out.size:
        cost = (3 + len(values) / segments) * (1 + channels / 8)
        _finder(operation == MAX)(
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
