"""Count and mark the points near planes."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import BLOCK, REALS, Source, by_value

POINTS_PER_THREAD = 4  # kept in registers while every plane is tried on them
PLANES_PER_BLOCK = 64

_source = Source(
    "geometry/planes.cu",
    "geometry/affine.cuh",
    POINTS_PER_THREAD=POINTS_PER_THREAD,
    PLANES_PER_BLOCK=PLANES_PER_BLOCK,
)
_count_near_planes = _source.template("count_near_planes", REALS)
_mark_near_plane = _source.template("mark_near_plane", REALS)


def count_near_planes(points: Array, origin: HostArray, planes: HostArray, reach: float) -> HostArray:
    counts, groups = cupy.zeros(len(planes), np.uint64), -(-len(planes) // PLANES_PER_BLOCK)
    blocks = -(-len(points) // (BLOCK * POINTS_PER_THREAD)) * groups
    arguments = by_value(np.append(origin, reach)), cupy.asarray(planes), len(planes), counts
    _count_near_planes[points.dtype](blocks * BLOCK, points, *points.shape, *arguments)
    return counts.get().view(np.int64)


def mark_near_plane(points: Array, plane: HostArray, reach: float) -> Array:
    near = cupy.empty(len(points), np.uint8)
    _mark_near_plane[points.dtype](
        len(points), points, *points.shape, by_value(np.append(plane, reach)), near
    )
    return near.view(np.bool_)
