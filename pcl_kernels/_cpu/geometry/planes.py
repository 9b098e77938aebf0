"""Count and mark the points near planes."""

import numpy as np

from ..._types import Array, HostArray
from ..runtime.compiler import helper
from ..runtime.lanes import integer_sum
from ..runtime.parallel import kernel
from ..runtime.pointers import fetch_add, pointer_into, unsigned
from ..runtime.vectors import absolute, lane_numbers, load, load_xyz, select, splat, store

LANES = 8
WIDE_LANES = 32
PLANE_BLOCK = 1024  # points that stay in the cache while every plane is tried on them


@helper
def _centre_block(points: Array, first: int, origin: HostArray, block: Array) -> None:
    """Lay points out by axis, less the origin. Places past the last point get NaN, which is near nothing."""
    for at in range(0, PLANE_BLOCK, LANES):
        used = lane_numbers(LANES) < len(points) - first - at
        for axis, values in enumerate(load_xyz(points, min(first + at, len(points) - 1))):
            store(block, axis * PLANE_BLOCK + at, select(used, values - origin[axis], np.nan))


@kernel
def _count_near(
    start: int, stop: int, points: Array, origin: HostArray, planes: HostArray, reach: float, counts: Array
) -> None:
    block = np.empty((3, PLANE_BLOCK), points.dtype)
    totals: Array = np.zeros(len(planes), np.int64)
    for first in range(start * PLANE_BLOCK, stop * PLANE_BLOCK, PLANE_BLOCK):
        _centre_block(points, first, origin, block)
        for plane in range(len(planes)):
            a, b, c, d = planes[plane, 0], planes[plane, 1], planes[plane, 2], planes[plane, 3]
            near = splat(np.int32(0), WIDE_LANES)
            for at in range(0, min(PLANE_BLOCK, len(points) - first), WIDE_LANES):
                heights = load(block, at, WIDE_LANES) * a + load(block, PLANE_BLOCK + at, WIDE_LANES) * b
                heights = heights + load(block, 2 * PLANE_BLOCK + at, WIDE_LANES) * c + d
                near = select(absolute(heights) <= reach, near + 1, near)
            totals[plane] += integer_sum(near)
    for plane in range(len(planes)):
        fetch_add(pointer_into(counts, plane), totals[plane])


def count_near_planes(points: Array, origin: HostArray, planes: HostArray, reach: float) -> HostArray:
    counts = np.zeros(len(planes), np.int64)
    blocks, cost = -(-len(points) // PLANE_BLOCK), min(len(points), PLANE_BLOCK) * (0.5 + len(planes) / 10)
    _count_near(blocks, points, origin, planes, reach, counts, cost=cost)
    return counts


@kernel
def _mark_near_plane(
    start: int, stop: int, points: Array, plane: HostArray, reach: float, near: Array
) -> None:
    a, b, c, d = plane
    for row in range(unsigned(start), unsigned(stop)):
        near[row] = abs(points[row, 0] * a + points[row, 1] * b + points[row, 2] * c + d) <= reach


def mark_near_plane(points: Array, plane: HostArray, reach: float) -> Array:
    near = np.empty(len(points), bool)
    _mark_near_plane(len(points), points, plane, reach, near, cost=1)
    return near
