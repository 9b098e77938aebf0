"""Affine transforms and spherical projection."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value

_source = Source("geometry/projection.cu", "geometry/affine.cuh")
_transform = _source.template("transform", REALS)
_find_pixels = _source.template("find_pixels", REALS)
_keep_nearest = _source.template("keep_nearest", REALS)


def transform(points: Array, matrix: HostArray) -> Array:
    out = cupy.empty(points.shape, points.dtype)
    _transform[points.dtype](points.size, points, *points.shape, by_value(matrix), out)
    return out


def range_image(points: Array, shape: tuple[int, int], view: HostArray) -> tuple[Array, Array, Array]:
    count = len(points)
    pixels, ranges = cupy.empty((count, 2), np.int32), cupy.empty(count, points.dtype)
    image, indices = cupy.full(shape, np.inf, points.dtype), cupy.full(shape, -1, np.int32)
    _find_pixels[points.dtype](count, points, *points.shape, *shape, by_value(view), pixels, ranges, image)
    _keep_nearest[points.dtype](count, pixels, ranges, count, shape[1], image, indices)
    return image, indices, pixels
