"""Each query's nearest neighbours, by the tree.

Queries go leaf by leaf of a tree of their own, so that each is close to the last. One guesses its radius from
the last one's, and collects the points within it from the leaves listed near its group: if there are k, the
nearest are among them. Where guessing fails, it walks the tree nearest first, and tightens its bound as it
goes. Both ways are exact, so a guess never shows in the result.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..._types import LEAF_SIZE, MAX_ROWS, Array, Search
from ..ragged.rows import empty_for_scatter
from ..runtime.compiler import Compiled, helper
from ..runtime.lanes import smallest
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, widened
from ..runtime.vectors import lane_numbers, load, select
from .distances import Boxes, metric_of, to_points
from .shortlist import (
    Bound,
    Neighbors,
    Shortlist,
    bound_of,
    collect,
    copy_neighbors,
    keep_nearest,
    prefetch_row,
    room_for_candidates,
    shortlist_of,
    write_row,
)
from .tree import Tree, View, boxes_from, entry_at, points_from, view_of, worst_cost
from .walk import (
    DONE,
    NEAREST_FIRST,
    TOO_MANY,
    Walker,
    find_hits,
    list_nearby,
    measure_leaf,
    next_leaf,
    push_node,
    room_to_walk,
    walker_of,
)

GUESSES = 3
MAX_GROWTH = 4.0  # from one guess to the next
LIST_MARGIN = 2.0  # how much farther than a guess the leaves are listed, so that the next guesses fit too
FAILED = -1


class Group(NamedTuple):
    """A leaf of queries, and the leaves that are listed near it."""

    box: Boxes
    root: int
    reach: float
    listed: int


@helper
def _most_hits(k: int) -> int:
    """A guess that reaches more leaves than this is too wide to be worth following."""
    return 24 + k // 2


@helper
def _margin(k: int) -> float:
    """How much to widen a radius that held k points, so that it most likely does for the next query."""
    return 1 + 1.8 / np.sqrt(k)


@helper
def _collect_leaf(walker: Walker, leaf: int, point: Boxes, reach: float, found: Neighbors, count: int) -> int:
    start, size, _, _ = entry_at(walker.tree, leaf)
    distances, chosen = measure_leaf(walker, start, size, point, reach)
    return collect(found, count, distances, load(walker.tree.rows, start, LEAF_SIZE), chosen)


@helper
def _find_leaves(
    walker: Walker, group: Group, point: Boxes, k: int, guess: float, limit: float
) -> tuple[int, Group]:
    """Put the leaves within ``guess`` of a point in ``walker.hits``. Returns their number, or FAILED."""
    if guess > group.reach or (group.listed == TOO_MANY and guess < group.reach / 16):
        reach = min(guess * LIST_MARGIN, limit)
        group = Group(group.box, group.root, reach, list_nearby(walker, group.root, group.box, reach))
    hits = find_hits(walker, group.listed, point, guess)
    return FAILED if group.listed == TOO_MANY or hits > _most_hits(k) else hits, group


@helper
def _collect_by_guess(
    walker: Walker, group: Group, point: Boxes, k: int, guess: float, limit: float, found: Neighbors
) -> tuple[int, Group]:
    """Collect at least the ``k`` nearest points within ``limit``. Returns their number, or FAILED."""
    for _ in range(GUESSES):
        guess = min(guess, limit)
        hits, group = _find_leaves(walker, group, point, k, guess, limit)
        if hits == FAILED:
            break
        count = 0
        for hit in range(hits):
            count = _collect_leaf(walker, widened(walker.hits[hit]), point, guess, found, count)
        if count >= k or guess == limit:
            return count, group
        guess *= min(MAX_GROWTH, k * _margin(k) / (count + 0.5))
    return FAILED, group


@helper
def _measure_used(walker: Walker, leaf: int, point: Boxes) -> tuple[Any, Any]:
    """The distances and rows of a leaf's points, with lanes past its end that lose to any."""
    start, size, _, _ = entry_at(walker.tree, leaf)
    used = lane_numbers(LEAF_SIZE) < size
    distances = to_points(walker.metric, point, points_from(walker.tree, start), walker.tree.leaf_zeros)
    return select(used, distances, np.inf), select(used, load(walker.tree.rows, start, used), MAX_ROWS)


@helper
def _find_closest(
    walker: Walker, group: Group, point: Boxes, home: int, limit: float
) -> tuple[Bound, int, Group]:
    """The one nearest point, and its leaf. The last query's, ``home``, gives a bound with no guessing."""
    reach = limit if home == DONE else min(smallest(_measure_used(walker, home, point)[0]), limit)
    best, hit = Bound(reach, MAX_ROWS), 0
    hits, group = _find_leaves(walker, group, point, 1, reach, limit)
    top = push_node(walker, group.root, point, reach, 0, NEAREST_FIRST) if hits == FAILED else 0
    while hit < hits or top:
        if hit < hits:
            leaf, hit = widened(walker.hits[hit]), hit + 1
        else:
            leaf, top = next_leaf(walker, point, best, top, NEAREST_FIRST)
            if leaf == DONE:
                break
        distances, rows = _measure_used(walker, leaf, point)
        distance = smallest(distances)
        row = widened(smallest(select(distances == distance, rows, MAX_ROWS)))
        better = (distance < best.distance) | (distance == best.distance) & (row < best.row)
        best = Bound(min(distance, best.distance), best.row + (row - best.row) * better)
        home += (leaf - home) * better
    return best, home, group


