"""Count, or list, the points within a distance of each query.

The points near a leaf of queries are first packed into a pool, which each of the queries then goes through
with no branch. Where they are too many, each query walks the tree. Either way they come in curve order.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._types import LEAF_SIZE, MAX_ROWS, Array, Search
from ..ragged.rows import empty_for_scatter
from ..ragged.survey import longest_segment
from ..runtime.compiler import Compiled, helper, jit
from ..runtime.lanes import count_bits, low_bits, mask_bits, store_chosen
from ..runtime.parallel import kernel
from ..runtime.pointers import fetch_add, peek, pointer_into, widened
from ..runtime.vectors import load, store
from .distances import Boxes, metric_of, to_boxes, to_points
from .shortlist import (
    NO_ROW_SPLITS,
    Bound,
    Neighbors,
    Results,
    ShortlistScratch,
    collect,
    new_shortlist_scratch,
    pointers_to,
    prefetch_row,
    shortlist_of,
    write_row,
)
from .tree import FANOUT, Tree, TreeArrays, boxes_from, entry_at, points_from, view_of, worst_cost
from .walk import (
    CURVE_ORDER,
    DONE,
    TOO_MANY,
    WHOLE_NODES,
    Walker,
    WalkScratch,
    is_narrow,
    measure_leaf,
    new_walk_scratch,
    next_leaf,
    push_node,
    walker_of,
)

# Queries that are close together, for the radius, will each find a good part of the pool, which may be large.
POOL_SIZE, SPREAD_POOL_SIZE = 4096, 768
POOL_STRIDE = POOL_SIZE + 3 * LEAF_SIZE
PAIRS_PER_CHARGE = 2**20  # that a thread counts before it tells the others


class Request(NamedTuple):
    """Whose neighbours to count, or with ``row_splits`` to list."""

    points: TreeArrays
    roots: Array
    depth: int
    queries: TreeArrays
    leaves: Array  # of the queries
    search: Search
    cap: int  # on a count; or the longest list
    row_splits: Array
    pairs_left: Array  # one int64. Counting stops once it is negative


class Pool(NamedTuple):
    coordinates: Any  # (D, POOL_STRIDE)
    rows: Any


@helper
def _fill_pool(walker: Walker, root: int, box: Boxes, limit: float, most: int, pool: Pool) -> int:
    """Pack the points within ``limit`` of a box, and then NaN. Returns their number, or TOO_MANY."""
    tree, size = walker.tree, 0
    top = push_node(walker, root, box, limit, 0, CURVE_ORDER)
    while size <= most:
        leaf, top = next_leaf(walker, box, Bound(limit, MAX_ROWS), top, CURVE_ORDER)
        if leaf == DONE:
            for axis in range(tree.dimensions):
                store(pool.coordinates, axis * POOL_STRIDE + size, tree.leaf_zeros + np.nan)
            return size
        start, used, _, _ = entry_at(tree, leaf)
        near = mask_bits(to_boxes(walker.metric, box, points_from(tree, start), tree.leaf_zeros) <= limit)
        near &= low_bits(used)
        for axis in range(tree.dimensions):
            values = load(tree.coordinates, axis * tree.stride + start, LEAF_SIZE)
            store_chosen(pool.coordinates, axis * POOL_STRIDE + size, values, near)
        store_chosen(pool.rows, size, load(tree.rows, start, LEAF_SIZE), near)
        size += count_bits(near)
    return TOO_MANY


@helper
def _from_pool(
    walker: Walker, pool: Pool, size: int, point: Boxes, limit: float, found: Neighbors, keep: bool
) -> int:
    """Count the pool's points within ``limit``, and ``keep`` them if asked."""
    count = 0
    for first in range(0, size, LEAF_SIZE):
        values = pointer_into(pool.coordinates, first)
        distances = to_points(
            walker.metric, point, Boxes(values, values, POOL_STRIDE), walker.tree.leaf_zeros
        )
        chosen = mask_bits(distances <= limit)
        if keep:
            collect(found, count, distances, load(pool.rows, first, LEAF_SIZE), chosen)
        count += count_bits(chosen)
    return count


@helper
def _from_tree(
    walker: Walker, root: int, point: Boxes, limit: float, cap: int, found: Neighbors, keep: bool
) -> int:
    """The same from the tree. A mere count stops at about ``cap``."""
    count, order = 0, CURVE_ORDER if keep else WHOLE_NODES
    top = push_node(walker, root, point, limit, 0, order)
    while keep or count < cap:
        entry, top = next_leaf(walker, point, Bound(limit, MAX_ROWS), top, order)
        if entry == DONE:
            break
        start, size, _, _ = entry_at(walker.tree, entry)
        if size > LEAF_SIZE:
            count += size
            continue
        distances, chosen = measure_leaf(walker, start, size, point, limit)
        if keep:
            collect(found, count, distances, load(walker.tree.rows, start, LEAF_SIZE), chosen)
        count += count_bits(chosen)
    return count


