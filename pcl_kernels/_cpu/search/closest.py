"""Each query's one nearest point, for a whole leaf of queries at a time.

The leaves near the group are listed, and each is measured from all the queries at once. A query searches the
leaf that is nearest to it, and then those that could hold a nearer point. How far to list is a guess; a query
whose answer lies beyond it gets a second list, or a walk of its own.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import LEAF_SIZE, MAX_ROWS
from ..runtime.compiler import Compiled, helper
from ..runtime.lanes import (
    count_bits,
    largest,
    low_bits,
    mask_bits,
    smallest,
    store_chosen,
    without_lowest_bit,
)
from ..runtime.parallel import kernel
from ..runtime.pointers import part_of, pointer_into, widened
from ..runtime.vectors import lane_numbers, load, minimum, select, splat, store
from .distances import Boxes, metric_of, to_boxes, to_points
from .requests import Request, place_of, repeats_last
from .shortlist import Bound, Neighbors, Results, ShortlistScratch, pointers_to
from .tree import boxes_from, entry_at, points_from, view_of
from .walk import (
    DONE,
    NEAREST_FIRST,
    TOO_MANY,
    Walker,
    WalkScratch,
    list_nearby,
    new_walk_scratch,
    next_leaf,
    push_node,
    walker_of,
)

MOST_LISTED = 192
MARGIN = 1.2  # of a group's guess, over the farthest answer in the last group
UNLISTED_QUERIES = 2  # which are not worth a list


class Packet(NamedTuple):
    """A leaf of queries, one to a lane."""

    points: Boxes
    best: Neighbors
    gaps: Any  # (listed, LEAF_SIZE): from each listed leaf's box to each query
    pairs: Any  # the places in ``gaps`` that are to be searched


@helper
def _query(packet: Packet, lane: int) -> Boxes:
    point = pointer_into(packet.points.low, lane)
    return Boxes(point, point, packet.points.stride)


@helper
def _search_leaf(walker: Walker, leaf: int, packet: Packet, lane: int) -> None:
    (start, size, _, _), tree, (best, best_rows) = entry_at(walker.tree, leaf), walker.tree, packet.best
    distances = to_points(walker.metric, _query(packet, lane), points_from(tree, start), tree.leaf_zeros)
    distance = smallest(select(lane_numbers(LEAF_SIZE) < size, distances, np.inf))
    ties, row = mask_bits(distances == distance) & low_bits(size), MAX_ROWS
    while ties:
        row, ties = min(row, tree.rows[start + trailing_zeros(ties)]), without_lowest_bit(ties)
    better = (distance < best[lane]) | (distance == best[lane]) & (row < best_rows[lane])
    best[lane] = min(distance, best[lane])
    best_rows[lane] += (row - best_rows[lane]) * better  # as arithmetic, since no CPU could predict a branch


@helper
def _search_listed(walker: Walker, listed: int, packet: Packet, pending: int) -> None:
    zeros, lanes, (low, high, stride) = walker.tree.leaf_zeros, lane_numbers(LEAF_SIZE), walker.nearby_boxes
    least, nearest = zeros + np.inf, lanes
    for place in range(listed):
        box, first = Boxes(pointer_into(low, place), pointer_into(high, place), stride), place * LEAF_SIZE
        gaps = to_boxes(walker.metric, box, packet.points, zeros)
        store(packet.gaps, first, gaps)
        least, nearest = minimum(gaps, least), select(gaps < least, lanes + first, nearest)
    store_chosen(packet.pairs, 0, nearest, pending)
    count = count_bits(pending)
    for turn in range(2):  # each query's nearest leaf, and then its others
        for index in range(count):
            pair = np.uint32(packet.pairs[index])
            _search_leaf(walker, widened(walker.nearby[pair // LEAF_SIZE]), packet, widened(pair % LEAF_SIZE))
            packet.gaps[pair] = np.nan  # so that it is not chosen again
        count, best = 0, load(packet.best.distances, 0, LEAF_SIZE)
        for first in range(0, 0 if turn else listed * LEAF_SIZE, LEAF_SIZE):
            chosen = mask_bits(load(packet.gaps, first, LEAF_SIZE) <= best) & pending
            store_chosen(packet.pairs, count, lanes + first, chosen)
            count += count_bits(chosen)


@helper
def _walk(walker: Walker, root: int, packet: Packet, lane: int, likely: int) -> int:
    """Search the ``likely`` leaf, unless it is DONE, and then the tree. Returns the last leaf that gained."""
    point, (best, rows) = _query(packet, lane), packet.best
    leaf, top = likely, -1
    while True:
        if leaf != DONE:
            row = rows[lane]
            _search_leaf(walker, leaf, packet, lane)
            likely += (leaf - likely) * (rows[lane] != row)
        bound = Bound(np.float64(best[lane]), widened(rows[lane]))
        if top < 0:
            top = push_node(walker, root, point, bound.distance, 0, NEAREST_FIRST)
        leaf, top = next_leaf(walker, point, bound, top, NEAREST_FIRST)
        if leaf == DONE:
            return likely


@helper
def _search_lists(walker: Walker, root: int, box: Boxes, packet: Packet, size: int, reach: float) -> int:
    """Returns a bit for each query that is not yet settled."""
    pending = low_bits(size)
    for _ in range(2):
        if count_bits(pending) <= UNLISTED_QUERIES:
            break
        listed = list_nearby(walker, root, box, reach)
        if listed == TOO_MANY:
            break
        if listed:
            _search_listed(walker, listed, packet, pending)
        best = load(packet.best.distances, 0, LEAF_SIZE)
        pending, reach = mask_bits(best > reach), np.float64(largest(best))
        if not listed:
            break
    return pending


@functools.cache
def closest_finder(euclidean_3d: bool) -> Compiled:
    @helper
    def search_leaves(
        start: int, stop: int, request: Request, results: Results, walk: WalkScratch, space: ShortlistScratch
    ) -> None:
        search, leaves, out = request.search, request.leaves, pointers_to(results)
        metric = metric_of(search, len(request.points.coordinates), euclidean_3d)
        walker = walker_of(view_of(request.points, metric.dimensions), metric, walk)
        queries, guess = view_of(request.queries, metric.dimensions), 0.0
        best, rows = part_of(space.distances, 0, LEAF_SIZE), part_of(space.integers, 0, LEAF_SIZE)
        gaps, pairs = pointer_into(space.distances, LEAF_SIZE), pointer_into(space.integers, LEAF_SIZE)
        for number in range(start, stop):
            entry, root = widened(leaves[number, 0]), widened(request.roots[leaves[number, 1]])
            first, size, _, _ = entry_at(queries, entry)
            packet = Packet(points_from(queries, first), Neighbors(best, rows), gaps, pairs)
            store(best, 0, select(lane_numbers(LEAF_SIZE) < size, queries.leaf_zeros + search.limit, 0))
            store(rows, 0, splat(np.int32(MAX_ROWS), LEAF_SIZE))
            pending = _search_lists(walker, root, boxes_from(queries, entry), packet, size, guess)
            likely = DONE
            while pending:
                lane, pending = trailing_zeros(pending), without_lowest_bit(pending)
                if lane and repeats_last(queries, first + lane):
                    best[lane], rows[lane] = best[lane - 1], rows[lane - 1]
                else:
                    likely = _walk(walker, root, packet, lane, likely)
            guess = min(largest(load(best, 0, LEAF_SIZE)) * MARGIN, search.limit)
            for lane in range(size):
                place, end = place_of(request, widened(queries.rows[first + lane]))
                distance = np.sqrt(best[lane]) if search.take_root else best[lane]
                if place < end:
                    out.distances[place] = distance if rows[lane] < MAX_ROWS else np.inf
                    out.rows[place] = rows[lane] if rows[lane] < MAX_ROWS else -1

    def search(start: int, stop: int, request: Request, results: Results) -> None:
        coordinates, size = request.points.coordinates, (MOST_LISTED + 2) * LEAF_SIZE
        space = ShortlistScratch(np.empty(size, coordinates.dtype), np.empty(size, np.int32))
        search_leaves(
            start, stop, request, results, new_walk_scratch(coordinates, request.depth, MOST_LISTED), space
        )

    return kernel(search)
