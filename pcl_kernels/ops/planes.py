"""Find the dominant plane by RANSAC."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks as checks
from .._dispatch import Backend, backend_for, to_host
from .._repr import summarised
from .._types import Array, HostArray
from .filters import finite_within
from .voxels import take_rows

SAMPLE = 4096  # points that every trial is scored on; a score is then right to about 1% of the cloud
FINALISTS = 16  # the best trials, which are scored on all points
TRIALS_AT_ONCE = 2**14
CLIMBS, STEPS = 5, 24  # rounds of nudging the best plane, and the nudges tried in each
SIGNIFICANT = 3  # standard deviations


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


class _Trials:
    """Planes through triples of a cloud's points. Both are measured from one point, to stay precise."""

    def __init__(self, backend: Backend, points: Array, rows: Array, distance: float, seed: int) -> None:
        self._backend, self._points, self._rows, self._distance = backend, points, rows, distance
        self.rng = np.random.default_rng(seed)
        self._sample = self._take(self.rng.choice(len(rows), min(SAMPLE, len(rows)), replace=False))
        sample = to_host("points", self._sample)[:, :3]
        self._origin = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2]
        self.sample = sample - self._origin.astype(float)

    def _take(self, places: HostArray) -> Array:
        return take_rows(
            self._backend, self._points, self._rows[self._backend.xp.asarray(places)].astype(np.int32)
        )

    def draw(self, count: int) -> HostArray:
        """Triples of distinct points."""
        size = len(self._rows)
        first, step, leap = self.rng.integers(0, (size, size - 1, size - 2), (count, 3)).T
        places = np.stack([first, first + 1 + step, first + 1 + leap + (leap >= step)], axis=1) % size
        corners = to_host("points", self._take(places.reshape(-1)))[:, :3] - self._origin.astype(float)
        return corners.reshape(count, 3, 3)

    def count(self, planes: HostArray, sampled: bool = False) -> HostArray:
        points = self._sample if sampled else self._points
        return self._backend.kernels.count_near_planes(
            points, self._origin, planes.astype(points.dtype), self._distance
        )

    def place(self, plane: HostArray) -> tuple[HostArray, Array]:
        """A plane in the cloud's own frame and facing up, and its inliers."""
        normal = plane[:3]
        plane = np.append(normal, plane[3] - normal @ self._origin) * np.sign(normal[normal != 0][-1]) + 0.0
        return plane, self._backend.kernels.mark_near_plane(self._points, plane, self._distance)


def _planes_through(triples: HostArray) -> HostArray:
    """NaN, which is near no point, for a triple on a line."""
    (ux, uy, uz), (vx, vy, vz) = (triples[:, 1] - triples[:, 0]).T, (triples[:, 2] - triples[:, 0]).T
    normals = np.array([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx])
    normals /= np.sqrt((normals * normals).sum(axis=0))
    return np.stack([*normals, -(normals * triples[:, 0].T).sum(axis=0)], axis=1)


def _best_trial(trials: _Trials, iterations: int) -> tuple[HostArray, int]:
    best, most = np.full(4, np.nan), 0
    for done in range(0, iterations, TRIALS_AT_ONCE):
        planes = _planes_through(trials.draw(min(TRIALS_AT_ONCE, iterations - done)))
        finalists = planes[np.argsort(-trials.count(planes, sampled=True), kind="stable")[:FINALISTS]]
        counts = trials.count(finalists)
        if counts.max() > most:
            best, most = finalists[counts.argmax()], counts.max()
    return best, most


def _spread(
    trials: _Trials, plane: HostArray, distance: float
) -> tuple[HostArray, HostArray, HostArray] | None:
    """The mean, variances and axes of the sampled points near a plane, thinnest first."""
    near = trials.sample[abs(trials.sample @ plane[:3] + plane[3]) <= distance]
    if len(near) < 3:
        return None
    centre = np.ones(len(near)) @ near / len(near)
    covariance = (near - centre).T @ (near - centre) / len(near)
    return (centre, *np.linalg.eigh(covariance)) if np.isfinite(covariance).all() else None


def _climb(trials: _Trials, plane: HostArray, most: int, spread: Any, distance: float) -> HostArray:
    """Tilt and shift the plane by ever smaller random steps, keeping each that gains inliers."""
    centre, variances, axes = spread
    tilts = (axes[:, 1:] / np.sqrt(variances[1:] + distance**2)).T
    moves = np.vstack([np.column_stack([tilts, -tilts @ centre]), (0, 0, 0, 1)]) * distance
    for climb in range(CLIMBS):
        planes = plane + trials.rng.normal(0, 0.25 * 0.6**climb, (STEPS, 3)) @ moves
        planes /= np.linalg.norm(planes[:, :3], axis=1, keepdims=True)
        counts = trials.count(planes)
        if counts.max() > most:
            plane, most = planes[counts.argmax()], counts.max()
    return plane


def _fit(
    backend: Backend, trials: _Trials, distance: float, iterations: int
) -> tuple[HostArray, Array] | None:
    plane, most = _best_trial(trials, iterations)
    if not most:
        return None
    if (spread := _spread(trials, plane, distance)) is None:
        return trials.place(plane)
    centre, _, axes = spread
    fitted = trials.place(np.append(axes[:, 0], -axes[:, 0] @ centre))
    climbed = trials.place(_climb(trials, plane, most, spread, distance))
    # McNemar's test: a plane can gain a few stray points by leaning off the surface, and that is no better.
    gained, lost = (
        int(backend.xp.count_nonzero(a[1] & ~b[1])) for a, b in ((climbed, fitted), (fitted, climbed))
    )
    return climbed if gained - lost > SIGNIFICANT * math.sqrt(gained + lost) else fitted


@np.errstate(all="ignore")
def fit_plane(points: Array, distance: float, *, iterations: int = 1000, seed: int = 0) -> Plane:
    """Find the plane that the most points are near, such as the ground.

    The best of the random trials is refined. The result is the least-squares plane of its inliers, unless a
    nearby plane has significantly more. With fewer than three finite points, or none but on one line, the
    coefficients are NaN and there is no inlier.

    Parameters
    ----------
    points : (N, 3 or more)
    distance : float
        The farthest that an inlier may be.
    iterations : int
        The triples of points to try.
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
    distance, iterations = checks.distance("distance", distance), checks.integer("iterations", iterations)
    seed = checks.integer("seed", seed, minimum=0)
    with backend_for(points=points) as backend:
        xp, points = backend.xp, checks.points(backend, "points", points)
        rows, found = xp.flatnonzero(finite_within(backend, points)), None
        distance = min(distance, float(np.finfo(points.dtype).max))
        if len(rows) >= 3:
            found = _fit(backend, _Trials(backend, points, rows, distance, seed), distance, iterations)
        plane, inliers = found or (np.full(4, np.nan), xp.zeros(len(points), np.bool_))
        return Plane(backend.give(xp.asarray(plane)), backend.give(inliers))
