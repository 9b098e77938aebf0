"""Neighbour lists as edges: turn them round, measure them, and differentiate their lengths."""

from typing import Any, NamedTuple

import numpy as np

from ..._types import MAX_NORM, Array, Search
from ..ragged.buckets import allot_places, cut_evenly
from ..ragged.rows import gather_rows
from ..runtime.compiler import helper
from ..runtime.parallel import kernel, thread_count
from ..runtime.pointers import is_index, pointer_into, unsigned

MIN_PART = 2**14  # edges worth a thread and a histogram of their own
UNROLLED = 8  # edges a turn. With fewer, a Zen 3 takes up to twice as long
MAX_PART = 2**24  # so that Ctrl-C lands


class Parts(NamedTuple):
    """The edges, cut into a part for each thread."""

    targets: Array
    row_splits: Array
    cuts: Array
    first_rows: Array  # the source of each part's first edge


@kernel
def _count_targets(start: int, stop: int, targets: Array, cuts: Array, counts: Array) -> None:
    for part in range(start, stop):
        own = counts[part]
        own[:] = 0
        for edge in range(unsigned(cuts[part]), unsigned(cuts[part + 1])):
            if is_index(targets[edge], len(own)):
                own[np.uint32(targets[edge])] += 1


@helper
def _place_edge(
    edge: int, source: int, targets: Array, positions: Array, cargo: Array, sources: Array, moved: Array
) -> None:
    target = targets[unsigned(edge)]
    if is_index(target, len(positions)):
        position = np.uint32(positions[np.uint32(target)])
        positions[np.uint32(target)], sources[position] = position + 1, source
        if len(cargo):
            moved[position] = cargo[unsigned(edge)]


@kernel
def _scatter_edges(
    start: int, stop: int, parts: Parts, cargo: Array, positions: Array, sources: Array, moved: Array
) -> None:
    """Put each edge's source in its place, and likewise its int32 of ``cargo``, unless that is empty."""
    targets, row_splits, cuts, first_rows = parts
    for part in range(start, stop):
        own, row, first = positions[part], first_rows[part], cuts[part]
        while first < cuts[part + 1]:
            end = min(row_splits[row + 1], cuts[part + 1])
            while first + UNROLLED <= end:
                for step in range(UNROLLED):
                    _place_edge(first + step, row, targets, own, cargo, sources, moved)
                first += UNROLLED
            for edge in range(first, end):
                _place_edge(edge, row, targets, own, cargo, sources, moved)
            row, first = row + 1, end


def invert_neighbors(
    targets: Array, row_splits: Array, num_targets: int, attributes: Array | None
) -> tuple[Array, Array, Array | None]:
    count = len(targets)
    parts = max(min(max(thread_count(), count // MAX_PART), count // max(num_targets, MIN_PART)), 1)
    cuts, cost = cut_evenly(0, count, parts), count / parts
    positions, target_splits = np.empty((parts, num_targets), np.int32), np.empty(num_targets + 1, np.int64)
    _count_targets(parts, targets, cuts, positions, cost=cost)
    allot_places(positions, 0, target_splits)

    sources = np.empty(target_splits[-1], np.int32)

    def scatter(cargo: Array, moved: Array) -> None:
        edges = Parts(targets, row_splits, cuts, row_splits.searchsorted(cuts, "right") - 1)
        _scatter_edges(parts, edges, cargo, positions, sources, moved, cost=2 * cost)

    if attributes is None:
        scatter(sources[:0], sources[:0])
        return sources, target_splits, None
    row_shape, dtype = attributes.shape[1:], attributes.dtype
    if attributes.nbytes == 4 * count:  # it travels with its edge; for any other size, the edge's number does
        result = np.empty((len(sources), *row_shape), dtype)
        scatter(np.frombuffer(attributes, np.int32), np.frombuffer(result, np.int32))
        return sources, target_splits, result
    order = np.empty_like(sources)
    scatter(np.arange(count, dtype=np.int32), order)
    return sources, target_splits, gather_rows(attributes, order, np.zeros(row_shape, dtype))


@helper
def _find_slope(query: Any, point: Any, dimensions: int, grad: float, search: Search, slope: Any) -> None:
    zero = square = width = type(grad)(0)
    if search.norm == 2:
        factor = grad + grad
        if search.take_root:
            for axis in range(dimensions):
                square += (query[axis] - point[axis]) * (query[axis] - point[axis])
            factor = grad / np.sqrt(square) if square else zero
        for axis in range(dimensions):
            slope[axis] = (query[axis] - point[axis]) * factor
        return
    widest = -1
    for axis in range(dimensions):
        gap = abs(query[axis] - point[axis])
        widest, width = (axis, gap) if gap > width else (widest, width)
    for axis in range(dimensions):
        ignored = search.norm == MAX_NORM and axis != widest
        slope[axis] = zero if ignored else grad if query[axis] > point[axis] else -grad


@kernel
def _find_slopes(
    start: int,
    stop: int,
    grad: Array,
    points: Array,
    queries: Array,
    indices: Array,
    search: Search,
    out: Array,
) -> None:
    _, k, dimensions = out.shape
    for query in range(start, stop):
        own = pointer_into(queries, query * dimensions)
        for edge in range(query * k, (query + 1) * k):
            row, slope = pointer_into(indices, edge)[0], pointer_into(out, edge * dimensions)
            point, scale = pointer_into(points, row * dimensions), pointer_into(grad, edge)[0]
            if row < 0:
                for axis in range(dimensions):
                    slope[axis] = 0
            elif dimensions == 3:  # as a constant, it unrolls the loops
                _find_slope(own, point, 3, scale, search, slope)
            else:
                _find_slope(own, point, dimensions, scale, search, slope)


def edge_slopes(grad: Array, points: Array, queries: Array, indices: Array, search: Search) -> Array:
    out = np.empty((*indices.shape, points.shape[1]), points.dtype)
    _find_slopes(len(out), grad, points, queries, indices, search, out, cost=1 + 2 * out[:1].size)
    return out


@kernel
def _find_lengths(start: int, stop: int, points: Array, queries: Array, indices: Array, out: Array) -> None:
    for query in range(unsigned(start), unsigned(stop)):
        for place in range(indices.shape[1]):
            row, square = indices[query, place], out.dtype.type(0)
            for axis in range(points.shape[1] if row >= 0 else 0):
                gap = queries[query, axis] - points[unsigned(row), axis]
                square += gap * gap
            out[query, place] = square


def edge_lengths(points: Array, queries: Array, indices: Array) -> Array:
    out = np.empty(indices.shape, points.dtype)
    _find_lengths(len(out), points, queries, indices, out, cost=1 + indices.shape[1] * points.shape[1])
    return out
