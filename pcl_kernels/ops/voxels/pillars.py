"""The decorated points that PointPillars' encoder takes."""

from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import backend_for
from ..._types import Array
from ._cells import lower_corner, sizes_of


def pillar_features(points: Array, coords: Array, counts: Array, voxel_size: Any, bounds: Any) -> Array:
    """Give each point of a padded voxel its offsets from the voxel's mean and from the cell's centre.

    Parameters
    ----------
    points : (V, max_points, F)
    coords : (V, 3) integers
    counts : (V,) integers
        All three as `voxelize` gives them, for one cloud or a batch. The padding is not read.
    voxel_size, bounds
        What the voxels were made with.

    Returns
    -------
    (V, max_points, F + 6)
        A point's own columns, then xyz minus the mean, then xyz minus the centre. The padding is zeros.

    Examples
    --------
    >>> pillar_features([[[0.25, 0, 0], [0.75, 0, 0]]], [[0, 0, 0]], [2], 1.0, None)[0, 0].tolist()
    [0.25, 0.0, 0.0, -0.25, 0.0, 0.0, -0.25, -0.5, -0.5]
    """
    frame = np.array((lower_corner(bounds), sizes_of(voxel_size)), np.float64)
    with backend_for(points=points, coords=coords, counts=counts) as backend:
        padded = checks.rows(backend, "points", points)
        if padded.ndim != 3 or padded.shape[2] < 3:
            raise ValueError(f"points must have shape (V, max_points, 3 or more), not {padded.shape}")
        padded = checks.floats(backend, "points", padded, padded.shape, None)
        coords, counts = (
            checks.sites(backend, "coords", coords, 3),
            checks.integers(backend, "counts", counts),
        )
        if (len(coords), *counts.shape) != (len(padded),) * 2:
            raise ValueError(
                f"coords and counts must have a row for each of {len(padded)} voxels, not shapes "
                f"{coords.shape} and {counts.shape}"
            )
        checks.in_range(backend, "counts", counts, 0, padded.shape[1])
        checks.output_fits(backend, 3 * padded.nbytes, "pass fewer voxels at a time")
        return backend.give(
            backend.kernels.pillar_features(padded, coords, counts.astype(np.int32, copy=False), frame)
        )
