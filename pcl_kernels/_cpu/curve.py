"""Sort each cloud's finite points along a Morton curve, in the order that ``_types`` lays down."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from .._types import CURVE_AXES, LEAF_SIZE, MAX_AXIS_BITS, Array, HostArray
from .compiler import helper, jit
from .lanes import largest, smallest
from .memory import prefetch, unsigned
from .parallel import kernel
from .simd import convert, lane_numbers, load, maximum, minimum, splat, store

LANES = 8
LOOK_AHEAD = 24  # rows between asking for a point and copying it
SPREAD_STEPS = (16, 8, 4, 2, 1)  # a cell's bits are moved apart in groups of these sizes
FIRST_HEIGHT = 2**30  # each round of sorting takes the 64 heights below the last round's


class Curve(NamedTuple):
    """The finite points in order, cloud after cloud. Arrays have room for a vector to overrun them."""

    coordinates: Array  # (D, n + LEAF_SIZE)
    rows: Array  # the row of the point at each position
    heights: Array  # of the border before each position: the higher, the larger the cells that it parts
    splits: HostArray
    missing: Array  # the other rows


@jit
def _list_rows(points: Array, splits: HostArray, rows: Array, finite_splits: HostArray) -> None:
    """The finite rows go to the front of ``rows``, and the others to its back."""
    dimensions, values = points.shape[1], points.reshape(-1)
    finite_splits[0] = finite = 0
    for cloud in range(len(splits) - 1):
        first, end = splits[cloud], splits[cloud + 1]
        all_finite = True
        for index in range(unsigned(first * dimensions), unsigned(end * dimensions)):
            all_finite &= np.isfinite(values[index])
        for row in range(first, end):
            keep = True
            for axis in range(0 if all_finite else dimensions):
                keep &= np.isfinite(values[unsigned(row * dimensions + axis)])
            rows[unsigned(finite if keep else len(rows) - 1 - (row - finite))] = row
            finite += keep
        finite_splits[cloud + 1] = finite


@kernel
def _arrange(start: int, stop: int, first: int, points: Array, rows: Array, coordinates: Array) -> None:
    dimensions = points.shape[1]
    for position in range(unsigned(first + start), unsigned(first + stop)):
        prefetch(points, rows[position + unsigned(LOOK_AHEAD)] * dimensions)
        row = unsigned(rows[position])
        if dimensions == 3:
            for axis in range(3):
                coordinates[axis, position] = points[row, axis]
        else:
            for axis in range(dimensions):
                coordinates[axis, position] = points[row, axis]


@functools.cache
def _spreading(axes: int) -> Array:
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


@kernel
def _encode(
    start: int, stop: int, segments: Array, coordinates: Array, spreading: Array, keys: Array
) -> None:
    """Give each point of each segment a key: its Morton code, and then its place in the segment."""
    axes, stride = min(len(coordinates), CURVE_AXES), coordinates.shape[1]
    corner: Array = np.empty(axes, np.float64)
    for segment in range(start, stop):
        first, end = segments[segment, 0], segments[segment, 1]
        side = 0.0
        for axis in range(axes):
            corner[axis], high = _half_range(coordinates, axis * stride + first, axis * stride + end)
            side = max(side, high - corner[axis])
        place_bits = _bit_length(end - first - 1)
        cells = 1 << min((63 - place_bits) // axes, MAX_AXIS_BITS)
        scale, last_cell = min(cells / side, 1e300), splat(cells - 1.0, LANES)
        for position in range(first, end, LANES):
            at = min(position, end - LANES)
            code = splat(0, LANES)
            for axis in range(axes):
                values = convert(load(coordinates, axis * stride + at, LANES), np.float64)
                cell = convert(
                    convert(minimum((values * 0.5 - corner[axis]) * scale, last_cell), np.int32), code
                )
                for step in range(len(SPREAD_STEPS)):
                    cell = (cell | cell << spreading[0, step]) & spreading[1, step]
                code = code << 1 | cell
            store(keys, at, code << place_bits | convert(lane_numbers(LANES), code) + (at - first))


@jit
def _reorder(segments: Array, keys: Array, height: int, rows: Array, heights: Array) -> Array:
    """Put the rows in the order of their sorted keys, and return the crowds."""
    crowds = np.empty((len(keys) // LEAF_SIZE, 2), np.int64)
    count = 0
    for segment in range(len(segments)):
        first, end = segments[segment, 0], segments[segment, 1]
        place_bits = _bit_length(end - first - 1)
        earlier = rows[first:end].copy()
        rows[first] = earlier[keys[first] & (1 << place_bits) - 1]
        run = first
        for position in range(first + 1, end):
            key = keys[unsigned(position)]
            rows[unsigned(position)] = earlier[unsigned(key & (1 << place_bits) - 1)]
            change = (key ^ keys[unsigned(position - 1)]) >> place_bits
            heights[unsigned(position)] = (height + _bit_length(change)) * (change != 0)
            run = position if change else run
            if position - run >= LEAF_SIZE:
                count += position - run == LEAF_SIZE
                crowds[count - 1, 0], crowds[count - 1, 1] = run, position + 1
        count -= run == first  # sorting the whole segment again would change nothing
    return crowds[:count]


def sort_along_curve(points: Array, splits: HostArray) -> Curve:
    """The batch's points in curve order."""
    rows, finite_splits = np.empty(len(points) + LEAF_SIZE, np.int32), np.empty(len(splits), np.int64)
    _list_rows(points, splits, rows, finite_splits)
    count, dimensions = finite_splits.item(-1), points.shape[1]
    coordinates = np.empty((dimensions, count + LEAF_SIZE), points.dtype)
    coordinates[:, count:] = 0
    _arrange(count, 0, points, rows, coordinates, cost=dimensions)

    keys, heights = np.empty(count, np.int64), np.empty(count, np.int32)
    bounds = finite_splits.tolist()
    unsorted = [pair for pair in itertools.pairwise(bounds) if pair[1] - pair[0] > LEAF_SIZE]
    height = FIRST_HEIGHT
    while unsorted:
        segments, first, end = np.array(unsorted), unsorted[0][0], unsorted[-1][1]
        spreading = _spreading(min(dimensions, CURVE_AXES))
        _encode(len(segments), segments, coordinates, spreading, keys, cost=2 * (end - first) / len(segments))
        for start, stop in unsorted:
            keys[start:stop].sort()
        unsorted = _reorder(segments, keys, height, rows, heights).tolist()
        _arrange(end - first, first, points, rows, coordinates, cost=dimensions)
        height -= 64
    return Curve(coordinates, rows, heights, finite_splits, rows[count + LEAF_SIZE :])
