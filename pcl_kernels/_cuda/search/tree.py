"""Build the search tree that ``tree.cuh`` describes."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..._types import CURVE_AXES, LEAF_SIZE, Array, HostArray
from ..launch import REALS, Source, struct
from ..ragged.rows import gather_rows, segment_ids
from ..ragged.sorting import sort_rows

REALS_AND_METRICS = list(itertools.product(REALS, (True, False)))
PART_PAIRS = 2**24  # enough queries to fill a GPU many times over
UNSORTED_QUERIES = 2**15  # sorting them only helps the cache, which for so few repays no launches
_NO_ROW = np.zeros((), np.int32)

SHORT_RUNS, LONG_RUNS = 1, 2  # of points that share a code; a block can sort a short one alone

_source = Source("search/curve.cu", "search/tree.cuh", SHORT_RUNS=SHORT_RUNS, LONG_RUNS=LONG_RUNS)
_measure_segments = _source.template("measure_segments", REALS)
_encode = _source.template("encode", REALS)
_mark_runs = _source.kernel("mark_runs")
_sort_short_runs = _source.template("sort_short_runs", REALS)
_find_homes = _source.template("find_homes", REALS)
_lay_out = _source.template("lay_out", REALS)
_bound_level = _source.template("bound_level", REALS)


class Tree(NamedTuple):
    """The arrays of ``Tree`` in ``tree.cuh``. One that is only laid out lacks some."""

    coordinates: Array
    rows: Array
    boxes: Array | None
    lowest_rows: Array | None
    leaf_splits: Array
    device_sizes: Array | None
    sizes: HostArray
    total_rows: int
    is_sorted: bool
    curve: tuple[Array, Array] | None = None  # the clouds' extents, and each row's code, in the first round
    first_leaf: int = 0  # in a part of a tree, within the whole

    @property
    def struct(self) -> HostArray:
        """The tree as a kernel's argument."""
        return struct(*self[:6], len(self.sizes), *self.coordinates.shape[:2])


def _sort_along_curve(points: Array, splits: Array) -> tuple[Array, HostArray, Any]:
    """The rows in curve order, with each cloud's missing ones last; the number of those; and the `curve`."""
    count, dimensions = points.shape
    order, first_round = None, None
    while True:
        segments = len(splits) - 1
        extents = cupy.zeros(segments * 2 * min(dimensions, CURVE_AXES), np.uint64)
        tallies, codes = cupy.zeros(segments + 1, np.int32), cupy.empty(count, np.int64)
        missing, dense_cells = tallies[:-1], tallies[-1:]
        arguments = points, count, dimensions, order, splits, segments, extents, missing
        _measure_segments[points.dtype](count, *arguments)
        _encode[points.dtype](count, *arguments, codes)

        by_code = cupy.argsort(codes)
        if segments > 1:
            owners = gather_rows(segment_ids(splits, count), by_code.astype(np.int32), _NO_ROW)
            by_code = gather_rows(by_code, sort_rows(owners, segments)[1], np.zeros((), np.int64))
        new_order, runs = cupy.empty(count, np.int32), cupy.empty(count, np.int32)
        _mark_runs(
            count, codes, by_code, count, order, splits, segments, missing, new_order, runs, dense_cells
        )
        order, found = new_order, (dense_cells if first_round else tallies).get()
        first_round = first_round or (found[:-1], (extents, codes))
        if found[-1] == SHORT_RUNS:
            _sort_short_runs[points.dtype](count, points, count, dimensions, runs, order)
        if found[-1] < LONG_RUNS:
            return order, *first_round
        splits = cupy.concatenate([cupy.flatnonzero(runs), splits[-1:]])


def find_homes(tree: Tree, queries: Tree) -> tuple[int, Array | None]:
    """Where the queries start in the tree, as the kernel ``knn`` takes it."""
    if tree.curve is None or queries.curve is tree.curve:
        return queries.first_leaf, None
    homes = cupy.empty(queries.rows.size, np.int32)
    _find_homes[tree.coordinates.dtype](len(homes), tree.struct, *tree.curve, queries.struct, homes)
    return 0, homes


def lay_out(points: Array, splits: HostArray, order: Array | None = None) -> Tree:
    """The leaves alone, of the rows in ``order`` or as they come."""
    sizes = np.diff(splits)
    leaf_splits = np.concatenate(([0], (-(-sizes // LEAF_SIZE)).cumsum()))
    leaves, dimensions = int(leaf_splits[-1]), points.shape[1]
    both = cupy.asarray(np.stack([splits, leaf_splits]))
    coordinates = cupy.empty((leaves, dimensions, LEAF_SIZE), points.dtype)
    rows = cupy.empty((leaves, LEAF_SIZE), np.int32)
    _lay_out[points.dtype](
        rows.size, points, dimensions, order, both[0], both[1], len(sizes), coordinates, rows
    )
    return Tree(coordinates, rows, None, None, both[1], None, sizes, len(points), order is not None)


def split_queries(tree: Tree, k: int) -> Iterator[tuple[Tree, Array]]:
    step = max(PART_PAIRS // (k * LEAF_SIZE), 1)
    for first in range(0, len(tree.rows), step):
        rows, leaf_splits = tree.rows[first : first + step], tree.leaf_splits
        part = tree._replace(
            coordinates=tree.coordinates[first : first + step],
            rows=cupy.arange(rows.size, dtype=np.int32).reshape(rows.shape),
            leaf_splits=leaf_splits - first if first else leaf_splits,
            total_rows=rows.size,
            first_leaf=first,
        )
        yield part, rows.reshape(-1)


def arrange_queries(points: Array, splits: HostArray) -> Tree:
    order = _sort_along_curve(points, cupy.asarray(splits))[0] if len(points) > UNSORTED_QUERIES else None
    return lay_out(points, splits, order)


def build_tree(points: Array, splits: HostArray) -> Tree:
    order, missing, curve = (
        _sort_along_curve(points, cupy.asarray(splits)) if len(points) else (None, 0, None)
    )
    tree, dimensions = lay_out(points, splits, order), points.shape[1]
    entries = [len(tree.rows)]  # at each level, and then the nodes of the top one
    while len(entries) == 1 or entries[-1] > 1:
        entries.append(-(-entries[-1] // LEAF_SIZE))
    boxes = cupy.empty((sum(entries[1:]), dimensions, 2, LEAF_SIZE), points.dtype)
    lowest_rows = cupy.empty((len(boxes), LEAF_SIZE), np.int32)

    below, first_node = (tree.coordinates, tree.rows, 1), 0
    for count, nodes in itertools.pairwise(entries):
        level = boxes[first_node : first_node + nodes], lowest_rows[first_node : first_node + nodes]
        _bound_level[points.dtype](nodes * LEAF_SIZE**2, *below, count, dimensions, *level)
        below, first_node = (*level, 2), first_node + nodes
    sizes = tree.sizes - missing
    return tree._replace(
        boxes=boxes,
        lowest_rows=lowest_rows,
        device_sizes=cupy.asarray(sizes, np.int32),
        sizes=sizes,
        curve=curve,
    )