@helper
def _search(
    walker: Walker, root: int, point: Boxes, k: int, limit: float, shortlist: Shortlist, count: int
) -> int:
    """Keep the nearest of ``count`` candidates, or if that is FAILED, of those that a walk finds."""
    bound, top, kept = Bound(limit, MAX_ROWS), 0, 0
    if count == FAILED:
        count, top = 0, push_node(walker, root, point, limit, 0, NEAREST_FIRST)
    while True:
        while top and count < k + kept:
            leaf, top = next_leaf(walker, point, bound, top, NEAREST_FIRST)
            if leaf != DONE:
                count = _collect_leaf(walker, leaf, point, bound.distance, shortlist.found, count)
        count = kept = keep_nearest(shortlist, count, k)
        if not top:
            return kept
        bound = bound_of(shortlist.nearest, k)
        copy_neighbors(shortlist.nearest, k, shortlist.found)


@helper
def _repeats_last(queries: View, position: int) -> bool:
    point, same = points_from(queries, position), True
    for axis in range(queries.dimensions):
        same &= point.low[axis * point.stride] == point.low[axis * point.stride - 1]
    return same


@functools.cache
def _searcher(plain: bool, single: bool) -> Compiled:
    """The kernel; ``single`` is for k = 1."""

    @helper
    def search_leaves(start: int, stop: int, trees: Any, request: Any, rooms: Any, results: Any) -> None:
        (arrays, roots, query_arrays, leaves), (search, k, width, row_splits) = trees, request
        metric = metric_of(search, len(arrays[0]), plain)
        walker = walker_of(view_of(*arrays, metric.dimensions), metric, rooms[0])
        queries, shortlist = view_of(*query_arrays, metric.dimensions), shortlist_of(rooms[1])
        out, nearest = Neighbors(pointer_into(results[0], 0), pointer_into(results[1], 0)), shortlist.nearest
        limit, radius, home, count = search.limit, np.inf, DONE, 0
        for number in range(start, stop):
            entry, cloud = widened(leaves[number, 0]), leaves[number, 1]
            leaf = entry_at(queries, entry)
            group = Group(boxes_from(queries, entry), widened(roots[cloud]), -1.0, 0)
            home = home if number and cloud == leaves[number - 1, 1] else DONE
            for position in range(leaf.start, leaf.start + leaf.size):
                row, point = queries.rows[position], points_from(queries, position)
                first, end = (
                    (row_splits[row], row_splits[row + 1])
                    if len(row_splits)
                    else (row * width, (row + 1) * width)
                )
                prefetch_row(out, first, end)
                if position > leaf.start and _repeats_last(queries, position):
                    pass
                elif single:
                    best, home, group = _find_closest(walker, group, point, home, limit)
                    nearest.distances[0] = best.distance
                    nearest.rows[0] = best.row
                    count = int(best.row < MAX_ROWS)
                elif first < end:
                    # A row shorter than k holds all the points within the limit.
                    wanted, guess = min(k, end - first), radius * _margin(k) if end - first >= k else limit
                    count, group = _collect_by_guess(
                        walker, group, point, wanted, guess, limit, shortlist.found
                    )
                    count = _search(walker, group.root, point, wanted, limit, shortlist, count)
                    radius = nearest.distances[k - 1] if count == k else limit
                write_row(nearest, min(count, end - first), search.take_root, out, first, end)

    def search(start: int, stop: int, trees: Any, depth: int, request: Any, results: Any) -> None:
        coordinates, hits = trees[0][0], _most_hits(request[1])
        candidates = room_for_candidates(coordinates, min(hits * LEAF_SIZE, coordinates.shape[1]))
        search_leaves(
            start, stop, trees, request, (room_to_walk(coordinates, depth, 8 * hits), candidates), results
        )

    return kernel(search)


def find_nearest(
    tree: Tree, queries: Tree, search: Search, k: int, row_splits: Array | None, total: int
) -> tuple[Array, Array]:
    """The rows and distances of each query's ``k`` nearest points, as two vectors of ``total`` elements.

    Each query takes ``k`` elements, padded with -1 and inf; or those that ``row_splits`` gives it, which must
    be as many as it finds.
    """
    indices, distances = empty_for_scatter(total, np.int32), empty_for_scatter(total, tree.coordinates.dtype)
    if row_splits is None:
        row_splits = np.empty(0, np.int64)
        if len(queries.missing):
            indices.reshape(-1, k)[queries.missing], distances.reshape(-1, k)[queries.missing] = -1, np.inf
    trees = tree[:4], tree.roots, queries[:4], queries.leaves
    request = search, min(k, len(tree.rows)), k, row_splits
    dimensions, leaves = len(tree.coordinates), len(queries.leaves)
    cost = LEAF_SIZE * 100 + total / max(leaves, 1) * 10
    _searcher(search.is_plain(dimensions), k == 1)(
        leaves, trees, tree.depth, request, (distances, indices), cost=cost, worst_cost=worst_cost(tree)
    )
    return indices, distances
