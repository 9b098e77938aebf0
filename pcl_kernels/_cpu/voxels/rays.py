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
from ..runtime.lanes import largest
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, row_of, unsigned
from ..runtime.vectors import convert, load, select, store
from ..sparse.site_table import cloud_from

Shape = tuple[int, int, int]

LANES = 8  # rays that are traced side by side. Neighbours in a scan are about as long, and share cache lines


class Span(NamedTuple):
    """A ray along one axis, in cells."""

    start: float
    end: float
    cells: int  # of the grid


class Steps(NamedTuple):
    """Several rays' crossings of that axis's faces. Times run from 0 at a ray's start to 1 at its end."""

    left: Any  # the crossings still to make
    stride: Any  # of the volume, with the direction's sign
    next_time: Any
    interval: Any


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
def _plan_steps(span: Span, enters: float, leaves: float, stride: int, lane: int, plan: Any) -> int:
    """Fill one lane of an axis's `Steps`, and return the ray's first cell on it, times the stride."""
    first, last, length = _cell_at(span, enters), _cell_at(span, leaves), span.end - span.start
    plan[lane], plan[LANES + lane] = abs(last - first), stride if last > first else -stride
    plan[2 * LANES + lane] = (first + (last > first) - span.start) / length if first != last else np.inf
    plan[3 * LANES + lane] = 1 / abs(length)
    return first * stride


@helper
def _steps_of(plan: Any) -> Steps:
    left, stride = convert(load(plan, 0, LANES), np.int64), convert(load(plan, LANES, LANES), np.int64)
    return Steps(left, stride, load(plan, 2 * LANES, LANES), load(plan, 3 * LANES, LANES))


@helper
def _cross(steps: Steps, crosses: Any) -> Steps:
    left = select(crosses, steps.left - 1, steps.left)
    next_time = select(left > 0, select(crosses, steps.next_time + steps.interval, steps.next_time), np.inf)
    return Steps(left, steps.stride, next_time, steps.interval)


@helper
def _walk(volume: Any, cells: Any, rays: int, x: Steps, y: Steps, z: Steps) -> None:
    """A ray that has ended stays in its last cell. At an edge, z goes before y before x."""
    at, longest = load(cells, 0, LANES), largest(x.left + y.left + z.left)
    for _ in range(longest + 1):
        store(cells, 0, at)
        for lane in range(LANES):
            # Only a new cell is written, so that threads share the lines near the sensor and do not fight.
            if lane < rays and volume[cells[lane]] == 0:
                volume[cells[lane]] = FREE_CELL
        along_z = (z.next_time <= x.next_time) & (z.next_time <= y.next_time) & (z.left > 0)
        moves = select(along_z, z.stride, 0)
        along_y = (moves == 0) & (y.next_time <= x.next_time) & (y.left > 0)
        moves = select(along_y, y.stride, moves)
        along_x = (moves == 0) & (x.left > 0)
        at += select(along_x, x.stride, moves)
        x, y, z = _cross(x, along_x), _cross(y, along_y), _cross(z, along_z)


@kernel
def _free_cells(
    start: int, stop: int, points: Array, origins: Array, splits: HostArray, frame: HostArray, volumes: Array
) -> None:
    _, size_x, size_y, size_z = volumes.shape
    plans, cells, cloud, rays = np.zeros((3, 4 * LANES)), np.zeros(LANES, np.int64), 0, 0
    plan_x, plan_y, plan_z = row_of(plans, 0), row_of(plans, 1), row_of(plans, 2)
    for row in range(start, stop):
        cloud, sensor = cloud_from(splits, cloud, row), min(row, len(origins) - 1)
        x = Span(_position(origins, sensor, 0, frame), _position(points, row, 0, frame), size_x)
        y = Span(_position(origins, sensor, 1, frame), _position(points, row, 1, frame), size_y)
        z = Span(_position(origins, sensor, 2, frame), _position(points, row, 2, frame), size_z)
        enters, leaves = _narrowed(x, 0.0, 1.0)
        enters, leaves = _narrowed(y, enters, leaves)
        enters, leaves = _narrowed(z, enters, leaves)
        if enters < leaves:
            cells[rays] = (
                cloud * size_x * size_y * size_z
                + _plan_steps(x, enters, leaves, size_y * size_z, rays, plan_x)
                + _plan_steps(y, enters, leaves, size_z, rays, plan_y)
                + _plan_steps(z, enters, leaves, 1, rays, plan_z)
            )
            rays += 1
        if rays == LANES or row == stop - 1:
            steps = _steps_of(plan_x), _steps_of(plan_y), _steps_of(plan_z)
            _walk(pointer_into(volumes, 0), pointer_into(cells, 0), rays, steps[0], steps[1], steps[2])
            rays = 0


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