@functools.cache
def _searcher(euclidean_3d: bool) -> Compiled:
    @helper
    def search_leaves(
        start: int,
        stop: int,
        request: Request,
        results: Results,
        walk: WalkScratch,
        lists: ShortlistScratch,
        pooled: Pool,
    ) -> None:
        search, cap, leaves, row_splits = request.search, request.cap, request.leaves, request.row_splits
        metric, limit = metric_of(search, len(request.points.coordinates), euclidean_3d), search.limit
        walker = walker_of(view_of(request.points, metric.dimensions), metric, walk)
        queries, found, out = (
            view_of(request.queries, metric.dimensions),
            shortlist_of(lists).found,
            pointers_to(results),
        )
        pool, keep = (
            Pool(pointer_into(pooled.coordinates, 0), pointer_into(pooled.rows, 0)),
            len(row_splits) > 0,
        )
        pairs_left, uncharged = pointer_into(request.pairs_left, 0), 0
        for number in range(start, stop):
            if peek(pairs_left) < 0:
                break
            entry, root = widened(leaves[number, 0]), widened(request.roots[leaves[number, 1]])
            leaf, box = entry_at(queries, entry), boxes_from(queries, entry)
            most = POOL_SIZE if is_narrow(queries, metric, entry, 4 * limit) else SPREAD_POOL_SIZE
            size = _fill_pool(walker, root, box, limit, most if keep else min(most, 8 * cap + 256), pool)
            for position in range(leaf.start, leaf.start + leaf.size):
                row, point = queries.rows[position], points_from(queries, position)
                first, end = (row_splits[row], row_splits[row + 1]) if keep else (0, 0)
                prefetch_row(out, first, end)
                if size == TOO_MANY:
                    count = _from_tree(walker, root, point, limit, cap, found, keep)
                else:
                    count = _from_pool(walker, pool, size, point, limit, found, keep)
                if keep:
                    write_row(found, count, search.take_root, out, first, end)
                else:
                    out.rows[row] = min(count, cap)
                    uncharged += min(count, cap)
            if uncharged > PAIRS_PER_CHARGE or number == stop - 1:
                fetch_add(pairs_left, -uncharged)
                uncharged = 0

    def search(start: int, stop: int, request: Request, results: Results) -> None:
        """Counts go where the rows would."""
        coordinates = request.points.coordinates
        walk = new_walk_scratch(coordinates, request.depth, 0)
        lists = new_shortlist_scratch(coordinates, request.cap if len(request.row_splits) else 0)
        pool = Pool(
            np.empty((len(coordinates), POOL_STRIDE), coordinates.dtype), np.empty(POOL_STRIDE, np.int32)
        )
        search_leaves(start, stop, request, results, walk, lists, pool)

    return kernel(search)


def _run(
    tree: Tree,
    queries: Tree,
    search: Search,
    cap: int,
    row_splits: Array,
    results: Results,
    most_pairs: int | None = None,
) -> None:
    leaves, pairs_left = queries.leaves, np.array([most_pairs or MAX_ROWS**2], np.int64)
    request = Request(
        tree.arrays, tree.roots, tree.depth, queries.arrays, leaves, search, cap, row_splits, pairs_left
    )
    cost = LEAF_SIZE * 50 + len(results.distances) / max(len(leaves), 1) * 2
    run = _searcher(search.is_euclidean_3d(len(tree.arrays.coordinates)))
    run(len(leaves), request, results, cost=cost, worst_cost=worst_cost(tree))


@jit
def _count_dense_entries(arrays: TreeArrays, search: Search, cap: int, counts: Array, counted: Array) -> None:
    """Each point of an entry that is narrower than the limit has all the others: perhaps ``cap`` already."""
    tree, metric = view_of(arrays, len(arrays.coordinates)), metric_of(search, len(arrays.coordinates), False)
    for number in range(len(counted)):  # parents come before their children
        start, size, child, _ = entry_at(tree, number)
        counted[number] |= size >= cap and is_narrow(tree, metric, number, search.limit)
        if counted[number] and child >= 0:
            for below in range(child * FANOUT, (child + 1) * FANOUT):
                counted[below] = True
        elif counted[number]:
            for position in range(start, start + size):
                counts[tree.rows[position]] = cap


def radius_count(tree: Tree, queries: Tree, search: Search, cap: int, most_pairs: int | None = None) -> Array:
    counts = np.zeros(len(queries.arrays.rows) - LEAF_SIZE, np.int32)
    if queries is tree and cap < len(counts) and tree.depth > 1:
        counted = np.zeros(len(tree.arrays.entries), bool)
        _count_dense_entries(tree.arrays, search, cap, counts, counted)
        queries = tree._replace(leaves=tree.leaves[~counted[tree.leaves[:, 0]]])
    results = Results(np.empty(0, tree.arrays.coordinates.dtype), counts)
    _run(tree, queries, search, cap, NO_ROW_SPLITS, results, most_pairs)
    return counts


def radius_search(
    tree: Tree, queries: Tree, search: Search, row_splits: Array, total: int
) -> tuple[Array, Array]:
    results = Results(
        empty_for_scatter(total, tree.arrays.coordinates.dtype), empty_for_scatter(total, np.int32)
    )
    _run(tree, queries, search, longest_segment(row_splits), row_splits, results)
    return results.rows, results.distances
