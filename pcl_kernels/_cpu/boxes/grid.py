"""A grid of the boxes' outlines, which lists the few that could hold a point or touch another box.

The grid wraps around, so its size follows the number of boxes, and not how far apart they are.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._types import BOX_X, BOX_Y, REACH_X, REACH_Y, Array
from ..runtime.compiler import helper, jit
from ..runtime.pointers import unsigned, widened

CELLS_PER_BOX, MAX_SIDE = 32, 1024
MAX_ENTRIES_PER_BOX = 16  # on average; more, and the cells are made larger
CELL_WIDTH = 0.7  # of the typical box's outline
FARTHEST_CELL = 2.0**52
CLOUD_SHIFT = 37  # cells by which each cloud of a batch is moved from the last, so that they share few


class BoxGrid(NamedTuple):
    side: int  # a power of two
    cells_per_unit: float
    cell_splits: Array
    entries: Array  # each cell's places among the listed boxes, ascending


@helper
def _column(position: float, cells_per_unit: float) -> int:
    return int(np.floor(min(max(position * cells_per_unit, -FARTHEST_CELL), FARTHEST_CELL)))


@helper
def cell_at(side: int, cloud: int, x: int, y: int) -> Any:
    return unsigned(
        (x + cloud * CLOUD_SHIFT & side - 1) * side + (y + cloud * CLOUD_SHIFT**2 // 7 & side - 1)
    )


@helper
def cell_of_point(grid: BoxGrid, cloud: int, x: float, y: float) -> Any:
    return cell_at(grid.side, cloud, _column(x, grid.cells_per_unit), _column(y, grid.cells_per_unit))


@helper
def _span(centre: float, reach: float, side: int, cells_per_unit: float) -> tuple[int, int]:
    if not reach >= 0:
        return 0, 0
    first = _column(centre - reach, cells_per_unit)
    return first, min(_column(centre + reach, cells_per_unit) + 1, first + side)


@helper
def cells_under(table: Array, box: int, side: int, cells_per_unit: float) -> tuple[int, int, int, int]:
    """The first and the end column along x, and along y."""
    first_x, end_x = _span(table[BOX_X, box], table[REACH_X, box], side, cells_per_unit)
    first_y, end_y = _span(table[BOX_Y, box], table[REACH_Y, box], side, cells_per_unit)
    return first_x, end_x, first_y, end_y


@jit
def _choose_cells(table: Array, boxes: Array, side: int) -> tuple[float, int]:
    """The cells per unit, and the entries that they make. A geometric mean is deaf to a few huge boxes."""
    logarithms, count = 0.0, 0
    for box in boxes[:: len(boxes) // 64 + 1]:
        width = table[REACH_X, box] + table[REACH_Y, box]
        if 1e-100 < width < 1e100:
            logarithms, count = logarithms + math.log(width), count + 1
    cells_per_unit = 1 / (CELL_WIDTH * math.exp(logarithms / max(count, 1)))
    while True:
        entries = 0
        for box in boxes:
            first_x, end_x, first_y, end_y = cells_under(table, box, side, cells_per_unit)
            entries += (end_x - first_x) * (end_y - first_y)
        if entries <= MAX_ENTRIES_PER_BOX * len(boxes) + side * side or cells_per_unit < 1e-308:
            return cells_per_unit, entries
        cells_per_unit /= 4


@jit
def _fill_cells(table: Array, boxes: Array, clouds: Array, grid: BoxGrid) -> None:
    """Count each cell's entries, sum the counts, and then fill each cell from its end."""
    ends = grid.cell_splits
    for is_filling in (False, True):
        for place in range(len(boxes) - 1, -1, -1):
            box = boxes[place]
            first_x, end_x, first_y, end_y = cells_under(table, box, grid.side, grid.cells_per_unit)
            for x in range(first_x, end_x):
                for y in range(first_y, end_y):
                    cell = cell_at(grid.side, widened(clouds[box]), x, y)
                    ends[cell] += -1 if is_filling else 1
                    if is_filling:
                        grid.entries[unsigned(ends[cell])] = place
        total = 0
        for number in range(0 if is_filling else len(ends)):
            ends[number] = total = total + ends[number]


def grid_of(table: Array, boxes: Array, clouds: Array) -> BoxGrid:
    """Of the table's columns `boxes`, given every column's cloud."""
    side = min(1 << (CELLS_PER_BOX * len(boxes)).bit_length() // 2, MAX_SIDE)
    cells_per_unit, entries = _choose_cells(table, boxes, side)
    grid = BoxGrid(
        side, float(cells_per_unit), np.zeros(side * side + 1, np.int64), np.empty(entries, np.int32)
    )
    _fill_cells(table, boxes, clouds, grid)
    return grid
