"""Find the dominant plane."""

from dataclasses import dataclass

import numpy as np

from ... import _checks as checks
from ..._dispatch import backend_for
from ..._repr import summarised
from ..._types import Array
from .filters import finite_within


@summarised
@dataclass(frozen=True, eq=False)
class Plane:
    """The result of `fit_plane`.

    Attributes
    ----------
    coefficients : (4,) float64
        a, b, c and d of ``a x + b y + c z + d = 0``, where (a, b, c) is a unit vector that faces up.
    inliers : (N,) bool
        The points within the distance of that plane.
    """

    coefficients: Array
    inliers: Array


@np.errstate(all="ignore")
def fit_plane(points: Array, distance: float, *, iterations: int = 1000, seed: int = 0) -> Plane:
    """Find the flat surface that the most points are near, such as the ground.

    The best of the random trials is refined. If a thin surface stands out among its inliers, as a floor does
    under clutter, the result is that surface's plane. Otherwise it is the inliers' least-squares plane,
    unless a nearby plane has significantly more. With fewer than three finite points, or none but on one
    line, the coefficients are NaN and there is no inlier.

    Parameters
    ----------
    points : (N, 3 or more)
    distance : float
        The farthest that an inlier may be.
    iterations : int
        The most triples of points to try. Fewer are tried once missing a better plane is unlikely (1e-8).
    seed : int
        The same seed gives the same plane.

    Returns
    -------
    Plane

    Examples
    --------
    >>> plane = fit_plane([[0, 0, 2], [4, 0, 2], [0, 4, 2], [4, 4, 2], [2, 1, 7]], 0.1)
    >>> plane.coefficients.round(6).tolist(), plane.inliers.tolist()
    ([0.0, 0.0, 1.0, -2.0], [True, True, True, True, False])
    """
    from ._ransac import Trials, best_plane  # which loads Numba

    distance, iterations = checks.distance("distance", distance), checks.integer("iterations", iterations)
    seed = checks.integer("seed", seed, minimum=0)
    with backend_for(points=points) as backend:
        xp, points = backend.xp, checks.points(backend, "points", points)
        rows, found = xp.flatnonzero(finite_within(backend, points)), None
        distance = np.float64(min(distance, float(np.finfo(points.dtype).max)))
        if len(rows) >= 3:
            found = best_plane(Trials(backend, points, rows, distance, seed), iterations)
        plane, inliers = found or (np.full(4, np.nan), xp.zeros(len(points), np.bool_))
        return Plane(backend.give(xp.asarray(plane)), backend.give(inliers))
