"""Where rasters lie: around some points, within bounds, or in blocks over a cloud too wide for one."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend
from ..._types import MAX_ROWS, Array, Frame, HostArray
from ..geometry.filters import finite_within
from ..ragged._reduce import take_rows

FARTHEST_CELL = 2**40  # from the origin. Float64 still tells places within it apart
# A pyramid's cells start at multiples of this, wherever a cloud is cut, so that its parts agree.
ALIGNMENT = 32
BLOCK_CELLS, SMALL_BLOCK_CELLS = 2**20, 2**17  # the most in a block, and in one with few points
CELLS_PER_POINT, FREE_CELLS = 500, 2**26  # that all the blocks may have


def check_cell(cell: Any) -> float:
    (size,) = checks.numbers("cell", cell, (1,), "one number")
    if not 1e-30 <= size <= 1e30:
        raise ValueError(f"cell must be a positive size, not {cell!r}")
    return float(size)


def _cell_range(low: float, high: float, cell: float) -> tuple[float, int]:
    """The edge and the number of the cells that hold both ends, whatever the rounding."""
    first = math.floor(low / cell)
    first -= first * cell > low
    return first * cell, math.floor((high - first * cell) / cell) + 1


def frame_around(extent: HostArray, cell: float) -> Frame:
    """The cells, at multiples of their size, that hold a `finite_extent`."""
    (west, south, _), (east, north, _) = extent.tolist()
    if west > east:
        return Frame(0.0, 0.0, cell, 0, 0)
    if (farthest := max(-west, -south, east, north)) > FARTHEST_CELL * cell:
        raise ValueError(f"points reach {farthest:.3g}, which is too far for a cell of {cell:g}")
    (west, columns), (south, rows) = (_cell_range(*ends, cell) for ends in ((west, east), (south, north)))
    return Frame(west, south, cell, rows, columns)


def frame_for(backend: Backend, points: Array, cell: Any, bounds: Any, cell_bytes: int) -> Frame:
    """The arguments ``cell`` and ``bounds``, for a job that takes so much memory."""
    cell = check_cell(cell)
    if bounds is None:
        frame = frame_around(backend.kernels.finite_extent(points), cell)
    else:
        west, south, east, north = map(
            float, checks.numbers("bounds", bounds, (4,), "west, south, east and north")
        )
        if not (west < east and south < north and max(-west, -south, east, north) <= FARTHEST_CELL * cell):
            raise ValueError(
                f"bounds must be west, south, east and north, for a cell of {cell:g}, not {bounds!r}"
            )
        rows, columns = (max(math.ceil(side / cell - 1e-6), 1) for side in (north - south, east - west))
        frame = Frame(west, south, cell, rows, columns)
    remedy = "raise cell, or pass bounds that leave out far points"
    if frame.rows * frame.columns > MAX_ROWS:
        raise ValueError(f"the raster would have {frame.rows:,} by {frame.columns:,} cells: {remedy}")
    checks.output_fits(backend, frame.rows * frame.columns * cell_bytes, remedy)
    return frame


def bounds_of(frame: Frame) -> tuple[float, float, float, float]:
    west, south, cell, rows, columns = frame
    return west, south, west + columns * cell, south + rows * cell


def aligned(frame: Frame, margin: int = 0) -> tuple[Frame, tuple[slice, slice]]:
    """A frame that is grown until its north-west corner suits a pyramid, and where the first lies in it."""
    west, south, cell, rows, columns = frame
    left = margin + (round(west / cell) - margin) % ALIGNMENT
    top = margin + -(round(south / cell) + rows + margin) % ALIGNMENT
    grown = Frame(
        west - left * cell, south - margin * cell, cell, top + rows + margin, left + columns + margin
    )
    return grown, (slice(top, top + rows), slice(left, left + columns))


def _plan_blocks(
    backend: Backend, points: Array, cell: float, halo: int
) -> Iterator[tuple[Frame, HostArray, Array]]:
    """Halve the cloud until its parts are small or well filled. Gives their frames, boxes and rows."""
    xp, reach = backend.xp, np.array([halo * cell, halo * cell, 0])
    waiting = [(np.array([[-np.inf] * 3, [np.inf] * 3]), None, points)]
    while waiting:
        box, rows, part = waiting.pop()
        extent = backend.kernels.finite_extent(part).astype(float)
        frame = frame_around(extent, cell)
        cells = frame.rows * frame.columns
        if cells <= min(max(SMALL_BLOCK_CELLS, 16 * len(part)), BLOCK_CELLS) or max(frame[3:]) <= 4 * halo:
            if cells:
                yield frame, box, rows
            continue
        axis, lower, upper = int(frame.rows > frame.columns), box.copy(), box.copy()
        lower[1, axis] = upper[0, axis] = part.dtype.type(extent[:, axis].mean())
        for half in (lower, upper):
            kept = xp.flatnonzero(finite_within(backend, part, [*(half[0] - reach), *(half[1] + reach)]))
            if len(kept) == len(part):
                raise ValueError(
                    f"points are too far from the origin for {part.dtype}, with a cell of {cell:g}"
                )
            waiting.append((half, kept if rows is None else rows[kept], take_rows(backend, part, kept)))


def blocks(
    backend: Backend, points: Array, cell: float, halo: int
) -> Iterator[tuple[Frame, Array, Array, Array]]:
    """Frames of bounded size over a cloud, with no cells spent on the way to far points.

    With each come its points, their rows or None for all, and which are its own and not within the ``halo``.
    """
    planned, cells = [], 0
    for frame, box, rows in _plan_blocks(backend, points, cell, halo):
        planned.append((frame, box, rows))
        cells += max(frame.rows * frame.columns, SMALL_BLOCK_CELLS // 8)
        if cells > FREE_CELLS + CELLS_PER_POINT * len(points):
            raise ValueError(
                f"points are too sparse for a cell of {cell:g}: are they in metres? If so, raise cell"
            )
    for frame, box, rows in planned:
        part = points if rows is None else take_rows(backend, points, rows)
        own = None if rows is None else finite_within(backend, part, box.ravel())
        yield aligned(frame, 1)[0], part, rows, own
