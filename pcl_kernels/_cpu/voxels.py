"""Group points into voxels: a key per point, a link to the last point with that key, then the numbers.

Hashing and numbering are separate passes so that neither has a branch that depends on whether a voxel is
new, which no CPU can predict, or a store whose address waits on a cache miss.
"""

from typing import Any

import numpy as np

from .._types import Array, Grid, HostArray, Numbering
from .compiler import helper
from .memory import copy_bytes, prefetch, unsigned
from .parallel import kernel
from .rows import as_bytes, copy_cost
from .segments import place_rows, running_total
from .simd import convert, floor, load_column, select, splat, store

LANES = 8
NO_PREVIOUS = -1  # the link of a voxel's first point
OUT_OF_BOUNDS, NON_FINITE = -2, -3  # the key, and the link, of a point in no cell
FIBONACCI = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio: spreads lattice keys evenly
SLOTS_PER_POINT = 2  # at least; a scan has fewer voxels than points, so the table is emptier still
LOOK_AHEAD = 24  # points between asking for a table slot and reading it


@helper
def _key_field(coordinate: Any, axis: int, frame: HostArray, layout: HostArray) -> tuple[Any, Any]:
    """One axis's bits of the key, and whether the cell is within the grid on that axis."""
    cell = floor((coordinate - frame[0, axis]) / frame[1, axis])
    inside = (cell >= frame[2, axis]) & (cell < frame[3, axis])
    number = convert(convert(select(inside, cell, 0), np.int32), np.int64)
    return (number - layout[0, axis]) << layout[1, axis], inside


@kernel
def _find_keys(
    start: int, stop: int, points: Array, frame: HostArray, layout: HostArray, keys: Array
) -> None:
    for row in range(start * LANES, stop * LANES, LANES):
        x = load_column(points, row, 0, LANES)
        y = load_column(points, row, 1, LANES)
        z = load_column(points, row, 2, LANES)
        field_x, inside_x = _key_field(x, 0, frame, layout)
        field_y, inside_y = _key_field(y, 1, frame, layout)
        field_z, inside_z = _key_field(z, 2, frame, layout)
        reason = select(x * 0 + y * 0 + z * 0 == 0, splat(OUT_OF_BOUNDS, LANES), NON_FINITE)
        store(keys, row, select(inside_x & inside_y & inside_z, field_x | field_y | field_z, reason))


@helper
def _cloud_of(splits: HostArray, row: int) -> int:
    low, high = 0, len(splits) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if splits[middle] <= row else (low, middle)
    return low


@helper
def _earlier(link: int, row: int) -> Any:
    """The row that ``link`` names, or ``row`` itself if the link is negative, without a branch."""
    return unsigned(min(np.uint32(link), np.uint32(row)))


@kernel
def _link_points(
    start: int,
    stop: int,
    keys: Array,
    splits: HostArray,
    multiplier: Any,
    shift: int,
    table: Array,
    links: Array,
    found: Array,
) -> None:
    """Link each point to the last one before it in its cell, and count each cloud's cells.

    ``table`` holds each cell's latest row. A row of an earlier cloud marks a slot as free.
    """
    last_slot = unsigned(len(table) - 1)
    cloud = _cloud_of(splits, start)
    while splits[cloud] < stop:
        cloud_start, cells = splits[cloud], 0
        for row in range(max(start, cloud_start), min(stop, splits[cloud + 1])):
            key = keys[unsigned(row)]
            if key < 0:
                links[unsigned(row)] = key
                continue
            prefetch(table, unsigned(keys[unsigned(row + LOOK_AHEAD)]) * multiplier >> unsigned(shift))
            slot = unsigned(key) * multiplier >> unsigned(shift)
            while True:
                holder = table[slot]
                link = holder | (holder - cloud_start) >> 63  # NO_PREVIOUS if before the cloud's start
                if keys[_earlier(link, row)] == key:
                    break
                slot = (slot + unsigned(1)) & last_slot
            table[slot] = row
            links[unsigned(row)] = link
            cells += link < 0
        found[cloud] += cells
        cloud += 1


