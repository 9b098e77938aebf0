"""Affine transforms and spherical projection."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value, upload_splits

_source = Source("geometry/projection.cu", "geometry/affine.cuh", "geometry/angles.cuh")
_transform = _source.template("transform", REALS)
_to_cylindrical = _source.template("to_cylindrical", REALS)
_find_pixels = _source.template("find_pixels", REALS)
_keep_nearest = _source.template("keep_nearest", REALS)


def transform(points: Array, splits: HostArray, matrices: HostArray) -> Array:
    out = cupy.empty(points.shape, points.dtype)
    if len(points):
        batch = upload_splits(splits), len(matrices), cupy.asarray(matrices) if len(matrices) > 1 else None
        _transform[points.dtype](points.size, points, *points.shape, by_value(matrices[0]), *batch, out)
    return out


def to_cylindrical(points: Array) -> Array:
    out = points.copy()
    _to_cylindrical[points.dtype](len(out), *out.shape, out)
    return out


def range_image(
    points: Array, shape: tuple[int, int], view: HostArray, clamps: bool
) -> tuple[Array, Array, Array, HostArray]:
    count, dropped = len(points), cupy.zeros(2, np.uint64)
    pixels, ranges = cupy.empty((count, 2), np.int32), cupy.empty(count, points.dtype)
    image, indices = cupy.full(shape, np.inf, points.dtype), cupy.full(shape, -1, np.int32)
    camera = *shape, by_value(view), int(clamps)
    _find_pixels[points.dtype](count, points, *points.shape, *camera, pixels, ranges, image, dropped)
    _keep_nearest[points.dtype](count, pixels, ranges, count, shape[1], image, indices)
    return image, indices, pixels, dropped.get()
