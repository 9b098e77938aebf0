"""The ground in a spinning sensor's scan, on a polar grid."""

import math
from typing import Any

import numpy as np

from ..._types import CELL_CUTS, CUT_BITS, MIDDLE_RADIUS, RINGS, SECTORS, Array, HostArray
from ..geometry.projection import LANES, wide_xyz
from ..runtime.compiler import helper, jit
from ..runtime.lanes import gather
from ..runtime.parallel import kernel, serial_kernel
from ..runtime.pointers import unsigned
from ..runtime.vectors import (
    absolute,
    convert,
    floor,
    load_some,
    maximum,
    minimum,
    select,
    splat,
    square_root,
    store_some,
)

# How the ground is followed outwards, in metres. A cell's lowest point is ground if it is within a step of
# where the ground was heading; and the longer no ground has been seen, the more leeway there is.
STEP_UP, STEP_DOWN, LEEWAY_PER_METRE, MOST_LEEWAY = 0.1, 0.3, 0.1, 1.0
SLOPE_MEMORY, STEEPEST = 4.0, 0.5  # the distance over which a slope is learnt and forgotten, and its limit


@kernel
def _polar_columns(start: int, stop: int, points: Array, out: Array) -> None:
    zero = splat(0.0, LANES)
    for first in range(start * LANES, stop * LANES, LANES):
        x, y, z = wide_xyz(points, first)
        radius, sine = square_root(x * x + y * y), y / (absolute(x) + absolute(y))
        turn = select(x >= 0, sine + 1, zero + 3 - sine) * (SECTORS / 4)  # around a diamond, from -y
        turn = minimum(turn, zero + (SECTORS - 0.125))
        reach = minimum(radius / (radius + MIDDLE_RADIUS) * RINGS, zero + (RINGS - 0.125))
        ring, sector = floor(reach), floor(turn)
        cut = floor((reach - ring) * CELL_CUTS) * CELL_CUTS + floor((turn - sector) * CELL_CUTS)
        column = (ring * SECTORS + sector) * CELL_CUTS**2 + cut
        is_seen = (radius > 0) & (radius * 0 * z == 0)
        store_some(out, first, len(out) - first, convert(select(is_seen, column, -1), np.int32))


def polar_columns(points: Array) -> Array:
    out = np.empty(len(points), np.int32)
    _polar_columns(-(-len(points) // LANES), points, out, cost=2 * LANES)
    return out


@helper
def _look(sector: Any, run: float, offset: float, height: float) -> None:
    """Take a sector's height, slope and distance since ground a ring on, to a point `offset` past it."""
    gap = sector[2] = sector[2] + run
    sector[0] += sector[1] * run * (SLOPE_MEMORY / (SLOPE_MEMORY + gap))
    rise, leeway = height - (sector[0] + sector[1] * offset), min(gap * LEEWAY_PER_METRE, MOST_LEEWAY)
    if -STEP_DOWN - 2 * leeway < rise < STEP_UP + leeway:
        sector[1] = min(max(sector[1] + rise / (gap + SLOPE_MEMORY), -STEEPEST), STEEPEST)
        sector[0], sector[2] = sector[0] + rise, 0


@jit
def follow_ground(radii: HostArray, heights: HostArray, lines: HostArray) -> None:
    """From each cell's lowest point, or NaN, fill in its ground: a height at radius 0, and a slope outwards.

    Each sector is blended with its two neighbours, the more the nearer they last saw ground.
    """
    seen, blended, last = np.zeros((SECTORS, 3)), np.zeros((SECTORS, 3)), 0.0
    for ring in range(RINGS):
        radius = MIDDLE_RADIUS * (ring + 0.5) / (RINGS - ring - 0.5)
        arc, first = radius * 2 * math.pi / SECTORS, ring * SECTORS
        for own in range(SECTORS):
            _look(seen[own], radius - last, radii[first + own] - radius, heights[first + own])
        for own in range(SECTORS):
            height = slope = total = 0.0
            gap = np.inf
            for side in range(-1, 2):
                other = (own + side) % SECTORS
                distance = seen[other, 2] + abs(side) * arc
                weight, gap = 1 / ((distance + 0.1) * (distance + 0.1)), min(gap, distance)
                height, slope, total = (
                    height + weight * seen[other, 0],
                    slope + weight * seen[other, 1],
                    total + weight,
                )
            blended[own, 0], blended[own, 1], blended[own, 2] = height / total, slope / total, gap
            lines[first + own, 0], lines[first + own, 1] = (height - slope * radius) / total, slope / total
        seen, blended, last = blended, seen, radius


@kernel
def _polar_heights(
    start: int, stop: int, points: Array, columns: Array, tilt: HostArray, lines: Array, out: Array
) -> None:
    for first in range(start * LANES, stop * LANES, LANES):
        (x, y, z), count = wide_xyz(points, first), len(out) - first
        column = load_some(columns, first, count, LANES)
        line = (maximum(column, splat(np.int32(0), LANES)) >> CUT_BITS) * 2
        ground = (
            x * tilt[0]
            + y * tilt[1]
            + gather(lines, line)
            + gather(lines, line + 1) * square_root(x * x + y * y)
        )
        store_some(out, first, count, convert(select(column >= 0, z - ground, np.nan), np.float32))


def polar_heights(points: Array, columns: Array, tilt: HostArray, lines: HostArray) -> Array:
    out = np.empty(len(points), np.float32)
    _polar_heights(-(-len(points) // LANES), points, columns, tilt, lines, out, cost=2 * LANES)
    return out


@serial_kernel
def _mark_groups(start: int, stop: int, groups: Array, chosen: Array, marks: Array) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        marks[unsigned(groups[row] + 1) * unsigned(chosen[row])] = True


@kernel
def _read_marks(start: int, stop: int, groups: Array, marks: Array, out: Array) -> None:
    for row in range(unsigned(start), unsigned(stop)):
        out[row] = marks[unsigned(groups[row] + 1)]


def any_in_group(chosen: Array, groups: Array, count: int) -> Array:
    marks, out = np.zeros(count + 1, np.bool_), np.empty(len(groups), np.bool_)
    _mark_groups(len(groups), groups, chosen, marks, cost=1)
    marks[0] = False
    _read_marks(len(groups), groups, marks, out, cost=1)
    return out
