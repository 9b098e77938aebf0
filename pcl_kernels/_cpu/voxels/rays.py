"""Trace rays through a grid, a face at a time, as Amanatides and Woo do.

A ray's first and last cells are found first, and it takes exactly the steps between them. So rounding can
change the order of two steps, but never lead it out of the grid. Threads write only the value FREE_CELL, so
it does not matter which of them does.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._types import FREE_CELL, OCCUPIED_CELL, Array, HostArray
from ..ragged.rows import zeros
from ..runtime.compiler import helper
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, unsigned
from ..sparse.site_table import cloud_from

Shape = tuple[int, int, int]


class Span(NamedTuple):
    """A ray along one axis, in cells."""

    start: float
    end: float
    cells: int  # of the grid


class Steps(NamedTuple):
    """Its crossings of that axis's faces. Times run from 0 at the ray's start to 1 at its end."""

    first_cell: int
    crossings: int
    stride: int  # of the volume, with the direction's sign
    next_time: float
    interval: float


@helper
def _position(rows: Array, row: int, axis: int, frame: HostArray) -> float:
    return np.float64((rows[unsigned(row), axis] - frame[0, axis]) / frame[1, axis])


@helper
def _narrowed(span: Span, enters: float, leaves: float) -> tuple[float, float]:
    """The times between which the ray is in the grid on this axis too."""
    length = span.end - span.start
    if not math.isfinite(length) or max(span.start, span.end) < 0 or min(span.start, span.end) >= span.cells:
        return 1.0, 0.0
    if length == 0:
        return enters, leaves
    at_zero, at_end = -span.start / length, (span.cells - span.start) / length
    return max(enters, min(at_zero, at_end)), min(leaves, max(at_zero, at_end))


@helper
def _cell_at(span: Span, time: float) -> int:
    position = span.end if time == 1 else span.start + time * (span.end - span.start)
    return int(min(max(position, 0.0), span.cells - 1.0))


@helper
def _steps(span: Span, enters: float, leaves: float, stride: int) -> Steps:
    first, last, length = _cell_at(span, enters), _cell_at(span, leaves), span.end - span.start
    next_time = (first + (last > first) - span.start) / length if first != last else np.inf
    return Steps(first, abs(last - first), stride if last > first else -stride, next_time, 1 / abs(length))


@helper
def _walk(volume: Any, cell: int, x: Steps, y: Steps, z: Steps) -> None:
    """With no branch on the axis, which no CPU could predict. At an edge, z goes before y before x."""
    time_x, time_y, time_z, left_x, left_y, left_z = (
        x.next_time,
        y.next_time,
        z.next_time,
        x.crossings,
        y.crossings,
        z.crossings,
    )
    for _ in range(x.crossings + y.crossings + z.crossings + 1):
        if volume[cell] == 0:  # so that threads share the lines near the sensor, and do not fight for them
            volume[cell] = FREE_CELL
        along_z = (time_z <= time_x) & (time_z <= time_y) & (left_z > 0)
        along_y = (not along_z) & (time_y <= time_x) & (left_y > 0)
        along_x = (not along_z) & (not along_y) & (left_x > 0)
        cell += along_x * x.stride + along_y * y.stride + along_z * z.stride
        left_x, left_y, left_z = left_x - along_x, left_y - along_y, left_z - along_z
        time_x = time_x + (x.interval if along_x else 0.0) if left_x else np.inf
        time_y = time_y + (y.interval if along_y else 0.0) if left_y else np.inf
        time_z = time_z + (z.interval if along_z else 0.0) if left_z else np.inf


@kernel
def _free_cells(
    start: int, stop: int, points: Array, origins: Array, splits: HostArray, frame: HostArray, volumes: Array
) -> None:
    _, size_x, size_y, size_z = volumes.shape
    cloud = 0
    for row in range(start, stop):
        cloud, sensor = cloud_from(splits, cloud, row), min(row, len(origins) - 1)
        x = Span(_position(origins, sensor, 0, frame), _position(points, row, 0, frame), size_x)
        y = Span(_position(origins, sensor, 1, frame), _position(points, row, 1, frame), size_y)
        z = Span(_position(origins, sensor, 2, frame), _position(points, row, 2, frame), size_z)
        enters, leaves = _narrowed(x, 0.0, 1.0)
        enters, leaves = _narrowed(y, enters, leaves)
        enters, leaves = _narrowed(z, enters, leaves)
        if enters < leaves:
            steps_x, steps_y = _steps(x, enters, leaves, size_y * size_z), _steps(y, enters, leaves, size_z)
            steps_z = _steps(z, enters, leaves, 1)
            cell = (
                (cloud * size_x + steps_x.first_cell) * size_y + steps_y.first_cell
            ) * size_z + steps_z.first_cell
            _walk(pointer_into(volumes, 0), cell, steps_x, steps_y, steps_z)


@kernel
def _occupy_cells(
    start: int, stop: int, points: Array, splits: HostArray, frame: HostArray, volumes: Array
) -> None:
    _, size_x, size_y, size_z = volumes.shape
    cloud = 0
    for row in range(start, stop):
        cloud = cloud_from(splits, cloud, row)
        x, y, z = (
            _position(points, row, 0, frame),
            _position(points, row, 1, frame),
            _position(points, row, 2, frame),
        )
        if 0 <= x < size_x and 0 <= y < size_y and 0 <= z < size_z:
            volumes[cloud, int(x), int(y), int(z)] = OCCUPIED_CELL


def cast_rays(points: Array, origins: Array, splits: HostArray, frame: HostArray, shape: Shape) -> Array:
    volumes = zeros((len(splits) - 1, *shape), np.dtype(np.uint8))
    _free_cells(len(points), points, origins, splits, frame, volumes, cost=200, worst_cost=10 * sum(shape))
    _occupy_cells(len(points), points, splits, frame, volumes, cost=5)
    return volumes
