"""The traversal of the tree, and the list of nearby leaves that spares most queries one of their own."""

from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from ..runtime.compiler import helper, routine
from ..runtime.lanes import count_bits, gather, low_bits, mask_bits, store_chosen
from ..runtime.pointers import pointer_into, row_of, widened
from ..runtime.vectors import lane_numbers
from .distances import Boxes, Metric, to_boxes, to_far_corners, to_points
from .shortlist import Bound
from .tree import CHILD, FANOUT, FIELDS, View, boxes_from, entry_at, points_from, slot_of

# The orders of a walk. The last is curve order too, but stops at any node that is wholly within the bound.
CURVE_ORDER, NEAREST_FIRST, WHOLE_NODES = range(3)
DONE = TOO_MANY = -1
HITS_AT_ONCE = 56


class Walker(NamedTuple):
    """A tree, with one thread's scratch buffers for searching it."""

    tree: View
    metric: Metric
    stack: Any  # entries to visit
    stack_distances: Any
    nearby: Any  # the entries of the leaves near a group of queries
    nearby_boxes: Boxes
    queue: Any  # the nodes that lead to them


class WalkScratch(NamedTuple):
    """The arrays behind a walker."""

    stack: Array
    stack_distances: Array
    entries: Array  # a row for ``nearby``, and one for ``queue``
    boxes: Array  # a row for the lower corners, and one for the upper


@routine
def new_walk_scratch(coordinates: Array, depth: int, nearby: int) -> WalkScratch:
    """For a walker that lists up to ``nearby`` leaves.

    At most FANOUT - 1 entries wait on the stack for each level of the tree, and a push writes FANOUT more.
    """
    capacity, width, real = FANOUT * (depth + 1), nearby + FANOUT, coordinates.dtype
    return WalkScratch(
        np.empty(capacity, np.int32),
        np.empty(capacity, real),
        np.empty((2, width), np.int32),
        np.zeros((2, len(coordinates) * width), real),
    )


@helper
def walker_of(tree: View, metric: Metric, scratch: WalkScratch) -> Walker:
    stack, distances = pointer_into(scratch.stack, 0), pointer_into(scratch.stack_distances, 0)
    nearby_boxes = Boxes(row_of(scratch.boxes, 0), row_of(scratch.boxes, 1), scratch.entries.shape[1])
    return Walker(
        tree, metric, stack, distances, row_of(scratch.entries, 0), nearby_boxes, row_of(scratch.entries, 1)
    )


@helper
def _put_nearest_on_top(walker: Walker, bottom: int, top: int) -> None:
    entries, distances = walker.stack, walker.stack_distances
    for unsorted in range(bottom + 1, top):
        entry, distance, at = entries[unsorted], distances[unsorted], unsorted
        row = entry_at(walker.tree, entry).lowest_row
        while at > bottom and distances[at - 1] <= distance:
            if distances[at - 1] == distance and entry_at(walker.tree, entries[at - 1]).lowest_row > row:
                break
            entries[at], distances[at] = entries[at - 1], distances[at - 1]
            at -= 1
        entries[at], distances[at] = entry, distance


@helper
def push_node(walker: Walker, node: int, box: Boxes, reach: float, top: int, order: int) -> int:
    """Push the entries of a node that are within ``reach`` of a box. Returns the stack's new top.

    A walk begins by pushing its root on the empty stack.
    """
    distances = to_boxes(walker.metric, box, boxes_from(walker.tree, node * FANOUT), walker.tree.node_zeros)
    near = mask_bits(distances <= reach)
    store_chosen(walker.stack, top, lane_numbers(FANOUT) + node * FANOUT, near)
    store_chosen(walker.stack_distances, top, distances, near)
    if order == NEAREST_FIRST:
        _put_nearest_on_top(walker, top, top + count_bits(near))
    return top + count_bits(near)


