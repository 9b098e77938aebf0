"""Masks of the points to keep."""

import sys
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._types import MAX_ROWS, MEAN, SUM, Array
from ..ragged._reduce import splits_of_table
from ..search._neighborhoods import nearest_in_parts
from ..search._search import Batch, check_cloud, check_search


def _clamped(bound: float) -> float:
    return bound if not abs(bound) > sys.float_info.max else np.inf if bound > 0 else -np.inf


def in_bounds(points: Array, bounds: Any) -> Array:
    """Which points have ``lower <= p < upper`` on every axis, compared in their own precision.

    Parameters
    ----------
    points : (N, 3 or more)
    bounds : (x0, y0, z0, x1, y1, z1)
        Any may be infinite.

    Returns
    -------
    (N,) bool

    Examples
    --------
    >>> in_bounds([[0, 0, 9], [1, 0, 0]], (0, -1, -np.inf, 1, 1, np.inf))
    array([ True, False])
    """
    box = [_clamped(bound) for bound in checks.plain_numbers("bounds", bounds)]
    if len(box) != 6 or not all(lower <= upper for lower, upper in zip(box[:3], box[3:], strict=True)):
        raise ValueError(f"bounds must be (x0, y0, z0, x1, y1, z1), with x0 <= x1 and so on, not {bounds!r}")
    with backend_for(points=points) as backend:
        return backend.give(finite_within(backend, checks.points(backend, "points", points), box))


@np.errstate(over="ignore")
def finite_within(backend: Backend, points: Array, box: Any = (-np.inf,) * 3 + (np.inf,) * 3) -> Array:
    """The mask of `in_bounds`, for checked arguments. The default box holds every finite point."""
    return backend.kernels.in_bounds(
        points, np.maximum(np.array(box, points.dtype), np.finfo(points.dtype).min)
    )


def radius_inliers(points: Array, radius: float, min_others: int, *, splits: Array | None = None) -> Array:
    """Which points have at least ``min_others`` other points within ``radius``, or exactly at it.

    Parameters
    ----------
    points : (N, 3 or more)
    radius : float
    min_others : int
    splits : (B + 1,) integers, optional

    Returns
    -------
    (N,) bool

    Examples
    --------
    >>> radius_inliers([[0, 0, 0], [1, 0, 0], [5, 0, 0]], 1.0, 1)
    array([ True,  True, False])
    """
    min_others = checks.integer("min_others", min_others, minimum=0)
    with backend_for(points=points) as backend:
        batch = check_cloud(backend, points, splits)
        search, cap = check_search(2, True, radius, batch.points.dtype), min(min_others + 1, MAX_ROWS)
        return backend.give(backend.kernels.radius_count(batch.tree, batch.tree, search, cap) > min_others)


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def statistical_inliers(
    points: Array, k: int = 20, std_ratio: float = 2.0, *, splits: Array | None = None
) -> Array:
    """Which points are not unusually far from their neighbours.

    A point's gap is its mean distance to its ``k`` nearest points, itself among them. It is kept unless that
    exceeds the mean of its cloud's gaps by more than ``std_ratio`` standard deviations. Coincident points,
    whose gap is 0, are kept; as in Open3D, they add nothing to the deviation.

    Parameters
    ----------
    points : (N, 3 or more)
    k : int
    std_ratio : float
    splits : (B + 1,) integers, optional

    Returns
    -------
    (N,) bool

    Examples
    --------
    >>> statistical_inliers([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [9, 9, 9]], 2, 1.0)
    array([ True,  True,  True,  True, False])
    """
    k, std_ratio = checks.integer("k", k), checks.distance("std_ratio", std_ratio)
    with backend_for(points=points) as backend:
        xp, kernels, batch = backend.xp, backend.kernels, check_cloud(backend, points, splits)
        gaps, cloud_splits = _mean_gaps(backend, batch, k), xp.asarray(batch.splits)
        clouds = 0 if len(batch.splits) == 2 else kernels.segment_ids(cloud_splits, len(gaps))
        known = xp.isfinite(gaps)

        def total(values: Array, where: Array) -> Array:
            return kernels.segment_reduce(xp.where(where, values, 0.0), None, cloud_splits, SUM)

        count = total(1.0, known)
        excess = gaps - (total(gaps, known) / count)[clouds]
        deviation = xp.sqrt(total(excess * excess, known & (gaps > 0)) / xp.maximum(count - 1, 1))
        return backend.give(known & ~(excess > (std_ratio * deviation)[clouds]))


def _mean_gaps(backend: Backend, batch: Batch, k: int) -> Array:
    """In float64, and NaN for a missing point. In a cloud of fewer than k, all are smaller by one factor."""
    xp = backend.xp
    gaps = xp.full(len(batch.points) + 1, np.nan)  # the last takes what is written to row -1
    for rows, indices, distances in nearest_in_parts(backend, batch, check_search(2, False), k):
        width = indices.shape[1]
        if batch.tree.sizes.min() < width:
            distances = xp.where((indices < 0) & (indices[:, :1] >= 0), 0, distances)
        row_splits = splits_of_table(backend, distances)
        gaps[rows] = backend.kernels.segment_reduce(distances.reshape(-1), None, row_splits, MEAN)
    return gaps[:-1]
