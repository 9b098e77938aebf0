"""Align one cloud with another, by iterating on closest points."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._repr import summarised
from ..._types import POINT_TO_POINT, SUM, Array, HostArray
from ..ragged._reduce import take_rows
from ..search._search import Batch, check_search, nearest
from ..search.index import Index
from ..voxels.voxelize import voxel_downsample
from ._constraints import fixes_the_pose, sample_pairs
from .filters import finite_within
from .normals import normals_of

METHODS = ("point", "plane", "gicp")  # in the order of their numbers
NEIGHBORS = 12  # of a normal
MAX_ITERATIONS = 64
SETTLED = 1e-3  # of max_distance: a step that moves the points by less is the last
# The weights' scale starts at max_distance, and then shrinks to so many times the typical gap, or the last
# step.
# Gaps between points are mostly their spacing, and so vary less than those between surfaces.
GAPS_IN_SCALE, STEPS_IN_SCALE = (3.0, 8.0, 8.0), 3.0
# The first steps take only so many of the source's points, until they are within so many times of settling.
ROUGH_POINTS, ROUGHLY = 3000, 5
FAR_OUTLIER = 100  # times as far from a cloud's middle as nearly all of its points


@summarised
@dataclass(frozen=True, eq=False)
class Registration:
    """The result of `register`.

    Attributes
    ----------
    matrix : (4, 4) float64
        The rigid motion from the source to the target, for `transform`.
    fitness : float
        The share of the source's points, after any thinning, that end within ``max_distance`` of the target.
    rmse : float
        The root mean square of those points' distances, or NaN if there are none.
    converged : bool
        Whether the steps settled, on a pose that the geometry fixes.
    problem : str
        If not, why: "no overlap", "not settled", or "underconstrained", as on a plane or in a corridor, or
        where the few things that would fix the pose do not fit.
    """

    matrix: Array
    fitness: float
    rmse: float
    converged: bool
    problem: str = ""


def _usable_box(backend: Backend, points: Array) -> list[float]:
    """Bounds that leave out only far outliers, whose leverage would outweigh all the other points'."""
    sample = to_host("points", points[:: len(points) // 1000 + 1]).astype(float)
    sample = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)]
    if len(sample) < 100:
        return [-np.inf] * 3 + [np.inf] * 3
    middle = np.median(sample, axis=0)
    reach = FAR_OUTLIER * np.percentile(abs(sample - middle).max(axis=1), 99, method="lower") or np.inf
    return [*(middle - reach), *(middle + reach)]


def _prepare(backend: Backend, name: str, points: Array, voxel_size: Any) -> Batch:
    xp, points = backend.xp, checks.points(backend, name, points)
    is_usable = finite_within(backend, points, _usable_box(backend, points[:, :3]))
    zeros = xp.flatnonzero(points[:, 0] == 0)
    zeros = zeros[(points[zeros, 1] == 0) & (points[zeros, 2] == 0)]
    if 1 < len(zeros) < len(points):  # rays that met nothing, which would pair with the other scan's
        is_usable[zeros] = False
    if not is_usable.all():
        points = take_rows(backend, points, xp.flatnonzero(is_usable))
    points = points[:, :3] if voxel_size is None else voxel_downsample(points[:, :3], voxel_size).points
    return Batch(backend.kernels, backend.kernels.contiguous(points), np.array([0, len(points)]))


def _check_init(init: Any) -> HostArray:
    matrix, given = np.eye(4), np.eye(4) if init is None else to_host("init", init)
    if given.shape not in ((4, 4), (3, 4)) or given.dtype.kind not in "iuf":
        raise ValueError(f"init must be a (4, 4) or (3, 4) matrix of numbers, not of shape {given.shape}")
    matrix[: len(given)] = given
    turn = matrix[:3, :3]
    is_rigid = (
        np.isfinite(matrix).all()
        and np.allclose(turn @ turn.T, np.eye(3), 0, 1e-2)
        and np.linalg.det(turn) > 0
    )
    if not is_rigid or matrix[3].tolist() != [0, 0, 0, 1]:
        raise ValueError("init must be a rotation, with a shift in its last column")
    left, _, right = np.linalg.svd(turn)  # a matrix from a text file is rounded
    matrix[:3, :3] = left @ right
    return matrix


