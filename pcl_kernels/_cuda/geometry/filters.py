"""Which points are inside a box."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value

_source = Source("geometry/filters.cu")
_in_bounds = _source.template("in_bounds", REALS)


def in_bounds(points: Array, box: HostArray) -> Array:
    inside = cupy.empty(len(points), np.uint8)
    _in_bounds[points.dtype](len(points), points, *points.shape, by_value(box), inside)
    return inside.view(np.bool_)
