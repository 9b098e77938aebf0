"""Find each point's cell, as a key, and collapse neighbouring rows that share one into runs.

A LiDAR sweeps through a voxel, or out of bounds, for several points at a time. So a scan has from a half to
a sixth as many runs as points, and only the runs need to visit the hash table.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._types import Array, Grid, HostArray
from ..runtime.compiler import helper, jit
from ..runtime.lanes import count_bits, low_bits, mask_bits, store_chosen
from ..runtime.parallel import kernel
from ..runtime.pointers import move_bytes, unsigned
from ..runtime.vectors import (
    bit_counts,
    convert,
    floor,
    lane_numbers,
    load,
    load_xyz,
    maximum,
    minimum,
    select,
    splat,
    store,
)

LANES = 8
BLOCK_ROWS = 1024  # a block's keys stay in the first-level cache
OUT_OF_BOUNDS, NON_FINITE = -2, -3  # the keys of points in no cell
NO_KEY = -1

# A block is some rows of one cloud. It has space for a run per row, and one more entry that says where
# its last run ends. A final block likewise only says where the one before it ends.
_BLOCK_FIELDS = ("cloud", "cloud_run", "first_row", "first_run", "end_run", "first_voxel")
BLOCK = np.dtype([(name, np.int64) for name in _BLOCK_FIELDS], align=True)
RUN = np.dtype([("key", np.int64), ("state", np.int64)], align=True)  # one cache miss brings both


@jit
def _cut_into_blocks(splits: HostArray, blocks: Array) -> int:
    count = 0
    for cloud in range(len(splits) - 1):
        cloud_run = splits[cloud] + count
        for row in range(splits[cloud], splits[cloud + 1], BLOCK_ROWS):
            block = blocks[count]
            block.cloud = cloud
            block.cloud_run = cloud_run
            block.first_row = row
            block.first_run = row + count
            count += 1
    blocks[count].cloud, blocks[count].first_row, blocks[0].first_voxel = len(splits) - 1, splits[-1], 0
    return count


class Axis(NamedTuple):
    """A column of the grid's frame and layout, as values that stay in registers."""

    lower: float
    size: float
    first_cell: float
    end_cell: float
    lowest: float
    highest: float
    origin: int
    shift: int


@helper
def _axis_of(frame: HostArray, layout: HostArray, axis: int) -> Axis:
    lower, size, first, end, lowest, highest = frame[:, axis]
    return Axis(lower, size, first, end, lowest, highest, layout[0, axis], layout[1, axis])


@helper
def _key_field(coordinate: Any, axis: Axis, like: Any) -> tuple[Any, Any]:
    """One axis's bits of the key, and whether the cell is within the grid on it; if not, they are junk."""
    cell = floor((coordinate - axis.lower) / axis.size)
    cell = minimum(maximum(cell, splat(axis.lowest, LANES)), splat(axis.highest, LANES))
    inside = (cell >= axis.first_cell) & (cell < axis.end_cell)
    return (convert(convert(cell, np.int32), like) - axis.origin) << axis.shift, inside


@helper
def _find_keys(points: Array, first_row: int, end_row: int, axes: Any, like: Any, keys: Array) -> None:
    """Write keys from position 1 on, working in the integers of the vector ``like``."""
    for row in range(first_row, end_row, LANES):
        x, y, z = load_xyz(points, row)
        field_x, inside_x = _key_field(x, axes[0], like)
        field_y, inside_y = _key_field(y, axes[1], like)
        field_z, inside_z = _key_field(z, axes[2], like)
        key = select(inside_x & inside_y & inside_z, field_x | field_y | field_z, OUT_OF_BOUNDS)
        key = select(x * 0 * y * z == 0, key, NON_FINITE)
        store(keys, 1 + row - first_row, convert(key, np.int64))


@helper
def _mark_runs(keys: Array, count: int, first_run: int, starts: Array, numbers: Array) -> int:
    """List where the keys after the first change, and give each its run's number. Returns the runs."""
    up_to_own_lane = (splat(np.int32(2), LANES) << lane_numbers(LANES)) - 1
    found = 0
    for first in range(0, count, 32):
        changes = mask_bits(load(keys, first + 1, 32) != load(keys, first, 32)) & low_bits(
            min(count - first, 32)
        )
        store_chosen(starts, found, lane_numbers(32) + first, changes)
        for lane in range(0, 32, LANES):
            earlier = first_run + found + count_bits(changes & low_bits(lane))
            store(numbers, first + lane, bit_counts(up_to_own_lane & changes >> lane) + (earlier - 1))
        found += count_bits(changes)
    return found


@kernel
def _find_runs(
    start: int,
    stop: int,
    points: Array,
    frame: HostArray,
    layout: HostArray,
    blocks: Array,
    runs: Array,
    run_starts: Array,
    run_of_point: Array,
) -> None:
    keys: Array = np.empty(1 + BLOCK_ROWS, np.int64)
    keys[0] = NO_KEY
    starts, numbers = np.empty(BLOCK_ROWS, np.int32), np.empty(BLOCK_ROWS, np.int32)
    axes = _axis_of(frame, layout, 0), _axis_of(frame, layout, 1), _axis_of(frame, layout, 2)
    for block in range(start, stop):
        first_row, end_row = blocks[block].first_row, blocks[block + 1].first_row
        if layout[1, 2] + layout[2, 2] < 32:
            _find_keys(points, first_row, end_row, axes, splat(np.int32(0), LANES), keys)
        else:
            _find_keys(points, first_row, end_row, axes, splat(np.int64(0), LANES), keys)
        first_run, count = blocks[block].first_run, end_row - first_row
        runs_here = _mark_runs(keys, count, first_run, starts, numbers)
        move_bytes(run_of_point, first_row, numbers, 0, 4 * count)
        for run in range(runs_here):
            run_starts[unsigned(first_run + run)] = first_row + starts[run]
            runs[unsigned(first_run + run)].key = keys[np.uint32(1 + starts[run])]
        run_starts[first_run + runs_here], blocks[block].end_run = end_row, first_run + runs_here


def find_runs(
    points: Array, grid: Grid, splits: HostArray, run_of_point: Array
) -> tuple[int, Array, Array, Array]:
    """The number of blocks, the blocks, the runs, and each run's first row. Fills in ``run_of_point``."""
    rows = len(points)
    blocks = np.empty(rows // BLOCK_ROWS + len(splits), BLOCK)
    count = _cut_into_blocks(splits, blocks)
    runs, run_starts = np.empty(rows + count, RUN), np.empty(rows + count, np.int32)
    _find_runs(
        count, points, grid.frame, grid.layout, blocks, runs, run_starts, run_of_point, cost=BLOCK_ROWS
    )
    return count, blocks, runs, run_starts
