"""The boxes that hold each point."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import REALS, Source, upload_splits

_find_boxes = Source("boxes/contents.cu", "boxes/table.cuh").template("find_boxes", REALS)


def find_boxes(
    points: Array,
    splits: HostArray,
    table: Array,
    box_splits: HostArray,
    wanted: int,
    row_splits: Array | None,
    total: int,
) -> Array:
    out, batch = cupy.empty(total, np.int32), (points, *points.shape, upload_splits(splits), len(splits) - 1)
    boxes = table, table.shape[1], upload_splits(box_splits)
    _find_boxes[points.dtype](len(points), *batch, *boxes, wanted, row_splits, out)
    return out
