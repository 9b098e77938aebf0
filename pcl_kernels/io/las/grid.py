"""The scale and offset on which a LAS file's coordinates are integers."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._types import HostArray
from ..metadata import numbers
from ..names import AXES
from ..source import Source

MAX_STEPS = 2**31 - 1
DECIMALS = range(2, 10)  # the scales tried: from a centimetre to a nanometre
# Scaling an integer gives a decimal coordinate only to within this many roundings of float64.
SCALING_ERROR = 2 * np.finfo(np.float64).eps


class Grid(NamedTuple):
    scales: HostArray
    offsets: HostArray
    needs_exact: bool = False  # whether it rounds coordinates that nobody asked to have rounded


def steps_of(values: HostArray, scale: Any, offset: Any) -> HostArray:
    return np.rint((values.astype(np.float64, copy=False) - offset) / scale)


def choose_grid(source: Source, scales: HostArray | None) -> Grid:
    """The scale asked for; or else the cloud's own, the coarsest that is exact, or the finest that fits."""
    summaries = [source.summary(axis) for axis in AXES]
    if not all(summary.finite for summary in summaries):
        raise ValueError("LAS cannot hold NaN or infinite coordinates; leave those points out (--finite)")
    ends = np.array([[summary.low or 0, summary.high or 0] for summary in summaries], np.float64).T
    centre = np.rint(ends[0] / 2 + ends[1] / 2)
    own_scales, own_offsets = (numbers(source.metadata, key, [np.nan] * 3) for key in ("scale", "offset"))

    def reaches(grid: Grid) -> bool:
        return bool((abs(ends - grid.offsets) < MAX_STEPS * grid.scales).all())

    finest = math.floor(math.log10(MAX_STEPS / max(abs(ends - centre).max(), 1)))
    if scales is not None:
        if asked := next(filter(reaches, [Grid(scales, own_offsets), Grid(scales, centre)]), None):
            return asked
        raise ValueError(
            f"LAS's 32-bit steps cannot span the cloud at that scale; use {10.0**-finest:g} or more"
        )
    decimal = [Grid(np.full(3, 10.0**-digits), centre) for digits in DECIMALS if digits <= finest]
    exact = (
        grid for grid in [Grid(own_scales, own_offsets), *decimal] if reaches(grid) and _holds(grid, source)
    )
    return next(exact, Grid(np.full(3, 10.0**-finest), centre, needs_exact=True))


def _holds(grid: Grid, source: Source) -> bool:
    return all(
        _is_on_steps(columns[axis], scale, offset)
        for columns in source
        for axis, scale, offset in zip(AXES, grid.scales, grid.offsets, strict=True)
    )


def _is_on_steps(values: HostArray, scale: Any, offset: Any) -> bool:
    values = values.astype(np.float64, copy=False)
    restored = steps_of(values, scale, offset) * scale + offset
    return bool((abs(restored - values) <= SCALING_ERROR * (abs(values) + abs(offset))).all())
