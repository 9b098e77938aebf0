"""The records and constants that the operators and both backends share."""

from typing import Any, NamedTuple, TypeAlias

import numpy.typing as npt

Array: TypeAlias = Any  # a NumPy or CuPy array; in public signatures, also a PyTorch tensor or a list
HostArray: TypeAlias = npt.NDArray[Any]

MAX_ROWS = 2**31 - 1  # indices are int32

# A segment is folded left to right in runs of this many rows, and then the runs' totals are. Fixing that
# order lets a GPU share out a long segment and still give the CPU's bits.
RUN_LENGTH = 256
SUM, MEAN, MIN, MAX = range(4)


class Grid(NamedTuple):
    """How a point finds its cell, and how a cell is packed into a 63-bit key."""

    frame: HostArray  # (4, 3), in the points' precision: lower corner, voxel size, first cell, end cell
    layout: HostArray  # (3, 3) int64: the first cell, and the shift and width of each axis's field
    key_bits: int


class Numbering(NamedTuple):
    """The voxels of a batch, numbered by first appearance."""

    coords: Array  # (V, 3) int32
    point_to_voxel: Array  # (N,) int32, or -1
    first_point: Array  # (V,) int32
    counts: Array  # (V,) int32, at most max_points
    ranks: Array | None  # (N,) int32: each point's place in its voxel, if the backend learns it on the way
    splits: HostArray  # (B + 1,) int64
    dropped: list[int]  # non-finite, out of bounds, over max_voxels, over max_points


class Survey(NamedTuple):
    """What the checks need to know about a non-empty array of integers."""

    lowest: int
    highest: int
    ascending: bool
