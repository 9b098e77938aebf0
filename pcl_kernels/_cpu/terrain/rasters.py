"""Between points and the cells of a raster."""

from typing import Any

import numpy as np

from ..._types import Array, Frame
from ..geometry.projection import LANES, wide_xyz
from ..runtime.compiler import helper
from ..runtime.lanes import gather, mask_bits
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import is_index, pointer_into, unsigned
from ..runtime.vectors import convert, floor, load, maximum, minimum, select, splat, store, store_some


@helper
def _in_cells(points: Array, first: int, frame: Frame) -> tuple[Any, Any, Any]:
    """Eight points' distances from the west and the south edge, and whether they are finite and within."""
    x, y, z = wide_xyz(points, first)
    east, north = (x - frame.west) / frame.cell, (y - frame.south) / frame.cell
    return (
        east,
        north,
        (east >= 0) & (east < frame.columns) & (north >= 0) & (north < frame.rows) & (z * 0 == 0),
    )


@helper
def _numbers(column: Any, from_south: Any, inside: Any, frame: Frame, outside: int) -> Any:
    return convert(
        select(inside, (from_south * -1 + (frame.rows - 1)) * frame.columns + column, outside), np.int32
    )


@kernel
def _raster_cells(start: int, stop: int, points: Array, frame: Frame, cells: Array) -> None:
    for first in range(start * LANES, stop * LANES, LANES):
        east, north, inside = _in_cells(points, first, frame)
        store_some(cells, first, len(cells) - first, _numbers(floor(east), floor(north), inside, frame, -1))


def raster_cells(points: Array, frame: Frame) -> Array:
    cells = np.empty(len(points), np.int32)
    _raster_cells(-(-len(points) // LANES), points, frame, cells, cost=LANES)
    return cells


@serial_kernel
def _keep_extremes(
    start: int, stop: int, values: Array, column: int, sign: Any, groups: Array, least: Array, rows: Array
) -> None:
    """Always writes, since no CPU could predict whether a row wins."""
    value, columns = pointer_into(values, column), values.shape[1]
    for row in range(start, stop):
        if is_index(groups[unsigned(row)], len(rows)):
            group, own = unsigned(groups[unsigned(row)]), value[row * columns] * sign
            rival, holder = least[group], rows[group]
            wins = (own < rival) | (own == rival) & (holder < 0)
            least[group], rows[group] = min(rival, own), holder + (row - holder) * wins


def scatter_extreme_rows(values: Array, column: int, groups: Array, count: int, finds_maximum: bool) -> Array:
    least, rows = np.full(count, np.inf, values.dtype), np.full(count, -1, np.int32)
    _keep_extremes(
        len(values),
        values,
        column,
        values.dtype.type(-1 if finds_maximum else 1),
        groups,
        least,
        rows,
        cost=3,
    )
    return rows


@serial_kernel
def _raise_cells(
    start: int, stop: int, values: Array, column: int, sign: Any, groups: Array, out: Array
) -> None:
    """``out`` starts as NaN, and has a spare first cell for the rows of no group."""
    value, columns = pointer_into(values, column), values.shape[1]
    for row in range(start, stop):
        group, own = groups[unsigned(row)] + 1, value[row * columns]
        rival, offer = load(out, group, 1), splat(own, 1)  # as vectors, so that the choice is no branch
        store(out, group, select(rival * sign >= offer * sign, rival, offer))


def scatter_extremes(values: Array, column: int, groups: Array, count: int, finds_maximum: bool) -> Array:
    out, sign = np.full(count + 1, np.nan, values.dtype), values.dtype.type(1 if finds_maximum else -1)
    _raise_cells(len(values), values, column, sign, groups, out, cost=2)
    return out[1:]


@helper
def _between_centres(position: Any, count: int) -> tuple[Any, Any]:
    """The first of the two cells to blend, and the second's share, which passes 0 and 1 at the edges."""
    zero = splat(0.0, LANES)
    first = maximum(minimum(floor(position - 0.5), zero + (count - 2)), zero)
    return first, position - 0.5 - first


@kernel
def _sample_raster(start: int, stop: int, values: Array, points: Array, frame: Frame, out: Array) -> None:
    step_east, step_north = min(frame.columns - 1, 1), min(frame.rows - 1, 1) * frame.columns
    for first in range(start * LANES, stop * LANES, LANES):
        east, north, inside = _in_cells(points, first, frame)
        (column, across), (row, up) = (
            _between_centres(east, frame.columns),
            _between_centres(north, frame.rows),
        )
        corner = _numbers(column, row, inside, frame, step_north)
        south_west, south_east = gather(values, corner), gather(values, corner + step_east)
        north_west, north_east = (
            gather(values, corner - step_north),
            gather(values, corner - step_north + step_east),
        )
        south, north_edge = (
            south_west + (south_east - south_west) * across,
            north_west + (north_east - north_west) * across,
        )
        blend = south + (north_edge - south) * up
        if mask_bits(inside & (blend != blend)):
            blend = select(
                blend == blend, blend, gather(values, _numbers(floor(east), floor(north), inside, frame, 0))
            )
        store_some(out, first, len(out) - first, convert(select(inside, blend, np.nan), out.dtype))


def sample_raster(values: Array, points: Array, frame: Frame) -> Array:
    out = np.empty(len(points), points.dtype)
    _sample_raster(-(-len(points) // LANES), values, points, frame, out, cost=4 * LANES)
    return out
