"""The box around a cloud's finite points."""

import numpy as np

from ..._types import Array, HostArray
from ..runtime.compiler import jit
from ..runtime.parallel import kernel
from ..runtime.vectors import load_xyz, select, splat, store

LANES = 8
EXTENT_BLOCK = 4096  # points whose extent one item of the kernel finds


@kernel
def _find_block_extents(start: int, stop: int, points: Array, extents: Array) -> None:
    infinity = splat(points.dtype.type(np.inf), LANES)
    for block in range(start, stop):
        low_x = low_y = low_z = infinity
        high_x = high_y = high_z = infinity * -1
        for row in range(block * EXTENT_BLOCK, min((block + 1) * EXTENT_BLOCK, len(points)), LANES):
            x, y, z = load_xyz(points, row)
            finite = x * 0 + y * 0 + z * 0 == 0
            low_x, high_x = select(finite & (x < low_x), x, low_x), select(finite & (x > high_x), x, high_x)
            low_y, high_y = select(finite & (y < low_y), y, low_y), select(finite & (y > high_y), y, high_y)
            low_z, high_z = select(finite & (z < low_z), z, low_z), select(finite & (z > high_z), z, high_z)
        for field, lanes in enumerate((low_x, low_y, low_z, high_x, high_y, high_z)):
            store(extents, (block * 6 + field) * LANES, lanes)


@jit
def _merge_extents(extents: Array, merged: Array) -> None:
    for axis in range(3):
        low, high = np.inf, -np.inf
        for block in extents:
            for lane in range(LANES):
                low, high = min(low, block[axis, lane]), max(high, block[3 + axis, lane])
        merged[0, axis], merged[1, axis] = low, high


def finite_extent(points: Array) -> HostArray:
    extents = np.empty((-(-len(points) // EXTENT_BLOCK), 6, LANES), points.dtype)
    _find_block_extents(len(extents), points, extents, cost=EXTENT_BLOCK / 2)
    merged = np.empty((2, 3), points.dtype)
    _merge_extents(extents, merged)
    return merged
