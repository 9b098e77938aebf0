"""Paddle3D's voxelization operator."""

import re
from typing import Any

from .._types import Array
from ..ops.ragged import pad
from ..ops.voxels import voxelize

_NAMES = {"bounds": "point_cloud_range", "max_points": "max_num_points_in_voxel", "width": "max_voxels"}


def hard_voxelize(
    points: Array, voxel_size: Any, point_cloud_range: Any, max_num_points_in_voxel: int, max_voxels: int
) -> tuple[Array, Array, Array, Array]:
    """`pcl_kernels.voxelize`, with Paddle's fixed shapes and z, y, x order.

    Parameters
    ----------
    points : (N, F)
    voxel_size : three floats, as x, y, z
    point_cloud_range : (x0, y0, z0, x1, y1, z1)
    max_num_points_in_voxel, max_voxels : int

    Returns
    -------
    voxels : (max_voxels, max_num_points_in_voxel, F)
    coords : (max_voxels, 3) int32, as z, y, x
    num_points_per_voxel : (max_voxels,) int32
    num_voxels : (1,) int32
        The rows in use. The rest hold zeros.

    Examples
    --------
    >>> _, coords, counts, found = hard_voxelize([[2.5, 1.5, 0.5]], (1, 1, 1), (0, 0, 0, 4, 4, 4), 5, 2)
    >>> coords.tolist(), counts.tolist(), found.tolist()
    ([[0, 1, 2], [0, 0, 0]], [1, 0], [1])
    """
    try:
        if max_voxels is None:
            raise TypeError("max_voxels must be an integer, not None")
        found = voxelize(
            points, voxel_size, point_cloud_range, max_points=max_num_points_in_voxel, max_voxels=max_voxels
        )
        used = len(found.counts)
        voxels, coords, counts = (
            pad(rows, [0, used], width=max_voxels, fill=0).values[0]
            for rows in (found.points, found.coords[:, [2, 1, 0]], found.counts)
        )
    except (TypeError, ValueError) as error:
        raise type(error)(re.sub(r"\w+", lambda word: _NAMES.get(word[0], word[0]), str(error))) from None
    num_voxels = pad(found.counts[:0], [0, 0], width=1, fill=used).values[0]  # on the points' device
    return voxels, coords, counts, num_voxels
