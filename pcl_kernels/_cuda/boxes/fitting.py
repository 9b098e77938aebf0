"""Each cluster's rectangle of least area."""

import cupy
import numpy as np

from ..._types import Array
from ..launch import BLOCK, REALS, Source

_source = Source("boxes/fitting.cu", "boxes/table.cuh", "geometry/angles.cuh")
_fit_boxes = _source.template("fit_boxes", REALS)


def fit_boxes(points: Array, order: Array, row_splits: Array) -> Array:
    out = cupy.full((len(row_splits) - 1, 7), np.nan, points.dtype)
    _fit_boxes[points.dtype](len(out) * BLOCK, points, points.shape[1], order, row_splits, out)
    return out
