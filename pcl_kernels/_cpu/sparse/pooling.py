"""The gradient of a maximum over windows."""

import numpy as np

from ..._types import Array, Lists
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into


@kernel
def _find_winners(start: int, stop: int, features: Array, members: Lists, winners: Array) -> None:
    (rows, row_splits, pairs), channels = members, features.shape[1]
    best = np.empty(channels, features.dtype)
    for window in range(start, stop):
        own = pointer_into(winners, window * channels)
        for position in range(row_splits[window], row_splits[window + 1]):
            pair, is_first = pairs[position], position == row_splits[window]
            values = pointer_into(features, rows[position] * channels)
            for channel in range(channels):
                value, rival = values[channel], best[channel]
                wins = is_first | (value > rival) | (value != value) & (rival == rival)
                best[channel], own[channel] = (value, pair) if wins else (rival, own[channel])


@kernel
def _collect_wins(start: int, stop: int, grad: Array, winners: Array, windows: Lists, out: Array) -> None:
    (partners, row_splits, pairs), channels, zero = windows, grad.shape[1], grad.dtype.type(0)
    for row in range(start, stop):
        total = pointer_into(out, row * channels)
        for channel in range(channels):
            total[channel] = zero
        for position in range(row_splits[row], row_splits[row + 1]):
            first, pair = partners[position] * channels, pairs[position]
            given, own = pointer_into(grad, first), pointer_into(winners, first)
            for channel in range(channels):
                value = given[channel]
                total[channel] += value if own[channel] == pair else zero


def max_pool_backward(grad: Array, features: Array, members: Lists, windows: Lists) -> Array:
    winners, out, channels = np.empty(grad.shape, np.int32), np.empty_like(features), grad.shape[1]
    work = len(members.pairs) * (2 + channels / 4)
    _find_winners(len(grad), features, members, winners, cost=1 + work / max(len(grad), 1))
    _collect_wins(len(out), grad, winners, windows, out, cost=1 + work / max(len(out), 1))
    return out
