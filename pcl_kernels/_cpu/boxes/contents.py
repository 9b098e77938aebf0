"""The boxes that hold each point."""

import numpy as np

from ..._types import (
    BOX_COS,
    BOX_SIN,
    BOX_X,
    BOX_Y,
    BOX_Z,
    FIRST_BOX,
    HALF_HEIGHT,
    HALF_LENGTH,
    HALF_WIDTH,
    LIST_BOXES,
    Array,
    HostArray,
)
from ..ragged.rows import segment_ids
from ..runtime.compiler import helper
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, unsigned, widened
from ..sparse.site_table import cloud_from
from .grid import BoxGrid, cell_of_point, grid_of

_NO_ROW_SPLITS = np.empty(0, np.int64)


@helper
def _holds(table: Array, box: int, x: float, y: float, z: float) -> bool:
    own = unsigned(box)
    east, north, cos, sin = (
        x - table[BOX_X, own],
        y - table[BOX_Y, own],
        table[BOX_COS, own],
        table[BOX_SIN, own],
    )
    return (
        (abs(east * cos + north * sin) <= table[HALF_LENGTH, own])
        & (abs(north * cos - east * sin) <= table[HALF_WIDTH, own])
        & (abs(z - table[BOX_Z, own]) <= table[HALF_HEIGHT, own])
    )


@kernel
def _find_boxes(
    start: int,
    stop: int,
    points: Array,
    splits: HostArray,
    table: Array,
    box_splits: HostArray,
    grid: BoxGrid,
    wanted: int,
    row_splits: Array,
    out: Array,
) -> None:
    cloud = 0
    for row in range(start, stop):
        cloud, point = cloud_from(splits, cloud, row), pointer_into(points, row * points.shape[1])
        x, y, z = np.float64(point[0]), np.float64(point[1]), np.float64(point[2])
        cell, found, lowest = cell_of_point(grid, cloud, x if x == x else 0.0, y if y == y else 0.0), 0, -1
        for entry in range(grid.cell_splits[cell], grid.cell_splits[cell + unsigned(1)]):
            box = widened(grid.entries[unsigned(entry)])
            if _holds(table, box, x, y, z) and box_splits[cloud] <= box < box_splits[cloud + 1]:
                if wanted == FIRST_BOX:
                    lowest = box
                    break
                if wanted == LIST_BOXES:
                    out[row_splits[row] + found] = box
                found += 1
        if wanted != LIST_BOXES:
            out[unsigned(row)] = lowest if wanted == FIRST_BOX else found


def find_boxes(
    points: Array,
    splits: HostArray,
    table: Array,
    box_splits: HostArray,
    wanted: int,
    row_splits: Array | None,
    total: int,
) -> Array:
    count, out = table.shape[1], np.empty(total, np.int32)
    grid = grid_of(table, np.arange(count, dtype=np.int32), segment_ids(box_splits, count))
    lists = _NO_ROW_SPLITS if row_splits is None else row_splits
    _find_boxes(
        len(points), points, splits, table, box_splits, grid, wanted, lists, out, cost=5, worst_cost=3 * count
    )
    return out
