"""Whole-array passes that come before an operator's real work."""

import contextlib
from pathlib import Path

import numpy as np

from .._types import Array, HostArray, Survey
from .compiler import jit
from .memory import copy_bytes, unsigned
from .parallel import kernel
from .simd import load_xyz, select, splat, store

LANES = 8
EXTENT_BLOCK = 4096  # points whose extent one item of the kernel finds
# For cgroups 2 and 1: a container's limit, and the entry of memory.stat for what it cannot reclaim.
CGROUP_FILES = (
    ("/sys/fs/cgroup/memory.max", "anon"),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "total_rss"),
)


def free_memory() -> int:
    """The bytes that an output may take: what the machine has free, within a container's limit."""
    import psutil

    free = int(psutil.virtual_memory().available)
    for limit, usage in CGROUP_FILES:
        with contextlib.suppress(OSError, ValueError):  # no such group, or a limit of "max"
            counts = dict(
                line.split() for line in Path(limit).with_name("memory.stat").read_text().splitlines()
            )
            free = min(free, int(Path(limit).read_text()) - int(counts[usage]))
    return free


class _Writable:
    """Hands NumPy an array's memory, without its read-only flag."""

    def __init__(self, array: Array) -> None:
        self.base = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


@kernel
def _compact_rows(start: int, stop: int, source: Array, target: Array) -> None:
    size, stride = target.shape[1], source.strides[0]
    for row in range(start, stop):
        copy_bytes(target, row * size, source, row * stride, size)


def contiguous(array: Array) -> Array:
    """``array`` in aligned C order, copied only if it is not already."""
    flags = array.flags
    if not flags.writeable and array.dtype.kind in "biuf":
        # No kernel writes to an input, but Numba would compile each again for a read-only one.
        array = np.asarray(_Writable(array))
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
    descends = False
    for index in range(len(values) - 1):
        value = values[unsigned(index + 1)]
        lowest = min(lowest, value)
        highest = max(highest, value)
        descends |= value < values[index]
    return lowest, highest, not descends


def survey(values: Array) -> Survey:
    """The range and order of a non-empty int32 or int64 vector."""
    return Survey(*_survey(values))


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
    """The (2, 3) lowest and highest x, y and z of the finite points; inf and -inf if there are none."""
    extents = np.empty((-(-len(points) // EXTENT_BLOCK), 6, LANES), points.dtype)
    _find_block_extents(len(extents), points, extents, cost=EXTENT_BLOCK / 2)
    merged = np.empty((2, 3), points.dtype)
    _merge_extents(extents, merged)
    return merged