@kernel
def _number_points(
    start: int,
    stop: int,
    links: Array,
    splits: HostArray,
    voxel_splits: HostArray,
    max_points: int,
    voxels: Array,
    ranks: Array,
    first_points: Array,
    counts: Array,
    tallies: Array,
) -> None:
    """Give each point the voxel of the point it links to, and the next rank there.

    Each point first writes what would make it a new voxel's first; a first point then links to itself.
    ``tallies`` holds the four counts of dropped points, and then the number of voxels so far.
    """
    non_finite, outside, over_max_voxels, over_max_points, next_voxel = tallies
    cloud = _cloud_of(splits, start)
    while splits[cloud] < stop:
        end_voxel = voxel_splits[cloud + 1]
        for row in range(max(start, splits[cloud]), min(stop, splits[cloud + 1])):
            link = links[unsigned(row)]
            if link < NO_PREVIOUS:
                voxels[unsigned(row)] = -1
                non_finite += link == NON_FINITE
                outside += link == OUT_OF_BOUNDS
                continue
            voxels[unsigned(row)], ranks[unsigned(row)] = next_voxel, -1
            first_points[unsigned(next_voxel)] = row
            voxel, rank = voxels[_earlier(link, row)], ranks[_earlier(link, row)] + 1
            if unsigned(voxel) >= unsigned(end_voxel):
                voxels[unsigned(row)] = -1
                over_max_voxels += 1
                continue
            voxels[unsigned(row)], ranks[unsigned(row)] = voxel, rank
            counts[unsigned(voxel)] = min(rank + 1, max_points)
            over_max_points += rank >= max_points
            next_voxel += link < 0
        cloud += 1
    for index, tally in enumerate((non_finite, outside, over_max_voxels, over_max_points, next_voxel)):
        tallies[index] = tally


@kernel
def _unpack_keys(
    start: int, stop: int, keys: Array, first_points: Array, layout: HostArray, coords: Array
) -> None:
    origin_x, origin_y, origin_z = layout[0]
    _, shift_y, shift_z = layout[1]
    mask_x, mask_y = (1 << layout[2, 0]) - 1, (1 << layout[2, 1]) - 1
    for voxel in range(unsigned(start), unsigned(stop)):
        key = keys[unsigned(first_points[voxel])]
        coords[voxel, 0] = origin_x + (key & mask_x)
        coords[voxel, 1] = origin_y + (key >> shift_y & mask_y)
        coords[voxel, 2] = origin_z + (key >> shift_z)


def _link(keys: Array, key_bits: int, splits: HostArray, rows: int) -> tuple[Array, Array]:
    longest = rows if len(splits) == 2 else int(np.diff(splits).max(initial=0))
    bits = (SLOTS_PER_POINT * longest).bit_length() or 1
    # A grid that is no larger than the table needs no hashing: the key is the slot.
    multiplier, shift = (np.uint64(1), 0) if key_bits <= bits else (FIBONACCI, 64 - bits)
    table = np.empty(1 << min(bits, key_bits), np.int32)
    table.fill(-1)
    links = np.empty(rows, np.int32)
    found = np.zeros(len(splits) - 1, np.int64)
    _link_points.in_order(rows, keys, splits, multiplier, shift, table, links, found, cost=10)
    return links, found


def number_voxels(
    points: Array, grid: Grid, splits: HostArray, max_points: int, max_voxels: int
) -> Numbering:
    """Find each cloud's first ``max_voxels`` voxels, and count up to ``max_points`` points in each."""
    rows = len(points)
    keys = np.empty(rows + LANES + LOOK_AHEAD, np.int64)
    _find_keys(-(-rows // LANES), points, grid.frame, grid.layout, keys, cost=LANES)
    links, found = _link(keys, grid.key_bits, splits, rows)

    voxel_splits = running_total(np.minimum(found, max_voxels))
    total = int(voxel_splits[-1])
    voxels, ranks = np.empty(rows, np.int32), np.empty(rows, np.int32)
    first_points, counts = np.empty(total + 1, np.int32), np.empty(total, np.int32)
    tallies = np.zeros(5, np.int64)
    results = voxels, ranks, first_points, counts, tallies
    _number_points.in_order(rows, links, splits, voxel_splits, max_points, *results, cost=10)

    coords = np.empty((total, 3), np.int32)
    _unpack_keys(total, keys, first_points, grid.layout, coords, cost=1)
    return Numbering(
        coords, voxels, first_points[:total].copy(), counts, voxel_splits, tallies[:4].tolist(), ranks
    )


@kernel
def _fill_voxels(
    start: int, stop: int, points: Array, voxels: Array, ranks: Array, width: int, out: Array
) -> None:
    size = len(points) // len(voxels)
    for row in range(start, stop):
        voxel, rank = voxels[unsigned(row)], ranks[unsigned(row)]
        if voxel >= 0 and rank < width:
            copy_bytes(out, (voxel * width + rank) * size, points, row * size, size)


def fill_voxels(points: Array, numbering: Numbering, max_points: int) -> Array:
    """Each voxel's earliest points, padded with zeros: (V, max_points, F)."""
    out = np.zeros((len(numbering.counts), max_points, points.shape[1]), points.dtype)
    if out.size:
        arguments = as_bytes(points), numbering.point_to_voxel, numbering.ranks, max_points, as_bytes(out)
        _fill_voxels(len(points), *arguments, cost=copy_cost(points.strides[0]))
    return out


def list_members(numbering: Numbering) -> tuple[Array, Array]:
    """The rows that the voxels count, voxel after voxel and earliest first, and their ``row_splits``."""
    return place_rows(numbering.point_to_voxel, numbering.ranks, numbering.counts)
