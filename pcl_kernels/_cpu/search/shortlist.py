"""A query's candidates, and the choice of the nearest among them, with ties going to the lowest row.

A heap mispredicts a branch or more for each candidate. Here a cut-off thins them out, and each one left finds
its place by counting those nearer, many at a time: more comparisons, but no branch depends on one.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._types import MAX_ROWS, Array
from ..runtime.compiler import helper, routine
from ..runtime.lanes import count_bits, integer_sum, largest, mask_bits, scatter, smallest, store_chosen
from ..runtime.pointers import pointer_into, prefetch, row_of, widened
from ..runtime.vectors import load, maximum, minimum, select, splat, square_root, store

LANES = 8
RANK_LANES = 32  # candidates that count at once
LONGEST_RUN = 256  # counting takes quadratic time, so longer lists are sorted in runs and merged
THINNINGS = 6  # attempts at a cut-off; ties can defeat them all
NO_ROW_SPLITS = np.empty(0, np.int64)
LINE_ROWS, PREFETCHED_ROWS = 16, 512  # the int32s in a cache line, and the most to ask for


class Bound(NamedTuple):
    """The farthest that a neighbour may be, and the highest row that it may have at just that distance."""

    distance: float
    row: int


class Neighbors(NamedTuple):
    """Pointers to distances, and to their rows."""

    distances: Any
    rows: Any


class Shortlist(NamedTuple):
    found: Neighbors
    nearest: Neighbors  # in order, after keep_nearest
    ranks: Any


class ShortlistScratch(NamedTuple):
    """The arrays behind a shortlist, with a row for each of its buffers."""

    distances: Array
    integers: Array


class Results(NamedTuple):
    """The arrays that a search fills."""

    distances: Array
    rows: Array


@routine
def new_shortlist_scratch(like: Array, count: int) -> ShortlistScratch:
    """For ``count`` candidates and the padding after them, with distances of the dtype of ``like``."""
    size = count + 2 * RANK_LANES
    return ShortlistScratch(np.empty((2, size), like.dtype), np.empty((3, max(size, LONGEST_RUN)), np.int32))


@helper
def shortlist_of(scratch: ShortlistScratch) -> Shortlist:
    found = Neighbors(row_of(scratch.distances, 0), row_of(scratch.integers, 0))
    nearest = Neighbors(row_of(scratch.distances, 1), row_of(scratch.integers, 1))
    return Shortlist(found, nearest, row_of(scratch.integers, 2))


@helper
def pointers_to(results: Results) -> Neighbors:
    return Neighbors(pointer_into(results.distances, 0), pointer_into(results.rows, 0))


@helper
def collect(found: Neighbors, count: int, distances: Any, rows: Any, chosen: int) -> int:
    """Append the chosen lanes of two vectors to ``count`` candidates. Returns their new number."""
    store_chosen(found.distances, count, distances, chosen)
    store_chosen(found.rows, count, rows, chosen)
    return count + count_bits(chosen)


@helper
def _filled(like: Any, value: float) -> Any:
    return splat(type(like[0])(value), RANK_LANES)


@helper
def _thin(found: Neighbors, count: int, wanted: int, enough: int) -> int:
    """Drop far candidates until at most ``enough`` are left, but no fewer than ``wanted``."""
    lowest = highest = load(found.distances, count - RANK_LANES, RANK_LANES)
    for first in range(0, count - RANK_LANES, RANK_LANES):
        distances = load(found.distances, first, RANK_LANES)
        lowest, highest = minimum(lowest, distances), maximum(highest, distances)
    low, high, below_low = np.float64(smallest(lowest)), np.float64(largest(highest)), 0
    for _ in range(THINNINGS):
        cut, within = low + (high - low) * (((wanted + enough) / 2 - below_low) / (count - below_low)), 0
        store(found.distances, count, _filled(found.distances, np.nan))
        for first in range(0, count, RANK_LANES):
            within += count_bits(mask_bits(load(found.distances, first, RANK_LANES) <= cut))
        if within < wanted:
            low, below_low = cut, within
            continue
        end, count, high = count, 0, cut
        for first in range(0, end, RANK_LANES):
            distances, rows = load(found.distances, first, RANK_LANES), load(found.rows, first, RANK_LANES)
            count = collect(found, count, distances, rows, mask_bits(distances <= cut))
        if count <= enough:
            break
    return count


@helper
def _rank(found: Neighbors, count: int, ranks: Any, break_ties: bool) -> bool:
    """Count how many candidates come before each. Returns whether the ranks all differ."""
    total = lanes = 0
    for first in range(0, count, RANK_LANES):
        distances, rows = load(found.distances, first, RANK_LANES), load(found.rows, first, RANK_LANES)
        rank = splat(np.int32(0), RANK_LANES)
        for group in range(0, count, 4):
            for other in range(group, group + 4):
                before = distances > found.distances[other]
                if break_ties:
                    before = before | (distances == found.distances[other]) & (rows > found.rows[other])
                rank = select(before, rank + 1, rank)
        store(ranks, first, rank)
        total, lanes = total + integer_sum(rank), lanes + RANK_LANES
    return total == count * (count - 1) // 2 + (lanes - count) * count  # a tie can only lower the total


@helper
def _from(neighbors: Neighbors, first: int) -> Neighbors:
    return Neighbors(pointer_into(neighbors.distances, first), pointer_into(neighbors.rows, first))


@helper
def _sort_run(source: Neighbors, count: int, ranks: Any, target: Neighbors) -> None:
    if not _rank(source, count, ranks, False):
        _rank(source, count, ranks, True)
    for group in range(0, count, 4):
        places = load(ranks, group, 4)
        scatter(target.distances, places, load(source.distances, group, 4))
        scatter(target.rows, places, load(source.rows, group, 4))


@helper
def copy_neighbors(source: Neighbors, count: int, target: Neighbors) -> None:
    """Copy within a shortlist, whose padding takes the overrun."""
    for first in range(0, count, LANES):
        store(target.distances, first, load(source.distances, first, LANES))
        store(target.rows, first, load(source.rows, first, LANES))


@helper
def _merge(source: Neighbors, first: int, middle: int, end: int, target: Neighbors) -> None:
    (distances, rows), left, right = source, first, middle
    for position in range(first, end):
        tied = (distances[right] == distances[left]) & (rows[right] < rows[left])
        from_right = (right < end) & ((left == middle) | (distances[right] < distances[left]) | tied)
        taken = left + (right - left) * from_right  # as arithmetic, since no CPU could predict a branch
        target.distances[position], target.rows[position] = distances[taken], rows[taken]
        left, right = left + 1 - from_right, right + from_right


@helper
def keep_nearest(shortlist: Shortlist, count: int, wanted: int) -> int:
    """Put the nearest ``wanted`` of ``count`` candidates in order in ``nearest``. Returns their number."""
    found, nearest, ranks = shortlist
    enough = (wanted + wanted // 4 + RANK_LANES - 1) // RANK_LANES * RANK_LANES
    if count > enough:
        count = _thin(found, count, wanted, enough)
    store(found.distances, count, _filled(found.distances, np.inf))
    store(found.rows, count, splat(np.int32(MAX_ROWS), RANK_LANES))
    for first in range(0, count, LONGEST_RUN):
        _sort_run(_from(found, first), min(count - first, LONGEST_RUN), ranks, _from(nearest, first))
    run = LONGEST_RUN
    while run < count:
        copy_neighbors(nearest, count, found)
        for first in range(0, count, 2 * run):
            _merge(found, first, min(first + run, count), min(first + 2 * run, count), nearest)
        run *= 2
    return min(count, wanted)


@helper
def bound_of(nearest: Neighbors, k: int) -> Bound:
    """The last of ``k`` neighbours in order."""
    return Bound(np.float64(nearest.distances[k - 1]), widened(nearest.rows[k - 1]))


@helper
def prefetch_row(out: Neighbors, first: int, end: int) -> None:
    """Ask for the start of a row of the result. Queries come in curve order, so no CPU would foresee it."""
    if first == end:
        return
    for at in range(first, min(end + LINE_ROWS - 1, first + PREFETCHED_ROWS), LINE_ROWS):
        prefetch(out.distances, min(at, end - 1))
        prefetch(out.rows, min(at, end - 1))


@helper
def write_row(source: Neighbors, count: int, take_root: bool, out: Neighbors, first: int, end: int) -> None:
    """Write ``count`` neighbours from ``first`` on, and missing ones up to ``end``."""
    if count >= LANES:
        for group in range(0, count, LANES):
            at = min(group, count - LANES)
            distances = load(source.distances, at, LANES)
            store(out.distances, first + at, square_root(distances) if take_root else distances)
            store(out.rows, first + at, load(source.rows, at, LANES))
    at = first + (count if count >= LANES else 0)
    while at < end:
        distance, row = source.distances[min(at - first, count)], source.rows[min(at - first, count)]
        out.distances[at] = (np.sqrt(distance) if take_root else distance) if at - first < count else np.inf
        out.rows[at] = row if at - first < count else -1
        at += 1
