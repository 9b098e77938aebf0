"""Group points into voxels: link each run of points to the last run in its cell, then number them.

Linking and numbering are the only serial steps. They are separate loops so that neither has a branch on
whether a voxel is new, which no CPU can predict, or a store whose address waits on a cache miss.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._types import Array, Grid, HostArray, Numbering
from ..ragged.rows import as_bytes, copy_cost, zeros
from ..ragged.sorting import place_rows
from ..runtime.compiler import helper, jit
from ..runtime.lanes import low_bits
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import copy_bytes, fetch_add, pointer_into, prefetch, unsigned
from .keys import BLOCK_ROWS, NON_FINITE, OUT_OF_BOUNDS, find_runs

FIBONACCI = 0x9E3779B97F4A7C15  # 2**64 / golden ratio: spreads lattice keys evenly
# The least slots per run. A collision costs a mispredicted branch, so a small table is kept nearly empty.
SLOTS_PER_RUN, SLOTS_PER_UNCACHED_RUN = 6, 2
CACHED_RUNS = 200_000  # beyond this many, the table and the runs outgrow the cache, and are prefetched
FREE = 2**32 - 1  # a slot that no run has held
NO_VOXEL = -1 << 32  # a run's state is its voxel << 32 | the points in that voxel so far

VOXEL = np.dtype([("first_run", np.uint32), ("points", np.int32)], align=True)


class Table(NamedTuple):
    """An open-addressing hash table of each cell's latest run. One of an earlier cloud marks a free slot."""

    slots: Array
    multiplier: Any
    shift: Any


@jit
def _plan_table(count: int, blocks: Array, key_bits: int) -> tuple[int, int]:
    """The runs in all, and the bits of a slot's number."""
    total = most = in_cloud = 0
    for block in blocks[:count]:
        in_block = block.end_run - block.first_run
        in_cloud = in_block + (in_cloud if block.first_run != block.cloud_run else 0)
        total, most = total + in_block, max(most, in_cloud)
    bits = 1
    while 1 << bits <= most * (SLOTS_PER_RUN if total < CACHED_RUNS else SLOTS_PER_UNCACHED_RUN):
        bits += 1
    # A slot for every cell, with no collisions, is worth a larger table if the points are as large.
    if key_bits <= bits or (key_bits <= bits + 2 and 1 << key_bits <= 4 * blocks[count].first_row):
        return total, key_bits
    return total, bits


@helper
def _slot_of(table: Table, key: int) -> Any:
    return unsigned(key) * table.multiplier >> table.shift


@helper
def _prefetch_cells(table: Table, runs: Array, block: Any) -> None:
    for run in range(block.first_run, block.end_run):
        prefetch(table.slots, _slot_of(table, runs[unsigned(run)].key))
    for run in range(block.first_run, block.end_run):
        prefetch(runs, table.slots[_slot_of(table, max(runs[unsigned(run)].key, 0))])


# These two are functions of their own: inlined together, they run a fifth slower.
@jit
def _link(table: Table, runs: Array, block: Any, links: Array) -> None:
    """Link each run to the last one before it in its cell, or else to itself."""
    first_run, cloud_run = block.first_run, block.cloud_run
    for run in range(first_run, block.end_run):
        key = runs[unsigned(run)].key
        if key < 0:
            continue
        slot = _slot_of(table, key)
        while True:
            # A free slot's distance from the cloud's first run wraps around, and so loses to the run's own.
            distance = min(np.uint32(table.slots[slot] - cloud_run), np.uint32(run - cloud_run))
            link = unsigned(cloud_run) + distance
            if runs[link].key == key:
                break
            slot = (slot + unsigned(1)) & unsigned(len(table.slots) - 1)
        table.slots[slot] = run
        links[unsigned(run - first_run)] = link


@jit
def _number(
    runs: Array, run_starts: Array, block: Any, links: Array, end_voxel: int, voxels: Array, dropped: Array
) -> int:
    """Extend the state of the run that each run links to. Returns the next voxel's number."""
    first_run, next_voxel = block.first_run, block.first_voxel
    for run in range(first_run, block.end_run):
        this, length = runs[unsigned(run)], run_starts[unsigned(run + 1)] - run_starts[unsigned(run)]
        if this.key < 0:
            this.state = NO_VOXEL
            dropped[0] += length * (this.key == NON_FINITE)
            dropped[1] += length * (this.key == OUT_OF_BOUNDS)
            continue
        # Each run first writes what would make it a new voxel, which only a link to itself then reads.
        this.state, voxels[unsigned(next_voxel)].first_run = next_voxel << 32, run
        link = links[unsigned(run - first_run)]
        state = runs[unsigned(link)].state + length
        if unsigned(state >> 32) >= unsigned(end_voxel):
            this.state = NO_VOXEL
            dropped[2] += length
            continue
        this.state, voxels[unsigned(state >> 32)].points = state, np.int32(state)
        next_voxel += link == run
    return next_voxel


