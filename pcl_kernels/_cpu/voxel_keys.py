"""Find each point's cell, as a key, and collapse neighbouring rows that share one into runs.

A LiDAR sweeps through a voxel, or out of bounds, for several points at a time. So a scan has from a half to
a sixth as many runs as points, and only the runs need to visit the hash table.
"""

from typing import Any

import numpy as np

from .._types import Array, Grid, HostArray
from .compiler import helper, jit
from .memory import unsigned
from .parallel import kernel
from .simd import convert, floor, load_column, select, splat, store

LANES = 8
BLOCK_ROWS = 1024  # a block's keys stay in the first-level cache
OUT_OF_BOUNDS, NON_FINITE = -2, -3  # the keys of points in no cell

# A block is some rows of one cloud. It has room for a run per row, and for one more entry that says where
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
            block.cloud, block.cloud_run, block.first_row, block.first_run = (
                cloud,
                cloud_run,
                row,
                row + count,
            )
            count += 1
    blocks[count].cloud, blocks[count].first_row, blocks[0].first_voxel = len(splits) - 1, splits[-1], 0
    return count


@helper
def _key_field(coordinate: Any, axis: int, frame: HostArray, layout: HostArray) -> tuple[Any, Any]:
    """One axis's bits of the key, and whether the cell is within the grid on that axis."""
    cell = floor((coordinate - frame[0, axis]) / frame[1, axis])
    inside = (cell >= frame[2, axis]) & (cell < frame[3, axis])
    number = convert(convert(select(inside, cell, 0), np.int32), np.int64)
    return (number - layout[0, axis]) << layout[1, axis], inside


@helper
def _keys_from(points: Array, row: int, frame: HostArray, layout: HostArray) -> Any:
    x = load_column(points, row, 0, LANES)
    y = load_column(points, row, 1, LANES)
    z = load_column(points, row, 2, LANES)
    field_x, inside_x = _key_field(x, 0, frame, layout)
    field_y, inside_y = _key_field(y, 1, frame, layout)
    field_z, inside_z = _key_field(z, 2, frame, layout)
    reason = select(x * 0 + y * 0 + z * 0 == 0, splat(OUT_OF_BOUNDS, LANES), NON_FINITE)
    return select(inside_x & inside_y & inside_z, field_x | field_y | field_z, reason)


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
    keys: Array = np.empty(BLOCK_ROWS, np.int64)
    for block in range(start, stop):
        first_row, end_row = blocks[block].first_row, blocks[block + 1].first_row
        for row in range(first_row, end_row, LANES):
            store(keys, row - first_row, _keys_from(points, row, frame, layout))

        # Every row writes itself as the next run, which is kept only if its key is a change.
        next_run, last_key = blocks[block].first_run, -1
        for row in range(first_row, end_row):
            key = keys[unsigned(row - first_row)]
            runs[unsigned(next_run)].key, run_starts[unsigned(next_run)] = key, row
            next_run += key != last_key
            run_of_point[unsigned(row)] = next_run - 1
            last_key = key
        run_starts[next_run], blocks[block].end_run = end_row, next_run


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
