"""Between points and the cells of a raster."""

import cupy
import numpy as np

from ..._types import Array, Frame
from ..launch import REALS, Source, by_value
from ..ragged.arrays import all_ones
from ..ragged.rows import gather_rows

_source = Source("terrain/rasters.cu", "terrain/frame.cuh", fuses=False)
_raster_cells = _source.template("raster_cells", REALS)
_bid_for_groups = _source.template("bid_for_groups", REALS)
_sample_raster = _source.template("sample_raster", REALS)


def raster_cells(points: Array, frame: Frame) -> Array:
    cells = cupy.empty(len(points), np.int32)
    _raster_cells[points.dtype](len(points), points, *points.shape, by_value(np.array(frame)), cells)
    return cells


def scatter_extreme_rows(values: Array, column: int, groups: Array, count: int, finds_maximum: bool) -> Array:
    ranks, winners = cupy.zeros(count, np.uint64), all_ones(count, np.int32)
    arguments = values, *values.shape, column, 1 if finds_maximum else -1, groups, ranks
    for out in (None, winners):
        _bid_for_groups[values.dtype](len(values), *arguments, out)
    return winners


def scatter_extremes(values: Array, column: int, groups: Array, count: int, finds_maximum: bool) -> Array:
    rows = scatter_extreme_rows(values, column, groups, count, finds_maximum)
    return gather_rows(values[:, column].copy(), rows, np.array(np.nan, values.dtype))


def sample_raster(values: Array, points: Array, frame: Frame) -> Array:
    out = cupy.empty(len(points), points.dtype)
    _sample_raster[points.dtype](len(points), values, points, *points.shape, by_value(np.array(frame)), out)
    return out
