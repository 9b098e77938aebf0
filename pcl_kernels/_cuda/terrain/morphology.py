"""Filters over a float32 raster of heights, in which an empty cell is inf."""

import cupy
import numpy as np

from ..._types import Array
from ..launch import Source, struct

_source = Source("terrain/morphology.cu")
_erode = _source.kernel("erode")
_find_pits = _source.kernel("find_pits")


def erode(heights: Array, first: int, stop: int) -> Array:
    for step in range(first, stop):
        out = cupy.empty_like(heights)
        _erode(out.size, struct(heights, *heights.shape), step % 2, out)
        heights = out
    return heights


def find_pits(heights: Array, reach: int, depth: int, peers: int) -> Array:
    out = cupy.empty(heights.shape, np.uint8)
    _find_pits(out.size, struct(heights, *heights.shape), reach, depth, peers, out)
    return out.view(np.bool_)