def _motion(turn: HostArray, shift: HostArray, centre: HostArray) -> HostArray:
    """The matrix of a rotation vector about a centre, by Rodrigues' formula, and then a shift."""
    angle, cross, matrix = math.hypot(*turn), np.cross(np.eye(3), turn), np.eye(4)
    change = np.sinc(angle / math.pi) * cross + np.sinc(angle / (2 * math.pi)) ** 2 / 2 * cross @ cross
    matrix[:3, :3] += change
    matrix[:3, 3] = shift - change @ centre
    return matrix


class _Problem:
    """Two clouds, with what does not change from one step to the next."""

    def __init__(
        self, backend: Backend, source: Batch, target: Batch, max_distance: float, method: int
    ) -> None:
        self.backend, self.target, self.method = backend, target, method
        self.search = check_search(2, True, max_distance, target.points.dtype)
        self.points = source.points.astype(np.float64, copy=False)
        self.normals = None
        if method != POINT_TO_POINT:
            self.normals = normals_of(backend, source, NEIGHBORS).astype(np.float64, copy=False)

    def thinned(self, step: int) -> "_Problem":
        part = copy.copy(self)
        part.points = self.points[::step].copy()
        part.normals = None if self.normals is None else self.normals[::step].copy()
        return part

    def _moved(self, vectors: Array, matrix: HostArray) -> Array:
        return self.backend.kernels.transform(vectors, np.array([0, len(vectors)]), matrix[None, :3].copy())

    def pair(self, matrix: HostArray) -> tuple[tuple[Array, ...], Array]:
        """The pairs that `alignment_sums` takes, and the squared distances of those in reach."""
        backend, target, moved = self.backend, self.target, self._moved(self.points, matrix)
        queries = Batch(
            backend.kernels, moved.astype(target.points.dtype, copy=False), np.array([0, len(moved)])
        )
        rows, squares = (
            part.reshape(-1) for part in nearest(backend, target, queries, self.search, 1, "tree")
        )
        partners = take_rows(backend, target.points, rows, np.nan).astype(np.float64, copy=False)
        normals = partner_normals = moved  # which the point method never reads
        if self.normals is not None:
            normals = self._moved(self.normals, matrix * (1, 1, 1, 0))
            partner_normals = take_rows(backend, normals_of(backend, target, NEIGHBORS), rows).astype(
                np.float64
            )
        return (moved, partners, normals, partner_normals), squares[rows >= 0]

    def sums(self, pairs: tuple[Array, ...], centre: HostArray, scale: float) -> HostArray:
        kernels = self.backend.kernels
        runs = kernels.alignment_sums(pairs, centre, self.method, scale)
        return to_host(
            "sums", kernels.segment_reduce(runs, None, self.backend.xp.asarray([0, len(runs)]), SUM)
        )[0]


