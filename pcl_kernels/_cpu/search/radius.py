"""Count, or list, the points within a distance of each query.

The points near a leaf of queries are first packed into a pool, which each of the queries then goes through
with no branch. Where they are too many, each query walks the tree. Either way they come in curve order.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._types import LEAF_SIZE, MAX_ROWS, Array, Search
from ..ragged.rows import empty_for_scatter
from ..runtime.compiler import Compiled, helper, jit
from ..runtime.lanes import count_bits, mask_bits, store_chosen
from ..runtime.parallel import kernel
from ..runtime.pointers import fetch_add, peek, pointer_into, widened
from ..runtime.vectors import load, store
from .distances import Boxes, metric_of, to_boxes, to_points
from .shortlist import Bound, Neighbors, collect, prefetch_row, room_for_candidates, shortlist_of, write_row
from .tree import FANOUT, Tree, boxes_from, entry_at, points_from, view_of, worst_cost
from .walk import (
    CURVE_ORDER,
    DONE,
    TOO_MANY,
    WHOLE_NODES,
    Walker,
    is_narrow,
    measure_leaf,
    next_leaf,
    push_node,
    room_to_walk,
    walker_of,
)

# Queries that are close together, for the radius, will each find a good part of the pool, which may be large.
POOL_SIZE, SPREAD_POOL_SIZE = 4096, 768
POOL_ROOM = POOL_SIZE + 3 * LEAF_SIZE
PAIRS_PER_CHARGE = 2**20  # that a thread counts before it tells the others


class Pool(NamedTuple):
    coordinates: Any  # (D, POOL_ROOM)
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
                store(pool.coordinates, axis * POOL_ROOM + size, tree.leaf_zeros + np.nan)
            return size
        start, used, _, _ = entry_at(tree, leaf)
        near = mask_bits(to_boxes(walker.metric, box, points_from(tree, start), tree.leaf_zeros) <= limit)
        near &= (1 << used) - 1
        for axis in range(tree.dimensions):
            values = load(tree.coordinates, axis * tree.stride + start, LEAF_SIZE)
            store_chosen(pool.coordinates, axis * POOL_ROOM + size, values, near)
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
        distances = to_points(walker.metric, point, Boxes(values, values, POOL_ROOM), walker.tree.leaf_zeros)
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
def _gatherer(plain: bool) -> Compiled:
    @helper
    def gather_leaves(start: int, stop: int, trees: Any, request: Any, rooms: Any, results: Any) -> None:
        (arrays, roots, query_arrays, leaves), (search, cap, row_splits, allowance) = trees, request
        metric, limit = metric_of(search, len(arrays[0]), plain), search.limit
        walker = walker_of(view_of(*arrays, metric.dimensions), metric, rooms[0])
        queries, found = view_of(*query_arrays, metric.dimensions), shortlist_of(rooms[1]).found
        pool, keep = Pool(pointer_into(rooms[2], 0), pointer_into(rooms[3], 0)), len(row_splits) > 0
        out = Neighbors(pointer_into(results[0], 0), pointer_into(results[1], 0))
        pairs_left, uncharged = pointer_into(allowance, 0), 0
        for number in range(start, stop):
            if peek(pairs_left) < 0:
                break
            entry, root = widened(leaves[number, 0]), widened(roots[leaves[number, 1]])
            leaf, box = entry_at(queries, entry), boxes_from(queries, entry)
            most = POOL_SIZE if is_narrow(queries, metric, entry, 4 * limit) else SPREAD_POOL_SIZE
            pooled = _fill_pool(walker, root, box, limit, most if keep else min(most, 8 * cap + 256), pool)
            for position in range(leaf.start, leaf.start + leaf.size):
                row, point = queries.rows[position], points_from(queries, position)
                first, end = (row_splits[row], row_splits[row + 1]) if keep else (0, 0)
                prefetch_row(out, first, end)
                if pooled == TOO_MANY:
                    count = _from_tree(walker, root, point, limit, cap, found, keep)
                else:
                    count = _from_pool(walker, pool, pooled, point, limit, found, keep)
                if keep:
                    write_row(found, count, search.take_root, out, first, end)
                else:
                    out.rows[row] = min(count, cap)
                    uncharged += min(count, cap)
            if uncharged > PAIRS_PER_CHARGE or number == stop - 1:
                fetch_add(pairs_left, -uncharged)
                uncharged = 0

    def gather(start: int, stop: int, trees: Any, depth: int, request: Any, results: Any) -> None:
        """With ``row_splits``, list up to ``cap`` points a query. Without, write counts in place of rows."""
        coordinates, (_, cap, row_splits, _) = trees[0][0], request
        candidates = room_for_candidates(coordinates, cap if len(row_splits) else 0)
        pool = np.empty((len(coordinates), POOL_ROOM), coordinates.dtype), np.empty(POOL_ROOM, np.int32)
        gather_leaves(
            start,
            stop,
            trees,
            request,
            (room_to_walk(coordinates, depth, 0), candidates, pool[0], pool[1]),
            results,
        )

    return kernel(gather)


def _run(
    tree: Tree,
    queries: Tree,
    search: Search,
    cap: int,
    row_splits: Array,
    results: Any,
    most_pairs: int | None = None,
) -> None:
    request = search, cap, row_splits, np.array([most_pairs or MAX_ROWS**2], np.int64)
    leaves, trees = len(queries.leaves), (tree[:4], tree.roots, queries[:4], queries.leaves)
    cost = LEAF_SIZE * 50 + len(results[0]) / max(leaves, 1) * 2
    _gatherer(search.is_plain(len(tree.coordinates)))(
        leaves, trees, tree.depth, request, results, cost=cost, worst_cost=worst_cost(tree)
    )


@jit
def _settle_crowds(arrays: Any, search: Search, cap: int, counts: Array, settled: Array) -> None:
    """Each point of an entry that is narrower than the limit has all the others: perhaps ``cap`` already."""
    tree, metric = view_of(*arrays, len(arrays[0])), metric_of(search, len(arrays[0]), False)
    for number in range(len(settled)):  # parents come before their children
        start, size, child, _ = entry_at(tree, number)
        settled[number] |= size >= cap and is_narrow(tree, metric, number, search.limit)
        if settled[number] and child >= 0:
            for below in range(child * FANOUT, (child + 1) * FANOUT):
                settled[below] = True
        elif settled[number]:
            for position in range(start, start + size):
                counts[tree.rows[position]] = cap


def count_within(tree: Tree, queries: Tree, search: Search, cap: int, most_pairs: int | None = None) -> Array:
    """The int32 number of points within ``search.limit`` of each query, or ``cap`` if that is less.

    Once the counts add up to more than ``most_pairs``, the rest may be left at 0.
    """
    counts = np.zeros(len(queries.rows) - LEAF_SIZE, np.int32)
    if queries is tree and cap < len(counts) and tree.depth > 1:
        settled = np.zeros(len(tree.entries), bool)
        _settle_crowds(tree[:4], search, cap, counts, settled)
        queries = tree._replace(leaves=tree.leaves[~settled[tree.leaves[:, 0]]])
    _run(
        tree,
        queries,
        search,
        cap,
        np.empty(0, np.int64),
        (np.empty(0, tree.coordinates.dtype), counts),
        most_pairs,
    )
    return counts


def list_within(
    tree: Tree, queries: Tree, search: Search, longest: int, row_splits: Array, total: int
) -> tuple[Array, Array]:
    """The rows and distances of those points, in curve order. The last arguments come from their counts."""
    indices, distances = empty_for_scatter(total, np.int32), empty_for_scatter(total, tree.coordinates.dtype)
    _run(tree, queries, search, longest, row_splits, (distances, indices))
    return indices, distances
