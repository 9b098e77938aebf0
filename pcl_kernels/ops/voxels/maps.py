"""Which voxel each point is in, and moving values between the two."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._repr import summarised
from ..._types import MAX_ROWS, Array, HostArray
from ..ragged._groups import Groups, reduce_groups, reduce_groups_backward
from ..ragged._reduce import take_rows
from ..ragged.rows import Members
from ..search._search import row_splits_of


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
class VoxelMap:
    """The result of `voxel_map` or `unique_sites`.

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
        >>> from pcl_kernels import voxel_map
        >>> cells = voxel_map([[0, 0, 0], [5, 0, 0], [float("nan"), 0, 0], [0.5, 0, 0]], 1.0)
        >>> cells.to_points([10, 20], fill=-1)
        array([10, 20, -1, 10])
        """
        with backend_for(values=values, voxel_map=self.point_to_voxel) as backend:
            values = checks.rows(backend, "values", values, count=len(self.counts), per="voxel")
            fill_row = checks.fill("fill", fill, values, values.shape[1:])
            voxels = checks.map_field(backend, "point_to_voxel", self.point_to_voxel)
            checks.output_fits(backend, len(voxels) * fill_row.nbytes, "pass fewer channels at a time")
            return backend.give(backend.kernels.gather_rows(values, voxels, fill_row), like="values")

    def members(self, max_points: int | None = None) -> Members:
        """Each voxel's points, or only its earliest ``max_points``.

        Examples
        --------
        >>> from pcl_kernels import voxel_map
        >>> voxel_map([[0, 0, 0], [5, 0, 0], [0.5, 0, 0]], 1.0).members()
        Members(rows=[0, 2, 1], row_splits=[0, 2, 3])
        """
        cap = checks.cap("max_points", max_points)
        with backend_for(voxel_map=self.point_to_voxel) as backend:
            groups = voxel_groups(backend, self)
            rows, starts = backend.kernels.group_rows(groups.of_row, groups.count)
            if cap == MAX_ROWS:
                return Members(backend.give(rows[: int(starts[-1])]), backend.give(starts))
            row_splits = row_splits_of(backend, backend.xp.minimum(starts[1:] - starts[:-1], cap))
            kept = backend.kernels.take_segments(rows, starts[:-1], row_splits, int(row_splits[-1]))
            return Members(backend.give(kept), backend.give(row_splits))

    def pick(self, n: Array) -> Array:
        """Each voxel's point number ``n``, modulo its count.

        Random numbers draw a point from each voxel. ``pick(0)``, ``pick(1)`` and so on, up to the greatest
        count, take every point at least once.

        Parameters
        ----------
        n : int, or (V,) integers from any device

        Returns
        -------
        (V,) int32 rows

        Examples
        --------
        >>> from pcl_kernels import voxel_map
        >>> voxel_map([[0, 0, 0], [5, 0, 0], [0.5, 0, 0]], 1.0).pick(1)
        array([2, 1], dtype=int32)
        """
        with backend_for(voxel_map=self.point_to_voxel) as backend:
            xp, groups = backend.xp, voxel_groups(backend, self)
            if not backend.holds("n", n) or not getattr(n, "ndim", 0):
                n = xp.asarray(checks.integers(backend_for(), "n", np.atleast_1d(to_host("n", n))))
            n = checks.integers(backend, "n", n)
            if n.shape not in ((1,), (groups.count,)):
                raise ValueError(f"n must be an integer or have shape ({groups.count},), not {n.shape}")
            order, row_splits = groups.members
            places = row_splits[:-1] + n % xp.maximum(groups.sizes, 1)
            return backend.give(take_rows(backend, order, places.astype(np.int32)))


def voxel_groups(backend: Backend, voxel_map: VoxelMap) -> Groups:
    voxels = checks.map_field(backend, "point_to_voxel", voxel_map.point_to_voxel)
    first_points = checks.map_field(backend, "first_point", voxel_map.first_point)
    return Groups(backend, voxels, len(voxel_map.counts), first_points)


def _backend_for(voxel_map: VoxelMap, **arrays: Array) -> Backend:
    if not isinstance(voxel_map, VoxelMap):
        raise TypeError(
            f"voxel_map must be a VoxelMap, as voxel_map() returns, not {type(voxel_map).__name__}"
        )
    return backend_for(**arrays, voxel_map=voxel_map.point_to_voxel)


def voxel_reduce(values: Array, voxel_map: VoxelMap, reduce: str = "mean", *, ignore: Any = None) -> Array:
    """Reduce the values of each voxel's points to one row.

    Parameters
    ----------
    values : (N, ...)
        One row per point.
    voxel_map : VoxelMap
    reduce : {"mean", "sum", "min", "max", "first", "mode", "argmin", "argmax"}
    ignore : number, optional
        Both as in `scatter_reduce`.

    Returns
    -------
    (V, ...)

    Examples
    --------
    >>> from pcl_kernels import voxel_map
    >>> cells = voxel_map([[0.1, 0, 0], [5, 0, 0], [0.2, 0, 0], [0.3, 0, 0]], 1.0)
    >>> voxel_reduce([4, 7, 9, 9], cells, "mode")
    array([9, 7])
    """
    with _backend_for(voxel_map, values=values) as backend:
        groups = voxel_groups(backend, voxel_map)
        values = checks.rows(backend, "values", values, count=len(groups.of_row), per="point")
        return backend.give(reduce_groups(values, groups, reduce, ignore), like="values")


def voxel_reduce_backward(grad: Array, values: Array, voxel_map: VoxelMap, reduce: str = "mean") -> Array:
    """The gradient of ``sum(grad * voxel_reduce(values, voxel_map, reduce))`` by the values.

    See `scatter_reduce_backward`.

    Examples
    --------
    >>> from pcl_kernels import voxel_map
    >>> cells = voxel_map([[0, 0, 0], [5, 0, 0], [0.5, 0, 0]], 1.0)
    >>> voxel_reduce_backward([6.0, 1.0], [4.0, 7.0, 9.0], cells)
    array([3., 1., 3.])
    """
    with _backend_for(voxel_map, grad=grad, values=values) as backend:
        groups = voxel_groups(backend, voxel_map)
        values = checks.features(backend, "values", values, len(groups.of_row))
        return backend.give(reduce_groups_backward(grad, values, groups, reduce), like="values")
