"""The gradient of a maximum over windows."""

import numpy as np

from .._types import Array
from .memory import pointer_into
from .parallel import kernel


@kernel
def _find_winners(
    start: int, stop: int, features: Array, members: Array, row_splits: Array, winners: Array
) -> None:
    channels = features.shape[1]
    best = np.empty(channels, features.dtype)
    for window in range(start, stop):
        own = pointer_into(winners, window * channels)
        for position in range(row_splits[window], row_splits[window + 1]):
            row, is_first = members[position], position == row_splits[window]
            values = pointer_into(features, row * channels)
            for channel in range(channels):
                value, rival = values[channel], best[channel]
                wins = is_first | (value > rival) | (value != value) & (rival == rival)
                best[channel], own[channel] = (value, row) if wins else (rival, own[channel])


@kernel
def _collect_wins(
    start: int, stop: int, grad: Array, winners: Array, windows: Array, row_splits: Array, out: Array
) -> None:
    channels, zero = grad.shape[1], grad.dtype.type(0)
    for row in range(start, stop):
        total = pointer_into(out, row * channels)
        for channel in range(channels):
            total[channel] = zero
        for position in range(row_splits[row], row_splits[row + 1]):
            given, own = (
                pointer_into(grad, windows[position] * channels),
                pointer_into(winners, windows[position] * channels),
            )
            for channel in range(channels):
                value = given[channel]
                total[channel] += value if own[channel] == row else zero


def route_maxima(
    grad: Array, features: Array, members: tuple[Array, Array], windows: tuple[Array, Array]
) -> Array:
    """Give each element of ``grad`` to the first member of its window that has the maximum, or a NaN.

    ``members`` lists each window's rows of ``features``, and ``windows`` each row's windows, with row splits.
    """
    winners, out, channels = np.empty(grad.shape, np.int32), np.empty_like(features), grad.shape[1]
    work = len(members[0]) * (2 + channels / 4)
    _find_winners(len(grad), features, *members, winners, cost=1 + work / max(len(grad), 1))
    _collect_wins(len(out), grad, winners, *windows, out, cost=1 + work / max(len(out), 1))
    return out
