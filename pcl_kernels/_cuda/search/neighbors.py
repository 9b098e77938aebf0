"""Neighbour searches, by the tree and by brute force."""

from typing import Any

import cupy
import numpy as np

from ..._types import LEAF_SIZE, Array, HostArray, Search
from ..launch import REALS, Kernel, Source
from .tree import REALS_AND_PLAINNESS, Tree, lay_out

TILE = 4  # queries that a warp compares with each point
_SEARCH = np.dtype(
    [("norm", np.int64), ("take_root", np.int64), ("limit", np.float64), ("floor", np.float64)]
)

_source = Source("search/neighbors.cu", "search/tree.cuh", "search/shortlist.cuh", "search/walk.cuh")
_find_nearest = _source.template("find_nearest", REALS_AND_PLAINNESS)
_count_within = _source.template("count_within", REALS_AND_PLAINNESS)
_list_within = _source.template("list_within", REALS_AND_PLAINNESS)
_compare_all = Source("search/brute.cu", "search/tree.cuh", "search/shortlist.cuh", TILE=TILE).template(
    "compare_all", REALS
)


def packed_search(search: Search) -> HostArray:
    return np.array([tuple(search)], _SEARCH)


def _run(kernels: dict[Any, Kernel], tree: Tree, queries: Tree, search: Search, *arguments: Any) -> None:
    kernel = kernels[tree.coordinates.dtype, search.is_plain(tree.coordinates.shape[1])]
    kernel(queries.rows.size * LEAF_SIZE, tree.struct, queries.struct, packed_search(search), *arguments)


def _results(tree: Tree, total: int) -> tuple[Array, Array]:
    return cupy.empty(total, np.int32), cupy.empty(total, tree.coordinates.dtype)


def find_nearest(
    tree: Tree, queries: Tree, search: Search, k: int, row_splits: Array | None, total: int
) -> tuple[Array, Array]:
    results = _results(tree, total)
    _run(_find_nearest, tree, queries, search, k, row_splits, *results)
    return results


def count_within(tree: Tree, queries: Tree, search: Search, cap: int, most_pairs: int | None = None) -> Array:
    counts = cupy.empty(queries.total_rows, np.int32)
    may_pass = most_pairs is not None and len(counts) * min(cap, tree.total_rows) > most_pairs
    pairs = cupy.zeros(1, np.uint64) if may_pass else None
    _run(_count_within, tree, queries, search, cap, most_pairs or 0, pairs, counts)
    return counts


def list_within(
    tree: Tree, queries: Tree, search: Search, longest: int, row_splits: Array, total: int
) -> tuple[Array, Array]:
    results = _results(tree, total)
    _run(_list_within, tree, queries, search, row_splits, *results)
    return results


def compare_all(
    points: Array, splits: HostArray, queries: Array, query_splits: HostArray, search: Search, k: int
) -> tuple[Array, Array]:
    tree = lay_out(points, splits)
    asking = tree if queries is points and query_splits is splits else lay_out(queries, query_splits)
    results = _results(tree, len(queries) * k)
    arguments = tree.struct, asking.struct, search.norm, int(search.take_root), k
    _compare_all[points.dtype](asking.rows.size // TILE * LEAF_SIZE, *arguments, *results)
    return results