def _iterate(whole: _Problem, matrix: HostArray, max_distance: float) -> tuple[HostArray, str]:
    """Gauss-Newton steps, about the middle of the overlap. Directions that nothing holds are left alone."""
    problem = whole.thinned(step) if (step := len(whole.points) // ROUGH_POINTS) > 1 else whole
    pairs, squares = problem.pair(matrix)
    if problem is not whole and len(squares) < ROUGH_POINTS // 4:
        problem, (pairs, squares) = whole, whole.pair(matrix)
    points = sample_pairs(problem.backend, pairs, 2048)[0]
    if not len(points):
        return matrix, "underconstrained" if len(squares) else "no overlap"
    centre = points.mean(axis=0)
    radius = math.sqrt(((points - centre) ** 2).sum(axis=1).mean()) or 1.0
    reach = scale = min(max_distance, radius) or radius
    units, lower, visited = np.repeat([radius, 1], 3), np.tril_indices(6), [np.zeros(6)]
    for _ in range(MAX_ITERATIONS):
        sums, hessian = problem.sums(pairs, centre, scale), np.zeros((6, 6))
        if not (np.isfinite(sums).all() and sums[28] > 0):
            return matrix, "no overlap"
        hessian[lower] = hessian.T[lower] = sums[:21]
        move = -np.linalg.pinv(hessian / np.outer(units, units), 1e-9, hermitian=True) @ (sums[21:27] / units)
        matrix = _motion(move[:3] / radius, move[3:], centre) @ matrix
        centre, last_scale = centre + move[3:], scale
        gap, length = (sums[27] / sums[28]) ** 2, math.hypot(*move)
        scale = min(max(GAPS_IN_SCALE[whole.method] * gap, STEPS_IN_SCALE * length, SETTLED * reach), reach)
        here = visited[-1] + move  # the pairs may flip to and fro between two poses
        unrest = min(math.dist(here, there) for there in visited[-3:]) / (SETTLED * reach)
        visited.append(here)
        if scale > 0.7 * last_scale and unrest < (1 if problem is whole else ROUGHLY):
            if problem is whole:
                return matrix, ""
            problem, visited = whole, [here]
        pairs, _ = problem.pair(matrix)
    return matrix, "not settled"


@np.errstate(all="ignore")
def register(
    source: Array,
    target: Array | Index,
    max_distance: float,
    *,
    voxel_size: Any = None,
    init: Any = None,
    method: str = "gicp",
) -> Registration:
    """Find the rigid motion that lays ``source`` on ``target``, from a start that is already close.

    Pairs that fit much worse than most, such as those on moving cars, count for little. It works in float64
    about the middle of the overlap, so map coordinates lose nothing if the clouds are float64. Float32 has
    already rounded them, by up to 25 cm in UTM. Repeated rows of zeros are left out as missing points, and so
    are a few points that lie over a hundred times as far out as the rest.

    Unrelated clouds can converge too, so check ``fitness``. Give scans of a spinning sensor a ``voxel_size``:
    otherwise their rings draw the result towards no motion, most of all with few beams. About 0.25 m suits;
    with few beams and coarser voxels, a bare tunnel may not be seen to be underconstrained.

    Parameters
    ----------
    source : (N, 3 or more)
    target : (M, 3 or more), or an Index of one 3D cloud
        An Index keeps its tree and normals for later calls, and is not thinned.
    max_distance : float
        The farthest that a point's partner may be. It should exceed the start's error.
    voxel_size : float, optional
        Thin the clouds first. That is quicker, and evens out a scan's density.
    init : (4, 4) or (3, 4), optional
        The motion to start from.
    method : {"gicp", "plane", "point"}
        Plane to plane, point to plane, or point to point. The last needs no surfaces, but is the least
        accurate on them, and notices only that points on a line do not fix a pose.

    Returns
    -------
    Registration

    Examples
    --------
    >>> corners = np.array([[0, 0, 0], [4, 0, 0], [0, 5, 0], [0, 0, 6.0]])
    >>> found = register(corners, corners + (0.5, 0, 0), 1, method="point")
    >>> found.matrix[0].round(6) + 0, found.converged
    (array([1. , 0. , 0. , 0.5]), True)
    """
    max_distance, matrix = checks.distance("max_distance", max_distance), _check_init(init)
    number = METHODS.index(checks.choice("method", method, METHODS))
    with backend_for(
        source=source, target=target._points if isinstance(target, Index) else target
    ) as backend:
        moving = _prepare(backend, "source", source, voxel_size)
        fixed = (
            target._batch if isinstance(target, Index) else _prepare(backend, "target", target, voxel_size)
        )
        if fixed.points.shape[1] != 3 or len(fixed.splits) != 2:
            raise ValueError(f"target must be an Index of one cloud in three dimensions, not {target!r}")
        fitness, rmse, trouble = 0.0, math.nan, "no overlap"
        if len(moving.points) and len(fixed.points):
            problem = _Problem(backend, moving, fixed, max_distance, number)
            matrix, trouble = _iterate(problem, matrix, max_distance)
            pairs, squares = problem.pair(matrix)
            if len(squares):
                fitness, rmse = (
                    len(squares) / len(moving.points),
                    math.sqrt(to_host("", squares).mean(dtype=float)),
                )
                if not fixes_the_pose(backend, pairs, has_normals=number != POINT_TO_POINT):
                    trouble = "underconstrained"
        return Registration(backend.give(backend.xp.asarray(matrix)), fitness, rmse, not trouble, trouble)
