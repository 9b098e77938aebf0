"""RANSAC for a plane. The host chooses planes from a sample, and the backend counts their inliers."""

import math

import numpy as np

from ..._cpu.geometry import samples
from ..._dispatch import Backend, to_host
from ..._types import NORMAL_BITS, Array, HostArray
from ..ragged._reduce import take_rows
from ._surface import Scatter, rows_in_layer, scatter_of, surface_near

SAMPLE = 4096  # points that every trial is scored on; a score is then right to about 1% of the cloud
FINALISTS = 24  # the best trials, which are scored on all points
FIRST_TRIALS, MOST_TRIALS = 192, 2**14  # at once
MISS_CHANCE = 1e-8  # trials stop once a better plane would have been missed this rarely
REDRAWS = 2  # rounds of improving the finalists, where the first trials did not settle it
STEPS = 24  # changes tried on a plane in each round of improving it
# The share of its inliers that a plane forfeits for floating a whole `distance` off them. Without that, a
# floor would rise as far as it could, to take in the foot of every wall.
PULL = 0.05
SIGNIFICANT = 3  # standard deviations
TIGHT_TRIALS, VERY_NEAR = 128, 0.2  # in looking for a surface; a share of the `distance`
# A surface runs along a plane's inliers: its tilt takes it this far from them, in distances, at most. And it
# keeps this share of them. A layer that cuts across them, as one ring of a scanner does, is none.
MOST_TILT, LEAST_KEPT = 1, 0.5
THINNEST = 1e-12  # a variance below this share of the widest is rounding error


