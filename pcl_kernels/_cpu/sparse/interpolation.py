"""Weighted sums of rows, and the corners and weights that make them trilinear."""

import functools
from typing import Any

import numpy as np

from ..._types import MAX_ROWS, Array
from ..runtime.compiler import Compiled, helper
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, prefetch, unsigned
from ..runtime.vectors import convert, lane_numbers, load, load_some, select, splat, store, store_some

CORNERS = 8
LOOK_AHEAD = 2  # rows of the result between asking for values and reading them


@helper
def _blend(values: Any, channels: int, rows: Any, weights: Any, count: int, width: int, zero: Any) -> Any:
    """A vector of a row's sum, of which ``width`` lanes are wanted; or all, if that is 0."""
    total = zero
    for index in range(count):
        row, weight = rows[index], weights[index]
        if row >= 0:
            total += (
                load_some(values, row * channels, width, zero)
                if width
                else load(values, row * channels, zero)
            ) * weight
        elif weight != weight:
            total += weight
    return total


@functools.cache
def _blender(lanes: int) -> Compiled:
    def interpolate(start: int, stop: int, values: Array, indices: Array, weights: Array, out: Array) -> None:
        channels, count, zero = values.shape[1], indices.shape[1], splat(values.dtype.type(0), lanes)
        for row in range(start, stop):
            rows, own = pointer_into(indices, row * count), pointer_into(weights, row * count)
            for index in range(count if row + LOOK_AHEAD < stop else 0):
                prefetch(values, rows[LOOK_AHEAD * count + index] * channels)
            for column in range(0, channels, lanes):
                source, left, at = pointer_into(values, column), channels - column, row * channels + column
                if left >= lanes:
                    total = _blend(source, channels, rows, own, count, 0, zero)
                else:
                    total = _blend(source, channels, rows, own, count, left, zero)
                if at + lanes <= stop * channels:  # later rows overwrite any excess
                    store(out, at, total)
                else:
                    store_some(out, at, left, total)

    return kernel(interpolate)


def interpolate(values: Array, indices: Array, weights: Array) -> Array:
    channels = values.shape[1]
    out = np.empty((len(indices), channels), values.dtype)
    lanes = 8 if channels <= 8 else 16 if channels <= 16 else 32
    _blender(lanes)(len(out), values, indices, weights, out, cost=2 + indices.shape[1] * (1 + channels / 16))
    return out


@helper
def _corner_weights(x: float, y: float, z: float) -> Any:
    """From the fractions of the way to the upper corner, which is number 4 dx + 2 dy + dz."""
    corners, one = lane_numbers(CORNERS), type(x)(1)
    along_x = select(corners & 4 != 0, splat(x, CORNERS), one - x)
    along_y = select(corners & 2 != 0, splat(y, CORNERS), one - y)
    return along_x * along_y * select(corners & 1 != 0, splat(z, CORNERS), one - z)


@helper
def _is_missing(point: Any) -> bool:
    return point[0] * 0 * point[1] * point[2] != 0  # NaN unless all three are finite


@helper
def _split(position: float, lowest: int, highest: int) -> tuple[int, float]:
    """A finite position, clamped, as a cell and a fraction."""
    clamped = min(max(np.float64(position), np.float64(lowest)), np.float64(highest))
    cell = np.floor(clamped)
    return int(cell), type(position)(clamped - cell)


@kernel
def _trilinear_weights(
    start: int, stop: int, positions: Array, shape: Any, clouds: Array, indices: Array, weights: Array
) -> None:
    (size_x, size_y, size_z), corners = shape, lane_numbers(CORNERS)
    for row in range(start, stop):
        point = pointer_into(positions, row * positions.shape[1])
        if _is_missing(point):
            store(indices, row * CORNERS, splat(np.int32(-1), CORNERS))
            store(weights, row * CORNERS, splat(weights.dtype.type(np.nan), CORNERS))
            continue
        x, past_x = _split(point[0], 0, size_x - 1)
        y, past_y = _split(point[1], 0, size_y - 1)
        z, past_z = _split(point[2], 0, size_z - 1)
        lower = (((clouds[row] if len(clouds) else 0) * size_x + x) * size_y + y) * size_z + z
        axes_with_fraction = 4 * (past_x > 0) + 2 * (past_y > 0) + (past_z > 0)  # as a corner's number
        moves = corners & axes_with_fraction
        steps = select(moves & 4 != 0, splat(np.int32(size_y * size_z), CORNERS), 0) + select(
            moves & 2 != 0, splat(np.int32(size_z), CORNERS), 0
        )
        store(indices, row * CORNERS, steps + (moves & 1) + lower)
        store(weights, row * CORNERS, _corner_weights(past_x, past_y, past_z))


def trilinear_weights(positions: Array, shape: tuple[int, ...], clouds: Array | None) -> tuple[Array, Array]:
    out = np.empty((len(positions), CORNERS), np.int32), np.empty((len(positions), CORNERS), positions.dtype)
    _trilinear_weights(
        len(positions), positions, shape, np.empty(0, np.int32) if clouds is None else clouds, *out, cost=8
    )
    return out


@kernel
def _find_lower_corners(start: int, stop: int, positions: Array, cells: Array) -> None:
    for row in range(start, stop):
        for axis in range(3):
            position = positions[row, axis]
            cells[row, axis] = _split(position, -MAX_ROWS - 1, MAX_ROWS)[0] if position == position else 0


def lower_corners(positions: Array) -> Array:
    cells = np.empty((len(positions), 3), np.int32)
    _find_lower_corners(len(cells), positions, cells, cost=4)
    return cells


@kernel
def _sparse_trilinear_weights(
    start: int, stop: int, positions: Array, cells: Array, table: Array, indices: Array, weights: Array
) -> None:
    exact = np.empty(CORNERS)  # in float32, a tiny weight that counts might be lost
    for row in range(start, stop):
        point, cell = pointer_into(positions, row * positions.shape[1]), pointer_into(cells, row * 3)
        x = point[0] - np.float64(cell[0])
        y = point[1] - np.float64(cell[1])
        z = point[2] - np.float64(cell[2])
        own, total = pointer_into(exact, 0), 0.0
        reached = (x >= 0) & (y >= 0) & (z >= 0) & (x <= 1) & (y <= 1) & (z <= 1)
        store(own, 0, _corner_weights(x, y, z) if reached else splat(0.0, CORNERS))
        for corner in range(CORNERS):
            found = table[corner, unsigned(row)]
            present = (found >= 0) & (own[corner] > 0)
            indices[unsigned(row), corner] = (found + 1) * present - 1  # or -1, with no branch
            own[corner] *= present
            total += own[corner]
        divisor = np.nan if _is_missing(point) else total if total else 1.0
        store(weights, row * CORNERS, convert(load(exact, 0, CORNERS) / divisor, weights.dtype))


def sparse_trilinear_weights(positions: Array, cells: Array, table: Array) -> tuple[Array, Array]:
    out = np.empty((len(positions), CORNERS), np.int32), np.empty((len(positions), CORNERS), positions.dtype)
    _sparse_trilinear_weights(len(positions), positions, cells, table, *out, cost=15)
    return out
