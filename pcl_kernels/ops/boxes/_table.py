"""Boxes as the primitives take them."""

import numpy as np

from ..._dispatch import Backend
from ..._types import BOX_COS, BOX_SIN, HALF_HEIGHT, HALF_LENGTH, HALF_WIDTH, REACH_X, REACH_Y, Array

ROUNDED_UP = 1 + 1e-12  # so that no rounding takes a point of the box beyond its reach
NEARLY_ZERO = 3e-16  # above the sine or cosine that float64's right angles leave, up to a full turn


@np.errstate(all="ignore")
def table_of(backend: Backend, boxes: Array, margin: float = 0) -> Array:
    """A box with a negative size, or a number that is not finite, is missing."""
    xp = backend.xp
    table = xp.empty((REACH_Y + 1, len(boxes)), np.float64)
    table[: BOX_COS + 1] = boxes[:, :7].T
    halves = table[HALF_LENGTH : HALF_HEIGHT + 1]
    is_present = xp.isfinite(table[: BOX_COS + 1]).all(axis=0) & (halves.min(axis=0) >= 0)
    halves *= 0.5
    if margin:
        halves += margin
    table[BOX_SIN] = xp.sin(table[BOX_COS])
    table[BOX_COS] = xp.cos(table[BOX_COS])
    direction = table[BOX_COS : BOX_SIN + 1]
    direction *= abs(direction) > NEARLY_ZERO
    turn = abs(direction) * ROUNDED_UP
    table[REACH_X:] = table[HALF_LENGTH] * turn + table[HALF_WIDTH] * turn[::-1]
    table += xp.where(is_present, 0.0, np.nan)
    return table
