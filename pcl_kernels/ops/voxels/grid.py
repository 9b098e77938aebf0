"""The geometry of voxel grids: presets, shapes, and moves between cells and positions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import backend_for
from ..._types import Array
from ._cells import corners_of, count_cells, lower_corner, sizes_of

#: The grids of well-known detectors, as keyword arguments: ``voxelize(scan, **PRESETS["kitti"])``.
PRESETS: Mapping[str, Mapping[str, Any]] = {
    name: {"voxel_size": voxel_size, "bounds": bounds, "max_points": max_points}
    for name, voxel_size, bounds, max_points in (
        ("kitti", (0.05, 0.05, 0.1), (0.0, -40.0, -3.0, 70.4, 40.0, 1.0), 5),
        ("kitti-pillars", (0.16, 0.16, 4.0), (0.0, -39.68, -3.0, 69.12, 39.68, 1.0), 32),
        ("nuscenes", (0.1, 0.1, 0.2), (-51.2, -51.2, -5.0, 51.2, 51.2, 3.0), 10),
        ("waymo", (0.1, 0.1, 0.15), (-75.2, -75.2, -2.0, 75.2, 75.2, 4.0), 5),
        ("argoverse2", (0.1, 0.1, 0.2), (-200.0, -200.0, -20.0, 200.0, 200.0, 20.0), 5),
    )
}


def grid_shape(voxel_size: Any, bounds: Any) -> tuple[int, int, int]:
    """The number of cells along x, y and z.

    ``upper - lower`` is taken in float64, divided by the voxel size in float32, and rounded with halves
    going up, so the last cell may end a little before or after ``upper``.

    Parameters
    ----------
    voxel_size : float or three floats
    bounds : (x0, y0, z0, x1, y1, z1)

    Examples
    --------
    >>> grid_shape((0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1))
    (1408, 1600, 40)
    """
    return count_cells(sizes_of(voxel_size), corners_of(bounds))


def voxel_centers(coords: Array, voxel_size: Any, bounds: Any) -> Array:
    """The centre of each cell.

    Parameters
    ----------
    coords : (V, 3) integers
    voxel_size : float or three floats
    bounds : (x0, y0, z0, x1, y1, z1) or None
        What the cells were made with.

    Returns
    -------
    (V, 3) float64

    Examples
    --------
    >>> voxel_centers([[0, 1, 2]], 0.5, (10, 0, 0, 20, 5, 5))
    array([[10.25,  0.75,  1.25]])
    """
    with backend_for(coords=coords) as backend:
        coords = checks.cells(backend, "coords", coords)
        lower, sizes = backend.xp.asarray(np.array((lower_corner(bounds), sizes_of(voxel_size)), np.float64))
        return backend.give((coords + 0.5) * sizes + lower)


def grid_positions(points: Array, voxel_size: Any, bounds: Any) -> Array:
    """Points in voxel units, where the centre of a cell is at its integer ``coords``.

    This is ``(p - lower) / voxel_size - 0.5``, the inverse of `voxel_centers`.

    Parameters
    ----------
    points : (N, 3 or more)
    voxel_size : float or three floats
    bounds : (x0, y0, z0, x1, y1, z1) or None

    Returns
    -------
    (N, 3), in the points' precision

    Examples
    --------
    >>> grid_positions([[10.25, 0.75, 1.5]], 0.5, (10, 0, 0, 20, 5, 5))
    array([[0. , 1. , 2.5]])
    """
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        lower, sizes = backend.xp.asarray(
            np.array((lower_corner(bounds), sizes_of(voxel_size)), points.dtype)
        )
        with np.errstate(over="ignore"):
            return backend.give((points[:, :3] - lower) / sizes - 0.5)
