"""Build the tree over points in curve order.

One thread grows a trunk, down to entries that are small enough to share out. Their branches are then grown
side by side, and grafted on.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import LEAF_SIZE, MAX_ROWS, Array, HostArray
from ..runtime.compiler import helper
from ..runtime.lanes import largest, mask_bits, smallest
from ..runtime.parallel import kernel, threads_at_hand
from ..runtime.vectors import lane_numbers, load, maximum, select
from .curve import Curve, sort_along_curve
from .tree import (
    CHILD,
    FANOUT,
    FIELDS,
    LOWEST_ROW,
    SIZE,
    START,
    Tree,
    TreeArrays,
    View,
    boxes_from,
    entry_at,
    view_of,
)

MIN_BRANCH, MAX_BRANCH = 2**12, 2**20  # points, for the most that a branch may have
BRANCHES_PER_THREAD = 4  # at least
NODES, LEAVES, DEPTH = range(3)  # the tallies of a stem


class Stems(NamedTuple):
    """Runs of points, each of which grows into a tree in its own part of some space, numbered from 0."""

    firsts: Array
    ends: Array
    entries: Array
    leaves: Array  # each one's entry, and a column for its cloud
    tallies: Array  # (3, stems)


@helper
def _split_position(split_levels: Array, first: int, end: int) -> int:
    """Where to cut points too many for a leaf: between the largest cells, or if in one, near the middle."""
    last_load = end - LEAF_SIZE
    highest = load(split_levels, last_load, LEAF_SIZE)
    if end - first <= 2 * LEAF_SIZE:  # among the splits that make two leaves, and not three
        highest = select(lane_numbers(LEAF_SIZE) <= first + LEAF_SIZE - last_load, highest, -1)
        return last_load + trailing_zeros(mask_bits(highest == largest(highest)))
    for position in range(first + 1, last_load, LEAF_SIZE):
        highest = maximum(highest, load(split_levels, position, LEAF_SIZE))
    level = largest(highest)
    if level == 0:
        return first + (end - first + LEAF_SIZE - 1) // (2 * LEAF_SIZE) * LEAF_SIZE
    position = first + 1
    while True:
        found = mask_bits(load(split_levels, position, LEAF_SIZE) == level)
        if found:
            return position + trailing_zeros(found)
        position = min(position + LEAF_SIZE, last_load)


@helper
def _fill_node(split_levels: Array, first: int, end: int, cuts: Array, node: Array) -> None:
    """Cut some points into a node's entries, by splitting the largest part again and again."""
    cuts[0], cuts[1], parts = first, end, 1
    while parts < FANOUT:
        best = 0  # a size and its part as one number, so that finding the largest takes no branch
        for part in range(parts):
            best = max(best, (cuts[part + 1] - cuts[part]) * FANOUT + part)
        widest = best % FANOUT
        if best // FANOUT <= LEAF_SIZE:
            break
        for part in range(parts, widest, -1):
            cuts[part + 1] = cuts[part]
        cuts[widest + 1] = _split_position(split_levels, cuts[widest], cuts[widest + 2])
        parts += 1
    for part in range(FANOUT):
        start, stop = cuts[min(part, parts)], cuts[min(part + 1, parts)]
        entry = node[FANOUT - 1 - part]
        entry[START], entry[SIZE] = start, stop - start


def _most_nodes(stems: int, points: int) -> int:
    """The most nodes that so many stems can have, and so where the next stem's begin.

    A node with nodes below it is full, and one without is a root or has more than a leaf of points.
    """
    return stems + points // (FANOUT - 1) + points // LEAF_SIZE


_nodes_for = helper(_most_nodes)


