"""PyTorch3D's neighbour and sampling operators, on padded (N, P, D) batches. Indices are per cloud."""

from typing import Any, NamedTuple

import numpy as np

from .. import _checks as checks
from .._dispatch import Backend, backend_for, to_host
from .._repr import summarised
from .._types import MAX_ROWS, Array, Search
from ..ops.search._search import Batch, check_search, match_precision, nearest
from ..ops.search.edges import knn_backward
from ..ops.search.sampling import farthest_point_sample
from ._padded import PaddedClouds

CROWDED = 8  # times as many points in a ball as are wanted
GROWTH = 4  # of the share of a cloud that is searched, from one try to the next
FEWEST_CROWDED_QUERIES = 2048  # that repay building more trees


@summarised
class KNN(NamedTuple):
    """``dists`` and ``idx`` are (N, P1, K), and ``knn`` is (N, P1, K, D) or None."""

    dists: Array
    idx: Array
    knn: Array | None


def _check_pair(
    backend: Backend, p1: Array, p2: Array, lengths1: Any, lengths2: Any
) -> tuple[PaddedClouds, PaddedClouds]:
    queries = PaddedClouds(backend, "p1", p1, "lengths1", lengths1)
    points = PaddedClouds(backend, "p2", p2, "lengths2", lengths2)
    queries.check_matches(points)
    return queries, points


def _check_idx(backend: Backend, idx: Array, leading: tuple[int, ...]) -> Array:
    indices = checks.integers(backend, "idx", idx)
    if indices.ndim != 3 or indices.shape[: len(leading)] != leading:
        raise ValueError(f"idx must have three axes, and a shape that starts {leading}, not {indices.shape}")
    return indices


def knn_points(
    p1: Array,
    p2: Array,
    lengths1: Array | None = None,
    lengths2: Array | None = None,
    norm: int = 2,
    K: int = 1,
    version: int = -1,
    return_nn: bool = False,
    return_sorted: bool = True,
) -> KNN:
    """The ``K`` nearest points of ``p2`` to each of ``p1``, with squared distances for norm 2.

    Padding has index 0 and distance 0. Rows are sorted, whatever ``version`` and ``return_sorted`` say.

    Examples
    --------
    >>> dists, idx, _ = knn_points([[[0, 0]]], [[[3, 4], [0, 1]]], K=3)
    >>> dists.tolist(), idx.tolist()
    ([[[1.0, 25.0, 0.0]]], [[[1, 0, 0]]])
    """
    search, k = check_search(norm, True), checks.integer("K", K)
    with backend_for(p1=p1, p2=p2) as backend:
        queries, points = _check_pair(backend, p1, p2, lengths1, lengths2)
        asking = points.batch if p1 is p2 and lengths1 is lengths2 else queries.batch
        found = nearest(backend, *match_precision(points.batch, asking), search, k, "auto")
        indices, distances = (part.reshape(queries.clouds, queries.width, k) for part in found)
        backend.xp.copyto(distances, 0, where=indices < 0)
        local = points.to_local(indices, 0)
        neighbors = points.gather(points.to_packed("idx", local, points.can_fill(k))) if return_nn else None
        return KNN(backend.give(distances), backend.give(local), backend.give(neighbors, like="p2"))


def knn_gather(x: Array, idx: Array, lengths: Array | None = None) -> Array:
    """``x[n, idx[n, l, k]]``, as (N, L, K, U). It is zero where ``k`` reaches the cloud's length, or for -1.

    Examples
    --------
    >>> knn_gather([[[1.5], [2.5]]], [[[1, 0]]], [1]).tolist()
    [[[[2.5], [0.0]]]]
    """
    with backend_for(x=x, idx=idx) as backend:
        values = PaddedClouds(backend, "x", x, "lengths", lengths)
        indices = _check_idx(backend, idx, (values.clouds,))
        is_used = values.is_below_length(indices.shape[2])[:, None]
        return backend.give(values.gather(values.to_packed("idx", indices, is_used)), like="x")


def knn_points_backward(
    p1: Array,
    p2: Array,
    lengths1: Array | None,
    lengths2: Array | None,
    idx: Array,
    norm: int,
    grad_dists: Array,
) -> tuple[Array, Array]:
    """The gradients with respect to ``p1`` and ``p2``, for `knn_points` or, with norm 2, `ball_query`.

    Examples
    --------
    >>> knn_points_backward([[[0, 0]]], [[[3, 4]]], None, None, [[[0]]], 2, [[[1.0]]])[1].tolist()
    [[[6.0, 8.0]]]
    """
    with backend_for(p1=p1, p2=p2, idx=idx, grad_dists=grad_dists) as backend:
        queries, points = _check_pair(backend, p1, p2, lengths1, lengths2)
        indices = _check_idx(backend, idx, (queries.clouds, queries.width))
        grad = checks.floats(backend, "grad_dists", grad_dists, indices.shape, None)
        is_used = queries.is_present[..., None] & points.can_fill(indices.shape[2])
        shape = len(queries.rows), indices.shape[2]
        packed = points.to_packed("idx", indices, is_used).reshape(shape)
        to_points, to_queries = knn_backward(
            grad.reshape(shape),
            points.rows,
            packed,
            queries=queries.rows,
            norm=norm,
            squared=True,
            all_columns=True,
        )
        grad_p1, grad_p2 = to_queries.reshape(queries.values.shape), to_points.reshape(points.values.shape)
        return backend.give(grad_p1), backend.give(grad_p2)


