"""The principal axes of each point's neighbours."""

import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value

_estimate_normals = Source("geometry/normals.cu").template("estimate_normals", REALS)


def estimate_normals(
    points: Array,
    neighbors: Array,
    row_splits: Array,
    rows: Array,
    viewpoint: HostArray,
    eigenvalues: Array,
    normals: Array,
) -> None:
    eye = by_value(viewpoint if len(viewpoint) else np.full(3, np.nan))
    _estimate_normals[points.dtype](
        len(rows), points, neighbors, row_splits, len(rows), rows, eye, eigenvalues, normals
    )