@helper
def _grow_stem(split_levels: Array, stems: Stems, stem: int, tip: int, cuts: Array, pending: Array) -> None:
    """Make nodes depth first. ``pending`` has the entries to visit, with the nodes down to each one's own."""
    first, end = stems.firsts[stem], stems.ends[stem]
    entries, leaves = stems.entries[_nodes_for(stem, first) * FANOUT :], stems.leaves[stem + first :]
    nodes = leaf_count = depth = top = 0
    level = 1
    while True:
        _fill_node(split_levels, first, end, cuts, entries[nodes * FANOUT :])
        for entry in range(nodes * FANOUT, (nodes + 1) * FANOUT):
            pending[top, 0], pending[top, 1] = entry, level
            top += 1
        nodes, depth = nodes + 1, max(depth, level)
        while top:
            top -= 1
            entry = pending[top, 0]
            first, size = entries[entry, START], entries[entry, SIZE]
            if size > tip:
                entries[entry, CHILD], end, level = nodes, first + size, pending[top, 1] + 1
                break
            entries[entry, CHILD], leaves[leaf_count, 0], leaves[leaf_count, 1] = ~leaf_count, entry, 0
            leaf_count += size > 0
        else:
            break
    stems.tallies[NODES, stem], stems.tallies[LEAVES, stem], stems.tallies[DEPTH, stem] = (
        nodes,
        leaf_count,
        depth,
    )


@kernel
def _grow(start: int, stop: int, split_levels: Array, stems: Stems, tip: int, are_clouds: bool) -> None:
    """An entry of up to ``tip`` points is left as a leaf. So is a stem that small, unless it is a cloud."""
    cuts: Array = np.empty(FANOUT + 1, np.int64)
    for stem in range(start, stop):
        size = stems.ends[stem] - stems.firsts[stem]
        if size > tip or are_clouds:
            _grow_stem(
                split_levels, stems, stem, tip, cuts, np.empty((FANOUT * _nodes_for(1, size), 2), np.int32)
            )
        else:
            stems.tallies[NODES, stem], stems.tallies[LEAVES, stem], stems.tallies[DEPTH, stem] = 0, 1, 0


@kernel
def _graft(
    start: int, stop: int, stems: Stems, places: Array, tips: Array, entries: Array, leaves: Array
) -> None:
    """Move each stem's nodes and leaves to their ``places``, below its one of ``tips`` if there are any."""
    for stem in range(start, stop):
        first, node, leaf = stems.firsts[stem], places[NODES, stem], places[LEAVES, stem]
        own, count = stems.entries[_nodes_for(stem, first) * FANOUT :], stems.tallies[NODES, stem] * FANOUT
        for number in range(count):
            entry, child = entries[node * FANOUT + number], own[number, CHILD]
            entry[START], entry[SIZE] = own[number, START], own[number, SIZE]
            entry[CHILD] = child + node if child >= 0 else child - leaf
        for number in range(stems.tallies[LEAVES, stem]):
            leaves[leaf + number, 0] = (
                stems.leaves[stem + first + number, 0] + node * FANOUT if count else tips[stem, 0]
            )
            leaves[leaf + number, 1] = tips[stem, 1] if len(tips) else stem
        if len(tips):
            entries[tips[stem, 0], CHILD] = node if count else ~leaf


@helper
def _bound_leaf(tree: View, number: int) -> None:
    """Find an entry's box and lowest row, from its points."""
    (start, size, _, _), box = entry_at(tree, number), boxes_from(tree, number)
    used = lane_numbers(LEAF_SIZE) < size
    tree.entries[number * FIELDS + LOWEST_ROW] = smallest(
        select(used, load(tree.rows, start, used), MAX_ROWS)
    )
    for axis in range(tree.dimensions):
        values = load(tree.coordinates, axis * tree.stride + start, used)
        box.low[axis * box.stride] = smallest(select(used, values, np.inf))
        box.high[axis * box.stride] = largest(select(used, values, -np.inf))


@helper
def _bound_node(tree: View, number: int, node: int) -> None:
    """The same from its node's entries."""
    box, parts, lowest_row = boxes_from(tree, number), boxes_from(tree, node * FANOUT), MAX_ROWS
    for at in range(0, tree.dimensions * box.stride, box.stride):
        box.low[at] = smallest(load(parts.low, at, FANOUT))
        box.high[at] = largest(load(parts.high, at, FANOUT))
    for child in range(node * FANOUT, (node + 1) * FANOUT):
        lowest_row = min(lowest_row, entry_at(tree, child).lowest_row)
    tree.entries[number * FIELDS + LOWEST_ROW] = lowest_row


