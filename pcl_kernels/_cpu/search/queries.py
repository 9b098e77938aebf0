"""Queries, as the searches take them: leaves of points that are close together, in a tree's arrays."""

import functools
from collections.abc import Iterator

import numpy as np

from ..._types import LEAF_SIZE, Array, HostArray
from ..runtime.compiler import jit
from ..runtime.parallel import thread_count
from .curve import is_finite
from .growth import build_tree
from .tree import FANOUT, FIELDS, SIZE, START, Tree, TreeArrays

PART_PAIRS = 2**19  # for each thread, at most
FEW_QUERIES = 128  # which take less time to answer one by one than to sort


@functools.cache
def _lone_leaves(count: int) -> tuple[Array, Array, Array]:
    """The rows, entries and leaves of one cloud that has a leaf for each point. They are only ever read."""
    rows = np.arange(count + LEAF_SIZE, dtype=np.int32)
    entries, leaves = np.zeros((count, FIELDS), np.int32), np.zeros((count, 2), np.int32)
    entries[:, START], entries[:, SIZE], leaves[:, 0] = rows[:count], 1, rows[:count]
    return rows, entries, leaves


@jit
def _box_each(points: Array, coordinates: Array, boxes: Array) -> int:
    """Returns whether all are finite."""
    for row in range(len(points)):
        for axis in range(points.shape[1]):
            box, slot = boxes[row // FANOUT, axis], row % FANOUT
            coordinates[axis, row] = box[0, slot] = box[1, slot] = points[row, axis]
    return is_finite(points, 0, points.size)


def arrange_queries(points: Array, splits: HostArray) -> Tree:
    count, dimensions = points.shape
    if count <= FEW_QUERIES and len(splits) == 2:
        coordinates = np.zeros((dimensions, count + LEAF_SIZE), points.dtype)
        boxes = np.zeros((count // FANOUT + 1, dimensions, 2, FANOUT), points.dtype)
        if _box_each(points, coordinates, boxes):
            rows, entries, leaves = _lone_leaves(count)
            # It has no nodes above its leaves, so its roots and depth mean nothing.
            return Tree(TreeArrays(coordinates, rows, boxes, entries), splits, leaves, 0, splits, rows[:0])
    return build_tree(points, splits)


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
