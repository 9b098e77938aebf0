"""The search tree: Morton cells with tight boxes, eight to a node, down to leaves of at most 32 points.

An entry is one of a node's eight slots, and stands for a run of the sorted points. Its number is
``node * FANOUT + slot``. Slots are filled from the last to the first, so that when a node's entries are
pushed on a stack they come off in curve order. An unused slot is an empty leaf, in a box turned inside out.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import LEAF_SIZE, MAX_ROWS, Array, HostArray
from ..runtime.compiler import helper, jit
from ..runtime.lanes import largest, mask_bits, smallest
from ..runtime.parallel import kernel, thread_count
from ..runtime.pointers import pointer_into, widened
from ..runtime.vectors import lane_numbers, load, maximum, select, splat
from .curve import sort_along_curve
from .distances import Boxes

FANOUT = 8
PART_PAIRS = 2**19  # for each thread, at most
START, SIZE, CHILD, LOWEST_ROW = range(4)  # an entry's fields
FIELDS = 4


class TreeArrays(NamedTuple):
    """The part of a tree that kernels walk."""

    coordinates: Array  # (D, N + LEAF_SIZE), in curve order
    rows: Array
    boxes: Array  # (nodes, D, 2, FANOUT): the lower and upper corners
    entries: Array  # (nodes * FANOUT, FIELDS) int32


class Tree(NamedTuple):
    """A tree for each cloud of a batch."""

    arrays: TreeArrays
    roots: Array  # each cloud's first node
    leaves: Array  # (L, 2) int32, in curve order: each leaf's entry and cloud
    depth: int
    splits: HostArray  # of the finite points
    missing: Array  # the other rows

    @property
    def sizes(self) -> HostArray:
        """Each cloud's finite points."""
        return self.splits[1:] - self.splits[:-1]


class View(NamedTuple):
    """A tree as its kernels see it: pointers, and vectors of zeros that give each operation its width."""

    coordinates: Any
    stride: int
    dimensions: int
    rows: Any
    boxes: Any
    entries: Any
    node_zeros: Any
    leaf_zeros: Any


class Entry(NamedTuple):
    start: int
    size: int
    child: int  # a node; or for a leaf, which has none, its own number among the leaves, inverted
    lowest_row: int


@helper
def view_of(arrays: TreeArrays, dimensions: int) -> View:
    """``dimensions`` is given apart, so that it can be a constant."""
    zero = arrays.coordinates.dtype.type(0)
    return View(
        pointer_into(arrays.coordinates, 0),
        arrays.coordinates.shape[1],
        dimensions,
        pointer_into(arrays.rows, 0),
        pointer_into(arrays.boxes, 0),
        pointer_into(arrays.entries, 0),
        splat(zero, FANOUT),
        splat(zero, LEAF_SIZE),
    )


@helper
def slot_of(entry: int) -> int:
    """An entry's place in its node."""
    return entry & (FANOUT - 1)


@helper
def entry_at(tree: View, entry: int) -> Entry:
    fields = pointer_into(tree.entries, entry * FIELDS)
    return Entry(widened(fields[START]), widened(fields[SIZE]), widened(fields[CHILD]), fields[LOWEST_ROW])


@helper
def boxes_from(tree: View, entry: int) -> Boxes:
    """The boxes of an entry and of those after it in its node."""
    slot = slot_of(entry)
    low = pointer_into(tree.boxes, (entry - slot) * 2 * tree.dimensions + slot)
    return Boxes(low, pointer_into(low, FANOUT), 2 * FANOUT)


@helper
def points_from(tree: View, position: int) -> Boxes:
    """The points from a position on."""
    first = pointer_into(tree.coordinates, position)
    return Boxes(first, first, tree.stride)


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
        entry[START], entry[SIZE], entry[CHILD], entry[LOWEST_ROW] = start, stop - start, -1, MAX_ROWS


@jit
def _grow(
    split_levels: Array, splits: HostArray, entries: Array, roots: Array, leaves: Array
) -> tuple[int, int, int]:
    """Make the nodes, depth first. Returns the numbers of nodes and leaves, and the depth."""
    cuts: Array = np.empty(FANOUT + 1, np.int64)
    # The entries still to be visited, with the number of nodes from the root down to each one's own.
    pending: Array = np.empty((len(entries), 2), np.int32)
    nodes = leaf_count = depth = 0
    for cloud in range(len(roots)):
        roots[cloud], level, top, first, end = nodes, 1, 0, splits[cloud], splits[cloud + 1]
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
                if size > LEAF_SIZE:
                    entries[entry, CHILD], end, level = nodes, first + size, pending[top, 1] + 1
                    break
                entries[entry, CHILD] = ~leaf_count
                leaves[leaf_count, 0] = entry
                leaves[leaf_count, 1] = cloud
                leaf_count += size > 0
            else:
                break
    return nodes, leaf_count, depth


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
def _bound_leaves(start: int, stop: int, arrays: TreeArrays) -> None:
    tree = view_of(arrays, len(arrays.coordinates))
    for number in range(start * FANOUT, stop * FANOUT):
        if entry_at(tree, number).child < 0:
            _bound_leaf(tree, number)


@jit
def _bound_nodes(arrays: TreeArrays) -> None:
    tree = view_of(arrays, len(arrays.coordinates))
    for number in range(len(arrays.entries) - 1, -1, -1):  # children come after their parents
        if entry_at(tree, number).child >= 0:
            _bound_node(tree, number, entry_at(tree, number).child)


def worst_cost(tree: Tree) -> float:
    """The rough nanoseconds that a leaf of queries takes if the tree rules nothing out."""
    return float(LEAF_SIZE * tree.arrays.coordinates.size / 4)


def split_queries(tree: Tree, k: int) -> Iterator[tuple[Tree, Array]]:
    rows, entries = tree.arrays.rows, tree.arrays.entries
    numbers, step = np.empty_like(rows), max(PART_PAIRS * thread_count() // (k * LEAF_SIZE), 1)
    renumbered = tree._replace(arrays=tree.arrays._replace(rows=numbers), missing=tree.missing[:0])
    for first in range(0, len(tree.leaves), step):
        leaves = tree.leaves[first : first + step]
        first_entry, last_entry = entries[leaves[0, 0]], entries[leaves[-1, 0]]
        start, end = first_entry[START], last_entry[START] + last_entry[SIZE]
        numbers[start:end] = np.arange(end - start)
        yield renumbered._replace(leaves=leaves), rows[start:end]


def arrange_queries(points: Array, splits: HostArray) -> Tree:
    return build_tree(points, splits)


def build_tree(points: Array, splits: HostArray) -> Tree:
    coordinates, rows, split_levels, finite_splits, missing = sort_along_curve(points, splits)
    count, clouds = len(points) - len(missing), len(splits) - 1
    # A node with nodes below it is full, and one without has more than a leaf of points.
    most_nodes = clouds + count // (FANOUT - 1) + count // LEAF_SIZE
    entries, leaves = np.empty((most_nodes * FANOUT, FIELDS), np.int32), np.empty((count + 1, 2), np.int32)
    roots = np.empty(clouds, np.int32)
    nodes, leaf_count, depth = _grow(split_levels, finite_splits, entries, roots, leaves)
    boxes = np.empty((nodes, len(coordinates), 2, FANOUT), points.dtype)
    arrays = TreeArrays(coordinates, rows, boxes, entries[: nodes * FANOUT])
    _bound_leaves(nodes, arrays, cost=100 * len(coordinates))
    if depth > 1:
        _bound_nodes(arrays)
    return Tree(arrays, roots, leaves[:leaf_count], depth, finite_splits, missing)
