"""Affine transforms, and cylindrical and spherical projections: one pass over the points each."""

import math
from typing import Any

import numpy as np

from ..._types import Array, HostArray
from ..runtime.compiler import helper
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import pointer_into, unsigned
from ..runtime.vectors import (
    convert,
    load_xyz,
    maximum,
    minimum,
    select,
    splat,
    square_root,
    store,
    store_some,
)
from ..sparse.site_table import cloud_from
from .angles import arctangent

LANES = 8


@kernel
def _transform(
    start: int, stop: int, points: Array, splits: HostArray, matrices: HostArray, out: Array
) -> None:
    columns, cloud = points.shape[1], 0
    while start < stop:
        cloud = cloud_from(splits, cloud, start)
        matrix, end = matrices[cloud], min(stop, splits[cloud + 1])
        (xx, xy, xz, x0), (yx, yy, yz, y0), (zx, zy, zz, z0) = matrix[0], matrix[1], matrix[2]
        for row in range(start, end):
            point, moved = pointer_into(points, row * columns), pointer_into(out, row * columns)
            x, y, z = np.float64(point[0]), np.float64(point[1]), np.float64(point[2])
            moved[0], moved[1] = xx * x + xy * y + xz * z + x0, yx * x + yy * y + yz * z + y0
            moved[2] = zx * x + zy * y + zz * z + z0
        start = end


def transform(points: Array, splits: HostArray, matrices: HostArray) -> Array:
    out = np.empty_like(points) if points.shape[1] == 3 else points.copy()
    _transform(len(points), points, splits, matrices, out, cost=2)
    return out


@helper
def wide_xyz(points: Array, row: int) -> tuple[Any, Any, Any]:
    """Eight rows' coordinates in float64."""
    x, y, z = load_xyz(points, row)
    return convert(x, np.float64), convert(y, np.float64), convert(z, np.float64)


@kernel
def _to_cylindrical(start: int, stop: int, points: Array, out: Array) -> None:
    polar: Array = np.empty((2, LANES), points.dtype)
    for first in range(start * LANES, stop * LANES, LANES):
        x, y, _ = wide_xyz(points, first)
        store(polar, 0, convert(square_root(x * x + y * y), out.dtype))
        store(polar, LANES, convert(select(x * 0 * y == 0, arctangent(y, x), np.nan), out.dtype))
        for lane in range(min(LANES, len(points) - first)):
            out[unsigned(first + lane), 0], out[unsigned(first + lane), 1] = polar[0, lane], polar[1, lane]


def to_cylindrical(points: Array) -> Array:
    out = points.copy()
    _to_cylindrical(-(-len(points) // LANES), points, out, cost=3 * LANES)
    return out


@kernel
def _find_pixels(
    start: int,
    stop: int,
    points: Array,
    shape: tuple[int, int],
    view: HostArray,
    clamps: bool,
    pixels: Array,
    ranges: Array,
) -> None:
    """Each point's row in one plane of ``pixels``, and its column in the other."""
    (height, width), (top, bottom), zero = shape, view, splat(0.0, LANES)
    for first in range(start * LANES, stop * LANES, LANES):
        (x, y, z), count = wide_xyz(points, first), len(points) - first
        level = x * x + y * y
        distance, pitch = convert(square_root(level + z * z), ranges.dtype), arctangent(z, square_root(level))
        in_view = (pitch >= bottom) & (pitch <= top) & (distance > 0)
        seen = (distance < np.inf) & (in_view | (zero < int(clamps)))
        down = (zero + top - pitch) / (top - bottom) * height
        around = (zero + 0.5 - arctangent(y, x) / (2 * math.pi)) * width
        down, around = minimum(maximum(down, zero), zero + (height - 1)), minimum(around, zero + (width - 1))
        store_some(ranges, first, count, distance)
        store_some(pixels, first, count, convert(select(seen, down, -1), np.int32))
        store_some(pixels, len(points) + first, count, convert(select(seen, around, -1), np.int32))


@serial_kernel
def _keep_nearest(
    start: int, stop: int, planes: Array, ranges: Array, results: tuple[Array, Array, Array], dropped: Array
) -> None:
    image, indices, pixels = results
    for row in range(unsigned(start), unsigned(stop)):
        pixel = pixels[row, 0], pixels[row, 1] = planes[0, row], planes[1, row]
        if pixel[0] < 0:
            dropped[int(ranges[row] < np.inf)] += 1
        elif ranges[row] < image[pixel]:
            image[pixel], indices[pixel] = ranges[row], row


def range_image(
    points: Array, shape: tuple[int, int], view: HostArray, clamps: bool
) -> tuple[Array, Array, Array, HostArray]:
    count, dropped = len(points), np.zeros(2, np.int64)
    planes, ranges = np.empty((2, count), np.int32), np.empty(count, points.dtype)
    _find_pixels(-(-count // LANES), points, shape, view, clamps, planes, ranges, cost=6 * LANES)
    results = (
        np.full(shape, np.inf, points.dtype),
        np.full(shape, -1, np.int32),
        np.empty((count, 2), np.int32),
    )
    _keep_nearest(count, planes, ranges, results, dropped, cost=3)
    return *results, dropped
