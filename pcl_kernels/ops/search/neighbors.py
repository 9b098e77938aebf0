"""Exact neighbour searches."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._repr import summarised
from ..._types import MAX_ROWS, Array
from ._search import Batch, check_points, check_queries, check_search, nearest, within


@summarised
class Neighbors(NamedTuple):
    """Each query's (Q, k) int32 ``indices`` and ``distances``, nearest first, padded with -1 and inf."""

    indices: Array
    distances: Array


@summarised
@dataclass(frozen=True, eq=False)
class NeighborList:
    """Query ``q``'s neighbours are ``indices[row_splits[q]:row_splits[q + 1]]``.

    Attributes
    ----------
    indices : (E,) int32
    row_splits : (Q + 1,) int64
    distances : (E,)
    """

    indices: Array
    row_splits: Array
    distances: Array

    def to_scipy(self, num_points: int) -> Any:
        """The distances as a (Q, num_points) ``scipy.sparse.csr_array``, with zeros and without any -1."""
        from scipy.sparse import csr_array

        num_points, host = checks.integer("num_points", num_points, minimum=0), backend_for()
        indices = checks.indices(host, "indices", to_host("indices", self.indices), MAX_ROWS)
        distances = checks.rows(host, "distances", to_host("distances", self.distances))
        if indices.ndim != 1 or distances.shape != indices.shape:
            raise ValueError(
                f"indices and distances must be vectors of one length, not {indices.shape} and "
                f"{distances.shape}"
            )
        row_splits, _ = checks.row_splits(host, "row_splits", self.row_splits, len(indices))
        if indices.size and indices.max() >= num_points:
            raise ValueError(f"num_points must be above the highest index, {indices.max()}, not {num_points}")
        missing = np.flatnonzero(indices < 0)
        row_splits = (row_splits - missing.searchsorted(row_splits)).astype(np.int32)
        matrix = np.delete(distances, missing), np.delete(indices, missing), row_splits
        return csr_array(matrix, (len(row_splits) - 1, num_points))


def knn(
    points: Array,
    k: int,
    *,
    queries: Array | None = None,
    radius: float | None = None,
    norm: float = 2,
    squared: bool = False,
    method: str = "auto",
    splits: Array | None = None,
    query_splits: Array | None = None,
    all_columns: bool = False,
) -> Neighbors:
    """The ``k`` nearest points to each query. Ties go to the lowest index.

    Parameters
    ----------
    points : (N, D)
    k : int
    queries : (Q, D), optional
        By default the points, each of which then finds itself like any other.
    radius : float, optional
        Take only the points within it, or exactly at it, and pad the rest.
    norm : {1, 2, np.inf}
    squared : bool
        With norm 2, return the squares of the distances. It does not affect the other norms.
    method : {"auto", "tree", "brute"}
        All give the same result.
    splits, query_splits : (B + 1,) integers, optional
    all_columns : bool
        Needed where D is above 3, so that intensity is never taken for a coordinate by mistake.

    Returns
    -------
    Neighbors
        ``indices`` and ``distances``, (Q, k).

    Examples
    --------
    >>> indices, distances = knn([[0, 0], [3, 4], [0, 1]], 2)
    >>> indices.tolist(), distances[:, 1].round(2).tolist()
    ([[0, 2], [1, 2], [2, 0]], [1.0, 4.24, 1.0])
    """
    with backend_for(points=points, queries=queries) as backend:
        batch = check_points(backend, points, splits, all_columns)
        return knn_in(backend, batch, queries, query_splits, k, radius, norm, squared, method)


def radius_search(
    points: Array,
    radius: float,
    *,
    queries: Array | None = None,
    max_neighbors: int | None = None,
    sort: bool = False,
    norm: float = 2,
    squared: bool = False,
    splits: Array | None = None,
    query_splits: Array | None = None,
    all_columns: bool = False,
) -> NeighborList:
    """The points within ``radius`` of each query, or exactly at it.

    Parameters
    ----------
    points : (N, D)
    radius : float
        A plain distance, even with ``squared``.
    max_neighbors : int, optional
        Keep only so many of the nearest, in order.
    sort : bool
        Put each query's neighbours nearest first. Otherwise their order is arbitrary, but repeatable.
    queries, norm, squared, splits, query_splits, all_columns
        As in `knn`.

    Returns
    -------
    NeighborList

    Examples
    --------
    >>> found = radius_search([[0, 0], [3, 4], [0, 1]], 1.0, sort=True)
    >>> found.indices.tolist(), found.row_splits.tolist()
    ([0, 2, 1, 2, 0], [0, 2, 3, 5])
    """
    with backend_for(points=points, queries=queries) as backend:
        batch = check_points(backend, points, splits, all_columns)
        return radius_search_in(
            backend, batch, queries, query_splits, radius, max_neighbors, sort, norm, squared
        )


def radius_count(
    points: Array,
    radius: float,
    *,
    queries: Array | None = None,
    norm: float = 2,
    splits: Array | None = None,
    query_splits: Array | None = None,
    all_columns: bool = False,
) -> Array:
    """How many points `radius_search` would find for each query, without listing them.

    Returns
    -------
    (Q,) int32

    Examples
    --------
    >>> radius_count([[0, 0], [3, 4], [0, 1]], 1.0)
    array([2, 1, 2], dtype=int32)
    """
    with backend_for(points=points, queries=queries) as backend:
        batch = check_points(backend, points, splits, all_columns)
        return radius_count_in(backend, batch, queries, query_splits, radius, norm)


# The same three, in points that are already checked, which `Index` has too.


def knn_in(
    backend: Backend,
    batch: Batch,
    queries: Array,
    query_splits: Array,
    k: int,
    radius: float | None,
    norm: float,
    squared: bool,
    method: str,
) -> Neighbors:
    batch, asking = check_queries(backend, batch, queries, query_splits)
    search = check_search(norm, squared, math.inf if radius is None else radius, batch.points.dtype)
    return Neighbors(*map(backend.give, nearest(backend, batch, asking, search, k, method)))


def radius_search_in(
    backend: Backend,
    batch: Batch,
    queries: Array,
    query_splits: Array,
    radius: float,
    max_neighbors: int | None,
    sort: bool,
    norm: float,
    squared: bool,
) -> NeighborList:
    batch, asking = check_queries(backend, batch, queries, query_splits)
    search = check_search(norm, squared, radius, batch.points.dtype)
    return NeighborList(*map(backend.give, within(backend, batch, asking, search, max_neighbors, sort)))


def radius_count_in(
    backend: Backend, batch: Batch, queries: Array, query_splits: Array, radius: float, norm: float
) -> Array:
    batch, asking = check_queries(backend, batch, queries, query_splits)
    search = check_search(norm, True, radius, batch.points.dtype)
    return backend.give(backend.kernels.radius_count(*batch.trees_for(asking), search, MAX_ROWS))
