"""Sort each cloud's finite points along a Morton curve, in the order that ``_types`` lays down."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ..._types import CURVE_AXES, LEAF_SIZE, MAX_AXIS_BITS, Array, HostArray
from ..ragged.buckets import SORT_COST, chunk_bounds, deal_keys, most_for_one_thread, sort_range
from ..runtime.compiler import helper
from ..runtime.lanes import largest, low_bits, smallest
from ..runtime.numpy_api import SORT_INT64
from ..runtime.parallel import kernel
from ..runtime.pointers import fetch_add, move_bytes, part_of, pointer_into, row_of
from ..runtime.vectors import convert, lane_numbers, load, maximum, minimum, splat, store

LANES = 8
BLOCK = 256  # rows
SPREAD_STEPS = (16, 8, 4, 2, 1)  # a cell's bits are moved apart in groups of these sizes
TOP_LEVEL = 2**15 - 128  # each round of sorting takes the 64 split levels below the last round's
MEASURE, ENCODE, SORT = 1, 2, 4  # the steps of a round
_NO_ROWS = np.empty(0, np.int32)


class Curve(NamedTuple):
    """The finite points in order, cloud after cloud. Arrays are padded, so that a vector may overrun them."""

    coordinates: Array  # (D, N + LEAF_SIZE)
    rows: Array  # the row of the point at each position
    # How large the cells are that part each point from the one before it; 0 if they share the smallest.
    split_levels: Array
    splits: HostArray
    missing: Array  # the other rows


class Work(NamedTuple):
    """What the rounds of sorting work on. A segment is a cloud, or in later rounds a dense cell."""

    points: Array
    coordinates: Array
    rows: Array
    split_levels: Array
    earlier_rows: Array  # as they were before this round
    dense_cells: Array  # (2, most + 1): their firsts and ends, and in [0, -1] their number
    spreading: HostArray
    sorter: int


@helper
def is_finite(values: Array, first: int, end: int) -> bool:
    """Whether a range of a contiguous array's elements all are."""
    finite, pointer = True, pointer_into(values, 0)
    for index in range(first, end):
        finite &= pointer[index] - pointer[index] == 0
    return finite


@helper
def _arrange(points: Array, rows: Array, first: int, end: int, coordinates: Array) -> None:
    """Copy the points of some positions, a few at a time, so that they stay cached from axis to axis."""
    source, order, dimensions = pointer_into(points, 0), pointer_into(rows, 0), points.shape[1]
    for block in range(first, end, BLOCK):
        for axis in range(dimensions):
            target = row_of(coordinates, axis)
            for position in range(block, min(block + BLOCK, end)):
                target[position] = source[order[position] * dimensions + axis]


@kernel
def _lay_out(
    start: int, stop: int, points: Array, rows: Array, coordinates: Array, faults: Array, given: bool
) -> None:
    """Fill the coordinates from the rows. Unless those are ``given``, take all, and note any fault."""
    dimensions, order = points.shape[1], pointer_into(rows, 0)
    for first in range(start, stop, BLOCK):
        end = min(first + BLOCK, stop)
        if not given:
            if not is_finite(points, first * dimensions, end * dimensions):
                faults[0] = True
                return
            for row in range(first, end):
                order[row] = row
        _arrange(points, rows, first, end, coordinates)


@kernel
def _mark_finite(start: int, stop: int, points: Array, finite: Array) -> None:
    for row in range(start, stop):
        finite[row] = is_finite(points, row * points.shape[1], (row + 1) * points.shape[1])


def _list_finite(work: Work, splits: HostArray) -> tuple[HostArray, Array]:
    """Lay out the finite points. Returns their splits, and the other rows."""
    points, rows, faults, missing = work.points, work.rows, np.zeros(1, np.bool_), _NO_ROWS
    count, dimensions = points.shape
    _lay_out(count, points, rows, work.coordinates, faults, False, cost=dimensions)
    if faults.item():
        finite = np.empty(count, np.bool_)
        _mark_finite(count, points, finite, cost=dimensions)
        kept, missing = np.flatnonzero(finite), np.flatnonzero(~finite).astype(np.int32)
        count, splits = len(kept), kept.searchsorted(splits)
        rows[:count] = kept
        _lay_out(count, points, rows, work.coordinates, faults, True, cost=dimensions)
    work.coordinates[:, count : count + LEAF_SIZE] = 0
    return splits, missing