class Trials:
    """Planes through triples of a cloud's points. Both are measured from one point, to stay precise."""

    def __init__(self, backend: Backend, points: Array, rows: Array, distance: float, seed: int) -> None:
        self.xp, self._kernels, self._points, self.distance = backend.xp, backend.kernels, points, distance
        self.rng, self._rows, self.size = np.random.default_rng(seed), rows, len(rows)
        if len(rows) > SAMPLE:
            rows = rows[backend.xp.asarray(self.rng.choice(len(rows), SAMPLE, replace=False))]
        self._sample = take_rows(backend, points, rows.astype(np.int32))
        sample = to_host("points", self._sample)[:, :3]
        few = np.sort(sample[:: len(sample) // 9 + 1], axis=0)
        self._origin = few[len(few) // 2]  # a median, so that no far outlier becomes the origin
        self.sample = np.subtract(sample, self._origin, dtype=np.float64, order="C")
        self._rounding = max(map(abs, self._origin.tolist())), float(np.finfo(points.dtype).eps)

    def draw(self, count: int) -> HostArray:
        """(3, count) distinct rows of the sample."""
        size = len(self.sample)
        triples = (self.rng.random((3, count)) * ((size,), (size - 1,), (size - 2,))).astype(np.intp)
        triples[2] += triples[2] >= triples[1]
        triples[1:] += triples[0] + 1
        return triples % size

    def planes_through(self, triples: HostArray, points: HostArray | None = None) -> HostArray:
        """(H, 4) for (3, H) rows, by default of the sample. One on a line gives NaN, near no point."""
        planes = np.empty((triples.shape[1], 4))
        samples.planes_through(self.sample if points is None else points, triples, *self._rounding, planes)
        return planes

    def widest_plane(self) -> HostArray:
        """For a cloud so full of copies that every random triple had two of one point."""
        xyz = to_host("points", self._points[self._rows])[:, :3] - self._origin.astype(float)
        far = np.argmax(abs(xyz - xyz[0]).max(axis=1))
        aside = np.argmax(abs(np.cross(xyz - xyz[0], xyz[far] - xyz[0])).max(axis=1))
        return self.planes_through(np.array([[0], [far], [aside]]), xyz)[0]

    def count(self, planes: HostArray, sampled: bool = False, share: float = 1) -> HostArray:
        points = self._sample if sampled else self._points
        return self._kernels.count_near_planes(
            points, self._origin, planes.astype(points.dtype), self.distance * share
        )

    def place(self, plane: HostArray) -> tuple[HostArray, Array]:
        """A plane in the cloud's own frame and facing up, and its inliers."""
        (a, b, c, d), (x, y, z) = plane.tolist(), self._origin.tolist()
        upwards = math.copysign(1, next(part for part in (c, b, a) if abs(part) > 2.0**-NORMAL_BITS))
        plane = np.array((a, b, c, d - (a * x + b * y + c * z))) * upwards + 0.0  # with no -0
        return plane, self._kernels.mark_near_plane(self._points, plane, self.distance)


def _redrawn(trials: Trials, planes: HostArray) -> HostArray:
    """Each plane, or a better one through points near it. A small surface seldom gets a good first trial."""
    rivals = [planes[:, None]]
    near = abs(planes[:, :3] @ trials.sample.T + planes[:, 3:]) <= 2 * trials.distance
    sizes, members = near.sum(axis=1), np.flatnonzero(near) % len(trials.sample)
    if len(members):
        places = np.cumsum(sizes) - sizes + trials.rng.random((3, STEPS, len(planes))) * sizes
        triples = members.take(places.astype(np.intp), mode="clip").swapaxes(1, 2)
        rivals.append(
            trials.planes_through(np.ascontiguousarray(triples).reshape(3, -1)).reshape(-1, STEPS, 4)
        )
    choices = np.concatenate(rivals, axis=1)
    counts = trials.count(choices.reshape(-1, 4), sampled=True).reshape(len(planes), -1)
    return choices[np.arange(len(planes)), counts.argmax(axis=1)]


def _best_trial(trials: Trials, iterations: int) -> tuple[HostArray, int]:
    best, most, done = np.full(4, np.nan), 0, 0
    while done < iterations and (1 - (most / trials.size) ** 3) ** done > MISS_CHANCE:
        planes = trials.planes_through(
            trials.draw(min(MOST_TRIALS if done else FIRST_TRIALS, iterations - done))
        )
        done += len(planes)
        finalists = planes[np.argsort(-trials.count(planes, sampled=True), kind="stable")[:FINALISTS]]
        for _ in range(REDRAWS if done > FIRST_TRIALS else 0):
            finalists = _redrawn(trials, finalists)
        counts = trials.count(finalists)
        if counts.max() > most:
            best, most = finalists[counts.argmax()], counts.max()
    return best, most


def _tightest(trials: Trials, inliers: HostArray, scatter: Scatter) -> HostArray:
    """Of planes through some inliers, the one with the most points very near it."""
    triples = inliers.take((trials.rng.random((3, TIGHT_TRIALS)) * len(inliers)).astype(np.intp))
    planes = np.concatenate([scatter.plane[None], trials.planes_through(triples)])
    return planes[trials.count(planes, sampled=True, share=VERY_NEAR).argmax()]


def _runs_along(trials: Trials, surface: HostArray, scatter: Scatter, inliers: int) -> bool:
    tilt = math.sqrt((surface[:3] @ scatter.axes[:, 1:]) ** 2 @ scatter.variances[1:])
    kept = len(rows_in_layer(trials.sample, surface, 0.0, trials.distance))
    return tilt <= MOST_TILT * trials.distance and kept >= LEAST_KEPT * inliers


def _climb(trials: Trials, plane: HostArray, scatter: Scatter) -> HostArray:
    """Tilt and shift the plane by ever smaller random steps, keeping each that gains enough inliers."""
    centre, variances, axes = scatter
    tilts = (axes[:, 1:] / np.sqrt(variances[1:] + trials.distance**2)).T
    moves = np.vstack([np.column_stack([tilts, -tilts @ centre]), (0, 0, 0, 1)]) * trials.distance
    rounds = max(int(4 * math.log10(trials.size)) - 11, 1)  # more points can tell finer steps apart
    sizes = 0.3 * 0.7 ** np.arange(rounds)[:, None, None]
    all_steps = trials.rng.normal(size=(rounds, 1 + STEPS, 3)) * sizes @ moves
    all_steps[:, 0] = 0
    for steps in all_steps:
        planes = plane + steps
        planes /= np.sqrt(np.square(planes[:, :3]) @ (1.0, 1.0, 1.0))[:, None]
        mean_squares = (planes[:, :3] @ axes) ** 2 @ variances + (planes[:, :3] @ centre + planes[:, 3]) ** 2
        scores = trials.count(planes) * (1 - PULL * mean_squares / trials.distance**2)
        plane = planes[np.fmax(scores, 0).argmax()]  # a distance of 0 or inf makes NaNs
    return plane


def best_plane(trials: Trials, iterations: int) -> tuple[HostArray, Array] | None:
    """The coefficients and the inliers, unless the points span no plane."""
    plane, most = _best_trial(trials, iterations)
    if not most:
        plane = trials.widest_plane()
    if not np.isfinite(plane).all():
        return None
    inliers = rows_in_layer(trials.sample, plane, 0.0, trials.distance)
    scatter = scatter_of(trials.sample, inliers)
    if scatter is None or not scatter.variances[1] > THINNEST * scatter.variances[2]:
        return trials.place(plane)  # the sampled inliers are on a line, and fix no plane
    guess = _tightest(trials, inliers, scatter)
    surface = surface_near(guess, [plane, scatter.plane], trials.sample, trials.distance)
    if surface is not None and _runs_along(trials, surface, scatter, len(inliers)):
        return trials.place(surface)
    fitted, near_fitted = trials.place(scatter.plane)
    climbed, near_climbed = trials.place(_climb(trials, plane, scatter))
    # McNemar's test: a plane can gain a few stray points by leaning off the surface, and that is no better.
    gained = int(trials.xp.count_nonzero(near_climbed & ~near_fitted))
    lost = int(trials.xp.count_nonzero(near_fitted & ~near_climbed))
    is_better = gained - lost > SIGNIFICANT * math.sqrt(gained + lost)
    return (climbed, near_climbed) if is_better else (fitted, near_fitted)
