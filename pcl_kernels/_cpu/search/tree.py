"""The search tree: Morton cells with tight boxes, eight to a node, down to leaves of at most 32 points.

An entry is one of a node's eight slots, and stands for a run of the sorted points. Its number is
``node * FANOUT + slot``. Slots are filled from the last to the first, so that when a node's entries are
pushed on a stack they come off in curve order. An unused slot is an empty leaf, in a box turned inside out.
"""

from typing import Any, NamedTuple

from ..._types import LEAF_SIZE, Array, HostArray
from ..runtime.compiler import helper
from ..runtime.pointers import pointer_into, widened
from ..runtime.vectors import splat
from .distances import Boxes

FANOUT = 8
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
    depth: int  # no path has more nodes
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


def worst_cost(tree: Tree) -> float:
    """The rough nanoseconds that a leaf of queries takes if the tree rules nothing out."""
    return float(LEAF_SIZE * tree.arrays.coordinates.size / 4)
