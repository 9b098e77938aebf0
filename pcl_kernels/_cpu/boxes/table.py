"""Boxes as the other primitives take them."""

import math

import numpy as np

from ..._types import (
    BOX_COS,
    BOX_SIN,
    BOX_X,
    HALF_LENGTH,
    HALF_WIDTH,
    NEARLY_ZERO,
    REACH_X,
    REACH_Y,
    ROUNDED_UP,
    Array,
)
from ..runtime.parallel import kernel


@kernel
def _box_table(start: int, stop: int, boxes: Array, margin: float, table: Array) -> None:
    for box in range(start, stop):
        heading = np.float64(boxes[box, 6])
        is_present = math.isfinite(heading)
        for axis in range(3):
            centre, size = np.float64(boxes[box, axis]), np.float64(boxes[box, 3 + axis])
            is_present &= math.isfinite(centre) and math.isfinite(size) and not size < 0
            table[BOX_X + axis, box], table[HALF_LENGTH + axis, box] = centre, size * 0.5 + margin
        cos, sin = math.cos(heading), math.sin(heading)
        cos, sin = cos if abs(cos) > NEARLY_ZERO else 0.0, sin if abs(sin) > NEARLY_ZERO else 0.0
        table[BOX_COS, box], table[BOX_SIN, box] = cos, sin
        cos, sin = abs(cos) * ROUNDED_UP, abs(sin) * ROUNDED_UP
        length, width = table[HALF_LENGTH, box], table[HALF_WIDTH, box]
        table[REACH_X, box], table[REACH_Y, box] = length * cos + width * sin, length * sin + width * cos
        for field in range(0 if is_present else REACH_Y + 1):
            table[field, box] = np.nan


def box_table(boxes: Array, margin: float) -> Array:
    table = np.empty((REACH_Y + 1, len(boxes)))
    _box_table(len(boxes), boxes, margin, table, cost=30)
    return table
