"""Points that are prepared once, and searched many times."""

import functools
from typing import Any

from ..._dispatch import backend_for
from ..._types import Array
from ._search import Batch, check_points, suits_tree
from .neighbors import NeighborList, Neighbors, knn_in, radius_count_in, radius_search_in


class Index:
    """A copy of some points, with their search tree. Threads may share it, and it pickles.

    Its methods give what the functions of the same names do. They take the same keywords, though
    ``all_columns`` is settled here, and ``queries=None`` stands for the points themselves.

    Parameters
    ----------
    points : (N, D)
    splits : (B + 1,) integers, optional
    all_columns : bool
        Needed where D is above 3.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [0, 1]])
    >>> index.knn([[3, 3]], 1).indices.tolist(), index.radius_count([[0, 0.5]], 1.0).tolist()
    ([[1]], [2])
    """

    def __init__(self, points: Array, *, splits: Array | None = None, all_columns: bool = False) -> None:
        with backend_for(points=points) as backend:
            given = check_points(backend, points, splits, all_columns)
            self._batch = Batch(backend.kernels, given.points.copy(), given.splits.copy())
            self._points = backend.give(self._batch.points)  # the same memory, as the caller's kind of array
            if suits_tree(self._batch):
                _ = self._batch.tree

    def __len__(self) -> int:
        return len(self._points)

    def __repr__(self) -> str:
        points, clouds = self._batch.points, len(self._batch.splits) - 1
        return f"<Index of {len(points):,} {points.dtype} points, D={points.shape[1]}, clouds={clouds}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Index, splits=self._batch.splits, all_columns=True), (self._points,)

    def knn(
        self,
        queries: Array | None,
        k: int,
        *,
        radius: float | None = None,
        norm: float = 2,
        squared: bool = False,
        method: str = "auto",
        query_splits: Array | None = None,
        all_columns: bool = False,
    ) -> Neighbors:
        """The ``k`` nearest points to each query; see `pcl_kernels.knn`."""
        with backend_for(points=self._points, queries=queries) as backend:
            return knn_in(backend, self._batch, queries, query_splits, k, radius, norm, squared, method)

    def radius_search(
        self,
        queries: Array | None,
        radius: float,
        *,
        max_neighbors: int | None = None,
        sort: bool = False,
        norm: float = 2,
        squared: bool = False,
        query_splits: Array | None = None,
        all_columns: bool = False,
    ) -> NeighborList:
        """The points within ``radius`` of each query; see `pcl_kernels.radius_search`."""
        with backend_for(points=self._points, queries=queries) as backend:
            return radius_search_in(
                backend, self._batch, queries, query_splits, radius, max_neighbors, sort, norm, squared
            )

    def radius_count(
        self,
        queries: Array | None,
        radius: float,
        *,
        norm: float = 2,
        query_splits: Array | None = None,
        all_columns: bool = False,
    ) -> Array:
        """How many points are within ``radius`` of each query; see `pcl_kernels.radius_count`."""
        with backend_for(points=self._points, queries=queries) as backend:
            return radius_count_in(backend, self._batch, queries, query_splits, radius, norm)
