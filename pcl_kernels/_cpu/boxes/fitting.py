"""Each cluster's rectangle of least area, which has a side along an edge of its convex hull.

Points inside the octagon of the cluster's extremes cannot be on the hull, and most are. The rest are sorted,
Andrew's monotone chain finds the hull, and rotating calipers measure it along each edge.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from ..runtime.compiler import helper
from ..runtime.parallel import kernel
from ..runtime.pointers import part_of, pointer_into, row_of

DIRECTIONS = np.array([[1.0, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]])
# An edge must give this much less area than an earlier one, so that rounding does not choose between equals.
CLEAR_GAIN = 1e-9
ROUNDING = 2.0**-50  # of a turned coordinate, as a share of the box's size


class Plan(NamedTuple):
    """The points, seen from above. A vertex is a row."""

    values: Any
    columns: int


@helper
def _at(plan: Plan, row: int) -> tuple[float, float]:
    return np.float64(plan.values[row * plan.columns]), np.float64(plan.values[row * plan.columns + 1])


@helper
def _between(plan: Plan, start: int, end: int) -> tuple[float, float]:
    (x0, y0), (x1, y1) = _at(plan, start), _at(plan, end)
    return x1 - x0, y1 - y0


@helper
def _turns_left(plan: Plan, first: int, second: int, third: int) -> bool:
    """By the two edges themselves, so that even a very short one has its direction right."""
    (x0, y0), (x1, y1) = _between(plan, first, second), _between(plan, second, third)
    return x0 * y1 > y0 * x1


@helper
def _keep_finite(plan: Plan, members: Any, count: int, rows: Any) -> tuple[int, float, float]:
    """Returns how many rows are kept, and their lowest and highest z."""
    kept, low, high = 0, np.inf, -np.inf
    for place in range(count):
        row = members[place]
        (x, y), z = _at(plan, row), np.float64(plan.values[row * plan.columns + 2])
        if x * 0 * y * z == 0:
            rows[kept], kept, low, high = row, kept + 1, min(low, z), max(high, z)
    return kept, low, high


@helper
def _drop_inner(plan: Plan, rows: Any, count: int, extremes: Any, reaches: Any) -> int:
    for side in range(8):
        extremes[side], reaches[side] = rows[0], 0
    for place in range(count):
        x, y = _between(plan, rows[0], rows[place])
        for side in range(8):
            reach = x * DIRECTIONS[side, 0] + y * DIRECTIONS[side, 1]
            if reach > reaches[side]:
                extremes[side], reaches[side] = rows[place], reach
    kept = 0
    for place in range(count):
        row, is_inner = rows[place], extremes[0] != extremes[4]
        for side in range(8):
            start, end = extremes[side], extremes[side + 1 & 7]
            is_inner &= (start == end) | _turns_left(plan, start, end, row)
        rows[kept], kept = row, kept + (not is_inner)
    return kept


@helper
def _precedes(plan: Plan, first: int, second: int) -> bool:
    x, y = _between(plan, first, second)
    return (x > 0) | (x == 0) & (y > 0)


@helper
def _heapsort(plan: Plan, rows: Any, count: int) -> None:
    """By x, and then by y."""
    unheaped = count // 2
    while count > 1:
        if unheaped:
            unheaped -= 1
        else:
            count -= 1
            rows[0], rows[count] = rows[count], rows[0]
        parent = unheaped
        while 2 * parent + 1 < count:
            left = 2 * parent + 1
            child = left + 1 if left + 1 < count and _precedes(plan, rows[left], rows[left + 1]) else left
            if not _precedes(plan, rows[parent], rows[child]):
                break
            rows[parent], rows[child], parent = rows[child], rows[parent], child


@helper
def _find_hull(plan: Plan, rows: Any, count: int, hull: Any) -> int:
    """Anticlockwise: the lower chain on the way out, and the upper on the way back. Returns its vertices."""
    size = fixed = 0
    for step in range(2 * count - 1):
        row = rows[min(step, 2 * count - 2 - step)]
        while size >= fixed + 2 and not _turns_left(plan, hull[size - 2], hull[size - 1], row):
            size -= 1
        hull[size], size = row, size + 1
        fixed = size - 1 if step == count - 1 else fixed
    return size - 1


@helper
def _farthest(plan: Plan, hull: Any, size: int, vertex: int, x: float, y: float) -> int:
    """From a vertex on, the one where the hull stops advancing in the direction (x, y)."""
    for _ in range(size):
        along_x, along_y = _between(plan, hull[vertex % size], hull[vertex % size + 1])
        if not along_x * x + along_y * y > 0:
            break
        vertex += 1
    return vertex


@helper
def _best_heading(plan: Plan, hull: Any, size: int) -> float:
    least, best_x, best_y, front, top, back = np.inf, 1.0, 0.0, 0, 0, 0
    for edge in range(size):
        x, y = _between(plan, hull[edge], hull[edge + 1])
        front = _farthest(plan, hull, size, max(front, edge), x, y)
        top = _farthest(plan, hull, size, max(top, front), -y, x)
        back = _farthest(plan, hull, size, max(back, top), -x, -y)
        span_x, span_y = _between(plan, hull[back % size], hull[front % size])
        rise_x, rise_y = _between(plan, hull[edge], hull[top % size])
        length, width = span_x * x + span_y * y, rise_y * x - rise_x * y
        area = length * width / (x * x + y * y)
        if area < least * (1 - CLEAR_GAIN):
            least, best_x, best_y = area, x if length >= width else -y, y if length >= width else x
    return math.atan2(best_y / best_x, 1.0) + 0.0 if best_x else math.pi / 2


@helper
def _extents(
    plan: Plan, rows: Any, count: int, x0: float, y0: float, cos: float, sin: float
) -> tuple[float, ...]:
    """The least and greatest distance ahead of (x0, y0), and to its left."""
    back, front, right, left = np.inf, -np.inf, np.inf, -np.inf
    for place in range(count):
        x, y = _at(plan, rows[place])
        ahead, aside = (x - x0) * cos + (y - y0) * sin, (y - y0) * cos - (x - x0) * sin
        back, front, right, left = min(back, ahead), max(front, ahead), min(right, aside), max(left, aside)
    return back, front, right, left


@helper
def _round_up(box: Any, place: int, size: float) -> None:
    box[place] = size
    if box[place] < size:
        box[place] = np.nextafter(box[place], type(box[place])(np.inf))


@helper
def _enclose(plan: Plan, rows: Any, count: int, low: float, high: float, box: Any) -> None:
    """Given the heading. Sizes are taken about the centre as it is stored, so that no point is left out."""
    cos, sin, (x0, y0) = math.cos(np.float64(box[6])), math.sin(np.float64(box[6])), _at(plan, rows[0])
    back, front, right, left = _extents(plan, rows, count, x0, y0, cos, sin)
    ahead, aside = back / 2 + front / 2, right / 2 + left / 2
    box[0], box[1], box[2] = (
        x0 + (ahead * cos - aside * sin),
        y0 + (ahead * sin + aside * cos),
        low / 2 + high / 2,
    )
    back, front, right, left = _extents(plan, rows, count, np.float64(box[0]), np.float64(box[1]), cos, sin)
    length, width = 2 * max(front, -back), 2 * max(left, -right)
    slack = (length + width) * ROUNDING if sin else 0.0
    _round_up(box, 3, max(length, width) + slack)
    _round_up(box, 4, width + slack)
    box[3] = max(box[3], box[4])  # a square's width may have been rounded up further
    _round_up(box, 5, 2 * max(high - box[2], box[2] - low))


@kernel
def _fit(
    start: int,
    stop: int,
    points: Array,
    order: Array,
    row_splits: Array,
    scratch: Array,
    out: Array,
) -> None:
    plan, extremes, reaches = (
        Plan(pointer_into(points, 0), points.shape[1]),
        np.empty(8, np.int32),
        np.empty(8),
    )
    for cluster in range(start, stop):
        first, count, box = (
            row_splits[cluster],
            row_splits[cluster + 1] - row_splits[cluster],
            row_of(out, cluster),
        )
        rows, hull = part_of(scratch, 3 * first, count), part_of(scratch, 3 * first + count, 2 * count)
        count, low, high = _keep_finite(plan, part_of(order, first, count), count, rows)
        if count:
            count = _drop_inner(plan, rows, count, pointer_into(extremes, 0), pointer_into(reaches, 0))
            _heapsort(plan, rows, count)
            box[6] = _best_heading(plan, hull, _find_hull(plan, rows, count, hull))
            _enclose(plan, rows, count, low, high, box)


def fit_boxes(points: Array, order: Array, row_splits: Array) -> Array:
    out, scratch = np.full((len(row_splits) - 1, 7), np.nan, points.dtype), np.empty(3 * len(order), np.int32)
    cost = 100 + 30 * len(order) / max(len(out), 1)
    _fit(len(out), points, order, row_splits, scratch, out, cost=cost)
    return out
