"""Boxes as the other primitives take them."""

import cupy
import numpy as np

from ..._types import REACH_Y, Array
from ..launch import REALS, Source, by_value

_box_table = Source("boxes/table.cu", "boxes/table.cuh").template("box_table", REALS)


def box_table(boxes: Array, margin: float) -> Array:
    table = cupy.empty((REACH_Y + 1, len(boxes)))
    _box_table[boxes.dtype](len(boxes), boxes, *boxes.shape, by_value(np.array(margin)), table)
    return table
