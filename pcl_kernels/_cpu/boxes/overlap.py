"""The overlap of boxes, for every pair or for non-maximum suppression.

In one box's frame, clamping the other's outline to it gives the outline of their intersection. By Green's
theorem its area is the integral of clamped x by clamped y along that outline, edge by edge. No vertex of the
intersection is ever listed, so there is no special case for edges that touch or coincide.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import (
    BOX_COS,
    BOX_SIN,
    BOX_X,
    BOX_Y,
    BOX_Z,
    HALF_HEIGHT,
    HALF_LENGTH,
    HALF_WIDTH,
    REACH_X,
    REACH_Y,
    Array,
    HostArray,
)
from ..runtime.compiler import helper
from ..runtime.lanes import float_sum, low_bits, mask_bits, without_lowest_bit
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import row_of, unsigned, widened
from ..runtime.vectors import absolute, load, load_some, maximum, minimum, select, splat
from ..sparse.site_table import cloud_from
from .grid import BoxGrid, cell_at, cells_under, grid_of

LANES = 16
# The four corners, anticlockwise and back to the first, along a box's length and along its width.
CORNERS = np.array([[1.0, -1, -1, 1, 1], [1, 1, -1, -1, 1]])


@helper
def _clamped(values: Any, half: Any) -> Any:
    return minimum(maximum(values, half * -1), half)


@helper
def _edge_integrals(x0: Any, y0: Any, x1: Any, y1: Any, half_x: Any, half_y: Any) -> Any:
    """For four edges at once: the rise within the box, times the mean of clamped x over that part."""
    from_y, to_y = _clamped(y0, half_y), _clamped(y1, half_y)
    from_x, to_x = x0 + (from_y - y0) / (y1 - y0) * (x1 - x0), x0 + (to_y - y0) / (y1 - y0) * (x1 - x0)
    low, high, left = minimum(from_x, to_x), maximum(from_x, to_x), half_x * -1
    inner_low, inner_high = _clamped(low, half_x), _clamped(high, half_x)
    beyond = (maximum(high, half_x) - maximum(low, half_x)) - (minimum(high, left) - minimum(low, left))
    integral = (inner_high - inner_low) * (inner_high + inner_low) * 0.5 + half_x * beyond
    return select(from_y != to_y, (to_y - from_y) * select(high > low, integral / (high - low), inner_low), 0)


@helper
def _shared_area(a: Any, first: Any, b: Any, second: Any) -> float:
    east, north = b[BOX_X, second] - a[BOX_X, first], b[BOX_Y, second] - a[BOX_Y, first]
    cos_a, sin_a, cos_b, sin_b = a[BOX_COS, first], a[BOX_SIN, first], b[BOX_COS, second], b[BOX_SIN, second]
    x, y, sin = east * cos_a + north * sin_a, north * cos_a - east * sin_a, sin_b * cos_a - cos_b * sin_a
    cos = cos_a * cos_b + sin_a * sin_b if sin else 1.0
    half_x, half_y, length, width = (
        a[HALF_LENGTH, first],
        a[HALF_WIDTH, first],
        b[HALF_LENGTH, second],
        b[HALF_WIDTH, second],
    )
    # A side of one box separates any two that do not overlap, and those must give exactly 0.
    if not (
        (abs(x) < half_x + (length * abs(cos) + width * abs(sin)))
        & (abs(y) < half_y + (length * abs(sin) + width * abs(cos)))
        & (abs(x * cos + y * sin) < length + (half_x * abs(cos) + half_y * abs(sin)))
        & (abs(y * cos - x * sin) < width + (half_x * abs(sin) + half_y * abs(cos)))
    ):
        return 0.0
    ahead0, left0 = load(CORNERS, 0, 4) * length, load(CORNERS, 5, 4) * width
    ahead1, left1 = load(CORNERS, 1, 4) * length, load(CORNERS, 6, 4) * width
    x0, y0 = ahead0 * cos - left0 * sin + x, ahead0 * sin + left0 * cos + y
    x1, y1 = ahead1 * cos - left1 * sin + x, ahead1 * sin + left1 * cos + y
    return float_sum(_edge_integrals(x0, y0, x1, y1, splat(half_x, 4), splat(half_y, 4)))


@helper
def _iou(a: Array, first: Any, b: Array, second: Any, bev: bool) -> float:
    shared = _shared_area(a, first, b, second)
    size_a, size_b = (
        4 * a[HALF_LENGTH, first] * a[HALF_WIDTH, first],
        4 * b[HALF_LENGTH, second] * b[HALF_WIDTH, second],
    )
    if not bev:
        rise, half_a, half_b = (
            b[BOX_Z, second] - a[BOX_Z, first],
            a[HALF_HEIGHT, first],
            b[HALF_HEIGHT, second],
        )
        shared *= max(min(half_a, rise + half_b) - max(-half_a, rise - half_b), 0.0)
        size_a, size_b = size_a * (2 * half_a), size_b * (2 * half_b)
    shared = min(shared, min(size_a, size_b))
    iou = shared / (size_a + size_b - shared)
    return iou if iou > 0 else 0.0


@kernel
def _box_iou(
    start: int, stop: int, a: Array, splits: HostArray, b: Array, b_splits: HostArray, bev: bool, out: Array
) -> None:
    x, y, reach_x, reach_y, cloud = (
        row_of(b, BOX_X),
        row_of(b, BOX_Y),
        row_of(b, REACH_X),
        row_of(b, REACH_Y),
        0,
    )
    for row in range(start, stop):
        cloud, own, results = cloud_from(splits, cloud, row), unsigned(row), row_of(out, row)
        for column in range(out.shape[1]):
            results[column] = 0
        for first in range(b_splits[cloud], b_splits[cloud + 1], LANES):
            count = min(b_splits[cloud + 1] - first, LANES)
            gaps_x, gaps_y = (
                load_some(x, first, count, LANES) - a[BOX_X, own],
                load_some(y, first, count, LANES) - a[BOX_Y, own],
            )
            near_x = absolute(gaps_x) <= load_some(reach_x, first, count, LANES) + a[REACH_X, own]
            near_y = absolute(gaps_y) <= load_some(reach_y, first, count, LANES) + a[REACH_Y, own]
            near = mask_bits(near_x & near_y) & low_bits(count)
            while near:
                column, near = first + trailing_zeros(near), without_lowest_bit(near)
                results[column] = _iou(a, own, b, unsigned(column), bev)


def box_iou(
    a: Array, splits: HostArray, b: Array, b_splits: HostArray, bev: bool, dtype: np.dtype[Any]
) -> Array:
    out = np.empty((a.shape[1], b.shape[1]), dtype)
    _box_iou(len(out), a, splits, b, b_splits, bev, out, cost=10 + b.shape[1], worst_cost=20 * b.shape[1])
    return out


@serial_kernel
def _suppress(
    start: int,
    stop: int,
    table: Array,
    order: Array,
    clouds: Array,
    grid: BoxGrid,
    threshold: float,
    state: Array,
) -> None:
    """A candidate's state is -1 once it is suppressed, and until then the last kept place that tried it."""
    for place in range(start, stop):
        if state[place] < 0:
            continue
        box = unsigned(order[place])
        if threshold == 1 or table[HALF_LENGTH, box] == 0 or table[HALF_WIDTH, box] == 0:
            continue  # it suppresses nothing, and its copies would all try each other
        first_x, end_x, first_y, end_y = cells_under(table, order[place], grid.side, grid.cells_per_unit)
        for x in range(first_x, end_x):
            for y in range(first_y, end_y):
                cell = cell_at(grid.side, widened(clouds[box]), x, y)
                for entry in range(grid.cell_splits[cell + unsigned(1)] - 1, grid.cell_splits[cell] - 1, -1):
                    later = unsigned(grid.entries[unsigned(entry)])
                    if later <= unsigned(place):
                        break
                    if 0 <= state[later] <= place:
                        other = unsigned(order[later])
                        loses = (
                            clouds[other] == clouds[box] and _iou(table, box, table, other, True) > threshold
                        )
                        state[later] = -1 if loses else place + 1


def nms(table: Array, order: Array, clouds: Array, threshold: float) -> Array:
    state = np.zeros(len(order), np.int32)
    _suppress(
        len(order),
        table,
        order,
        clouds,
        grid_of(table, order, clouds),
        threshold,
        state,
        cost=50 + len(order),
    )
    return state >= 0
