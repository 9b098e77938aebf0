"""Normals and other features of each point's neighbourhood."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._repr import summarised
from ..._types import Array, HostArray
from ..ragged._reduce import splits_of_table, take_rows
from ..search._neighborhoods import count_without_copies, nearest_in_parts, within_in_parts
from ..search._search import Batch, check_cloud, check_search

DEFAULT_K = 30
_UP = np.empty(0)  # stands for no viewpoint


@summarised
@dataclass(frozen=True, eq=False)
class Normals:
    """The result of `estimate_normals`.

    Attributes
    ----------
    normals : (N, 3)
        Unit vectors.
    curvature : (N,)
        The smallest eigenvalue's share of the three: 0 on a plane, and 1/3 at most.
    """

    normals: Array
    curvature: Array


@summarised
@dataclass(frozen=True, eq=False)
class ShapeFeatures:
    """The result of `shape_features`. Linearity, planarity and scattering add up to 1.

    Attributes
    ----------
    eigenvalues : (N, 3)
        Those of the neighbours' covariance, as a population: a >= b >= c.
    linearity, planarity, scattering : (N,)
        (a - b) / a, (b - c) / a and c / a.
    verticality : (N,)
        1 - abs(normal z): 0 on a floor, and 1 on a wall.
    """

    eigenvalues: Array
    linearity: Array
    planarity: Array
    scattering: Array
    verticality: Array


def normals_of(backend: Backend, batch: Batch, k: int) -> Array:
    """Normals that face up, which the batch then keeps."""
    return batch.kept(("normals", k), lambda: _principal_axes(backend, batch, k, None, _UP)[1])


def _principal_axes(
    backend: Backend, batch: Batch, k: Any, radius: Any, viewpoint: HostArray
) -> tuple[Array, Array]:
    """The eigenvalues and normals."""
    estimate_normals = backend.kernels.estimate_normals
    search = check_search(2, True, math.inf if radius is None else radius, batch.points.dtype)
    eigenvalues, normals = (backend.xp.full(batch.points.shape, np.nan, batch.points.dtype) for _ in range(2))
    if k is None and radius is not None:
        counts, originals = count_without_copies(backend, batch, search)
        for rows, indices, row_splits in within_in_parts(backend, batch, search, counts):
            estimate_normals(batch.points, indices, row_splits, rows, viewpoint, eigenvalues, normals)
        if originals is not None:
            return take_rows(backend, eigenvalues, originals), take_rows(backend, normals, originals)
    else:
        k = DEFAULT_K if k is None else checks.integer("k", k, minimum=3)
        for rows, indices, _ in nearest_in_parts(backend, batch, search, k):
            row_splits = splits_of_table(backend, indices)
            estimate_normals(
                batch.points, indices.reshape(-1), row_splits, rows, viewpoint, eigenvalues, normals
            )
    return eigenvalues, normals


@np.errstate(invalid="ignore", over="ignore")
def estimate_normals(
    points: Array,
    k: int | None = None,
    *,
    radius: float | None = None,
    viewpoint: Any = None,
    splits: Array | None = None,
) -> Normals:
    """The direction in which each point's neighbours spread least.

    A normal is NaN where there are fewer than three neighbours, or they all coincide. Where they lie on a
    line, it is some unit vector across that line.

    Parameters
    ----------
    points : (N, 3 or more)
    k : int, optional
        Take so many of the nearest points, counting the point itself. At least 3, and 30 if there is no
        radius.
    radius : float, optional
        Take all the points within this distance or, with ``k``, the nearest ``k`` of them.
    viewpoint : three floats, optional
        Normals face this place, such as the sensor's. Without it they face up.
    splits : (B + 1,) integers, optional

    Returns
    -------
    Normals

    Examples
    --------
    >>> wall = [[5, 0, 0], [5, 1, 0], [5, 0, 1], [5, 1, 1]]
    >>> estimate_normals(wall, viewpoint=(0, 0, 0)).normals[0].tolist()
    [-1.0, 0.0, 0.0]
    """
    eye = (
        _UP
        if viewpoint is None
        else np.array(checks.numbers("viewpoint", viewpoint, (3,), "x, y and z"), float)
    )
    with backend_for(points=points) as backend:
        eigenvalues, normals = _principal_axes(backend, check_cloud(backend, points, splits), k, radius, eye)
        a, b, c = eigenvalues.T
        return Normals(backend.give(normals), backend.give(c / (a + b + c)))


@np.errstate(invalid="ignore")
def shape_features(
    points: Array, k: int | None = None, *, radius: float | None = None, splits: Array | None = None
) -> ShapeFeatures:
    """How much each point's neighbours resemble a line, a plane or a ball.

    Every feature is NaN where `estimate_normals` gives NaN, except that coincident points have eigenvalues 0.

    Parameters
    ----------
    points, k, radius, splits
        As in `estimate_normals`.

    Returns
    -------
    ShapeFeatures

    Examples
    --------
    >>> features = shape_features([[0, 0, 0], [0, 0, 1], [0, 0, 2]])
    >>> features.linearity.tolist(), features.verticality.tolist()
    ([1.0, 1.0, 1.0], [1.0, 1.0, 1.0])
    """
    with backend_for(points=points) as backend:
        eigenvalues, normals = _principal_axes(backend, check_cloud(backend, points, splits), k, radius, _UP)
        a, b, c = eigenvalues.T
        verticality = backend.xp.maximum(1 - normals[:, 2], 0)
        return ShapeFeatures(*map(backend.give, (eigenvalues, (a - b) / a, (b - c) / a, c / a, verticality)))
