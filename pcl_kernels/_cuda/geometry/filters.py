"""Which points are inside a box."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value

_source = Source("geometry/filters.cu")
_mark_inside = _source.template("mark_inside", REALS)


def mark_inside(points: Array, box: HostArray) -> Array:
    inside = cupy.empty(len(points), np.uint8)
    _mark_inside[points.dtype](len(points), points, *points.shape, by_value(box), inside)
    return inside.view(np.bool_)
