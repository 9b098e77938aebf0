"""Each query's nearest neighbours, by the tree.

Queries go leaf by leaf of a tree of their own, so that each is close to the last. One guesses its radius from
the last one's, and collects the points within it from the leaves listed near its group: if there are k, the
nearest are among them. Where guessing fails, it walks the tree nearest first, and tightens its bound as it
goes. Both ways are exact, so a guess never shows in the result.
"""

import functools
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import LEAF_SIZE, MAX_ROWS, Array, Search
from ..ragged.rows import empty_for_scatter
from ..ragged.survey import longest_segment
from ..runtime.compiler import Compiled, helper
from ..runtime.lanes import count_bits, without_lowest_bit
from ..runtime.parallel import kernel
from ..runtime.pointers import widened
from ..runtime.vectors import load, store
from .closest import closest_finder
from .distances import Boxes, metric_of
from .requests import Request, place_of, repeats_last
from .shortlist import (
    NO_ROW_SPLITS,
    Bound,
    Neighbors,
    Results,
    Shortlist,
    ShortlistScratch,
    bound_of,
    collect,
    copy_neighbors,
    keep_nearest,
    new_shortlist_scratch,
    pointers_to,
    prefetch_row,
    shortlist_of,
    write_row,
)
from .tree import Tree, boxes_from, entry_at, points_from, view_of, worst_cost
from .walk import (
    DONE,
    HITS_AT_ONCE,
    NEAREST_FIRST,
    TOO_MANY,
    Walker,
    WalkScratch,
    find_hits,
    list_nearby,
    measure_leaf,
    new_walk_scratch,
    next_leaf,
    push_node,
    walker_of,
)

GUESSES = 3
MAX_GROWTH = 4.0  # from one guess to the next
LIST_MARGIN = 2.0  # how much farther than a guess the leaves are listed, so that the next guesses fit too
LISTED_PER_HIT = 8  # leaves that a group may list, for each that one query may reach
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
    return 1 + 1.3 / np.sqrt(k)


@helper
def _collect_leaf(walker: Walker, leaf: int, point: Boxes, reach: float, found: Neighbors, count: int) -> int:
    start, size, _, _ = entry_at(walker.tree, leaf)
    distances, chosen = measure_leaf(walker, start, size, point, reach)
    return collect(found, count, distances, load(walker.tree.rows, start, LEAF_SIZE), chosen)


@helper
def _measure_hits(
    walker: Walker, listed: int, point: Boxes, guess: float, most: int, spare: Shortlist
) -> tuple[int, int]:
    """Note the start, distances and chosen lanes of each listed leaf within ``guess`` of a point.

    Returns the numbers of such leaves and points, or FAILED. Only a guess that holds enough is then packed.
    Until then the notes borrow the shortlist's ``nearest`` and ``ranks``.
    """
    leaves = count = 0
    for first in range(0, listed, HITS_AT_ONCE):
        hits = find_hits(walker, first, listed, point, guess)
        if leaves + count_bits(hits) > most:
            return 0, FAILED
        while hits:
            start, size, _, _ = entry_at(walker.tree, widened(walker.nearby[first + trailing_zeros(hits)]))
            distances, chosen = measure_leaf(walker, start, size, point, guess)
            store(spare.nearest.distances, leaves * LEAF_SIZE, distances)
            spare.nearest.rows[leaves], spare.ranks[leaves] = start, chosen
            hits, leaves, count = without_lowest_bit(hits), leaves + 1, count + count_bits(chosen)
    return leaves, count


@helper
def _pack_hits(walker: Walker, leaves: int, shortlist: Shortlist) -> None:
    count, (distances, starts) = 0, shortlist.nearest
    for leaf in range(leaves):
        rows, chosen = (
            load(walker.tree.rows, starts[leaf], LEAF_SIZE),
            widened(np.uint32(shortlist.ranks[leaf])),
        )
        count = collect(shortlist.found, count, load(distances, leaf * LEAF_SIZE, LEAF_SIZE), rows, chosen)


