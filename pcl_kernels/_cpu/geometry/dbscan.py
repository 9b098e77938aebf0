"""Connected components of the points that are within a distance of each other, with no list of pairs.

Each leaf is first cut into its own parts, as bit masks. Parts of nearby leaves are then joined in a lock-free
union-find over the tree's positions, where a root is its set's lowest. Two parts that are already in one
set are not compared, and an entry that is narrower than the distance is one set from the start.

Of two leaves, the wider does the comparing: its points, unlike its box, rule out a whole dense clump at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import LEAF_SIZE, MAX_ROWS, Array, Search
from ..runtime.compiler import helper, jit
from ..runtime.lanes import low_bits, mask_bits, without_lowest_bit
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, replace_if, widened
from ..search.distances import Boxes, Metric, to_boxes
from ..search.tree import (
    FANOUT,
    Tree,
    TreeArrays,
    View,
    boxes_from,
    entry_at,
    points_from,
    view_of,
    worst_cost,
)
from ..search.walk import (
    CURVE_ORDER,
    Walker,
    WalkScratch,
    is_narrow,
    measure_leaf,
    new_walk_scratch,
    push_node,
    walker_of,
)

EUCLIDEAN = Metric(2, 3, 0.0)
MANTISSA_BITS = 52
LAST_RANK = 2**63 - 1


class Request(NamedTuple):
    tree: TreeArrays
    roots: Array
    leaves: Array
    depth: int
    limit: float


class Sets(NamedTuple):
    parts: Any  # for each position, the mask of its part of its leaf
    parents: Any
    ranks: Any  # of a leaf, its width's exponent and then its position; of a node, its leaves' lowest


@helper
def _root_of(parents: Any, position: int) -> int:
    """Threads may shorten a path at once: whichever write stands, it is an ancestor."""
    parent = widened(parents[position])
    while parent != parents[parent]:
        parent = widened(parents[parent])
        parents[position] = parent
    return parent


@helper
def _join(parents: Any, first: int, second: int) -> None:
    while True:
        first, second = _root_of(parents, first), _root_of(parents, second)
        low, high = min(first, second), max(first, second)
        if low == high or replace_if(pointer_into(parents, high), high, low):
            return


@helper
def _near_box(walker: Walker, start: int, size: int, box: Boxes, limit: float) -> int:
    distances = to_boxes(walker.metric, box, points_from(walker.tree, start), walker.tree.leaf_zeros)
    return mask_bits(distances <= limit) & low_bits(size)


@helper
def _cut_leaf(walker: Walker, entry: int, limit: float, parts: Any, parents: Any) -> None:
    """Give each of a leaf's points the mask of its part, and that part's first point for a parent."""
    start, size, _, _ = entry_at(walker.tree, entry)
    left = low_bits(size)
    while left:
        first = trailing_zeros(left)
        part = unvisited = 1 << first
        while unvisited and part != left:
            point = points_from(walker.tree, start + trailing_zeros(unvisited))
            found = measure_leaf(walker, start, size, point, limit)[1] & ~part
            part, unvisited = part | found, without_lowest_bit(unvisited) | found
        left &= ~part
        members = part
        while members:
            position, members = start + trailing_zeros(members), without_lowest_bit(members)
            parts[position], parents[position] = part, start + first


@helper
def _join_leaves(
    walker: Walker, own: int, left: int, other: int, limit: float, parts: Any, parents: Any
) -> None:
    """``left`` is the mask of the points of ``own`` that are near the other leaf's box."""
    tree = walker.tree
    start, (other_start, other_size, _, _) = entry_at(tree, own).start, entry_at(tree, other)
    targets = _near_box(walker, other_start, other_size, boxes_from(tree, own), limit)
    while left and targets:
        position = start + trailing_zeros(left)
        members, root = left & parts[position], _root_of(parents, position)
        left &= ~members
        apart, unseen = 0, targets
        while unseen:
            target = other_start + trailing_zeros(unseen)
            apart |= unseen & parts[target] if _root_of(parents, target) != root else 0
            unseen &= ~widened(parts[target])
        while members and apart:
            point, members = points_from(tree, start + trailing_zeros(members)), without_lowest_bit(members)
            found = measure_leaf(walker, other_start, other_size, point, limit)[1] & apart
            while found:
                target = other_start + trailing_zeros(found)
                _join(parents, position, target)
                found, apart = found & ~widened(parts[target]), apart & ~widened(parts[target])


@helper
def _is_one_set(tree: View, number: int, limit: float, parts: Any) -> bool:
    start, size, child, _ = entry_at(tree, number)
    return is_narrow(tree, EUCLIDEAN, number, limit) if child >= 0 else parts[start] == low_bits(size)


