"""Prefix sums and stable sorts."""

import numpy as np

from ..._types import Array
from ..runtime.compiler import jit
from ..runtime.lanes import low_bits
from ..runtime.numpy_api import SORT_INT64
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import is_index, unsigned
from .buckets import SORT_COST, deal_keys, most_for_one_thread, sort_range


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


@kernel
def _pack(start: int, stop: int, keys: Array, lowest: int, row_bits: int, packed: Array) -> None:
    """With its row in its low bits a key is distinct, and a plain sort is several times quicker."""
    for row in range(start, stop):
        packed[unsigned(row)] = keys[unsigned(row)] - lowest << row_bits | row


@kernel
def _sort_buckets(
    start: int, stop: int, bounds: Array, packed: Array, row_bits: int, sorter: int, order: Array
) -> None:
    for bucket in range(start, stop):
        sort_range(sorter, packed, bounds[bucket], bounds[bucket + 1])
        for place in range(unsigned(bounds[bucket]), unsigned(bounds[bucket + 1])):
            order[place] = packed[place] & low_bits(row_bits)


def order_by(keys: Array, lowest: int) -> Array:
    count, row_bits = len(keys), (len(keys) - 1).bit_length()
    packed, order, bounds = np.empty(count, np.int64), np.empty(count, np.int32), np.array((0, count))
    _pack(count, keys, lowest, row_bits, packed, cost=0.5)
    if count > most_for_one_thread(count):
        unsorted, packed = packed, np.empty_like(packed)
        bounds = deal_keys(unsorted, 0, count, 0, packed)
    buckets = len(bounds) - 1
    _sort_buckets(buckets, bounds, packed, row_bits, SORT_INT64, order, cost=SORT_COST * count / buckets)
    return order
