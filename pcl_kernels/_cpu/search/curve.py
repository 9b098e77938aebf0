"""Sort each cloud's finite points along a Morton curve, in the order that ``_types`` lays down."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ..._types import CURVE_AXES, LEAF_SIZE, MAX_AXIS_BITS, Array, HostArray
from ..runtime.compiler import helper, jit
from ..runtime.lanes import largest, low_bits, smallest
from ..runtime.parallel import kernel
from ..runtime.pointers import move_bytes, part_of, pointer_into, row_of
from ..runtime.vectors import convert, lane_numbers, load, maximum, minimum, splat, store

LANES = 8
BLOCK = 256  # rows
SPREAD_STEPS = (16, 8, 4, 2, 1)  # a cell's bits are moved apart in groups of these sizes
TOP_LEVEL = 2**30  # each round of sorting takes the 64 split levels below the last round's


class Curve(NamedTuple):
    """The finite points in order, cloud after cloud. Arrays are padded, so that a vector may overrun them."""

    coordinates: Array  # (D, N + LEAF_SIZE)
    rows: Array  # the row of the point at each position
    # How large the cells are that part each point from the one before it; 0 if they share the smallest.
    split_levels: Array
    splits: HostArray
    missing: Array  # the other rows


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
def _rearrange(start: int, stop: int, first: int, points: Array, rows: Array, coordinates: Array) -> None:
    _arrange(points, rows, first + start, first + stop, coordinates)


@jit
def _list_rows(
    points: Array, splits: HostArray, rows: Array, finite_splits: HostArray, coordinates: Array
) -> None:
    """The finite rows go to the front of ``rows``, with their coordinates, and the others to its back."""
    dimensions, order = points.shape[1], pointer_into(rows, 0)
    finite_splits[0] = count = 0
    for cloud in range(len(splits) - 1):
        for first in range(splits[cloud], splits[cloud + 1], BLOCK):
            end, earlier = min(first + BLOCK, splits[cloud + 1]), count
            if is_finite(points, first * dimensions, end * dimensions):
                for row in range(first, end):
                    order[count + row - first] = row
                count += end - first
            else:
                for row in range(first, end):
                    finite = is_finite(points, row * dimensions, (row + 1) * dimensions)
                    order[count if finite else len(rows) - 1 - (row - count)] = row
                    count += finite
            _arrange(points, rows, earlier, count, coordinates)
        finite_splits[cloud + 1] = count
    for axis in range(dimensions):
        store(coordinates, axis * coordinates.shape[1] + count, splat(coordinates.dtype.type(0), LEAF_SIZE))


@functools.cache
def _spreading(axes: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shifts and masks that move bit ``b`` of a cell to ``b * axes``, in the steps of SPREAD_STEPS."""
    bits = range(min(MAX_AXIS_BITS, 63 // axes))
    shifts = [size * (axes - 1) if size < len(bits) else 0 for size in SPREAD_STEPS]
    masks = [sum(1 << bit // size * size * axes + bit % size for bit in bits) for size in SPREAD_STEPS]
    return tuple(shifts), tuple(masks)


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
def _spread(cells: Any, shifts: Any, masks: Any) -> Any:
    for step in range(len(SPREAD_STEPS)):
        cells = (cells | cells << shifts[step]) & masks[step]
    return cells


@kernel
def _encode(start: int, stop: int, segments: Array, coordinates: Array, spreading: Any, keys: Array) -> None:
    """Give each point of each segment a key: its Morton code, and then its place in the segment."""
    axes, stride = min(len(coordinates), CURVE_AXES), coordinates.shape[1]
    corner: Array = np.empty(axes, np.float64)
    codes: Array = np.empty(BLOCK, np.int64)
    for segment in range(start, stop):
        first, end, side = segments[segment, 0], segments[segment, 1], 0.0
        for axis in range(axes):
            corner[axis], high = _half_range(coordinates, axis * stride + first, axis * stride + end)
            side = max(side, high - corner[axis])
        place_bits = _bit_length(end - first - 1)
        count = 1 << min((63 - place_bits) // axes, MAX_AXIS_BITS)
        scale, last_cell = min(count / side, 1e300), splat(count - 1.0, LANES)
        for block in range(first, end, BLOCK):
            size = min(BLOCK, end - block)
            for at in range(0, size, LANES):
                store(codes, at, convert(lane_numbers(LANES), np.int64) + (block - first + at))
            for axis in range(axes):
                low, shift = corner[axis], place_bits + axes - 1 - axis
                for at in range(0, size, LANES):
                    values = convert(load(coordinates, axis * stride + block + at, LANES), np.float64)
                    cells = convert(
                        convert(minimum((values * 0.5 - low) * scale, last_cell), np.int32), np.int64
                    )
                    store(codes, at, load(codes, at, LANES) | _spread(cells, *spreading) << shift)
            move_bytes(keys, block, codes, 0, 8 * size)


@jit
def _reorder(
    segments: Array, all_keys: Array, first_level: int, rows: Array, split_levels: Array, dense_cells: Array
) -> int:
    """Put the rows in the order of their sorted keys. Lists the dense cells, and returns their number."""
    count = 0
    for segment in range(len(segments)):
        first, size = segments[segment, 0], segments[segment, 1] - segments[segment, 0]
        keys = part_of(all_keys, first, size)
        order = part_of(rows, first, size)
        levels = part_of(split_levels, first, size)
        place_bits = _bit_length(size - 1)
        for index in range(size - 1, 0, -1):
            change = (keys[index] ^ keys[index - 1]) >> place_bits
            levels[index] = (first_level + _bit_length(change)) * (change != 0)
        index = 0
        while index + LEAF_SIZE < size:
            end = index + 1
            if (keys[index] ^ keys[index + LEAF_SIZE]) >> place_bits == 0:
                while end < size and levels[end] == 0:
                    end += 1
                dense_cells[count, 0], dense_cells[count, 1] = first + index, first + end
                count += end - index < size  # sorting the whole segment again would change nothing
            index = end
        for index in range(size):
            keys[index] = order[keys[index] & low_bits(place_bits)]
        for index in range(size):
            order[index] = keys[index]
    return count


def sort_along_curve(points: Array, splits: HostArray) -> Curve:
    """The batch's points in curve order."""
    padded, dimensions = len(points) + LEAF_SIZE, points.shape[1]
    coordinates, rows = np.empty((dimensions, padded), points.dtype), np.empty(padded, np.int32)
    finite_splits, split_levels = np.empty(len(splits), np.int64), np.empty(padded, np.int32)
    _list_rows(points, splits, rows, finite_splits, coordinates)

    bounds, first_level = finite_splits.tolist(), TOP_LEVEL
    unsorted = [pair for pair in itertools.pairwise(bounds) if pair[1] - pair[0] > LEAF_SIZE]
    while unsorted:
        segments, first, end = np.array(unsorted), unsorted[0][0], unsorted[-1][1]
        keys, dense_cells = np.empty(end, np.int64), np.empty((end // LEAF_SIZE, 2), np.int64)
        spreading = _spreading(min(dimensions, CURVE_AXES))
        _encode(len(segments), segments, coordinates, spreading, keys, cost=2 * (end - first) / len(segments))
        for start, stop in unsorted:
            keys[start:stop].sort()
        unsorted = dense_cells[
            : _reorder(segments, keys, first_level, rows, split_levels, dense_cells)
        ].tolist()
        _rearrange(end - first, first, points, rows, coordinates, cost=dimensions)
        first_level -= 64
    return Curve(coordinates, rows, split_levels, finite_splits, rows[bounds[-1] + LEAF_SIZE :])
