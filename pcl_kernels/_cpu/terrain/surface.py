"""The levels of the pyramid of `ops.terrain._surface`."""

from typing import Any

import numpy as np

from ..._types import (
    HEIGHT_YIELD,
    SAMPLE_ACROSS,
    SAMPLE_DOWN,
    SAMPLE_HEIGHT,
    SAMPLE_WEIGHT,
    SLOPE_YIELD,
    Array,
    Frame,
)
from ..runtime.compiler import helper
from ..runtime.lanes import gather
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, unsigned
from ..runtime.vectors import convert, lane_numbers, load, maximum, minimum, splat, store, store_some

LANES = 8


@kernel
def _take_samples(start: int, stop: int, points: Array, chosen: Array, frame: Frame, samples: Array) -> None:
    for row in range(start, stop):
        for column in range(frame.columns):
            if chosen[row, column] >= 0:
                point, at = pointer_into(points, chosen[row, column] * points.shape[1]), (row + 1, column + 1)
                samples[SAMPLE_WEIGHT, at[0], at[1]], samples[SAMPLE_HEIGHT, at[0], at[1]] = 1, point[2]
                samples[SAMPLE_ACROSS, at[0], at[1]] = (point[0] - frame.west) / frame.cell - (column + 0.5)
                samples[SAMPLE_DOWN, at[0], at[1]] = (frame.rows - row - 0.5) - (
                    point[1] - frame.south
                ) / frame.cell


@kernel
def _coarsen(start: int, stop: int, fine: Array, columns: int, coarse: Array) -> None:
    for row in range(unsigned(start + 1), unsigned(stop + 1)):
        for column in range(1, columns + 1):
            total = across = down = height = 0.0
            for lower in range(2):
                for right in range(2):
                    y, x = unsigned(2 * np.int64(row) - 1 + lower), unsigned(2 * column - 1 + right)
                    weight = fine[SAMPLE_WEIGHT, y, x]
                    total, height = total + weight, height + weight * fine[SAMPLE_HEIGHT, y, x]
                    across += weight * (fine[SAMPLE_ACROSS, y, x] + (right - 0.5))
                    down += weight * (fine[SAMPLE_DOWN, y, x] + (lower - 0.5))
            share, own = 1 / total if total else 0.0, unsigned(column)
            coarse[SAMPLE_WEIGHT, row, own], coarse[SAMPLE_HEIGHT, row, own] = min(total, 1.0), height * share
            coarse[SAMPLE_ACROSS, row, own], coarse[SAMPLE_DOWN, row, own] = (
                across * share * 0.5,
                down * share * 0.5,
            )


@helper
def _from_coarser(coarse: Array, row: int, first_column: int) -> tuple[Any, Any, Any]:
    """For eight cells, the four nearest coarser planes, blended. Half of their slopes suits a parabola."""
    (_, rows, columns), column = coarse.shape, lane_numbers(LANES) + np.int32(first_column)
    height = across = down = splat(0.0, LANES)
    for far_y in range(2):
        y = min(max(row // 2 + far_y * (2 * (row & 1) - 1), 0), rows - 1)
        line = pointer_into(coarse, y * columns)
        for far_x in range(2):
            x = maximum((column >> 1) + ((column & 1) * 2 - 1) * far_x, splat(np.int32(0), LANES))
            x, share = (
                minimum(x, splat(np.int32(columns - 1), LANES)),
                (0.75 - 0.5 * far_y) * (0.75 - 0.5 * far_x),
            )
            east = gather(pointer_into(line, rows * columns), x) * 0.5
            south = gather(pointer_into(line, 2 * rows * columns), x) * 0.5
            rise = east * (convert(column - x * 2, np.float64) - 0.5) + south * (row - 2 * y - 0.5)
            height, across, down = (
                height + (gather(line, x) + rise) * share,
                across + east * share,
                down + south * share,
            )
    return height, across, down


@helper
def _correction(
    samples: Array, row: int, column: int, height: Any, across: Any, down: Any
) -> tuple[Any, Any, Any]:
    """What weighted least squares adds to eight cells' planes, by Cramer's rule."""
    zero, plane = splat(0.0, LANES), samples.shape[1] * samples.shape[2]
    n, xx, yy = zero + 1 / HEIGHT_YIELD, zero + 1 / SLOPE_YIELD, zero + 1 / SLOPE_YIELD
    sx = sy = xy = sz = xz = yz = zero
    for dy in range(3):
        for dx in range(3):
            at = (row + dy) * samples.shape[2] + column + dx
            x, y = (
                load(samples, at + SAMPLE_ACROSS * plane, LANES) + (dx - 1),
                load(samples, at + SAMPLE_DOWN * plane, LANES) + (dy - 1),
            )
            z = load(samples, at + SAMPLE_HEIGHT * plane, LANES) - (height + across * x + down * y)
            nearness = maximum(zero + 1 - (x * x + y * y) * (1 / 1.5**2), zero)
            weight = load(samples, at + SAMPLE_WEIGHT * plane, LANES) * (nearness * nearness)
            wx, wy = weight * x, weight * y
            n, sx, sy, sz = n + weight, sx + wx, sy + wy, sz + weight * z
            xx, xy, yy, xz, yz = xx + wx * x, xy + wx * y, yy + wy * y, xz + wx * z, yz + wy * z
    mean_x, mean_y = sx / n, sy / n
    xx, xy, yy, xz, yz = (
        xx - sx * mean_x,
        xy - sx * mean_y,
        yy - sy * mean_y,
        xz - sz * mean_x,
        yz - sz * mean_y,
    )
    determinant = xx * yy - xy * xy
    east, south = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    return sz / n - east * mean_x - south * mean_y, east, south


@kernel
def _fit_planes(start: int, stop: int, samples: Array, coarse: Array, planes: Array) -> None:
    _, rows, columns = planes.shape
    for row in range(start, stop):
        for column in range(0, columns, LANES):
            height, across, down = _from_coarser(coarse, row, column)
            lift, east, south = _correction(samples, row, column, height, across, down)
            at, count = row * columns + column, columns - column
            for field, values in enumerate((height + lift, across + east, down + south)):
                if count >= LANES:  # a masked store is slow
                    store(planes, at + field * rows * columns, values)
                else:
                    store_some(planes, at + field * rows * columns, count, values)


def take_samples(points: Array, chosen: Array, frame: Frame, samples: Array) -> None:
    _take_samples(frame.rows, points, chosen, frame, samples, cost=4 * frame.columns)


def coarsen_samples(fine: Array, shape: tuple[int, int], coarse: Array) -> None:
    _coarsen(shape[0], fine, shape[1], coarse, cost=8 * shape[1])


def fit_planes(samples: Array, shape: tuple[int, int], coarse: Array) -> Array:
    planes = np.empty((3, *shape))
    _fit_planes(shape[0], samples, coarse, planes, cost=20 * shape[1])
    return planes
