"""Integer sites: hash them, look up their neighbours, and number new ones by first appearance.

A site's hash is linear in its coordinates, so a neighbour's is one addition away. Most neighbours are absent,
which a bit per hash shows with no branch. Only the rest go to the table, where coordinates decide.
"""

from typing import Any, NamedTuple

import numpy as np

from .._types import Array, HostArray, Spread
from .compiler import helper
from .memory import is_index, pointer_into, unsigned, widened
from .parallel import kernel, serial_kernel
from .tiles import list_pairs

# 2**64 times the powers of 1 / x, where x**6 = x + 1, which together spread a lattice evenly: as int64, one
# for each axis and one for the cloud.
MULTIPLIERS = tuple((int(2**64 / 1.1347241384015194**power) | 1) - 2**64 for power in range(1, 6))
BLOCK = 256  # rows whose hashes are kept while the offsets go by
SLOTS_PER_SITE = 3
FILTER_BITS_PER_SITE = 20
EMPTY = -1


class Sites(NamedTuple):
    """A batch of sites, ready for look-ups."""

    coords: Array
    splits: HostArray
    slots: Array  # rows, by open addressing
    present: Array  # uint32: a bit for each value of a hash's leading bits
    repeated: int  # a row that has the site of an earlier one, or -1


@helper
def _hash(site: Any, dimensions: int, cloud: int) -> int:
    total = cloud * MULTIPLIERS[4]
    for axis in range(dimensions):
        total += site[axis] * MULTIPLIERS[axis]
    return total


@helper
def _scaled(code: int, count: int) -> int:
    """A hash as a number below ``count``."""
    return widened((unsigned(code) >> unsigned(32)) * unsigned(count) >> unsigned(32))


@helper
def _probe(slots: Array, coords: Array, site: Any, code: int, first: int, end: int) -> int:
    """The slot of a site among the rows from ``first`` to ``end``, or else the empty slot where it belongs."""
    dimensions, rows = coords.shape[1], pointer_into(slots, 0)
    slot = _scaled((code ^ code >> 29) * MULTIPLIERS[0], len(slots))
    while rows[slot] != EMPTY:
        other, same = pointer_into(coords, rows[slot] * dimensions), is_index(rows[slot] - first, end - first)
        for axis in range(dimensions):
            same &= other[axis] == site[axis]
        if same:
            break
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@helper
def _cloud_from(splits: HostArray, cloud: int, row: int) -> int:
    """The cloud of a row, which is no earlier than ``cloud``."""
    end = len(splits) - 1
    while splits[cloud + 1] <= row:
        middle = (cloud + 1 + end) // 2
        cloud, end = (middle, end) if splits[middle] <= row else (cloud, middle)
    return cloud


@serial_kernel
def _insert(
    start: int, stop: int, coords: Array, splits: Array, slots: Array, present: Array, repeated: Array
) -> None:
    cloud = 0
    for row in range(start, stop):
        site, cloud = pointer_into(coords, row * coords.shape[1]), _cloud_from(splits, cloud, row)
        code = _hash(site, coords.shape[1], cloud)
        slot = unsigned(_probe(slots, coords, site, code, splits[cloud], row))
        if slots[slot] != EMPTY:
            repeated[0] = row
        bit = _scaled(code, 32 * len(present))
        slots[slot] = row
        present[unsigned(bit >> 5)] |= 1 << (bit & 31)


def _empty_table(count: int, per_site: float) -> Array:
    return np.full(min(int(count * per_site) + 1, 2**32 - 1), EMPTY, np.int32)


