"""The overlap of boxes, and non-maximum suppression."""

from typing import Any

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, by_value, struct, upload_splits

WARP = 32
TILE = WARP * WARP  # candidates that one warp settles, with a bit for each

_source = Source("boxes/overlap.cu", "boxes/table.cuh", TILE=TILE)
_box_iou = _source.template("box_iou", REALS)
_compare_tile = _source.kernel("compare_tile")
_settle_tile = _source.kernel("settle_tile", block=WARP)
_suppress_later = _source.kernel("suppress_later")


def box_iou(
    a: Array, splits: HostArray, b: Array, b_splits: HostArray, bev: bool, dtype: np.dtype[Any]
) -> Array:
    out = cupy.empty((a.shape[1], b.shape[1]), dtype)
    sides = a, a.shape[1], upload_splits(splits), len(splits) - 1, b, b.shape[1], upload_splits(b_splits)
    _box_iou[dtype](out.size, *sides, int(bev), out)
    return out


def nms(table: Array, order: Array, clouds: Array, threshold: float) -> Array:
    count = len(order)
    is_dropped, clashes = cupy.zeros(count, np.uint8), cupy.empty(min(count, TILE) * WARP, np.uint32)
    candidates = struct(table, table.shape[1], order, clouds, count), by_value(np.array(threshold))
    for first in range(0, count, TILE):
        size = min(count - first, TILE)
        _compare_tile(size * TILE, *candidates, first, is_dropped, clashes)
        _settle_tile(WARP, clashes, first, size, is_dropped)
        _suppress_later((count - first - size) * WARP, *candidates, first, is_dropped)
    return is_dropped == 0
