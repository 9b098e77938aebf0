"""Create the output sites of a strided or upsampling layer, and number them by first appearance."""

from typing import NamedTuple

import numpy as np

from ..._types import Array, HostArray, Spread
from ..runtime.compiler import helper
from ..runtime.lanes import mask_bits
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import pointer_into, prefetch, unsigned
from ..runtime.vectors import convert, load, store
from .site_table import AXES, EMPTY, as_sites, cloud_from, empty_table, first_slot, hash_of, probe

BLOCK = 64  # rows whose slots are fetched together


class Sources(NamedTuple):
    """For each row, the site that it shifts and the range of its shifts."""

    bases: Array
    ranges: Array
    splits: HostArray


class Rule(NamedTuple):
    """A ``Spread``, with sites that kernels load whole."""

    shifts: HostArray
    offset_numbers: HostArray
    bounds: HostArray  # the lowest site to keep, and the highest
    most_shifts: int


class Created(NamedTuple):
    sites: Array
    table: Array
    firsts: HostArray  # each cloud's first site
    progress: HostArray  # the sites so far, and the last one's cloud


@helper
def _divide(number: int, divisor: int) -> tuple[int, int]:
    """``divmod`` for an int32, through a float, which is quicker and exact at this size."""
    quotient = int(np.floor(number / divisor))
    return quotient, number - quotient * divisor


@kernel
def _classify(start: int, stop: int, coords: Array, spread: Spread, bases: Array, ranges: Array) -> None:
    """Find the site that each row shifts, and the range of its shifts."""
    axes, classes = spread.axes, spread.classes
    for row in range(unsigned(start), unsigned(stop)):
        number = place = 0
        for axis in range(coords.shape[1]):
            number = number * axes[0, axis] + _divide(coords[row, axis], axes[0, axis])[1]
            bases[row, axis] = _divide(coords[row, axis], axes[1, axis])[0] * axes[2, axis]
        for other in range(len(classes) - 1):
            place += classes[other] < number
        first, end = spread.shift_splits[place], spread.shift_splits[place + 1]
        ranges[row, 0], ranges[row, 1] = first, end if classes[place] == number else first


@helper
def _list_items(first: int, end: int, sources: Sources, rule: Rule, slots: Array, items: Array) -> int:
    """List a block's (row, shift, cloud, first slot), for each site that is within the bounds."""
    bases, ranges, splits = sources
    shifts, bounds, count, cloud = rule.shifts, rule.bounds, 0, 0
    for row in range(first, end):
        cloud, base = cloud_from(splits, cloud, row), load(bases, row * AXES, AXES)
        for shift in range(ranges[unsigned(row), 0], ranges[unsigned(row), 1]):
            site, item = base + load(shifts, shift * AXES, AXES), pointer_into(items, 4 * count)
            item[0], item[1], item[2], item[3] = row, shift, cloud, first_slot(slots, hash_of(site, cloud))
            prefetch(slots, item[3])
            count += mask_bits((site < load(bounds, 0, AXES)) | (site > load(bounds, AXES, AXES))) == 0
    return count


@serial_kernel
def _number(start: int, stop: int, sources: Sources, rule: Rule, slots: Array, out: Created) -> None:
    bases, shifts, offset_numbers = sources.bases, rule.shifts, rule.offset_numbers
    sites, table, firsts, progress = out
    items: Array = np.empty((BLOCK * rule.most_shifts, 4), np.int64)
    count, last_cloud = progress[0], progress[1]
    for first in range(start, stop, BLOCK):
        for index in range(_list_items(first, min(first + BLOCK, stop), sources, rule, slots, items)):
            row, shift, cloud, slot = items[index, 0], items[index, 1], items[index, 2], items[index, 3]
            if cloud != last_cloud:
                firsts[cloud], last_cloud = count, cloud
            site = load(bases, row * AXES, AXES) + load(shifts, shift * AXES, AXES)
            own = pointer_into(slots, probe(slots, slot, sites, site, firsts[unsigned(cloud)], count)[0])
            if own[0] == EMPTY:
                store(
                    sites, count * sites.shape[1], convert(site, np.int32)
                )  # the next overwrites any excess
                own[0], count = count, count + 1
            table[unsigned(offset_numbers[unsigned(shift)]), unsigned(row)] = own[0]
    progress[0], progress[1] = count, last_cloud


def create_sites(coords: Array, splits: HostArray, spread: Spread) -> tuple[Array, HostArray, Array]:
    bases, ranges = np.zeros((len(coords), AXES), np.int64), np.empty((len(coords), 2), np.int32)
    _classify(len(coords), coords, spread, bases, ranges, cost=10 + len(spread.classes) / 4)
    most = int((ranges[:, 1] - ranges[:, 0]).sum())

    sites = np.empty((most + AXES, coords.shape[1]), np.int32)
    table = np.full((len(spread.shifts), len(coords)), EMPTY, np.int32)
    firsts, progress = np.full(len(splits), most), np.array([0, -1])
    rule = Rule(as_sites(spread.shifts), spread.offset_numbers, as_sites(spread.axes[3:]), spread.most_shifts)
    slots = empty_table(1.5 * most)
    out = Created(sites, table, firsts, progress)
    _number(len(coords), Sources(bases, ranges, splits), rule, slots, out, cost=20 * spread.most_shifts)
    firsts[-1] = progress[0]
    return sites[: progress[0]].copy(), np.minimum.accumulate(firsts[::-1])[::-1].copy(), table