@helper
def _join_narrower(walker: Walker, root: int, own: int, limit: float, sets: Sets) -> None:
    """Join a leaf to those of a lower rank."""
    (parts, parents, ranks), tree, box = sets, walker.tree, boxes_from(walker.tree, own)
    start, size, _, _ = entry_at(tree, own)
    is_whole = _is_one_set(tree, own, limit, parts)
    top = push_node(walker, root, box, limit, 0, CURVE_ORDER)
    while top:
        top -= 1
        number = widened(walker.stack[top])
        entry = entry_at(tree, number)
        if ranks[number] >= ranks[own] or (
            is_whole
            and _root_of(parents, entry.start) == _root_of(parents, start)
            and _is_one_set(tree, number, limit, parts)
        ):
            continue
        near = _near_box(walker, start, size, boxes_from(tree, number), limit)
        if near and entry.child >= 0:
            top = push_node(walker, entry.child, box, limit, top, CURVE_ORDER)
        elif near:
            _join_leaves(walker, own, near, number, limit, parts, parents)


@helper
def _visit_leaves(
    start: int, stop: int, request: Request, joining: bool, state: Sets, walk: WalkScratch
) -> None:
    walker, leaves = walker_of(view_of(request.tree, 3), EUCLIDEAN, walk), request.leaves
    sets = Sets(pointer_into(state.parts, 0), pointer_into(state.parents, 0), pointer_into(state.ranks, 0))
    for number in range(start, stop):
        entry, root = widened(leaves[number, 0]), widened(request.roots[leaves[number, 1]])
        if joining:
            _join_narrower(walker, root, entry, request.limit, sets)
        else:
            _cut_leaf(walker, entry, request.limit, sets.parts, sets.parents)


@kernel
def _visit(start: int, stop: int, request: Request, joining: bool, sets: Sets) -> None:
    _visit_leaves(
        start, stop, request, joining, sets, new_walk_scratch(request.tree.coordinates, request.depth, 0)
    )


@jit
def _join_narrow_nodes(arrays: TreeArrays, limit: float, parents: Array) -> None:
    tree = view_of(arrays, 3)
    for number in range(len(arrays.entries)):  # parents come before their children
        start, size, child, _ = entry_at(tree, number)
        if child >= 0 and parents[start + size - 1] > start and is_narrow(tree, EUCLIDEAN, number, limit):
            for position in range(start, start + size):
                parents[position] = start


@jit
def _rank_entries(arrays: TreeArrays, ranks: Array) -> None:
    tree = view_of(arrays, 3)
    for number in range(len(ranks) - 1, -1, -1):
        (start, size, child, _), box = entry_at(tree, number), boxes_from(tree, number)
        rank, width = LAST_RANK, 0.0
        if child >= 0:
            for below in range(child * FANOUT, (child + 1) * FANOUT):
                rank = min(rank, ranks[below])
        elif size:
            for at in range(0, 3 * box.stride, box.stride):
                width = max(width, box.high[at] - box.low[at])
            exponent = np.float64(width).view(np.int64) >> MANTISSA_BITS
            rank = exponent << MANTISSA_BITS | start
        ranks[number] = rank


@jit
def _name_by_lowest_row(parents: Array, rows: Array, lowest: Array, names: Array) -> None:
    for position in range(len(parents)):  # a parent comes first, and so already points at its root
        root = parents[position] = parents[parents[position]]
        lowest[root] = min(lowest[root], rows[position])
    for position in range(len(parents)):
        names[rows[position]] = lowest[parents[position]]


def dbscan_components(tree: Tree, search: Search) -> Array:
    count, leaves = int(tree.splits[-1]), len(tree.leaves)
    sets = Sets(
        np.empty(count, np.uint32), np.empty(count, np.int32), np.empty(len(tree.arrays.entries), np.int64)
    )
    request = Request(tree.arrays, tree.roots, tree.leaves, tree.depth, search.limit)
    _visit(leaves, request, False, sets, cost=8 * LEAF_SIZE)
    _join_narrow_nodes(tree.arrays, search.limit, sets.parents)
    _rank_entries(tree.arrays, sets.ranks)
    _visit(leaves, request, True, sets, cost=30 * LEAF_SIZE, worst_cost=worst_cost(tree))
    names = np.full(count + len(tree.missing), -1, np.int32)
    _name_by_lowest_row(sets.parents, tree.arrays.rows, np.full(count, MAX_ROWS, np.int32), names)
    return names