def _first_within(backend: Backend, batch: Batch, queries: Batch, limit: float, k: int) -> Array:
    """The lowest ``k`` rows within a squared distance of each query, in clouds of one width.

    With every point in reach counted as equally far, those are the nearest. A search has to look at most of
    a ball to know them. So where balls are crowded, it first tries only the first rows of each cloud.
    """
    xp, kernels, clouds = backend.xp, backend.kernels, len(batch.splits) - 1
    search, width, shares = Search(2, False, limit, limit), len(batch.points) // max(clouds, 1), 1
    if width >= CROWDED * k and len(queries.points) >= FEWEST_CROWDED_QUERIES:
        rows = np.arange(0, len(queries.points), len(queries.points) // 64)
        sample = Batch(kernels, queries.points[xp.asarray(rows)], rows.searchsorted(queries.splits))
        counts = kernels.radius_count(*batch.trees_for(sample), Search(2, False, limit), MAX_ROWS)
        crowding = np.percentile(to_host("counts", counts), 90) / k
        while crowding >= shares * CROWDED:
            shares *= GROWTH
    settled = []
    while shares > 1:
        kept = width // shares
        first_rows = batch.points.reshape(clouds, width, -1)[:, :kept].reshape(clouds * kept, -1)
        part = Batch(kernels, kernels.contiguous(first_rows), np.arange(clouds + 1) * kept)
        found, _ = nearest(backend, part, queries, search, k, "tree")
        is_full = found[:, -1:] >= 0
        settled.append((is_full, found + found[:, :1] // kept * (width - kept)))
        others = xp.where(is_full, queries.points.dtype.type(np.nan), queries.points)
        queries, shares = Batch(kernels, others, queries.splits), shares // GROWTH
    indices, _ = nearest(backend, batch, queries, search, k, "tree")
    for is_full, found in settled:
        xp.copyto(indices, found, where=is_full)
    return indices


def ball_query(
    p1: Array,
    p2: Array,
    lengths1: Array | None = None,
    lengths2: Array | None = None,
    K: int = 500,
    radius: float = 0.2,
    return_nn: bool = True,
) -> KNN:
    """The first ``K`` points of ``p2``, by index, that are strictly within ``radius`` of each of ``p1``.

    Distances are squared. Padding has index -1, distance 0 and a neighbour of zeros.

    Examples
    --------
    >>> ball_query([[[0, 0]]], [[[0, 2], [3, 4], [0, 1]]], K=3, radius=5).idx.tolist()
    [[[0, 2, -1]]]
    """
    k = checks.integer("K", K)
    with backend_for(p1=p1, p2=p2) as backend:
        queries, points = _check_pair(backend, p1, p2, lengths1, lengths2)
        batch, asking = match_precision(points.batch, queries.batch)
        real, shape = batch.points.dtype.type, (queries.clouds, queries.width, k)
        square = real(check_search(2, True, radius, real).limit)
        indices = _first_within(backend, batch, asking, float(np.nextafter(square, real(0))), k)
        if not square:
            indices.fill(-1)
        distances = backend.kernels.edge_lengths(batch.points, asking.points, indices).reshape(shape)
        indices = indices.reshape(shape)
        neighbors = points.gather(indices) if return_nn else None
        return KNN(
            backend.give(distances),
            backend.give(points.to_local(indices, -1)),
            backend.give(neighbors, like="p2"),
        )


def sample_farthest_points(
    points: Array,
    lengths: Array | None = None,
    K: int | Array = 50,
    random_start_point: bool = False,
    *,
    start_idxs: Array | None = None,
) -> tuple[Array, Array]:
    """Farthest-point samples, (N, max K, D), and their indices, (N, max K), padded with zeros and -1.

    ``K`` may differ by cloud. A cloud starts at its ``start_idxs``, or else at row 0; ``random_start_point``
    draws the rows from fresh entropy, which no seed fixes. Unlike PyTorch3D's, no row is ever chosen twice.

    Examples
    --------
    >>> sample_farthest_points([[[0], [1], [9]]], K=4)[1].tolist()
    [[0, 2, 1, -1]]
    """
    with backend_for(points=points) as backend:
        clouds = PaddedClouds(backend, "points", points, "lengths", lengths)
        wanted, last_rows = checks.per_cloud("K", K, clouds.clouds), np.maximum(clouds.lengths - 1, 0)
        if start_idxs is None:
            start_idxs = (
                np.random.default_rng().integers(last_rows + 1) if random_start_point else 0 * last_rows
            )
        starts = checks.lengths("start_idxs", start_idxs, last_rows)
        sample = farthest_point_sample(
            clouds.batch.points, wanted, start=starts, splits=clouds.splits, all_columns=True
        )
        width = int(wanted.max(initial=0))
        checks.output_fits(backend, clouds.clouds * width * 12, "lower K")
        indices = backend.kernels.pad_rows(
            sample.indices, backend.xp.asarray(sample.splits), width, np.array(-1, np.int32)
        )
        return backend.give(clouds.gather(indices), like="points"), backend.give(clouds.to_local(indices, -1))
