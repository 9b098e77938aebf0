"""Trace rays through a grid."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value, upload_splits

_source = Source("voxels/rays.cu")
_free_cells = _source.template("free_cells", REALS)
_occupy_cells = _source.template("occupy_cells", REALS)


def cast_rays(
    points: Array, origins: Array, splits: HostArray, frame: HostArray, shape: tuple[int, int, int]
) -> Array:
    volumes = cupy.zeros((len(splits) - 1, *shape), np.uint8)
    batch = (
        points,
        *points.shape,
        upload_splits(splits),
        len(volumes),
        by_value(np.vstack([frame, shape])),
        volumes,
    )
    _free_cells[points.dtype](len(points), *batch, origins, len(origins))
    _occupy_cells[points.dtype](len(points), *batch)
    return volumes
