"""Density-based clusters."""

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._types import Array, Search
from ..ragged._reduce import take_rows
from ..search._search import Batch, check_cloud, check_search

_NOISE = np.array(-1, np.int32)


def dbscan(points: Array, radius: float, min_points: int, *, splits: Array | None = None) -> Array:
    """Cluster points by density, in memory that does not grow with the radius.

    A core point has at least ``min_points`` points within ``radius``, counting itself. Core points within
    ``radius`` of each other share a cluster. Any other point joins the nearest core point within ``radius``,
    or is noise.

    Parameters
    ----------
    points : (N, 3 or more)
    radius : float
    min_points : int
    splits : (B + 1,) integers, optional

    Returns
    -------
    (N,) int32
        Each cloud's clusters count from 0, in order of their first core point. Noise is -1.

    Examples
    --------
    >>> dbscan([[9, 0, 0], [0, 0, 0], [1, 0, 0], [5, 0, 0], [8, 0, 0]], 1.0, 2)
    array([ 0,  1,  1, -1,  0], dtype=int32)
    """
    min_points = checks.integer("min_points", min_points)
    with backend_for(points=points) as backend:
        kernels, batch = backend.kernels, check_cloud(backend, points, splits)
        search = check_search(2, True, radius, batch.points.dtype)
        counts = kernels.radius_count(batch.tree, batch.tree, search, min_points)
        core_rows, cores = _subset(backend, batch, counts >= min_points)
        labels = backend.xp.full(len(counts), -1, np.int32)
        labels[core_rows] = core_labels = _number_components(backend, cores, search)

        border_rows, borders = _subset(backend, batch, (counts < min_points) & (counts > 1))
        if len(border_rows) and len(core_rows):
            # Two are asked for, since the search for one is a kernel of its own, and would need compiling.
            nearest, _ = kernels.knn(*cores.trees_for(borders), search, 2, len(border_rows))
            labels[border_rows] = kernels.gather_rows(core_labels, nearest, _NOISE)[:, 0]
        return backend.give(labels)


def _subset(backend: Backend, batch: Batch, chosen: Array) -> tuple[Array, Batch]:
    """The chosen rows, and their points as a batch of its own."""
    xp, rows = backend.xp, backend.xp.flatnonzero(chosen).astype(np.int32)
    if len(rows) == len(chosen):
        return rows, batch
    splits = np.array([0, len(rows)])
    if len(batch.splits) != 2:
        splits = to_host("splits", xp.searchsorted(rows, xp.asarray(batch.splits))).astype(np.int64)
    return rows, Batch(backend.kernels, take_rows(backend, batch.points, rows), splits)


def _number_components(backend: Backend, batch: Batch, search: Search) -> Array:
    xp, count = backend.xp, len(batch.points)
    lowest_rows = backend.kernels.dbscan_components(batch.tree, search)
    earlier = xp.zeros(count + 1, np.int32)  # the components that begin before each row
    earlier[1:] = xp.cumsum(lowest_rows == xp.arange(count, dtype=np.int32), dtype=np.int32)
    numbers = take_rows(backend, earlier, lowest_rows)
    if len(batch.splits) != 2:
        splits = xp.asarray(batch.splits)
        numbers -= earlier[splits][backend.kernels.segment_ids(splits, count)]
    return numbers
