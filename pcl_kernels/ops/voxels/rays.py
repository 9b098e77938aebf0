"""Occupancy labels: which cells a sensor saw through, saw something in, or did not see."""

import math
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._types import Array, HostArray
from ..ragged._reduce import take_rows
from ..ragged._sorting import clouds_of
from ._cells import corners_of, count_cells, sizes_of


def cast_rays(
    points: Array, origins: Array, voxel_size: Any, bounds: Any, *, splits: Array | None = None
) -> Array:
    """Trace the ray from the sensor to each point through a grid.

    A cell is occupied if it holds a point, and otherwise free if a ray crosses it. A ray that starts or ends
    outside the bounds still frees the cells that it crosses.

    Parameters
    ----------
    points : (N, 3 or more)
    origins : (3,) or (N, 3); or with ``splits``, (B, 3)
        The sensor's position: one for all, one for each point, or one for each cloud. From any device.
        If there are as many clouds as points, they are taken for the points'. One that is not finite frees no
        cell.
    voxel_size, bounds
        As in `voxelize`, whose cells these are.
    splits : (B + 1,) integers, optional

    Returns
    -------
    (X, Y, Z) uint8, or (B, X, Y, Z) with ``splits``
        0 for unseen, 1 for free and 2 for occupied.

    Examples
    --------
    >>> cast_rays([[3.5, 0.5, 0.5]], (1.5, 0.5, 0.5), 1.0, (0, 0, 0, 5, 1, 1)).ravel()
    array([0, 1, 1, 2, 0], dtype=uint8)
    """
    sizes, box = sizes_of(voxel_size), corners_of(bounds)
    shape = count_cells(sizes, box)
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        clouds = checks.splits("splits", splits, len(points))
        origins = _check_origins(backend, origins, points, clouds)
        checks.output_fits(backend, max(len(clouds) - 1, 1) * math.prod(shape), "use a coarser grid")
        frame = np.array((box[:3], sizes), points.dtype)
        volumes = backend.kernels.cast_rays(points, origins, clouds, frame, shape)
        return backend.give(volumes.reshape(shape) if splits is None else volumes)


def _check_origins(backend: Backend, origins: Array, points: Array, splits: HostArray) -> Array:
    """In the points' dtype: one row, or a row for each point."""
    owner = backend if backend.holds("origins", origins) else backend_for()
    given = checks.rows(owner, "origins", origins if owner is backend else to_host("origins", origins))
    given = given.reshape(-1, 3) if given.shape in ((3,), (0,)) else given
    if given.shape not in ((1, 3), (len(points), 3), (len(splits) - 1, 3)):
        raise ValueError(
            f"origins must be one position, one for each point, {(len(points), 3)}, or one for each cloud, "
            f"not of shape {given.shape}"
        )
    origins = backend.xp.asarray(checks.floats(owner, "origins", given, given.shape, points.dtype))
    return (
        origins
        if len(origins) in (1, len(points))
        else take_rows(backend, origins, clouds_of(backend, splits))
    )
