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
from ..runtime.pointers import move_bytes, pointer_into, row_of
from ..runtime.vectors import (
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
KEYS, STATES = range(2)
PADDING = 32  # runs that a vector may read past the last
LOW_HALF = 2**32 - 1
# For each mask of lanes, how many are set up to each lane.
_CHANGES_SO_FAR = (np.arange(2**LANES)[:, None] >> np.arange(LANES) & 1).cumsum(axis=1, dtype=np.int32)
_NARROW, _WIDE = np.dtype(np.int32), np.dtype(np.int64)


class Runs(NamedTuple):
    """A block is some rows of one cloud. Its runs are numbered from its first row on.

    A run's leader is the first run in its cell, and its state is ``leader << 32 | count``. A leader counts
    the cell's points, and any other run those before its own. Until they are grouped, each run leads itself.
    """

    block_splits: Array  # each cloud's blocks
    row_splits: Array  # each block's rows
    ends: Array  # of each block's runs
    records: Array  # (2, N + PADDING): the keys and the states
    starts: Array  # each run's first row, within its block


@jit
def _cut_into_blocks(splits: HostArray, block_splits: Array, row_splits: Array) -> int:
    count = block_splits[0] = 0
    for cloud in range(len(splits) - 1):
        for row in range(splits[cloud], splits[cloud + 1], BLOCK_ROWS):
            row_splits[count] = row
            count += 1
        block_splits[cloud + 1] = count
    row_splits[count] = splits[-1]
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
def _find_keys(points: Array, first_row: int, end_row: int, axes: Any, keys: Array) -> None:
    """Write keys from position 1 on."""
    like = splat(keys.dtype.type(0), LANES)
    for row in range(first_row, end_row, LANES):
        x, y, z = load_xyz(points, row)
        field_x, inside_x = _key_field(x, axes[0], like)
        field_y, inside_y = _key_field(y, axes[1], like)
        field_z, inside_z = _key_field(z, axes[2], like)
        key = select(inside_x & inside_y & inside_z, field_x | field_y | field_z, OUT_OF_BOUNDS)
        store(keys, 1 + row - first_row, select(x * 0 * y * z == 0, key, NON_FINITE))


@helper
def _mark_runs(keys: Array, count: int, starts: Array, numbers: Array, run_keys: Array) -> int:
    """List where the keys after the first change, and to what, and give each its run. Returns the runs."""
    found = 0
    for first in range(0, count, LANES):
        own = load(keys, first + 1, LANES)
        changes = mask_bits(own != load(keys, first, LANES)) & low_bits(min(count - first, LANES))
        store_chosen(starts, found, lane_numbers(LANES) + first, changes)
        store_chosen(run_keys, found, own, changes)
        store(numbers, first, load(_CHANGES_SO_FAR, changes * LANES, LANES) + (found - 1))
        found += count_bits(changes)
    return found


@helper
def _record(run_keys: Array, starts: Array, first: int, count: int, records: Array) -> None:
    keys, states = pointer_into(row_of(records, KEYS), first), pointer_into(row_of(records, STATES), first)
    start, key = pointer_into(starts, 0), pointer_into(run_keys, 0)
    for run in range(count):
        keys[run], states[run] = key[run], first + run << 32 | start[run + 1] - start[run]


@kernel
def _find_runs(
    start: int,
    stop: int,
    points: Array,
    frame: HostArray,
    layout: HostArray,
    key_type: Any,
    runs: Runs,
    run_of_point: Array,
) -> None:
    keys, run_keys = np.empty(1 + BLOCK_ROWS, key_type), np.empty(BLOCK_ROWS, key_type)
    keys[0] = NO_KEY
    starts, numbers = np.empty(BLOCK_ROWS + 1, np.int32), np.empty(BLOCK_ROWS, np.int32)
    axes = _axis_of(frame, layout, 0), _axis_of(frame, layout, 1), _axis_of(frame, layout, 2)
    for block in range(start, stop):
        first, end = runs.row_splits[block], runs.row_splits[block + 1]
        _find_keys(points, first, end, axes, keys)
        count = _mark_runs(keys, end - first, starts, numbers, run_keys)
        starts[count], runs.ends[block] = end - first, first + count
        move_bytes(run_of_point, first, numbers, 0, 4 * (end - first))
        move_bytes(runs.starts, first, starts, 0, 4 * count)
        _record(run_keys, starts, first, count, runs.records)


def find_runs(points: Array, grid: Grid, splits: HostArray, run_of_point: Array) -> Runs:
    """Also gives each point its run, counted within its block."""
    rows, block_splits = len(points), np.empty(len(splits), np.int64)
    row_splits = np.empty(rows // BLOCK_ROWS + len(splits), np.int64)
    blocks = _cut_into_blocks(splits, block_splits, row_splits)
    runs = Runs(
        block_splits,
        row_splits,
        np.empty(blocks, np.int64),
        np.empty((2, rows + PADDING), np.int64),
        np.empty(rows + PADDING, np.int32),
    )
    key_type = _NARROW if grid.key_bits < 32 else _WIDE
    _find_runs(
        blocks,
        points,
        grid.frame,
        grid.layout,
        key_type,
        runs,
        run_of_point,
        cost=20 + 2 * rows / (blocks or 1),
    )
    return runs