@kernel
def _bound(start: int, stop: int, node_splits: Array, arrays: TreeArrays) -> None:
    tree = view_of(arrays, len(arrays.coordinates))
    for number in range(
        node_splits[stop] * FANOUT - 1, node_splits[start] * FANOUT - 1, -1
    ):  # children first
        if entry_at(tree, number).child < 0:
            _bound_leaf(tree, number)
        else:
            _bound_node(tree, number, entry_at(tree, number).child)


class Growth(NamedTuple):
    entries: Array
    leaves: Array
    node_splits: Array  # by stem
    depth: int


def _next_stage(curve: Curve, firsts: Array, ends: Array, tip: int, trunk: Growth | None = None) -> Growth:
    """The stems are clouds, or the leaves of a trunk, whose nodes then come first."""
    count, points = len(firsts), len(curve.rows) - LEAF_SIZE
    entries = np.empty((_most_nodes(count, points) * FANOUT, FIELDS), np.int32)
    leaves = np.empty((count + points, 2), np.int32)
    stems, cost = (
        Stems(firsts, ends, entries, leaves, np.empty((3, count), np.int64)),
        20 + 3 * points / max(count, 1),
    )
    _grow(count, curve.split_levels, stems, tip, trunk is None, cost=cost)
    if count == 1 and trunk is None:
        nodes, leaf_count, depth = stems.tallies.ravel().tolist()
        return Growth(entries[: nodes * FANOUT], leaves[:leaf_count], np.array((0, nodes)), depth)

    trunk = trunk or Growth(entries[:0], leaves[:0], firsts, 0)
    places = np.zeros((2, count + 1), np.int64)
    places[NODES, 0], places[:, 1:] = len(trunk.entries) // FANOUT, stems.tallies[:DEPTH]
    nodes, leaf_count = places.cumsum(axis=1, out=places)[:, -1].tolist()
    entries, leaves = np.empty((nodes * FANOUT, FIELDS), np.int32), np.empty((leaf_count, 2), np.int32)
    entries[: len(trunk.entries)] = trunk.entries
    _graft(count, stems, places, trunk.leaves, entries, leaves, cost=cost / 10)
    return Growth(entries, leaves, places[NODES], trunk.depth + int(stems.tallies[DEPTH].max(initial=0)))


def build_tree(points: Array, splits: HostArray) -> Tree:
    curve, (count, dimensions) = sort_along_curve(points, splits), points.shape
    tip = LEAF_SIZE
    if count > 2 * MIN_BRANCH * BRANCHES_PER_THREAD and (threads_at_hand() > 1 or count > MAX_BRANCH):
        branch = min(max(count // (threads_at_hand() * BRANCHES_PER_THREAD), MIN_BRANCH), MAX_BRANCH)
        tip = branch if np.diff(curve.splits).max() > branch else tip
    stages = [_next_stage(curve, curve.splits[:-1], curve.splits[1:], tip)]
    if tip > LEAF_SIZE:
        firsts, sizes = stages[0].entries[stages[0].leaves[:, 0], : SIZE + 1].T.astype(np.int64, order="C")
        stages.append(_next_stage(curve, firsts, firsts + sizes, LEAF_SIZE, stages[0]))
    entries, leaves, _, depth = stages[-1]
    boxes = np.empty((len(entries) // FANOUT, dimensions, 2, FANOUT), points.dtype)
    arrays = TreeArrays(curve.coordinates, curve.rows, boxes, entries)
    for stage in reversed(stages):
        stems = len(stage.node_splits) - 1
        _bound(stems, stage.node_splits, arrays, cost=12 * dimensions * len(stage.entries) / max(stems, 1))
    return Tree(arrays, stages[0].node_splits[:-1], leaves, depth, curve.splits, curve.missing)
