"""Filters over a float32 raster of heights, in which an empty cell is inf."""

import numpy as np

from ..._types import Array
from ..runtime.compiler import helper
from ..runtime.parallel import kernel
from ..runtime.pointers import unsigned
from ..runtime.vectors import load, minimum, splat, store

LANES = 16


@kernel
def _erode(start: int, stop: int, source: Array, columns: int, is_square: bool, out: Array) -> None:
    """Both rasters have a margin."""
    width = source.shape[1]
    for row in range(start + 1, stop + 1):
        for column in range(1, columns + 1, LANES):
            at = row * width + column
            least = load(source, at, LANES)
            for side in range(-1, 2, 2):
                beside, other_row = load(source, at + side, LANES), at + side * width
                least = minimum(least, minimum(beside, load(source, other_row, LANES)))
                if is_square:
                    corners = load(source, other_row - 1, LANES), load(source, other_row + 1, LANES)
                    least = minimum(least, minimum(corners[0], corners[1]))
            store(out, at, least)
        store(out, row * width + columns + 1, splat(np.float32(np.inf), LANES))  # the margin again


def erode(heights: Array, first: int, stop: int) -> Array:
    rows, columns = heights.shape
    source, out = both = np.empty((2, rows + 2, columns + LANES + 1), np.float32)
    both[:, 0] = both[:, -1] = both[:, :, 0] = both[:, :, columns + 1 :] = np.inf
    source[1:-1, 1 : columns + 1] = heights
    for step in range(first, stop):
        _erode(rows, source, columns, step % 2 == 1, out, cost=columns / 4)
        source, out = out, source
    return source[1:-1, 1 : columns + 1].copy()


@helper
def _is_pit(heights: Array, row: int, column: int, reach: int, depth: float, peers: int) -> bool:
    rows, columns = heights.shape
    level, low, high = heights[row, column] + depth, 0, 0
    for turn in range(2 * reach + 1):  # the nearest rows first, which usually settle it
        y = row + (turn + 1) // 2 * (1 - 2 * (turn & 1))
        for x in range(max(column - reach, 0), min(column + reach + 1, columns) if 0 <= y < rows else 0):
            height = heights[unsigned(y), unsigned(x)]
            low, high = low + (height < level), high + (level <= height < np.inf)
            if low > peers:
                return False
    return high > 2 * peers


@kernel
def _find_pits(
    start: int, stop: int, heights: Array, reach: int, depth: float, peers: int, out: Array
) -> None:
    for row in range(start, stop):
        for column in range(heights.shape[1]):
            out[row, column] = heights[row, column] < np.inf and _is_pit(
                heights, row, column, reach, depth, peers
            )


def find_pits(heights: Array, reach: int, depth: int, peers: int) -> Array:
    out = np.empty(heights.shape, np.bool_)
    _find_pits(len(heights), heights, reach, float(depth), peers, out, cost=10 * heights.shape[1])
    return out
