"""What is done with neighbours once they are found: turning them round, and passing gradients back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ... import _checks as checks
from ..._dispatch import backend_for
from ..._repr import summarised
from ..._types import SUM, Array
from ..ragged._reduce import splits_of_table
from ._search import check_points, check_queries, check_search


@summarised
@dataclass(frozen=True, eq=False)
class InvertedNeighbors:
    """The queries that named point ``p`` are ``indices[row_splits[p]:row_splits[p + 1]]``, in order.

    Attributes
    ----------
    indices : (E,) int32
    row_splits : (num_points + 1,) int64
    attributes : (E, ...), or None if none were given
    """

    indices: Array
    row_splits: Array
    attributes: Array | None


@summarised
class KnnGradients(NamedTuple):
    """The gradients with respect to the ``points``, (N, D), and to the ``queries``, (Q, D)."""

    points: Array
    queries: Array


def invert_neighbors(
    indices: Array, row_splits: Array | None, num_points: int, attributes: Array | None = None
) -> InvertedNeighbors:
    """For each point, the queries that have it as a neighbour: a stable sort of the edges by target.

    Parameters
    ----------
    indices : (E,) integers, or (Q, k) as `knn` gives them
        Edges to index -1 are left out.
    row_splits : (Q + 1,) integers; None for (Q, k) indices
    num_points : int
    attributes : ``indices.shape`` + any further axes, of any dtype, optional
        They follow their edges.

    Returns
    -------
    InvertedNeighbors

    Examples
    --------
    >>> inverse = invert_neighbors([1, 2, 1], [0, 2, 3], 3, [0.1, 0.2, 0.3])
    >>> inverse.indices.tolist(), inverse.row_splits.tolist(), inverse.attributes.tolist()
    ([0, 1, 0], [0, 0, 2, 3], [0.1, 0.3, 0.2])
    """
    num_points = checks.integer("num_points", num_points, minimum=0)
    with backend_for(indices=indices, attributes=attributes) as backend:
        indices = checks.integers(backend, "indices", indices)
        if indices.dtype != np.int32:
            indices = checks.indices(backend, "indices", indices, num_points)
        checks.edge_count(indices)
        if indices.ndim != (2 if row_splits is None else 1):
            raise ValueError(
                f"indices must be a vector with row_splits, or (Q, k) without, not {indices.shape}"
            )
        if row_splits is None:
            row_splits = splits_of_table(backend, indices)
        else:
            row_splits, _ = checks.row_splits(backend, "row_splits", row_splits, len(indices))
        if attributes is not None:
            attributes = checks.attributes(backend, "attributes", attributes, indices.shape)
        checks.output_fits(backend, 12 * num_points, "check num_points")
        sources, splits, attributes = backend.kernels.invert_neighbors(
            indices.reshape(-1), row_splits, num_points, attributes
        )
        kept = int(splits[-1])
        if kept < indices.size:  # only then can any be out of range, since the sort left them out
            checks.indices(backend, "indices", indices, num_points)
            sources, attributes = sources[:kept], None if attributes is None else attributes[:kept]
        return InvertedNeighbors(
            backend.give(sources), backend.give(splits), backend.give(attributes, like="attributes")
        )


def knn_backward(
    grad: Array,
    points: Array,
    indices: Array,
    *,
    queries: Array | None = None,
    norm: float = 2,
    squared: bool = False,
    all_columns: bool = False,
) -> KnnGradients:
    """The gradients of ``sum(grad * distances)``, for the distances that `knn` gave with these indices.

    Where a distance has no gradient, a zero distance of norm 2 or inf gives 0; norm 1 gives the query
    ``-grad`` on an axis where the two are equal; and norm inf uses the first of its widest axes.

    Parameters
    ----------
    grad : (Q, k)
    points : (N, D)
    indices : (Q, k) integers
        Where one is -1, ``grad`` is ignored.
    queries, norm, squared, all_columns
        As in `knn`. Without queries the points have both roles, and their whole gradient is the two added.

    Returns
    -------
    KnnGradients

    Examples
    --------
    >>> knn_backward([[1.0]], [[0, 0]], [[0]], queries=[[3, 4]]).queries
    array([[0.6, 0.8]])
    """
    search = check_search(norm, squared)
    with backend_for(grad=grad, points=points, indices=indices, queries=queries) as backend:
        batch, asking = check_queries(
            backend, check_points(backend, points, None, all_columns), queries, None
        )
        kernels, points, queries = backend.kernels, batch.points, asking.points
        indices = checks.indices(backend, "indices", indices, len(points))
        checks.edge_count(indices)
        if indices.ndim != 2 or len(indices) != len(queries):
            raise ValueError(
                f"indices must have shape ({len(queries)}, k), a row per query, not {indices.shape}"
            )
        grad = checks.floats(backend, "grad", grad, indices.shape, points.dtype)
        checks.output_fits(backend, grad.nbytes * points.shape[1], "pass fewer queries at a time")

        slopes = kernels.edge_slopes(grad, points, queries, indices, search).reshape(-1, points.shape[1])
        by_query = splits_of_table(backend, indices)
        to_points = kernels.segment_reduce(slopes, *kernels.group_rows(indices.reshape(-1), len(points)), SUM)
        to_queries = kernels.segment_reduce(slopes, None, by_query, SUM)
        return KnnGradients(backend.give(0 - to_points), backend.give(to_queries))
