"""The ground in a spinning sensor's scan, on a polar grid."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value

_source = Source("terrain/scans.cu", fuses=False)
_polar_columns = _source.template("polar_columns", REALS)
_polar_heights = _source.template("polar_heights", REALS)
_share_marks = _source.kernel("share_marks")


def polar_columns(points: Array) -> Array:
    out = cupy.empty(len(points), np.int32)
    _polar_columns[points.dtype](len(points), points, *points.shape, out)
    return out


def polar_heights(points: Array, columns: Array, tilt: HostArray, lines: HostArray) -> Array:
    out = cupy.empty(len(points), np.float32)
    _polar_heights[points.dtype](
        len(points), points, *points.shape, columns, by_value(tilt), cupy.asarray(lines), out
    )
    return out


def any_in_group(chosen: Array, groups: Array, count: int) -> Array:
    marks, out = cupy.zeros(count, np.int32), cupy.empty(len(groups), np.uint8)
    for target in (None, out):
        _share_marks(len(groups), chosen.view(np.uint8), groups, len(groups), marks, target)
    return out.view(np.bool_)
