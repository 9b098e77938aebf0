"""Boxes, planes, rigid motions and spherical projection: one pass over the points each."""

import math

import numpy as np

from .._types import Array, HostArray
from .compiler import helper
from .lanes import integer_sum, mask_bits
from .memory import fetch_add, pointer_into, unsigned
from .parallel import kernel, serial_kernel
from .simd import absolute, lane_numbers, load, load_xyz, select, splat, store

LANES = 8
WIDE_LANES = 32
PLANE_BLOCK = 1024  # points that stay in the cache while every plane is tried on them


@kernel
def _mark_inside(start: int, stop: int, points: Array, box: HostArray, octets: Array) -> None:
    for octet in range(start, stop):
        x, y, z = load_xyz(points, octet * LANES)
        above = (x >= box[0]) & (y >= box[1]) & (z >= box[2])
        octets[unsigned(octet)] = mask_bits(above & (x < box[3]) & (y < box[4]) & (z < box[5]))


def mark_inside(points: Array, box: HostArray) -> Array:
    """Whether each point has ``box[:3] <= xyz < box[3:]``. The box has the points' dtype."""
    octets = np.empty(-(-len(points) // LANES), np.uint8)
    _mark_inside(len(octets), points, box, octets, cost=LANES / 2)
    return np.unpackbits(octets, count=len(points), bitorder="little").view(bool)


@kernel
def _move_points(start: int, stop: int, points: Array, matrix: HostArray, out: Array) -> None:
    (xx, xy, xz, x0), (yx, yy, yz, y0), (zx, zy, zz, z0) = matrix[0], matrix[1], matrix[2]
    columns = points.shape[1]
    for row in range(start, stop):
        point, moved = pointer_into(points, row * columns), pointer_into(out, row * columns)
        x, y, z = np.float64(point[0]), np.float64(point[1]), np.float64(point[2])
        moved[0], moved[1] = xx * x + xy * y + xz * z + x0, yx * x + yy * y + yz * z + y0
        moved[2] = zx * x + zy * y + zz * z + z0


def move_points(points: Array, matrix: HostArray) -> Array:
    """The rows, with xyz taken through a (3, 4) float64 matrix: summed left to right in float64."""
    out = np.empty_like(points) if points.shape[1] == 3 else points.copy()
    _move_points(len(points), points, matrix, out, cost=2)
    return out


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
    """How many points have ``|(xyz - origin) . plane[:3] + plane[3]| <= reach``, for each of (H, 4) planes.

    All is in the points' dtype, summed left to right.
    """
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
    """Which points have ``|xyz . plane[:3] + plane[3]| <= reach``, summed left to right in float64."""
    near = np.empty(len(points), bool)
    _mark_near_plane(len(points), points, plane, reach, near, cost=1)
    return near


@kernel
def _find_pixels(
    start: int,
    stop: int,
    points: Array,
    shape: tuple[int, int],
    view: HostArray,
    pixels: Array,
    ranges: Array,
) -> None:
    (height, width), (top, bottom) = shape, view
    for row in range(start, stop):
        x, y, z = np.float64(points[row, 0]), np.float64(points[row, 1]), np.float64(points[row, 2])
        level = x * x + y * y
        ranges[row], pitch = math.sqrt(level + z * z), math.atan2(z, math.sqrt(level))
        seen = bottom <= pitch <= top and 0 < ranges[row] < np.inf
        down, around = (top - pitch) / (top - bottom), 0.5 - math.atan2(y, x) / (2 * math.pi)
        pixels[row, 0] = min(int(down * height), height - 1) if seen else -1
        pixels[row, 1] = min(int(around * width), width - 1) if seen else -1


@serial_kernel
def _keep_nearest(start: int, stop: int, pixels: Array, ranges: Array, image: Array, indices: Array) -> None:
    for row in range(start, stop):
        pixel = pixels[row, 0], pixels[row, 1]
        if pixel[0] >= 0 and ranges[row] < image[pixel]:
            image[pixel], indices[pixel] = ranges[row], row


def project_points(points: Array, shape: tuple[int, int], view: HostArray) -> tuple[Array, Array, Array]:
    """The fields of a ``RangeImage``. ``view`` is the pitch of its top and of its bottom, in radians."""
    pixels, ranges = np.empty((len(points), 2), np.int32), np.empty(len(points), points.dtype)
    _find_pixels(len(points), points, shape, view, pixels, ranges, cost=40)
    image, indices = np.full(shape, np.inf, points.dtype), np.full(shape, -1, np.int32)
    _keep_nearest(len(points), pixels, ranges, image, indices, cost=3)
    return image, indices, pixels
