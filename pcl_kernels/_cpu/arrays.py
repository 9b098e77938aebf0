"""Whole-array passes that come before an operator's real work."""

import numpy as np

from .._types import Array, HostArray, Survey
from .compiler import jit
from .memory import copy_bytes, unsigned
from .parallel import kernel
from .simd import load_column, select, splat, store

LANES = 8
EXTENT_BLOCK = 4096  # points whose extent one item of the kernel finds


def free_memory() -> int:
    """The bytes that an output may take."""
    import psutil

    return int(psutil.virtual_memory().available)


@kernel
def _compact_rows(start: int, stop: int, source: Array, target: Array) -> None:
    size, stride = target.shape[1], source.strides[0]
    for row in range(start, stop):
        copy_bytes(target, row * size, source, row * stride, size)


def contiguous(array: Array) -> Array:
    """``array`` in aligned C order, copied only if it is not already."""
    flags = array.flags
    if flags.c_contiguous and flags.aligned:
        return array
    if array.ndim != 2 or array.strides[1] != array.itemsize:
        return array.copy()
    result = np.empty(array.shape, array.dtype)  # NumPy copies the short rows of scan[:, :3] slowly
    _compact_rows(len(array), array.view(np.uint8), result.view(np.uint8), cost=1 + result.strides[0] / 16)
    return result


@jit
def _survey(values: Array) -> tuple[int, int, bool]:
    lowest = highest = values[0]
    descents = 0
    for index in range(len(values) - 1):
        value = values[unsigned(index + 1)]
        lowest = min(lowest, value)
        highest = max(highest, value)
        descents += value < values[index]
    return lowest, highest, descents == 0


def survey(values: Array) -> Survey:
    """The range and order of a non-empty int32 or int64 vector."""
    return Survey(*_survey(values))


@kernel
def _find_block_extents(start: int, stop: int, points: Array, lows: Array, highs: Array) -> None:
    infinity = splat(points.dtype.type(np.inf), LANES)
    for block in range(start, stop):
        low_x = low_y = low_z = infinity
        high_x = high_y = high_z = infinity * -1
        for row in range(block * EXTENT_BLOCK, min((block + 1) * EXTENT_BLOCK, len(points)), LANES):
            x = load_column(points, row, 0, LANES)
            y = load_column(points, row, 1, LANES)
            z = load_column(points, row, 2, LANES)
            finite = x * 0 + y * 0 + z * 0 == 0
            low_x, high_x = select(finite & (x < low_x), x, low_x), select(finite & (x > high_x), x, high_x)
            low_y, high_y = select(finite & (y < low_y), y, low_y), select(finite & (y > high_y), y, high_y)
            low_z, high_z = select(finite & (z < low_z), z, low_z), select(finite & (z > high_z), z, high_z)
        for axis, (low, high) in enumerate(((low_x, high_x), (low_y, high_y), (low_z, high_z))):
            store(lows[axis], block * LANES, low)
            store(highs[axis], block * LANES, high)


def finite_extent(points: Array) -> HostArray:
    """The (2, 3) lowest and highest x, y and z of the finite points; inf and -inf if there are none."""
    blocks = -(-len(points) // EXTENT_BLOCK)
    lows, highs = np.empty((2, 3, blocks * LANES), points.dtype)
    _find_block_extents(blocks, points, lows, highs, cost=EXTENT_BLOCK / 2)
    return np.array([lows.min(axis=1, initial=np.inf), highs.max(axis=1, initial=-np.inf)])