@functools.cache
def _spreading(axes: int) -> HostArray:
    """The shifts and masks that move bit ``b`` of a cell to ``b * axes``, in the steps of SPREAD_STEPS."""
    bits = range(min(MAX_AXIS_BITS, 63 // axes))
    shifts = [size * (axes - 1) if size < len(bits) else 0 for size in SPREAD_STEPS]
    masks = [sum(1 << bit // size * size * axes + bit % size for bit in bits) for size in SPREAD_STEPS]
    return np.array([shifts, masks], np.int64)


@helper
def _bit_length(number: int) -> int:
    return 64 - leading_zeros(number)


@helper
def _half_range(coordinates: Array, first: int, end: int) -> tuple[float, float]:
    """Half the lowest and highest of some values: halves, so that their difference cannot overflow."""
    low = high = load(coordinates, end - LEAF_SIZE, LEAF_SIZE)
    for position in range(first, end - LEAF_SIZE, LEAF_SIZE):
        values = load(coordinates, position, LEAF_SIZE)
        low, high = minimum(low, values), maximum(high, values)
    return smallest(low) * 0.5, largest(high) * 0.5


@helper
def _spread(cells: Any, spreading: HostArray) -> Any:
    for step in range(len(SPREAD_STEPS)):
        cells = (cells | cells << spreading[0, step]) & spreading[1, step]
    return cells


@helper
def _encode(work: Work, first: int, end: int, segment: Any, extent: Any, codes: Array, keys: Array) -> None:
    """Give some points of a segment their keys: each one's Morton code, and then its place in the segment."""
    coordinates, axes, side = work.coordinates, min(len(work.coordinates), CURVE_AXES), 0.0
    for axis in range(axes):
        side = max(side, extent[axes + axis] - extent[axis])
    place_bits = _bit_length(segment[1] - segment[0] - 1)
    count = 1 << min((63 - place_bits) // axes, MAX_AXIS_BITS)
    scale, last_cell = min(count / side, 1e300), splat(count - 1.0, LANES)
    for block in range(first, end, BLOCK):
        size = min(BLOCK, end - block)
        for at in range(0, size, LANES):
            store(codes, at, convert(lane_numbers(LANES), np.int64) + (block - segment[0] + at))
        for axis in range(axes):
            low, shift, source = extent[axis], place_bits + axes - 1 - axis, row_of(coordinates, axis)
            for at in range(0, size, LANES):
                values = convert(load(source, block + at, LANES), np.float64)
                cells = convert(convert(minimum((values * 0.5 - low) * scale, last_cell), np.int32), np.int64)
                store(codes, at, load(codes, at, LANES) | _spread(cells, work.spreading) << shift)
        move_bytes(keys, block, codes, 0, 8 * size)
    move_bytes(work.earlier_rows, first, work.rows, first, 4 * (end - first))


@helper
def _reorder(work: Work, first: int, size: int, segment: Any, first_level: int, all_keys: Array) -> None:
    """Put some rows in the order of their sorted keys, and list the dense cells among them."""
    keys, order = part_of(all_keys, first, size), part_of(work.rows, first, size)
    levels, whole = part_of(work.split_levels, first, size), segment[1] - segment[0]
    earlier, place_bits = part_of(work.earlier_rows, segment[0], whole), _bit_length(whole - 1)
    for index in range(1, size):
        change = (keys[index] ^ keys[index - 1]) >> place_bits
        levels[index] = (first_level + _bit_length(change)) * (change != 0)
    for index in range(size):
        order[index] = earlier[keys[index] & low_bits(place_bits)]
    end, cells = 0, work.dense_cells
    for middle in range(LEAF_SIZE // 2, size, LEAF_SIZE // 2):  # a dense cell spans one of these steps
        if middle >= end and (keys[middle] ^ keys[middle - LEAF_SIZE // 2]) >> place_bits == 0:
            begin, end = middle, middle + 1
            while begin and levels[begin] == 0:
                begin -= 1
            while end < size and levels[end] == 0:
                end += 1
            if LEAF_SIZE < end - begin < whole:  # sorting the whole segment again would change nothing
                cell = fetch_add(pointer_into(cells, cells.shape[1] - 1), 1)
                cells[0, cell], cells[1, cell] = first + begin, first + end


@kernel
def _run_steps(
    start: int,
    stop: int,
    steps: int,
    pieces: tuple[Array, Array],
    shared: tuple[int, int],
    first_level: int,
    extents: Array,
    keys: Array,
    work: Work,
) -> None:
    """The pieces are whole segments, or else parts of the one that is ``shared``."""
    codes: Array = np.empty(BLOCK, np.int64)
    axes, stride = extents.shape[1] // 2, work.coordinates.shape[1]
    for piece in range(start, stop):
        first, end, extent = pieces[0][piece], pieces[1][piece], row_of(extents, piece)
        segment = shared if shared[1] else (first, end)
        if segment[1] - segment[0] <= LEAF_SIZE:
            continue
        for axis in range(axes if steps & MEASURE else 0):
            extent[axis], extent[axes + axis] = _half_range(
                work.coordinates, axis * stride + first, axis * stride + end
            )
        if steps & ENCODE:
            _encode(work, first, end, segment, extent, codes, keys)
        if steps & SORT:
            sort_range(work.sorter, keys, first, end)
            _reorder(work, first, end - first, segment, first_level, keys)
            _arrange(work.points, work.rows, first, end, work.coordinates)


def _sort_together(work: Work, segment: tuple[int, int], first_level: int, keys: Array) -> None:
    """Sort a long segment with all the threads, a step at a time."""
    (first, end), axes = segment, min(len(work.coordinates), CURVE_AXES)

    def run(steps: int, bounds: HostArray, keys: Array, cost: float) -> None:
        count, pieces = len(bounds) - 1, (bounds[:-1], bounds[1:])
        arguments = steps, pieces, segment, first_level, extents, keys, work
        _run_steps(count, *arguments, cost=cost * (end - first) / count)

    cuts = chunk_bounds(first, end)
    extents = np.empty((len(cuts) - 1, 2 * axes))
    run(MEASURE, cuts, keys, axes / 8)
    extents[:, :axes], extents[:, axes:] = extents[:, :axes].min(axis=0), extents[:, axes:].max(axis=0)
    run(ENCODE, cuts, keys, axes)
    place_bits, dealt = (end - first - 1).bit_length(), np.empty(end, np.int64)
    bounds = deal_keys(keys, first, end, place_bits, dealt)
    extents = np.empty((len(bounds) - 1, 0))
    run(SORT, bounds, dealt, SORT_COST + len(work.coordinates))
    borders = bounds[(first < bounds) & (bounds < end)]
    work.split_levels[borders] = (
        first_level + np.frexp((dealt[borders] ^ dealt[borders - 1]) >> place_bits)[1]
    )


def _sort_segments(work: Work, firsts: Array, ends: Array, total: int, first_level: int) -> None:
    """One round, on segments that have ``total`` points."""
    keys, dimensions = np.empty(len(work.points), np.int64), len(work.coordinates)
    if total > (most := most_for_one_thread(total)):
        is_long = ends - firsts > most
        for first, end in zip(firsts[is_long].tolist(), ends[is_long].tolist(), strict=True):
            _sort_together(work, (first, end), first_level, keys)
            total -= end - first
        firsts, ends = firsts[~is_long], ends[~is_long]
    if total > LEAF_SIZE:
        extents = np.empty((len(firsts), 2 * min(dimensions, CURVE_AXES)))
        arguments = MEASURE | ENCODE | SORT, (firsts, ends), (0, 0), first_level, extents, keys, work
        _run_steps(len(firsts), *arguments, cost=(SORT_COST + 2 * dimensions) * total / len(firsts))


def sort_along_curve(points: Array, splits: HostArray) -> Curve:
    """The batch's points in curve order."""
    count, dimensions = points.shape
    coordinates = np.empty((dimensions, count + LEAF_SIZE), points.dtype)
    rows, split_levels = np.empty(count + LEAF_SIZE, np.int32), np.empty(count + LEAF_SIZE, np.int16)
    cells = np.zeros((2, count // LEAF_SIZE + 1), np.int64)
    spreading = _spreading(min(dimensions, CURVE_AXES))
    work = Work(
        points, coordinates, rows, split_levels, np.empty(count, np.int32), cells, spreading, SORT_INT64
    )
    splits, missing = _list_finite(work, splits)

    first_level = TOP_LEVEL
    _sort_segments(work, splits[:-1], splits[1:], count - len(missing), first_level)
    while found := cells.item(0, -1):
        (firsts, ends), cells[0, -1], first_level = cells[:, :found].copy(), 0, max(first_level - 64, 0)
        _sort_segments(work, firsts, ends, int((ends - firsts).sum()), first_level)
    return Curve(coordinates, rows, split_levels, splits, missing)