@helper
def _collect_by_guess(
    walker: Walker, group: Group, point: Boxes, k: int, guess: float, limit: float, shortlist: Shortlist
) -> tuple[int, float, Group]:
    """Collect at least the ``k`` nearest within ``limit``. Returns how many, or FAILED, and how far."""
    for _ in range(GUESSES):
        guess = min(guess, limit)
        if guess > group.reach or (group.listed == TOO_MANY and guess < group.reach / 16):
            reach = min(guess * LIST_MARGIN, limit)
            group = Group(group.box, group.root, reach, list_nearby(walker, group.root, group.box, reach))
        leaves, count = _measure_hits(walker, group.listed, point, guess, _most_hits(k), shortlist)
        if count == FAILED or group.listed == TOO_MANY:
            break
        if count >= k or guess == limit:
            _pack_hits(walker, leaves, shortlist)
            return count, guess, group
        guess *= min(MAX_GROWTH, k * _margin(k) / (count + 0.5))
    return FAILED, guess, group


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


@functools.cache
def _searcher(euclidean_3d: bool) -> Compiled:
    @helper
    def search_leaves(
        start: int, stop: int, request: Request, results: Results, walk: WalkScratch, lists: ShortlistScratch
    ) -> None:
        search, k, leaves = request.search, request.k, request.leaves
        metric = metric_of(search, len(request.points.coordinates), euclidean_3d)
        walker = walker_of(view_of(request.points, metric.dimensions), metric, walk)
        queries, shortlist = view_of(request.queries, metric.dimensions), shortlist_of(lists)
        out, nearest, limit = pointers_to(results), shortlist.nearest, search.limit
        margin = _margin(k)
        radius, count = np.inf, 0  # of the last query's neighbours
        for number in range(start, stop):
            entry, cloud = widened(leaves[number, 0]), leaves[number, 1]
            leaf = entry_at(queries, entry)
            group = Group(boxes_from(queries, entry), widened(request.roots[cloud]), -1.0, 0)
            for position in range(leaf.start, leaf.start + leaf.size):
                point = points_from(queries, position)
                first, end = place_of(request, widened(queries.rows[position]))
                prefetch_row(out, first, end)
                if position > leaf.start and repeats_last(queries, position):
                    pass  # the shortlist still holds its neighbours
                elif first < end:
                    # A row shorter than k holds all the points within the limit.
                    wanted = min(k, end - first)
                    guess = radius * margin if wanted == k else limit
                    found, guess, group = _collect_by_guess(
                        walker, group, point, wanted, guess, limit, shortlist
                    )
                    count = _search(walker, group.root, point, wanted, limit, shortlist, found)
                    if k <= found <= 2 * k and guess < limit:  # the next query need not wait for the sorting
                        radius = guess * k / found
                    else:
                        radius = nearest.distances[k - 1] if count == k else limit
                write_row(nearest, min(count, end - first), search.take_root, out, first, end)

    def search(start: int, stop: int, request: Request, results: Results) -> None:
        coordinates, hits = request.points.coordinates, _most_hits(request.k)
        walk = new_walk_scratch(coordinates, request.depth, LISTED_PER_HIT * hits)
        # A guess collects up to `hits` leaves. A walk collects fewer: 2 k points and one more leaf.
        lists = new_shortlist_scratch(coordinates, min(hits, len(request.points.entries)) * LEAF_SIZE)
        search_leaves(start, stop, request, results, walk, lists)

    return kernel(search)


def _find(
    tree: Tree, queries: Tree, search: Search, k: int, row_splits: Array, total: int
) -> tuple[Array, Array]:
    points, leaves = tree.arrays, queries.leaves
    results = Results(empty_for_scatter(total, points.coordinates.dtype), empty_for_scatter(total, np.int32))
    most = min(k, len(points.rows))
    request = Request(points, tree.roots, tree.depth, queries.arrays, leaves, search, most, k, row_splits)
    cost = LEAF_SIZE * 100 + total / max(len(leaves), 1) * 10
    run = (closest_finder if k == 1 else _searcher)(search.is_euclidean_3d(len(points.coordinates)))
    run(len(leaves), request, results, cost=cost, worst_cost=worst_cost(tree))
    return results.rows, results.distances


def knn(tree: Tree, queries: Tree, search: Search, k: int, count: int) -> tuple[Array, Array]:
    indices, distances = _find(tree, queries, search, k, NO_ROW_SPLITS, count * k)
    indices, distances = indices.reshape(count, k), distances.reshape(count, k)
    if len(queries.missing):
        indices[queries.missing], distances[queries.missing] = -1, np.inf
    return indices, distances


def sorted_radius_search(
    tree: Tree, queries: Tree, search: Search, row_splits: Array, total: int
) -> tuple[Array, Array]:
    return _find(tree, queries, search, max(longest_segment(row_splits), 1), row_splits, total)