@helper
def is_within(tree: View, metric: Metric, entry: int, point: Boxes, reach: float) -> bool:
    """Whether all of an entry's box is within ``reach`` of a point."""
    distances = to_far_corners(metric, point, boxes_from(tree, entry - slot_of(entry)), tree.node_zeros)
    return (mask_bits(distances <= reach) >> slot_of(entry)) & 1 == 1


@helper
def is_narrow(tree: View, metric: Metric, entry: int, reach: float) -> bool:
    """Whether every two of an entry's points are within ``reach`` of each other."""
    box = boxes_from(tree, entry)
    return is_within(tree, metric, entry, Boxes(box.low, box.low, box.stride), reach)


@helper
def next_leaf(walker: Walker, box: Boxes, bound: Bound, top: int, order: int) -> tuple[int, int]:
    """Walk on to the next leaf that may hold a point within a bound of a box, which may tighten as it goes.

    Returns the leaf's entry, or DONE, and the stack's new top.
    """
    while top:
        top -= 1
        number, distance = widened(walker.stack[top]), walker.stack_distances[top]
        entry = entry_at(walker.tree, number)
        if order == NEAREST_FIRST and (
            distance > bound.distance or (distance == bound.distance and entry.lowest_row > bound.row)
        ):
            continue
        if entry.child < 0 or (
            order == WHOLE_NODES and is_within(walker.tree, walker.metric, number, box, bound.distance)
        ):
            return number, top
        top = push_node(walker, entry.child, box, bound.distance, top, order)
    return DONE, top


@helper
def list_nearby(walker: Walker, root: int, box: Boxes, reach: float) -> int:
    """List the leaves within ``reach`` of a box. Returns their number, or TOO_MANY.

    It goes breadth first, so that no node has to wait for the one before it.
    """
    tree, listed, lanes = walker.tree, walker.nearby_boxes, lane_numbers(FANOUT)
    count = visited = 0
    walker.queue[0], queued = root, 1
    while visited < queued:
        first = walker.queue[visited] * FANOUT
        near = mask_bits(to_boxes(walker.metric, box, boxes_from(tree, first), tree.node_zeros) <= reach)
        children = gather(pointer_into(tree.entries, first * FIELDS + CHILD), lanes * FIELDS)
        inner = near & mask_bits(children >= 0)
        store_chosen(walker.queue, queued, children, inner)
        store_chosen(walker.nearby, count, lanes + first, near ^ inner)
        visited, queued, count = visited + 1, queued + count_bits(inner), count + count_bits(near ^ inner)
        if max(count, queued) > listed.stride - FANOUT:
            return TOO_MANY
    for place in range(count):
        own = boxes_from(tree, widened(walker.nearby[place]))
        for axis in range(walker.metric.dimensions):
            listed.low[axis * listed.stride + place] = own.low[axis * own.stride]
            listed.high[axis * listed.stride + place] = own.high[axis * own.stride]
    return count


@helper
def find_hits(walker: Walker, first: int, listed: int, point: Boxes, reach: float) -> int:
    """A bit for each of up to HITS_AT_ONCE listed leaves, from ``first`` on, within ``reach`` of a point."""
    (low, high, stride), count, hits = walker.nearby_boxes, min(listed - first, HITS_AT_ONCE), 0
    for at in range(0, count, FANOUT):
        boxes = Boxes(pointer_into(low, first + at), pointer_into(high, first + at), stride)
        hits |= mask_bits(to_boxes(walker.metric, point, boxes, walker.tree.node_zeros) <= reach) << at
    return hits & low_bits(count)


@helper
def measure_leaf(walker: Walker, start: int, size: int, point: Boxes, reach: float) -> tuple[Any, int]:
    """The distances from a point to up to a leaf of points, and a bit for each that is within ``reach``."""
    distances = to_points(walker.metric, point, points_from(walker.tree, start), walker.tree.leaf_zeros)
    return distances, mask_bits(distances <= reach) & low_bits(size)
