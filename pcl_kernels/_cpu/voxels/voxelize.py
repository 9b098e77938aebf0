"""Group points into voxels. A voxel's number is how many runs before its leader lead a cell too."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import Array, Grid, HostArray, Numbering
from ..ragged.rows import as_bytes, copy_cost, zeros
from ..ragged.sorting import place_rows
from ..runtime.compiler import helper, jit
from ..runtime.lanes import count_bits, gather, low_bits, mask_bits, store_chosen, without_lowest_bit
from ..runtime.parallel import kernel
from ..runtime.pointers import copy_bytes, fetch_add, move_bytes, pointer_into, row_of, unsigned
from ..runtime.vectors import bit_counts, convert, lane_numbers, load, select, splat, store
from ..sparse.site_table import cloud_from
from .grouping import MARK_BITS, group_runs
from .keys import BLOCK_ROWS, KEYS, LANES, LOW_HALF, NON_FINITE, STATES, Runs, find_runs

FOUND, KEPT = range(2)  # the rows of the voxels' splits: before and after max_voxels
OVER_MAX_VOXELS, OVER_MAX_POINTS = 2, 3  # among the dropped, after those with each negative key


class Request(NamedTuple):
    runs: Runs
    marks: Array
    voxel_splits: Array
    layout: HostArray
    max_points: int


class Results(NamedTuple):
    coords: Array
    point_to_voxel: Array
    first_point: Array
    counts: Array
    ranks: Array


@helper
def _leaders_before(marks: Array, run: int) -> int:
    word = marks[unsigned(run >> MARK_BITS)]
    return (word >> 32) + count_bits(word & low_bits(run & low_bits(MARK_BITS)))


@jit
def _count_voxels(marks: Array, splits: HostArray, max_voxels: int, voxel_splits: Array) -> int:
    """Also puts the leaders before each word of marks in its upper half."""
    total = 0
    for word in range(len(marks)):
        marks[word], total = marks[word] | total << 32, total + count_bits(marks[word])
    total = voxel_splits[FOUND, 0] = voxel_splits[KEPT, 0] = 0
    for cloud in range(len(splits) - 1):
        found = voxel_splits[FOUND, cloud + 1] = _leaders_before(marks, splits[cloud + 1])
        total += min(found - voxel_splits[FOUND, cloud], max_voxels)
        voxel_splits[KEPT, cloud + 1] = total
    return total


class Block(NamedTuple):
    """Pointers to what is worked out for a block: for each run, and then for each that begins a voxel."""

    voxels: Any
    offsets: Any  # from a row within the block to its rank
    new_keys: Any
    new_starts: Any
    new_sizes: Any


@helper
def _number_runs(
    runs: Runs,
    first: int,
    count: int,
    marks: Array,
    skipped: int,
    end_voxel: int,
    block: Block,
    dropped: Array,
) -> int:
    """A voxel's number is less by those ``skipped`` in earlier clouds. Returns how many begin here."""
    keys, states, new = row_of(runs.records, KEYS), row_of(runs.records, STATES), 0
    for at in range(0, count, LANES):
        lanes, key, state = (
            lane_numbers(LANES) + at,
            load(keys, first + at, LANES),
            load(states, first + at, LANES),
        )
        used, starts = lanes < count, load(runs.starts, first + at, LANES)
        leaders, sizes = select(used, convert(state >> 32, np.int32), 0), convert(state, np.int32)
        words = gather(marks, leaders >> MARK_BITS)
        below = (splat(np.int32(1), LANES) << (leaders & low_bits(MARK_BITS))) - 1
        voxels = convert(words >> 32, np.int32) + bit_counts(convert(words, np.int32) & below) - skipped
        is_kept, leads = (key >= 0) & (voxels < end_voxel), used & (leaders == lanes + first)
        store(block.voxels, at, select(is_kept, voxels, -1))
        store(block.offsets, at, select(leaders != lanes + first, sizes, 0) - starts)
        chosen = mask_bits(leads & is_kept)
        store_chosen(block.new_keys, new, key, chosen)
        store_chosen(block.new_starts, new, starts + first, chosen)
        store_chosen(block.new_sizes, new, sizes, chosen)
        new, lost = new + count_bits(chosen), mask_bits(leads) ^ chosen
        while lost:
            run, lost = first + at + trailing_zeros(lost), without_lowest_bit(lost)
            dropped[keys[run] - NON_FINITE if keys[run] < 0 else OVER_MAX_VOXELS] += states[run] & LOW_HALF
    return new


