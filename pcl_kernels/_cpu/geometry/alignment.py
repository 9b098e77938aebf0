"""The sums for one Gauss-Newton step of a registration. Each lane of a vector takes a run of pairs."""

from typing import Any

import numpy as np

from ..._types import (
    ALIGNMENT_RUN,
    ALIGNMENT_SUMS,
    FLATNESS,
    PLANE_TO_PLANE,
    POINT_TO_PLANE,
    Array,
    HostArray,
)
from ..runtime.compiler import helper
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into
from ..runtime.vectors import convert, lane_numbers, load, minimum, select, splat, square_root, store
from .normals import LANES, Triple, points_at

SQUEEZE = (1 - 1 / FLATNESS) / 4


@helper
def _dot(a: Triple, b: Triple) -> Any:
    return a.x * b.x + a.y * b.y + a.z * b.z


@helper
def _where(mask: Any, a: Triple) -> Triple:
    return Triple(select(mask, a.x, 0), select(mask, a.y, 0), select(mask, a.z, 0))


@helper
def _add(sums: Array, place: int, terms: Any) -> None:
    store(sums, place * LANES, load(sums, place * LANES, LANES) + terms)


@helper
def _add_direction(sums: Array, arm: Triple, along: Triple, gap: Any, weight: Any) -> None:
    """The terms of a gap that is measured along one direction."""
    turn = (
        arm.y * along.z - arm.z * along.y,
        arm.z * along.x - arm.x * along.z,
        arm.x * along.y - arm.y * along.x,
    )
    slopes, place = (turn[0], turn[1], turn[2], along.x, along.y, along.z), 0
    for row in range(6):
        weighted = slopes[row] * weight
        for column in range(row + 1):
            _add(sums, place + column, weighted * slopes[column])
        _add(sums, 21 + row, weighted * gap)
        place += row + 1


@helper
def _add_pairs(
    sums: Array, arm: Triple, gap: Triple, a: Triple, b: Triple, used: Any, method: int, scale: float
) -> None:
    """Two discs' covariances invert to a multiple of the identity, plus terms along a + b and a - b."""
    zero, one = splat(0.0, LANES), splat(1.0, LANES)
    first, second, even, of_first, of_second = b, b, 0.0 if method == POINT_TO_PLANE else 1.0, zero, zero
    if method == POINT_TO_PLANE:
        of_first = one
    elif method == PLANE_TO_PLANE:
        first, second = Triple(a.x + b.x, a.y + b.y, a.z + b.z), Triple(a.x - b.x, a.y - b.y, a.z - b.z)
        even = 1 / FLATNESS
        of_first = one * (SQUEEZE * even) / (one - _dot(first, first) * SQUEEZE)
        of_second = one * (SQUEEZE * even) / (one - _dot(second, second) * SQUEEZE)
    along_first, along_second = _dot(gap, first), _dot(gap, second)
    square = (
        _dot(gap, gap) * even + of_first * along_first * along_first + of_second * along_second * along_second
    )
    excess = square / (scale * scale) + 1
    weight = select(used, one / (excess * excess), 0)
    if method != POINT_TO_PLANE:
        _add_direction(sums, arm, Triple(one, zero, zero), gap.x, weight * even)
        _add_direction(sums, arm, Triple(zero, one, zero), gap.y, weight * even)
        _add_direction(sums, arm, Triple(zero, zero, one), gap.z, weight * even)
    if method >= POINT_TO_PLANE:
        _add_direction(sums, arm, first, along_first, weight * of_first)
    if method == PLANE_TO_PLANE:
        _add_direction(sums, arm, second, along_second, weight * of_second)
    _add(sums, 27, weight * square_root(square_root(square)))
    _add(sums, 28, weight)


@kernel
def _sum_runs(
    start: int, stop: int, pairs: tuple[Array, ...], centre: HostArray, method: int, scale: float, out: Array
) -> None:
    sums, last = np.empty((ALIGNMENT_SUMS, LANES)), len(pairs[0]) - 1
    for group in range(start, stop):
        sums[:] = 0
        for step in range(ALIGNMENT_RUN):
            wanted = (convert(lane_numbers(LANES), np.int64) + group * LANES) * ALIGNMENT_RUN + step
            rows = minimum(wanted, splat(np.int64(last), LANES))
            p, q = points_at(pointer_into(pairs[0], 0), rows), points_at(pointer_into(pairs[1], 0), rows)
            a, b = points_at(pointer_into(pairs[2], 0), rows), points_at(pointer_into(pairs[3], 0), rows)
            used = (wanted <= last) & (q.x * 0 * a.x * b.x == 0)
            arm = _where(used, Triple(p.x - centre[0], p.y - centre[1], p.z - centre[2]))
            gap = _where(used, Triple(p.x - q.x, p.y - q.y, p.z - q.z))
            _add_pairs(sums, arm, gap, _where(used, a), _where(used, b), used, method, scale)
        for lane in range(min(LANES, len(out) - group * LANES)):
            for place in range(ALIGNMENT_SUMS):
                out[group * LANES + lane, place] = sums[place, lane]


def alignment_sums(pairs: tuple[Array, ...], centre: HostArray, method: int, scale: float) -> Array:
    out = np.empty((-(-len(pairs[0]) // ALIGNMENT_RUN), ALIGNMENT_SUMS))
    _sum_runs(-(-len(out) // LANES), pairs, centre, method, scale, out, cost=20 * LANES * ALIGNMENT_RUN)
    return out
