"""The searches themselves, on checked arguments, which the functions, ``Index`` and ``compat`` share."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend
from ..._primitives import Kernels, Tree
from ..._types import MAX_ROWS, Array, HostArray, Search
from .._cache import Cache

METHODS = ("auto", "tree", "brute")
# A tree rules out little unless a cloud has 2 ** (D + this) points.
TREE_SPARE_BITS = 7


class Batch:
    """Checked points and their splits, with a tree that is built when it is first needed."""

    def __init__(self, kernels: Kernels, points: Array, splits: HostArray) -> None:
        self._kernels = kernels
        self.points = points
        self.splits = splits
        self._made = Cache()

    def kept(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Something about these points that is worked out once."""
        return self._made.get(self._kernels, key, make)

    @property
    def tree(self) -> Tree:
        return self.kept("tree", lambda: self._kernels.build_tree(self.points, self.splits))

    @property
    def has_tree(self) -> bool:
        return "tree" in self._made

    @property
    def widened(self) -> "Batch":
        return self.kept("wide", lambda: Batch(self._kernels, self.points.astype(np.float64), self.splits))

    def trees_for(self, queries: "Batch") -> tuple[Tree, Tree]:
        """This tree and the queries', as the searches take them."""
        tree = self.tree
        return tree, tree if queries is self else self._kernels.arrange_queries(
            queries.points, queries.splits
        )


def check_points(backend: Backend, points: Array, splits: Array | None, all_columns: bool) -> Batch:
    """The arguments ``points`` and ``splits``."""
    points = checks.coordinates(backend, "points", points, all_columns)
    return Batch(backend.kernels, points, checks.splits("splits", splits, len(points)))


def check_cloud(backend: Backend, points: Array, splits: Array | None) -> Batch:
    """The same, for a function that takes the first three columns."""
    return check_points(backend, checks.points(backend, "points", points)[:, :3], splits, False)


def check_queries(
    backend: Backend, batch: Batch, queries: Array | None, query_splits: Array | None
) -> tuple[Batch, Batch]:
    """The points and the queries, in one precision. Without ``queries``, the points are both."""
    if queries is None:
        if query_splits is not None:
            raise ValueError(
                "query_splits was given without queries; for the points themselves, splits is enough"
            )
        return batch, batch
    queries = checks.coordinates(backend, "queries", queries, True, like=batch.points)
    query_splits = checks.matching_splits("query_splits", query_splits, len(queries), batch.splits)
    return match_precision(batch, Batch(backend.kernels, queries, query_splits))


def match_precision(batch: Batch, queries: Batch) -> tuple[Batch, Batch]:
    """Both, in the wider of their precisions."""
    if queries.points.dtype == batch.points.dtype:
        return batch, queries
    return (batch.widened, queries) if batch.points.itemsize == 4 else (batch, queries.widened)


def check_search(norm: Any, squared: bool, radius: Any = math.inf, dtype: Any = np.float64) -> Search:
    """The arguments that say how to measure, with the radius rounded to the points' ``dtype``."""
    norm = checks.norm("norm", norm)
    limit = radius if radius is math.inf else checks.distance("radius", radius)
    return Search(norm, norm == 2 and not squared, _rounded_limit(limit, norm, dtype), 0.0)


@functools.lru_cache(64)
@np.errstate(over="ignore", under="ignore")
def _rounded_limit(radius: float, norm: int, dtype: Any) -> float:
    rounded = np.dtype(dtype).type(abs(radius))
    return float(rounded * rounded if norm == 2 else rounded)


def suits_tree(batch: Batch) -> bool:
    """Whether the clouds are large enough, for their dimensions, that a tree helps to find the nearest."""
    count, dimensions = batch.points.shape
    if dimensions <= 3:
        return True
    sizes = np.diff(batch.splits)  # weighted by themselves, so that empty clouds do not count
    return int(sizes @ sizes) >= count * 2 ** (dimensions + TREE_SPARE_BITS)


def _prefers_brute_force(backend: Backend, batch: Batch, queries: Batch) -> bool:
    if not suits_tree(batch):
        return True
    largest, pairs = len(batch.points), len(batch.points) * len(queries.points)
    if len(batch.splits) != 2:
        sizes = np.diff(batch.splits)
        largest, pairs = sizes.max(initial=0), int(sizes @ np.diff(queries.splits))
    return backend.kernels.prefers_brute_force(
        pairs, len(batch.points) + len(queries.points), largest, batch.has_tree
    )


def nearest(
    backend: Backend, batch: Batch, queries: Batch, search: Search, k: Any, method: Any
) -> tuple[Array, Array]:
    """The (Q, k) indices and distances of the nearest points."""
    k, method, count = checks.integer("k", k), checks.choice("method", method, METHODS), len(queries.points)
    checks.output_fits(backend, count * k * (4 + batch.points.itemsize), "lower k, or pass fewer queries")
    if method == "brute" or (method == "auto" and _prefers_brute_force(backend, batch, queries)):
        return _by_brute_force(backend, batch, queries, search, k)
    return backend.kernels.knn(*batch.trees_for(queries), search, k, count)


def _by_brute_force(
    backend: Backend, batch: Batch, queries: Batch, search: Search, k: int
) -> tuple[Array, Array]:
    clouds = batch.points, batch.splits, queries.points, queries.splits
    if search.limit == math.inf:
        return backend.kernels.knn_by_brute_force(*clouds, search, k)
    xp = backend.xp
    indices, distances = backend.kernels.knn_by_brute_force(*clouds, Search(search.norm), k)
    is_far = distances > search.limit
    distances = xp.where(is_far, np.inf, xp.sqrt(distances) if search.take_root else distances)
    return xp.where(is_far, np.int32(-1), indices), distances


def row_splits_of(backend: Backend, counts: Array) -> Array:
    """The int64 offsets of segments of these lengths."""
    row_splits = backend.xp.zeros(len(counts) + 1, np.int64)
    row_splits[1:] = counts
    return backend.xp.cumsum(row_splits)


def within(
    backend: Backend, batch: Batch, queries: Batch, search: Search, max_neighbors: Any, sort: bool
) -> tuple[Array, Array, Array]:
    """The indices, row splits and distances of the points within the search's limit."""
    kernels, cap = backend.kernels, checks.cap("max_neighbors", max_neighbors)
    trees = batch.trees_for(queries)
    counts = kernels.radius_count(*trees, search, cap, MAX_ROWS)
    row_splits = row_splits_of(backend, counts)
    total = int(row_splits[-1])
    remedy = "lower radius, or keep fewer pairs with max_neighbors"
    if total > MAX_ROWS:
        raise ValueError(f"a result holds at most {MAX_ROWS:,} pairs, and this search finds more: {remedy}")
    checks.output_fits(backend, total * (4 + batch.points.itemsize), remedy)
    find = kernels.sorted_radius_search if sort or max_neighbors is not None else kernels.radius_search
    indices, distances = find(*trees, search, row_splits, total)
    return indices, row_splits, distances