@serial_kernel
def _group_runs(
    start: int,
    stop: int,
    blocks: Array,
    runs: Array,
    run_starts: Array,
    slots: Array,
    bits: int,
    key_bits: int,
    max_voxels: int,
    voxels: Array,
    voxel_splits: Array,
    dropped: Array,
) -> None:
    table = Table(slots, unsigned(FIBONACCI), unsigned(64 - bits))
    if bits == key_bits:
        table = Table(slots, unsigned(1), unsigned(0))
    if start == 0:
        slots[:] = FREE
    links = np.empty(BLOCK_ROWS, np.int64)
    for number in range(start, stop):
        block, following = blocks[number], blocks[number + 1]
        if len(voxels) > CACHED_RUNS:
            _prefetch_cells(table, runs, block)
        _link(table, runs, block, links)
        end_voxel = voxel_splits[block.cloud] + max_voxels
        following.first_voxel = _number(runs, run_starts, block, links, end_voxel, voxels, dropped)
        for cloud in range(block.cloud, following.cloud):
            voxel_splits[cloud + 1] = following.first_voxel


@kernel
def _describe(
    start: int,
    stop: int,
    blocks: Array,
    runs: Array,
    run_starts: Array,
    voxels: Array,
    layout: HostArray,
    max_points: int,
    dropped: Array,
    results: tuple[Array, ...],
) -> None:
    """Spread each run's state over its points, and describe the voxels that each block began."""
    coords, point_to_voxel, first_point, counts, ranks = results
    for row in range(unsigned(blocks[start].first_row), unsigned(blocks[stop].first_row)):
        run = np.uint32(point_to_voxel[row])
        state = runs[run].state
        point_to_voxel[row] = state >> 32
        ranks[row] = np.int32(state) - (run_starts[run + unsigned(1)] - np.int64(row))

    origin_x, origin_y, origin_z = layout[0]
    width_x, width_y, _ = layout[2]
    over_max_points = 0
    for voxel in range(unsigned(blocks[start].first_voxel), unsigned(blocks[stop].first_voxel)):
        run, size = voxels[voxel].first_run, voxels[voxel].points
        key = runs[run].key
        coords[voxel, 0] = origin_x + (key & low_bits(width_x))
        coords[voxel, 1] = origin_y + (key >> width_x & low_bits(width_y))
        coords[voxel, 2] = origin_z + (key >> (width_x + width_y))
        first_point[voxel], counts[voxel] = run_starts[run], min(size, max_points)
        over_max_points += size - min(size, max_points)
    fetch_add(pointer_into(dropped, 3), over_max_points)


def number_voxels(
    points: Array, grid: Grid, splits: HostArray, max_points: int, max_voxels: int
) -> Numbering:
    rows = len(points)
    point_to_voxel = np.empty(rows, np.int32)  # holds each point's run until _describe
    count, blocks, runs, run_starts = find_runs(points, grid, splits, point_to_voxel)

    total_runs, bits = _plan_table(count, blocks, grid.key_bits)
    slots, voxels = np.empty(1 << bits, np.uint32), np.empty(total_runs + 1, VOXEL)
    voxel_splits, dropped = np.zeros(len(splits), np.int64), np.zeros(4, np.int64)
    table = slots, bits, grid.key_bits, max_voxels
    _group_runs(count, blocks, runs, run_starts, *table, voxels, voxel_splits, dropped, cost=10 * BLOCK_ROWS)

    total = voxel_splits.item(-1)
    first_point, counts = np.empty(total, np.int32), np.empty(total, np.int32)
    results = np.empty((total, 3), np.int32), point_to_voxel, first_point, counts, np.empty(rows, np.int32)
    _describe(
        count, blocks, runs, run_starts, voxels, grid.layout, max_points, dropped, results, cost=BLOCK_ROWS
    )
    return Numbering(*results, voxel_splits, dropped.tolist())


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
