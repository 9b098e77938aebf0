"""The records and constants that the operators and both backends share."""

from typing import Any, NamedTuple

import numpy.typing as npt

type Array = Any  # a NumPy or CuPy array; in public signatures, also a PyTorch tensor or a list
type HostArray = npt.NDArray[Any]

MAX_ROWS = 2**31 - 1  # indices are int32

# A segment is folded left to right in runs of this many rows, and then the runs' totals are. Fixing that
# order lets a GPU share out a long segment and still give the CPU's bits.
RUN_LENGTH = 256
SUM, MEAN, MIN, MAX = range(4)

# Both backends put a tree's points in one order, which an unsorted radius search exposes. The finite points
# of a cloud are sorted stably by the Morton code of their cell in the cube around them. A dense cell, with
# more than a leaf of points but not all that were sorted, is then sorted again in its own cube.
LEAF_SIZE = 32
CURVE_AXES = 16  # the first axes, which alone make up the code
MAX_AXIS_BITS = 21  # or fewer, so that a code and a place among the sorted points fit in 63 bits
CURVE_STEP_BITS = 9  # of a code that one look-up rewrites: three levels, whose table fits the cache
MAX_NORM = 0  # stands for the norm inf

# The rows of a table of boxes, which is float64 with a column for each box. A reach is half the width of the
# box's outline along x or y, rounded up. A missing box is NaN throughout.
BOX_X, BOX_Y, BOX_Z, HALF_LENGTH, HALF_WIDTH, HALF_HEIGHT, BOX_COS, BOX_SIN, REACH_X, REACH_Y = range(10)
ROUNDED_UP = 1 + 1e-12  # of a reach, so that no rounding takes a point of the box beyond it
NEARLY_ZERO = 3e-16  # above the sine or cosine that float64's right angles leave, up to a full turn
FIRST_BOX, COUNT_BOXES, LIST_BOXES = range(3)  # what to find out about the boxes that hold a point

FREE_CELL, OCCUPIED_CELL = 1, 2

ARCTANGENT_TERMS = 11  # of Taylor's series, which reach float64's precision up to pi / 16
JACOBI_SWEEPS = 4  # enough to diagonalise a symmetric 3 x 3 matrix to float64's precision
NORMAL_BITS = 42  # a component of a normal that is below 2 ** -this is rounding error, and becomes 0

# A surface's samples are planes of an array: a weight, a place in cells from the cell's centre, along the row
# and down the column, and a height. They start at row 1 and column 1, and have blank cells all round.
SAMPLE_WEIGHT, SAMPLE_ACROSS, SAMPLE_DOWN, SAMPLE_HEIGHT = range(4)
SAMPLE_MARGIN = 10  # blank columns, so that a vector may run past the last
# A sample at a cell's centre weighs so many times the coarser level's height there, and its slope.
HEIGHT_YIELD, SLOPE_YIELD = 50, 20

# A scan's polar grid. Half of the rings lie within MIDDLE_RADIUS metres, and they widen to the horizon.
# Each cell is cut again, both ways, into the columns in which things stand.
RINGS, SECTORS, MIDDLE_RADIUS, CELL_CUTS = 64, 128, 30, 4
CUT_BITS = 4  # the lowest of a column's number, below its cell's

POINT_TO_POINT, POINT_TO_PLANE, PLANE_TO_PLANE = range(3)
ALIGNMENT_RUN = 32  # pairs whose terms are summed in order
# An alignment's sums: the Hessian's lower triangle, the gradient, the weighted roots of the gaps, which give
# a typical gap that outliers hardly move, and the weights.
ALIGNMENT_SUMS = 21 + 6 + 2
FLATNESS = 1000  # of a point's covariance in GICP: its variance along the surface over that across it


class Grid(NamedTuple):
    """How a point finds its cell, and how a cell is packed into a 63-bit key."""

    # (6, 3), in the points' precision: lower corner, voxel size, first cell, end cell, and the lowest and the
    # highest cell that a finite point's is clamped to.
    frame: HostArray
    layout: HostArray  # (3, 3) int64: the first cell, and the shift and width of each axis's field
    key_bits: int


class Frame(NamedTuple):
    """Where a raster's square cells lie. Row 0 is the northmost."""

    west: float
    south: float
    cell: float
    rows: int
    columns: int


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


class Search(NamedTuple):
    """How neighbours are measured. Distances of norm 2 are squared here, and all fit the points' dtype."""

    norm: int  # 1, 2 or MAX_NORM
    take_root: bool = False  # of the distances that are returned
    limit: float = float("inf")  # a point any farther is no neighbour
    floor: float = 0.0  # nearer points count as this far, so that the lowest rows among them win

    def is_euclidean_3d(self, dimensions: int) -> bool:
        """Whether this is the usual search, with no floor, which has kernels of its own."""
        return self.norm == 2 and dimensions == 3 and self.floor == 0


class Spread(NamedTuple):
    """How a site gives rise to others: ``site // divisor * factor + shift``, for each shift of its class.

    A site's class is its remainders by the moduli, as the digits of one number, with the first axis highest.
    """

    axes: HostArray  # (5, D) int64: modulus, divisor, factor, and the lowest and highest coordinate to keep
    classes: HostArray  # (C,) int64, ascending: those that have shifts
    shift_splits: HostArray  # (C + 1,) int64
    shifts: HostArray  # (K, D) int64
    offset_numbers: HostArray  # (K,) int64: the offset that each shift comes from
    most_shifts: int  # of one class


class Lists(NamedTuple):
    """The pairs of a kernel map, grouped by their row on one side. The vectors may run on past the last."""

    partners: Array  # int32 rows of the other side
    row_splits: Array
    pairs: Array  # int32: a number for each pair, which is the same from both sides
