"""Neighbour searches, by the tree and by brute force."""

from typing import Any

import cupy
import numpy as np

from ..._types import LEAF_SIZE, Array, HostArray, Search
from ..launch import REALS, Kernel, Source
from .tree import REALS_AND_METRICS, Tree, find_homes, lay_out

TILE = 4  # queries that a warp compares with each point
# A tree's launches cost as much as this many pairs, as long as no warp has a large cloud to go through.
BRUTE_PAIRS, BRUTE_CLOUD = 2**27, 2**13
# A leaf of queries shares a walk if there are enough of them to fill a GPU, and few points to each.
TOGETHER_THREADS, TOGETHER_QUERIES, TOGETHER_POINTS = 64, 2**14, 4
_SEARCH = np.dtype(
    [("norm", np.int64), ("take_root", np.int64), ("limit", np.float64), ("floor", np.float64)]
)

_source = Source("search/neighbors.cu", "search/tree.cuh", "search/shortlist.cuh", "search/walk.cuh")
_knn = _source.template("knn", REALS_AND_METRICS)
_radius_count = _source.template("radius_count", REALS_AND_METRICS)
_radius_search = _source.template("radius_search", REALS_AND_METRICS)
_together = Source(
    "search/together.cu",
    "search/tree.cuh",
    "search/shortlist.cuh",
    "search/walk.cuh",
    THREADS=TOGETHER_THREADS,
)
_knn_together = _together.template("knn_together", (1, 16, 32), block=TOGETHER_THREADS)
_radius_together = _together.kernel("radius_together", block=TOGETHER_THREADS)
_knn_by_brute_force = Source(
    "search/brute.cu", "search/tree.cuh", "search/shortlist.cuh", TILE=TILE
).template("knn_by_brute_force", REALS)


def packed_search(search: Search) -> HostArray:
    return np.array([tuple(search)], _SEARCH)


def _run(kernels: dict[Any, Kernel], tree: Tree, queries: Tree, search: Search, *arguments: Any) -> None:
    kernel = kernels[tree.coordinates.dtype, search.is_euclidean_3d(tree.coordinates.shape[1])]
    kernel(queries.rows.size * LEAF_SIZE, tree.struct, queries.struct, packed_search(search), *arguments)


def _go_together(tree: Tree, queries: Tree, search: Search) -> bool:
    count = queries.rows.size
    is_plain = tree.coordinates.dtype == np.float32 and search.is_euclidean_3d(tree.coordinates.shape[1])
    is_dense = queries.curve is tree.curve or count * TOGETHER_POINTS >= tree.total_rows
    return is_plain and not search.floor and queries.is_sorted and is_dense and count >= TOGETHER_QUERIES


def _run_together(kernel: Kernel, tree: Tree, queries: Tree, search: Search, *arguments: Any) -> None:
    kernel(queries.rows.size, tree.struct, queries.struct, packed_search(search), *arguments)


def _results(tree: Tree, shape: int | tuple[int, int]) -> tuple[Array, Array]:
    return cupy.empty(shape, np.int32), cupy.empty(shape, tree.coordinates.dtype)


def knn(tree: Tree, queries: Tree, search: Search, k: int, count: int) -> tuple[Array, Array]:
    results, homes = _results(tree, (count, k)), find_homes(tree, queries)
    if _go_together(tree, queries, search) and k <= max(_knn_together):
        kernel = next(kernel for size, kernel in _knn_together.items() if size >= k)
        _run_together(kernel, tree, queries, search, *homes, k, *results)
    else:
        _run(_knn, tree, queries, search, *homes, k, None, *results)
    return results


def sorted_radius_search(
    tree: Tree, queries: Tree, search: Search, row_splits: Array, total: int
) -> tuple[Array, Array]:
    results = _results(tree, total)
    _run(_knn, tree, queries, search, *find_homes(tree, queries), 0, row_splits, *results)
    return results


def radius_count(tree: Tree, queries: Tree, search: Search, cap: int, most_pairs: int | None = None) -> Array:
    counts = cupy.empty(queries.total_rows, np.int32)
    may_pass = most_pairs is not None and len(counts) * min(cap, tree.total_rows) > most_pairs
    pairs = cupy.zeros(1, np.uint64) if may_pass else None
    arguments = tree, queries, search, cap, most_pairs or 0, pairs, counts
    if _go_together(tree, queries, search):
        _run_together(_radius_together, *arguments, None, None, None)
    else:
        _run(_radius_count, *arguments)
    return counts


def radius_search(
    tree: Tree, queries: Tree, search: Search, row_splits: Array, total: int
) -> tuple[Array, Array]:
    results = _results(tree, total)
    if _go_together(tree, queries, search):
        _run_together(_radius_together, tree, queries, search, total, 0, None, None, row_splits, *results)
    else:
        _run(_radius_search, tree, queries, search, row_splits, *results)
    return results


def knn_by_brute_force(
    points: Array, splits: HostArray, queries: Array, query_splits: HostArray, search: Search, k: int
) -> tuple[Array, Array]:
    tree = lay_out(points, splits)
    asking = tree if queries is points and query_splits is splits else lay_out(queries, query_splits)
    results = _results(tree, (len(queries), k))
    arguments = tree.struct, asking.struct, search.norm, int(search.take_root), k
    _knn_by_brute_force[points.dtype](asking.rows.size // TILE * LEAF_SIZE, *arguments, *results)
    return results


def prefers_brute_force(pairs: int, rows: int, largest_cloud: int, has_tree: bool) -> bool:
    return pairs <= BRUTE_PAIRS and largest_cloud <= BRUTE_CLOUD
