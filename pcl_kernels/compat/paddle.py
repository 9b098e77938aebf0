"""Paddle3D's voxelization operator."""

from typing import Any

from .. import _checks as checks
from .._dispatch import backend_for
from .._types import Array
from ..ops.voxels.voxelize import voxelize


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
    max_points = checks.integer("max_num_points_in_voxel", max_num_points_in_voxel)
    max_voxels = checks.integer("max_voxels", max_voxels)
    bounds = checks.numbers(
        "point_cloud_range", point_cloud_range, (6,), "six numbers (x0, y0, z0, x1, y1, z1)"
    )
    with backend_for(points=points) as backend:
        xp = backend.xp
        points = backend.take("points", points)
        found = voxelize(points, voxel_size, bounds, max_points=max_points, max_voxels=max_voxels)
        used, _, columns = found.points.shape
        checks.output_fits(
            backend, max_voxels * max_points * columns * found.points.itemsize, "lower max_voxels"
        )

        def padded(rows: Array) -> Array:
            result = xp.zeros((max_voxels, *rows.shape[1:]), rows.dtype)
            result[:used] = rows
            return backend.give(result)

        num_voxels = backend.give(xp.full(1, used, found.counts.dtype))
        return padded(found.points), padded(found.coords[:, ::-1]), padded(found.counts), num_voxels
