"""Pointcept's serialization."""

import numpy as np

from .. import _checks as checks
from .._dispatch import backend_for
from .._types import Array
from ..ops.voxels.curves import CURVES, codes_of

MAX_DEPTH = 16


def encode(grid_coord: Array, batch: Array | None = None, depth: int = 16, order: str = "z") -> Array:
    """Each cell's int64 code, with its ``batch`` number above the curve's ``3 * depth`` bits.

    ``order`` is "z", "z-trans", "hilbert" or "hilbert-trans". A coordinate that ``depth`` bits cannot hold is
    refused, where Pointcept wraps it around.

    Examples
    --------
    >>> encode([[1, 0, 0], [1, 0, 0]], [0, 1], depth=1, order="z-trans")
    array([ 2, 10])
    """
    checks.choice("order", order, CURVES)
    depth = checks.integer("depth", depth, maximum=MAX_DEPTH)
    with backend_for(grid_coord=grid_coord, batch=batch) as backend:
        codes = codes_of(backend, "grid_coord", grid_coord, order, depth)
        if batch is not None:
            batch = checks.integers(backend, "batch", batch)
            if batch.shape != codes.shape:
                raise ValueError(
                    f"batch must have shape {codes.shape}, a number for each cell, not {batch.shape}"
                )
            checks.in_range(backend, "batch", batch, 0, 2 ** (63 - 3 * depth) - 1)
            codes |= batch.astype(np.int64, copy=False) << 3 * depth
        return backend.give(codes)
