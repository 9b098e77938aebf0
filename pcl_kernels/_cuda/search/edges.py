"""Neighbour lists as edges: turn them round, measure them, and differentiate their lengths."""

import cupy
import numpy as np

from ..._types import Array, Search
from ..launch import REALS, Source
from ..ragged.rows import gather_rows, segment_ids
from ..ragged.sorting import group_rows

_source = Source("search/edges.cu", "search/tree.cuh")
_edge_slopes = _source.template("edge_slopes", REALS)
_edge_lengths = _source.template("edge_lengths", REALS)


def invert_neighbors(
    targets: Array, row_splits: Array, num_targets: int, attributes: Array | None
) -> tuple[Array, Array, Array | None]:
    order, target_splits = group_rows(targets, num_targets)
    sources = segment_ids(row_splits, len(targets))

    def move(rows: Array) -> Array:
        return gather_rows(rows, order, np.zeros(rows.shape[1:], rows.dtype))

    return move(sources), target_splits, None if attributes is None else move(attributes)


def edge_slopes(grad: Array, points: Array, queries: Array, indices: Array, search: Search) -> Array:
    out = cupy.empty((*indices.shape, points.shape[1]), points.dtype)
    sizes = indices.size, *out.shape[1:]
    _edge_slopes[points.dtype](
        indices.size, grad, points, queries, indices, *sizes, search.norm, int(search.take_root), out
    )
    return out


def edge_lengths(points: Array, queries: Array, indices: Array) -> Array:
    out = cupy.empty(indices.shape, points.dtype)
    _edge_lengths[points.dtype](
        out.size, points, queries, indices, out.size, out.shape[1], points.shape[1], out
    )
    return out
