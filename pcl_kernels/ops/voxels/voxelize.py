"""Group points into voxels, and move values between the two."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._repr import summarised
from ..._types import MAX_ROWS, Array, HostArray, Numbering
from ..ragged._reduce import REDUCTIONS, majority, reduce_rows
from ._cells import GridTooLargeError, plan_grid


@dataclass(frozen=True)
class Dropped:
    """How many points were left out, by cause. With ``counts.sum()`` they add up to the input."""

    non_finite: int = 0
    out_of_bounds: int = 0
    over_max_voxels: int = 0
    over_max_points: int = 0
    withheld: int = 0  # by a LAS file's flag, which only a dataset reads

    def __add__(self, other: "Dropped") -> "Dropped":
        return Dropped(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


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
class VoxelMap:
    """The result of `voxel_map`.

    Attributes
    ----------
    coords : (V, 3) int32
        Each voxel's cell, as x, y, z.
    point_to_voxel : (N,) int32
        Each point's voxel, or -1.
    first_point : (V,) int32
        Each voxel's earliest point.
    counts : (V,) int32
        The points in each voxel.
    splits : (B + 1,) int64, on the host
        Each cloud's voxels.
    dropped : Dropped
    """

    coords: Array
    point_to_voxel: Array
    first_point: Array
    counts: Array
    splits: HostArray
    dropped: Dropped

    def to_points(self, values: Array, *, fill: Any) -> Array:
        """Give each point its voxel's row.

        Parameters
        ----------
        values : (V, ...)
        fill : number or row
            For the points that are in no voxel.

        Returns
        -------
        (N, ...)

        Examples
        --------
        >>> cells = voxel_map([[0, 0, 0], [5, 0, 0], [float("nan"), 0, 0], [0.5, 0, 0]], 1.0)
        >>> cells.to_points([10, 20], fill=-1)
        array([10, 20, -1, 10])
        """
        with backend_for(values=values, voxel_map=self.point_to_voxel) as backend:
            values = checks.rows(backend, "values", values, count=len(self.counts), per="voxel")
            fill_row = checks.fill("fill", fill, values, values.shape[1:])
            voxels = checks.map_field(backend, "point_to_voxel", self.point_to_voxel)
            checks.output_fits(backend, len(voxels) * fill_row.nbytes, "pass fewer channels at a time")
            return backend.give(backend.kernels.gather_rows(values, voxels, fill_row))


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
) -> Numbering:
    splits = checks.splits("splits", splits, len(points))
    try:
        grid = plan_grid(backend, points, voxel_size, bounds)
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


def take_rows(backend: Backend, values: Array, rows: Array) -> Array:
    return backend.kernels.gather_rows(values, rows, np.zeros(values.shape[1:], values.dtype))


def voxelize(
    points: Array,
    voxel_size: Any,
    bounds: Any,
    *,
    max_points: int,
    max_voxels: int | None = None,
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
        found = number_voxels(backend, points, voxel_size, bounds, splits, *caps)
        size = len(found.counts) * caps[0] * points.shape[1] * points.itemsize
        checks.output_fits(backend, size, "lower max_points, or use voxel_map and voxel_reduce")
        arrays = backend.kernels.fill_voxels(points, found, caps[0]), found.coords, found.counts
        padded, coords, counts = map(backend.give, arrays)
        return Voxels(padded, coords, counts, found.splits, Dropped(*found.dropped))


def voxel_map(points: Array, voxel_size: Any, bounds: Any = None, *, splits: Array | None = None) -> VoxelMap:
    """Find the voxel of every point, with no cap and no copy of the points: dynamic voxelization.

    Cells and their order are those of `voxelize`.

    Parameters
    ----------
    points : (N, 3 or more)
    voxel_size : float or three floats
    bounds : (x0, y0, z0, x1, y1, z1), optional
        Without them every finite point has a voxel, and ``coords`` may be negative.
    splits : (B + 1,) integers, optional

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
        return as_map(backend, number_voxels(backend, points, voxel_size, bounds, splits))


def voxel_reduce(values: Array, voxel_map: VoxelMap, reduce: str = "mean") -> Array:
    """Reduce the values of each voxel's points to one row.

    Parameters
    ----------
    values : (N, ...)
        One row per point.
    voxel_map : VoxelMap
    reduce : {"mean", "sum", "min", "max", "first", "mode"}
        ``mode`` is the majority label, the smallest on a tie. The first four are `segment_reduce`'s.

    Returns
    -------
    (V, ...)
        In the values' dtype, except that a mean of integers is float64 and a sum of booleans is int64.

    Examples
    --------
    >>> cells = voxel_map([[0.1, 0, 0], [5, 0, 0], [0.2, 0, 0], [0.3, 0, 0]], 1.0)
    >>> voxel_reduce([4, 7, 9, 9], cells, "mode")
    array([9, 7])
    """
    checks.choice("reduce", reduce, REDUCTIONS)
    if not isinstance(voxel_map, VoxelMap):
        raise TypeError(
            f"voxel_map must be a VoxelMap, as voxel_map() returns, not {type(voxel_map).__name__}"
        )
    with backend_for(values=values, voxel_map=voxel_map.point_to_voxel) as backend:
        voxels = checks.map_field(backend, "point_to_voxel", voxel_map.point_to_voxel)
        values = checks.rows(backend, "values", values, count=len(voxels), per="point")
        if reduce == "first":
            result = take_rows(
                backend, values, checks.map_field(backend, "first_point", voxel_map.first_point)
            )
        elif reduce == "mode":
            result = majority(backend, values, voxels, len(voxel_map.counts))
        else:
            order, row_splits = backend.kernels.group_rows(voxels, len(voxel_map.counts))
            result = reduce_rows(backend, values, order, row_splits, reduce)
        return backend.give(result)


def voxel_downsample(
    points: Array, voxel_size: Any, *, reduce: str = "mean", splits: Array | None = None
) -> Downsampled:
    """Thin a cloud to one point per voxel.

    Parameters
    ----------
    points : (N, F)
        x, y, z, and any further columns, which are reduced alike.
    voxel_size : float or three floats
    reduce : {"mean", "first"}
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
    checks.choice("reduce", reduce, ("mean", "first"))
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        found = number_voxels(backend, points, voxel_size, None, splits)
        if reduce == "first":
            thinned = take_rows(backend, points, found.first_point)
        else:
            members, row_splits = backend.kernels.list_members(found)
            thinned = reduce_rows(backend, points, members, row_splits, reduce)
        return Downsampled(backend.give(thinned), as_map(backend, found))
