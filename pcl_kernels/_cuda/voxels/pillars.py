"""Decorate each pillar's points."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value

_source = Source("voxels/pillars.cu")
_pillar_means = _source.template("pillar_means", REALS)
_pillar_features = _source.template("pillar_features", REALS)


def pillar_features(points: Array, coords: Array, counts: Array, frame: HostArray) -> Array:
    voxels, width, columns = points.shape
    means, out = cupy.empty((voxels, 3), np.float64), cupy.empty((voxels, width, columns + 6), points.dtype)
    pillars = points, *points.shape, counts, means
    _pillar_means[points.dtype](means.size, *pillars)
    _pillar_features[points.dtype](out.size, *pillars, coords, by_value(frame), out)
    return out