def index_sites(coords: Array, splits: HostArray) -> Sites:
    """Prepare (N, D) int32 sites for ``find_neighbors``. Callers may read ``repeated``, and nothing else."""
    slots, repeated = _empty_table(len(coords), SLOTS_PER_SITE), np.array([-1])
    present = np.zeros(min(len(coords) * FILTER_BITS_PER_SITE // 32 + 1, 2**27), np.uint32)
    _insert(len(coords), coords, splits, slots, present, repeated, cost=20)
    return Sites(coords, splits, slots, present, repeated.item())


@helper
def _filter(present: Array, codes: Any, count: int, step: int, candidates: Any) -> int:
    """List which of some hashes, with ``step`` added, may be a site's. Returns their number."""
    words, found = pointer_into(present, 0), 0
    for index in range(count):
        bit = _scaled(codes[index] + step, 32 * len(present))
        candidates[found] = index
        found += widened(words[bit >> 5]) >> (bit & 31) & 1
    return found


@helper
def _look_up_block(sites: Sites, first: int, end: int, request: Any, scratch: Array, table: Array) -> None:
    (centres, splits, stride, offsets), dimensions = request, sites.coords.shape[1]
    codes, clouds, candidates = (
        pointer_into(scratch, 0),
        pointer_into(scratch, BLOCK),
        pointer_into(scratch, 2 * BLOCK),
    )
    site, origins, cloud = pointer_into(scratch, 3 * BLOCK), pointer_into(scratch, 4 * BLOCK), 0
    for index in range(end - first):
        origin, clouds[index] = pointer_into(origins, 4 * index), _cloud_from(splits, cloud, first + index)
        for axis in range(dimensions):
            origin[axis] = centres[unsigned(first + index), axis] * stride[axis]
        codes[index], cloud = _hash(origin, dimensions, clouds[index]), clouds[index]

    for k in range(len(offsets)):
        offset, rows = pointer_into(offsets, k * dimensions), pointer_into(table, k * table.shape[1] + first)
        step = _hash(offset, dimensions, 0)
        for index in range(end - first):
            rows[index] = EMPTY
        for candidate in range(_filter(sites.present, codes, end - first, step, candidates)):
            index = candidates[candidate]
            for axis in range(dimensions):
                site[axis] = origins[4 * index + axis] + offset[axis]
            own = pointer_into(sites.splits, clouds[index])
            rows[index] = sites.slots[
                unsigned(_probe(sites.slots, sites.coords, site, codes[index] + step, own[0], own[1]))
            ]


@kernel
def _look_up(start: int, stop: int, sites: Sites, request: Any, table: Array) -> None:
    scratch: Array = np.empty(8 * BLOCK, np.int64)
    for first in range(start, stop, BLOCK):
        _look_up_block(sites, first, min(first + BLOCK, stop), request, scratch, table)


def find_neighbors(
    sites: Sites, centres: Array, splits: HostArray, stride: HostArray, offsets: HostArray
) -> Array:
    """The (K, M) int32 table of the row at ``centres[m] * stride + offsets[k]`` in the same cloud, or -1."""
    table = np.empty((len(offsets), len(centres)), np.int32)
    _look_up(len(centres), sites, (centres, splits, stride, offsets), table, cost=5 + 2 * len(offsets))
    return table


@helper
def _shifts_of(spread: Spread, source: Any, base: Array) -> tuple[int, int]:
    """Work out ``base``, the site that is shifted, and the range of the shifts."""
    number = 0
    for axis in range(len(base)):
        number = number * spread.axes[0, axis] + source[axis] % spread.axes[0, axis]
        base[axis] = source[axis] // spread.axes[1, axis] * spread.axes[2, axis]
    place = 0
    for other in spread.classes:
        place += other < number
    if place == len(spread.classes) or spread.classes[place] != number:
        return 0, 0
    return spread.shift_splits[place], spread.shift_splits[place + 1]


@serial_kernel
def _spread(
    start: int, stop: int, coords: Array, splits: Array, spread: Spread, slots: Array, out: Any
) -> None:
    """``out`` has the new sites, and for each cloud where its own begin and end so far."""
    (sites, ranges), dimensions = out, coords.shape[1]
    base, site = np.empty(dimensions, np.int64), np.empty(dimensions, np.int64)
    cloud = _cloud_from(splits, 0, start - 1) if start else 0
    count = ranges[cloud, 1]
    for row in range(start, stop):
        cloud = _cloud_from(splits, cloud, row)
        first = ranges[cloud, 0] = count if row == splits[cloud] else ranges[cloud, 0]
        for shift in range(*_shifts_of(spread, pointer_into(coords, row * dimensions), base)):
            inside = True
            for axis in range(dimensions):
                site[axis] = sites[unsigned(count), axis] = base[axis] + spread.shifts[unsigned(shift), axis]
                inside &= (site[axis] >= spread.axes[3, axis]) & (site[axis] <= spread.axes[4, axis])
            if inside:
                new = pointer_into(site, 0)
                slot = unsigned(_probe(slots, sites, new, _hash(new, dimensions, cloud), first, count))
                slots[slot], count = (
                    (count, count + 1) if slots[slot] == EMPTY else (widened(slots[slot]), count)
                )
        ranges[cloud, 1] = count


def spread_sites(coords: Array, splits: HostArray, spread: Spread) -> tuple[Array, HostArray]:
    """The distinct int32 sites that ``coords`` give rise to, by first appearance, and their splits."""
    most = len(coords) * spread.most_shifts
    sites, ranges = np.empty((most + 1, coords.shape[1]), np.int32), np.zeros((len(splits), 2), np.int64)
    _spread(
        len(coords),
        coords,
        splits,
        spread,
        _empty_table(most, 1.5),
        (sites, ranges),
        cost=20 * spread.most_shifts,
    )
    new_splits = np.concatenate(([0], np.maximum.accumulate(ranges[:-1, 1])))
    return sites[: new_splits[-1]].copy(), new_splits


@kernel
def _invert_table(start: int, stop: int, table: Array, inverse: Array) -> None:
    pairs: Array = np.empty((2, 2 * BLOCK), np.int32)
    for k in range(start, stop):
        inverse[k] = EMPTY
        for first in range(0, table.shape[1], BLOCK):
            entries, count = (
                pointer_into(table, k * table.shape[1] + first),
                min(BLOCK, table.shape[1] - first),
            )
            for pair in range(
                list_pairs(entries, count, pointer_into(pairs, 0), pointer_into(pairs, 2 * BLOCK))
            ):
                inverse[k, unsigned(pairs[0, pair])] = first + pairs[1, pair]


def invert_table(table: Array, count: int) -> Array:
    """The (K, count) table of where each row is in ``table[k]``, which names none twice; or -1."""
    inverse = np.empty((len(table), count), np.int32)
    _invert_table(len(table), table, inverse, cost=table.shape[1] + count / 4)
    return inverse
