"""The arctangent of vectors of float64, with the same bits on every CPU and on a GPU."""

import math
from typing import Any

from ..._types import ARCTANGENT_TERMS
from ..runtime.compiler import helper
from ..runtime.vectors import absolute, copy_sign, maximum, minimum, select, splat

TAN_1_16, TAN_2_16, TAN_3_16 = 0.198912367379658, 0.41421356237309503, 0.6681786379192989  # of so much of pi


@helper
def arctangent(y: Any, x: Any) -> Any:
    """``atan2`` of finite numbers, to about two units in the last place.

    The angle is folded into the first octant, and turned back by the nearest multiple of pi / 8. Taylor's
    series of what is left converges quickly. Multiples of pi / 4 come out as the nearest float64.
    """
    zero = splat(0.0, x)
    low, high = minimum(absolute(x), absolute(y)), maximum(absolute(x), absolute(y))
    # So that the sum below cannot overflow, nor the products lose their digits among the subnormals.
    scale = select(high > 1e300, zero + 0.25, select(high < 1e-200, zero + 2.0**200, 1))
    low, high = low * scale, high * scale
    is_steep, is_flat = low > high * TAN_3_16, low <= high * TAN_1_16
    slope = select(is_steep, zero + 1, select(is_flat, zero, TAN_2_16))
    turn = select(is_steep, zero + math.pi / 4, select(is_flat, zero, math.pi / 8))
    rest = select(high > 0, (low - high * slope) / (high + low * slope), 0)
    square, series = rest * rest, zero
    for term in range(ARCTANGENT_TERMS - 1, -1, -1):
        series = zero + 1 / (2 * term + 1) - series * square
    angle = turn + rest * series
    angle = select(absolute(y) > absolute(x), zero + math.pi / 2 - angle, angle)
    return copy_sign(select(copy_sign(zero + 1, x) < 0, zero + math.pi - angle, angle), y)
