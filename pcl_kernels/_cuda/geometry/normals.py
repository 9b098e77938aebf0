"""The principal axes of each point's neighbours."""

import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value

_find_axes = Source("geometry/normals.cu").template("find_axes", REALS)


def find_axes(
    points: Array,
    neighbors: Array,
    row_splits: Array,
    rows: Array,
    viewpoint: HostArray,
    eigenvalues: Array,
    normals: Array,
) -> None:
    eye = by_value(viewpoint if len(viewpoint) else np.full(3, np.nan))
    _find_axes[points.dtype](
        len(rows), points, neighbors, row_splits, len(rows), rows, eye, eigenvalues, normals
    )
