"""Group points into voxels."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._repr import summarised
from ..._types import MAX_ROWS, Array, HostArray, Numbering
from ..ragged._reduce import extreme_rows, reduce_rows, take_rows
from ._cells import GridTooLargeError, lower_corner, plan_grid, sizes_of
from .maps import Dropped, VoxelMap


@summarised
@dataclass(frozen=True, eq=False)
class Voxels:
    """The result of `voxelize`.

    Attributes
    ----------
    points : (V, max_points, F)
        Each voxel's earliest points, and then zeros.
    coords : (V, 3) int32
        Each voxel's cell, as x, y, z.
    counts : (V,) int32
        The points stored in each voxel.
    splits : (B + 1,) int64, on the host
        Each cloud's voxels.
    dropped : Dropped
    """

    points: Array
    coords: Array
    counts: Array
    splits: HostArray
    dropped: Dropped


@summarised
@dataclass(frozen=True, eq=False)
class Downsampled:
    """The result of `voxel_downsample`.

    Attributes
    ----------
    points : (V, F)
        One point per voxel.
    voxel_map : VoxelMap
        For reducing other fields alike. Its ``splits`` are those of ``points``.
    """

    points: Array
    voxel_map: VoxelMap


def number_voxels(
    backend: Backend,
    points: Array,
    voxel_size: Any,
    bounds: Any,
    splits: Array | None,
    max_points: int = MAX_ROWS,
    max_voxels: int = MAX_ROWS,
    outside: str = "drop",
) -> Numbering:
    clamps = checks.clamps(outside)
    splits = checks.splits("splits", splits, len(points))
    try:
        grid = plan_grid(backend, points, voxel_size, bounds, clamps)
    except GridTooLargeError:
        if bounds is not None or len(splits) <= 2:
            raise
        # The clouds are too far apart to share a grid, but each may fit one of its own.
        clouds = (points[start:stop] for start, stop in itertools.pairwise(splits.tolist()))
        parts = [
            number_voxels(backend, cloud, voxel_size, None, None, max_points, max_voxels) for cloud in clouds
        ]
        return _join(backend.xp, parts, splits)
    return backend.kernels.number_voxels(points, grid, splits, max_points, max_voxels)


def _join(xp: Any, parts: list[Numbering], splits: HostArray) -> Numbering:
    """The numbering of a batch, from those of its clouds."""
    voxel_splits = np.cumsum([0, *(len(part.counts) for part in parts)], dtype=np.int64)
    for part, first_row, first_voxel in zip(parts, splits.tolist(), voxel_splits.tolist(), strict=False):
        part.first_point[...] += first_row
        part.point_to_voxel[...] = xp.where(part.point_to_voxel < 0, -1, part.point_to_voxel + first_voxel)
    *arrays, _, dropped = zip(*parts, strict=True)
    joined = [None if field[0] is None else xp.concatenate(field) for field in arrays]
    return Numbering._make([*joined, voxel_splits, np.sum(dropped, axis=0).tolist()])


def as_map(backend: Backend, found: Numbering) -> VoxelMap:
    coords, point_to_voxel, first_point, counts = map(backend.give, found[:4])
    return VoxelMap(coords, point_to_voxel, first_point, counts, found.splits, Dropped(*found.dropped))


def voxelize(
    points: Array,
    voxel_size: Any,
    bounds: Any,
    *,
    max_points: int,
    max_voxels: int | None = None,
    outside: str = "drop",
    splits: Array | None = None,
) -> Voxels:
    """Gather each voxel's earliest points into a padded array: hard voxelization.

    A point's cell is ``floor((p - lower) / voxel_size)`` in the points' precision, and it is inside when
    ``0 <= cell < grid_shape(voxel_size, bounds)``. Voxels are numbered by first appearance.

    Parameters
    ----------
    points : (N, F)
        x, y, z, and any further columns, which are carried along.
    voxel_size : float or three floats
    bounds : (x0, y0, z0, x1, y1, z1) or None
        None keeps every finite point, with ``lower`` at the origin.
    max_points : int
        The points stored per voxel.
    max_voxels : int, optional
        The voxels kept per cloud. Those already found go on filling once it is reached.
    outside : {"drop", "clamp"}
        What becomes of a point outside the bounds. A clamped one joins the nearest cell, unchanged.
    splits : (B + 1,) integers, optional
        Each cloud's rows, for a batch.

    Returns
    -------
    Voxels

    Examples
    --------
    >>> points = [[2.5, 0.5, 0.5], [0.5, 0.5, 0.5], [2.25, 0.5, 0.5], [9.0, 0.5, 0.5]]
    >>> voxels = voxelize(points, 1.0, (0, 0, 0, 4, 4, 4), max_points=2)
    >>> voxels.coords.tolist(), voxels.counts.tolist(), voxels.dropped.out_of_bounds
    ([[2, 0, 0], [0, 0, 0]], [2, 1], 1)
    """
    caps = checks.integer("max_points", max_points), checks.cap("max_voxels", max_voxels)
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        found = number_voxels(backend, points, voxel_size, bounds, splits, *caps, outside)
        size = len(found.counts) * caps[0] * points.shape[1] * points.itemsize
        checks.output_fits(backend, size, "lower max_points, or use voxel_map and voxel_reduce")
        arrays = backend.kernels.fill_voxels(points, found, caps[0]), found.coords, found.counts
        padded, coords, counts = map(backend.give, arrays)
        return Voxels(padded, coords, counts, found.splits, Dropped(*found.dropped))


def voxel_map(
    points: Array,
    voxel_size: Any,
    bounds: Any = None,
    *,
    max_voxels: int | None = None,
    outside: str = "drop",
    splits: Array | None = None,
) -> VoxelMap:
    """Find the voxel of every point, with no cap on their number and no copy: dynamic voxelization.

    Cells and their order are those of `voxelize`.

    Parameters
    ----------
    points : (N, 3 or more)
    voxel_size : float or three floats
    bounds : (x0, y0, z0, x1, y1, z1), optional
        Without them every finite point has a voxel, and ``coords`` may be negative.
    max_voxels, outside, splits
        As in `voxelize`.

    Returns
    -------
    VoxelMap

    Examples
    --------
    >>> cells = voxel_map([[0.5, 0, 0], [-0.5, 0, 0], [0.75, 0, 0]], 1.0)
    >>> cells.coords.tolist(), cells.point_to_voxel.tolist()
    ([[0, 0, 0], [-1, 0, 0]], [0, 1, 0])
    """
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        caps = MAX_ROWS, checks.cap("max_voxels", max_voxels)
        return as_map(backend, number_voxels(backend, points, voxel_size, bounds, splits, *caps, outside))


def voxel_downsample(
    points: Array, voxel_size: Any, *, reduce: str = "mean", bounds: Any = None, splits: Array | None = None
) -> Downsampled:
    """Thin a cloud to one point per voxel.

    Parameters
    ----------
    points : (N, F)
        x, y, z, and any further columns, which are reduced alike.
    voxel_size : float or three floats
    reduce : {"mean", "first", "lowest", "highest", "nearest"}
        The mean of a voxel's points; or its first, that of least or greatest z, or that nearest its centre.
    bounds : (x0, y0, z0, x1, y1, z1), optional
        They place the grid, and points outside them are dropped. Without them a cell starts at the origin.
    splits : (B + 1,) integers, optional

    Returns
    -------
    Downsampled

    Examples
    --------
    >>> voxel_downsample([[0.25, 0, 0], [3, 0, 0], [0.75, 0, 0]], 1.0).points
    array([[0.5, 0. , 0. ],
           [3. , 0. , 0. ]])
    """
    checks.choice("reduce", reduce, ("mean", "first", "lowest", "highest", "nearest"))
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        found = number_voxels(backend, points, voxel_size, bounds, splits)
        if reduce == "first":
            thinned = take_rows(backend, points, found.first_point)
        elif reduce == "mean":
            thinned = reduce_rows(backend, points, *backend.kernels.list_members(found), reduce)
        else:
            by_centre = reduce == "nearest"
            scores = (
                _from_centres(backend, points, found, voxel_size, bounds)
                if by_centre
                else points[:, 2].copy()
            )
            extreme = "max" if reduce == "highest" else "min"
            thinned = take_rows(
                backend, points, extreme_rows(backend, scores, *backend.kernels.list_members(found), extreme)
            )
        return Downsampled(backend.give(thinned), as_map(backend, found))


@np.errstate(all="ignore")
def _from_centres(backend: Backend, points: Array, found: Numbering, voxel_size: Any, bounds: Any) -> Array:
    """Each point's squared distance from its voxel's centre, in float64."""
    total = 0
    for axis, (lower, size) in enumerate(zip(lower_corner(bounds), sizes_of(voxel_size), strict=True)):
        offsets = points[:, axis] - take_rows(
            backend, (found.coords[:, axis] + 0.5) * size + lower, found.point_to_voxel
        )
        total = total + offsets * offsets
    return total
