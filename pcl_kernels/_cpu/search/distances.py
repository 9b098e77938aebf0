"""Distances from a point or a box to several points or boxes at once.

Each is summed axis by axis in the points' precision. Rounding never reverses an order, so the distance to a
box is never more than the distance computed to a point in it: pruning by boxes is exact, with no margin.
"""

from typing import Any, NamedTuple

from ..._types import Search
from ..runtime.compiler import helper
from ..runtime.vectors import absolute, load, maximum


class Metric(NamedTuple):
    norm: int
    dimensions: int
    floor: float


class Boxes(NamedTuple):
    """Pointers to the first axis of boxes that lie side by side. For points, ``low`` is ``high``."""

    low: Any
    high: Any
    stride: int  # from one axis to the next


@helper
def metric_of(search: Search, dimensions: int, euclidean_3d: bool) -> Metric:
    """Where ``euclidean_3d`` is constant, so are the fields, and their branches and loops compile away."""
    return Metric(2, 3, 0.0) if euclidean_3d else Metric(search.norm, dimensions, search.floor)


@helper
def add_axis(total: Any, gap: Any, norm: int) -> Any:
    """Distances, with one more axis. They start from -0.0, which the compiler knows that it need not add."""
    if norm == 2:
        return total + gap * gap
    return total + absolute(gap) if norm == 1 else maximum(total, absolute(gap))


@helper
def to_points(metric: Metric, point: Boxes, points: Boxes, zero: Any) -> Any:
    """From a point to as many ``points`` as the vector ``zero`` has lanes."""
    total = zero * -1
    for axis in range(metric.dimensions):
        gap = load(points.low, axis * points.stride, zero) - point.low[axis * point.stride]
        total = add_axis(total, gap, metric.norm)
    return maximum(zero + metric.floor, total) if metric.floor else total


@helper
def to_boxes(metric: Metric, box: Boxes, boxes: Boxes, zero: Any) -> Any:
    """From a box to the nearest points of ``boxes``."""
    total = zero * -1
    for axis in range(metric.dimensions):
        ahead = load(boxes.low, axis * boxes.stride, zero) - box.high[axis * box.stride]
        behind = zero * -1 + box.low[axis * box.stride] - load(boxes.high, axis * boxes.stride, zero)
        total = add_axis(total, maximum(maximum(ahead, behind), zero), metric.norm)
    return maximum(zero + metric.floor, total) if metric.floor else total


@helper
def to_far_corners(metric: Metric, point: Boxes, boxes: Boxes, zero: Any) -> Any:
    """From a point to the farthest points of ``boxes``."""
    return to_boxes(metric, point, Boxes(boxes.high, boxes.low, boxes.stride), zero)
