"""Prefix sums and a stable counting sort."""

import numpy as np

from ..._types import Array
from ..runtime.compiler import jit
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import is_index, unsigned


@jit
def _accumulate(counts: Array, row_splits: Array) -> int:
    row_splits[0] = total = 0
    for segment in range(len(counts)):
        total += counts[segment]
        row_splits[unsigned(segment + 1)] = total
    return total


@serial_kernel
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
    row_splits = np.empty(len(sizes) + 1, np.int64)
    order = np.empty(_accumulate(sizes, row_splits), np.int32)
    _place_rows(len(groups), groups, ranks, row_splits, order, cost=1.5)
    return order, row_splits


def group_rows(groups: Array, num_groups: int) -> tuple[Array, Array]:
    sizes = np.zeros(num_groups, np.int32)
    ranks = np.empty(len(groups), np.int32)
    _rank_rows(len(groups), groups, sizes, ranks, cost=2)
    return place_rows(groups, ranks, sizes)
