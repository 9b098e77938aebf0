"""Count, or list, the points within a distance of each query."""

import functools
from typing import Any

import numpy as np

from .._types import LEAF_SIZE, MAX_ROWS, Array, Search
from .compiler import Compiled, helper
from .distances import Boxes, metric_of
from .lanes import count_bits
from .memory import pointer_into
from .parallel import kernel
from .shortlist import Neighbors, collect, room_for_candidates, shortlist_of, write_row
from .simd import load
from .tree import Tree, boxes_from, entry_at, points_from, view_of, worst_cost
from .walk import (
    CURVE_ORDER,
    DONE,
    TOO_MANY,
    WHOLE_NODES,
    Bound,
    Walker,
    find_hits,
    list_nearby,
    measure_leaf,
    next_leaf,
    push_node,
    room_to_walk,
    walker_of,
)

MAX_NEARBY = 384  # leaves; with more near its group, a query is better off walking the tree


@helper
def _gather(
    walker: Walker, root: int, listed: int, point: Boxes, limit: float, cap: int, found: Neighbors, keep: bool
) -> int:
    """Count the points within ``limit``, and stop at about ``cap``; or ``keep`` them all, in curve order."""
    hits, hit, count = find_hits(walker, listed, point, limit), 0, 0
    top = push_node(walker, root, point, limit, 0, CURVE_ORDER) if listed == TOO_MANY else 0
    while hit < hits or (top and count < cap):
        if hit < hits:
            entry, hit = np.int64(walker.hits[hit]), hit + 1
        else:
            entry, top = next_leaf(
                walker, point, Bound(limit, MAX_ROWS), top, CURVE_ORDER if keep else WHOLE_NODES
            )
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
        (arrays, roots, query_arrays, leaves), (search, cap, row_splits) = trees, request
        metric = metric_of(search, len(arrays[0]), plain)
        walker = walker_of(view_of(*arrays, metric.dimensions), metric, rooms[0])
        queries, found = view_of(*query_arrays, metric.dimensions), shortlist_of(rooms[1]).found
        out, keep = Neighbors(pointer_into(results[0], 0), pointer_into(results[1], 0)), len(row_splits) > 0
        for number in range(start, stop):
            leaf, root = entry_at(queries, np.int64(leaves[number, 0])), np.int64(roots[leaves[number, 1]])
            listed = list_nearby(walker, root, boxes_from(queries, np.int64(leaves[number, 0])), search.limit)
            for position in range(leaf.start, leaf.start + leaf.size):
                row, point = queries.rows[position], points_from(queries, position)
                count = _gather(
                    walker, root, listed, point, search.limit, MAX_ROWS if keep else cap, found, keep
                )
                if keep:
                    write_row(found, count, search.take_root, out, row_splits[row], row_splits[row + 1])
                else:
                    out.rows[row] = min(count, cap)

    def gather(start: int, stop: int, trees: Any, depth: int, request: Any, results: Any) -> None:
        """With ``row_splits``, list up to ``cap`` points a query. Without, write counts in place of rows."""
        coordinates, (_, cap, row_splits) = trees[0][0], request
        candidates = room_for_candidates(coordinates, cap if len(row_splits) else 0)
        gather_leaves(
            start, stop, trees, request, (room_to_walk(coordinates, depth, MAX_NEARBY), candidates), results
        )

    gather.__qualname__ = f"gather_{plain}"
    return kernel(gather)


def _run(tree: Tree, queries: Tree, search: Search, cap: int, row_splits: Array, results: Any) -> None:
    leaves, trees = len(queries.leaves), (tree[:4], tree.roots, queries[:4], queries.leaves)
    cost = LEAF_SIZE * 50 + len(results[0]) / max(leaves, 1) * 2
    _gatherer(search.is_plain(len(tree.coordinates)))(
        leaves, trees, tree.depth, (search, cap, row_splits), results, cost=cost, worst_cost=worst_cost(tree)
    )


def count_within(tree: Tree, queries: Tree, search: Search, cap: int) -> Array:
    """The int32 number of points within ``search.limit`` of each query, or ``cap`` if that is less."""
    counts = np.zeros(len(queries.rows) - LEAF_SIZE, np.int32)
    _run(tree, queries, search, cap, np.empty(0, np.int64), (np.empty(0, tree.coordinates.dtype), counts))
    return counts


def list_within(
    tree: Tree, queries: Tree, search: Search, longest: int, row_splits: Array, total: int
) -> tuple[Array, Array]:
    """The rows and distances of those points, in curve order. The last three arguments sum up their counts."""
    indices, distances = np.empty(total, np.int32), np.empty(total, tree.coordinates.dtype)
    _run(tree, queries, search, longest, row_splits, (distances, indices))
    return indices, distances