@helper
def _describe_voxels(
    block: Block, first: int, count: int, layout: HostArray, max_points: int, out: Results
) -> int:
    """Returns the points that are over ``max_points``."""
    cells, counts, over = pointer_into(out.coords, 3 * first), pointer_into(out.counts, first), 0
    origin_x, origin_y, origin_z = layout[0, 0], layout[0, 1], layout[0, 2]
    width_x, width_y = layout[2, 0], layout[2, 1]
    for index in range(count):
        key = block.new_keys[index]
        cells[3 * index] = origin_x + (key & low_bits(width_x))
        cells[3 * index + 1] = origin_y + (key >> width_x & low_bits(width_y))
        cells[3 * index + 2] = origin_z + (key >> (width_x + width_y))
    for index in range(count):
        counts[index] = min(block.new_sizes[index], np.int32(max_points))
        over += block.new_sizes[index] - counts[index]
    move_bytes(out.first_point, first, block.new_starts, 0, 4 * count)
    return over


@helper
def _describe_blocks(
    start: int, stop: int, request: Request, keys: Array, scratch: Array, dropped: Array, out: Results
) -> None:
    (runs, marks, voxel_splits, layout, max_points), cloud = request, 0
    block = Block(
        row_of(scratch, 0), row_of(scratch, 1), pointer_into(keys, 0), row_of(scratch, 2), row_of(scratch, 3)
    )
    for number in range(start, stop):
        cloud, first = cloud_from(runs.block_splits, cloud, number), runs.row_splits[number]
        skipped, end_voxel = (
            voxel_splits[FOUND, cloud] - voxel_splits[KEPT, cloud],
            voxel_splits[KEPT, cloud + 1],
        )
        new = _number_runs(runs, first, runs.ends[number] - first, marks, skipped, end_voxel, block, dropped)
        if new:
            first_voxel = _leaders_before(marks, first) - skipped
            dropped[OVER_MAX_POINTS] += _describe_voxels(block, first_voxel, new, layout, max_points, out)
        point_to_voxel, ranks = pointer_into(out.point_to_voxel, first), pointer_into(out.ranks, first)
        for row in range(runs.row_splits[number + 1] - first):
            run = point_to_voxel[row]
            point_to_voxel[row], ranks[row] = block.voxels[run], block.offsets[run] + row


@kernel
def _describe(start: int, stop: int, request: Request, dropped: Array, out: Results) -> None:
    """Give each point its voxel and rank, and describe the voxels that each block began."""
    keys, scratch = np.empty(BLOCK_ROWS, np.int64), np.empty((4, BLOCK_ROWS), np.int32)
    own = np.zeros(len(dropped), np.int64)
    _describe_blocks(start, stop, request, keys, scratch, own, out)
    for cause in range(len(dropped)):
        fetch_add(pointer_into(dropped, cause), own[cause])


def number_voxels(
    points: Array, grid: Grid, splits: HostArray, max_points: int, max_voxels: int
) -> Numbering:
    rows = len(points)
    point_to_voxel = np.empty(rows, np.int32)  # holds each point's run until _describe
    runs = find_runs(points, grid, splits, point_to_voxel)
    marks, voxel_splits = group_runs(runs, grid.key_bits), np.empty((2, len(splits)), np.int64)
    total = _count_voxels(marks, splits, max_voxels, voxel_splits)
    first_point, counts, dropped = np.empty(total, np.int32), np.empty(total, np.int32), np.zeros(4, np.int64)
    out = Results(
        np.empty((total, 3), np.int32), point_to_voxel, first_point, counts, np.empty(rows, np.int32)
    )
    blocks, request = len(runs.ends), Request(runs, marks, voxel_splits, grid.layout, max_points)
    _describe(blocks, request, dropped, out, cost=20 + 2 * rows / (blocks or 1))
    return Numbering(*out, voxel_splits[KEPT].copy(), dropped.tolist())


@kernel
def _fill_voxels(
    start: int, stop: int, points: Array, voxels: Array, ranks: Array, width: int, out: Array
) -> None:
    size = len(points) // len(voxels)
    point = pointer_into(points, start * size)
    for row in range(unsigned(start), unsigned(stop)):
        voxel, rank = voxels[row], ranks[row]
        if voxel >= 0 and rank < width:
            copy_bytes(out, (voxel * width + rank) * size, point, 0, size)
        point = pointer_into(point, size)


def fill_voxels(points: Array, numbering: Numbering, max_points: int) -> Array:
    out = zeros((len(numbering.counts), max_points, points.shape[1]), points.dtype)
    if out.size:
        arguments = as_bytes(points), numbering.point_to_voxel, numbering.ranks, max_points, as_bytes(out)
        _fill_voxels(len(points), *arguments, cost=copy_cost(points.strides[0]))
    return out


def list_members(numbering: Numbering) -> tuple[Array, Array]:
    return place_rows(numbering.point_to_voxel, numbering.ranks, numbering.counts)
