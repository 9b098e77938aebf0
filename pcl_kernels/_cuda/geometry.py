"""Boxes, planes, rigid motions, spherical projection and principal axes."""

import cupy
import numpy as np

from .._types import Array, HostArray
from .launch import BLOCK, REALS, Source

POINTS_PER_THREAD = 4  # kept in registers while every plane is tried on them
PLANES_PER_BLOCK = 64

_source = Source("geometry.cu", POINTS_PER_THREAD=POINTS_PER_THREAD, PLANES_PER_BLOCK=PLANES_PER_BLOCK)
_mark_inside = _source.template("mark_inside", REALS)
_move_points = _source.template("move_points", REALS)
_count_near_planes = _source.template("count_near_planes", REALS)
_mark_near_plane = _source.template("mark_near_plane", REALS)
_find_pixels = _source.template("find_pixels", REALS)
_keep_nearest = _source.template("keep_nearest", REALS)
_find_axes = Source("shapes.cu").template("find_axes", REALS)


def _by_value(numbers: HostArray) -> HostArray:
    """A kernel's argument that is a struct of doubles."""
    return np.array(numbers, np.float64).reshape(-1).view([("numbers", np.float64, numbers.size)])


def mark_inside(points: Array, box: HostArray) -> Array:
    inside = cupy.empty(len(points), np.uint8)
    _mark_inside[points.dtype](len(points), points, *points.shape, _by_value(box), inside)
    return inside.view(np.bool_)


def move_points(points: Array, matrix: HostArray) -> Array:
    out = cupy.empty(points.shape, points.dtype)
    _move_points[points.dtype](points.size, points, *points.shape, _by_value(matrix), out)
    return out


def count_near_planes(points: Array, origin: HostArray, planes: HostArray, reach: float) -> HostArray:
    counts, groups = cupy.zeros(len(planes), np.uint64), -(-len(planes) // PLANES_PER_BLOCK)
    blocks = -(-len(points) // (BLOCK * POINTS_PER_THREAD)) * groups
    arguments = _by_value(np.append(origin, reach)), cupy.asarray(planes), len(planes), counts
    _count_near_planes[points.dtype](blocks * BLOCK, points, *points.shape, *arguments)
    return counts.get().view(np.int64)


def mark_near_plane(points: Array, plane: HostArray, reach: float) -> Array:
    near = cupy.empty(len(points), np.uint8)
    _mark_near_plane[points.dtype](
        len(points), points, *points.shape, _by_value(np.append(plane, reach)), near
    )
    return near.view(np.bool_)


def project_points(points: Array, shape: tuple[int, int], view: HostArray) -> tuple[Array, Array, Array]:
    count = len(points)
    pixels, ranges = cupy.empty((count, 2), np.int32), cupy.empty(count, points.dtype)
    image, indices = cupy.full(shape, np.inf, points.dtype), cupy.full(shape, -1, np.int32)
    _find_pixels[points.dtype](count, points, *points.shape, *shape, _by_value(view), pixels, ranges, image)
    _keep_nearest[points.dtype](count, pixels, ranges, count, shape[1], image, indices)
    return image, indices, pixels


def find_axes(
    points: Array,
    neighbors: Array,
    row_splits: Array,
    rows: Array,
    viewpoint: HostArray,
    eigenvalues: Array,
    normals: Array,
) -> None:
    eye = _by_value(viewpoint if len(viewpoint) else np.full(3, np.nan))
    _find_axes[points.dtype](
        len(rows), points, neighbors, row_splits, len(rows), rows, eye, eigenvalues, normals
    )
