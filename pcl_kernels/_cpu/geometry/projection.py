"""Affine transforms and spherical projection: one pass over the points each."""

import math

import numpy as np

from ..._types import Array, HostArray
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import pointer_into


@kernel
def _transform(start: int, stop: int, points: Array, matrix: HostArray, out: Array) -> None:
    (xx, xy, xz, x0), (yx, yy, yz, y0), (zx, zy, zz, z0) = matrix[0], matrix[1], matrix[2]
    columns = points.shape[1]
    for row in range(start, stop):
        point, moved = pointer_into(points, row * columns), pointer_into(out, row * columns)
        x, y, z = np.float64(point[0]), np.float64(point[1]), np.float64(point[2])
        moved[0], moved[1] = xx * x + xy * y + xz * z + x0, yx * x + yy * y + yz * z + y0
        moved[2] = zx * x + zy * y + zz * z + z0


def transform(points: Array, matrix: HostArray) -> Array:
    out = np.empty_like(points) if points.shape[1] == 3 else points.copy()
    _transform(len(points), points, matrix, out, cost=2)
    return out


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


def range_image(points: Array, shape: tuple[int, int], view: HostArray) -> tuple[Array, Array, Array]:
    pixels, ranges = np.empty((len(points), 2), np.int32), np.empty(len(points), points.dtype)
    _find_pixels(len(points), points, shape, view, pixels, ranges, cost=40)
    image, indices = np.full(shape, np.inf, points.dtype), np.full(shape, -1, np.int32)
    _keep_nearest(len(points), pixels, ranges, image, indices, cost=3)
    return image, indices, pixels
