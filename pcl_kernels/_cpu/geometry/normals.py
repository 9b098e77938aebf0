"""The principal axes of each point's neighbours. Every lane of a vector serves one point, in float64."""

from typing import Any, NamedTuple

import numpy as np

from ..._types import JACOBI_SWEEPS, NORMAL_BITS, Array, HostArray
from ..runtime.compiler import helper
from ..runtime.lanes import gather
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, widened
from ..runtime.vectors import (
    absolute,
    convert,
    lane_numbers,
    load_some,
    minimum,
    multiply_add,
    next_axes,
    select,
    splat,
    square_root,
    store,
)

LANES = 8
SUMS = 10
NEGLIGIBLE = 1e-40  # of a matrix whose trace is 1; smaller terms would go on to slow subnormals


class Triple(NamedTuple):
    x: Any
    y: Any
    z: Any


class Axis(NamedTuple):
    """One row of a symmetric 3 x 3 matrix on its way to diagonal form."""

    variance: Any
    coupling: Any  # between the two other axes
    direction: Triple


@helper
def points_at(points: Any, rows: Any) -> Triple:
    first = convert(rows, np.int64) * 3
    return Triple(
        convert(gather(points, first), np.float64),
        convert(gather(pointer_into(points, 1), first), np.float64),
        convert(gather(pointer_into(points, 2), first), np.float64),
    )


@helper
def _sum_about(points: Any, own: int, neighbors: Any, count: int, sums: Any) -> None:
    """Sum the gaps from a point to its neighbours, their squares and products. Here the lanes are axes."""
    centre, found = convert(load_some(points, 3 * own, 3, 4), np.float64), 0
    total = squares = products = splat(0.0, 4)
    for place in range(count):
        row = neighbors[place]
        gap = convert(load_some(points, 3 * (row if row >= 0 else own), 3, 4), np.float64) - centre
        found, total = found + (row >= 0), total + gap
        squares, products = multiply_add(gap, gap, squares), multiply_add(gap, next_axes(gap), products)
    store(sums, 0, total)
    store(sums, 3, squares)
    store(sums, 6, products)
    sums[9] = found


@helper
def _covariance(sums: Any) -> tuple[Triple, Triple, Any]:
    """The variances, the covariances (yz, zx, xy) and the count, from a row of sums for each lane."""
    at, zero = lane_numbers(LANES) * SUMS, splat(0.0, LANES)
    x, y, z = gather(sums, at), gather(sums, at + 1), gather(sums, at + 2)
    xx, yy, zz = gather(sums, at + 3), gather(sums, at + 4), gather(sums, at + 5)
    xy, yz, zx, count = gather(sums, at + 6), gather(sums, at + 7), gather(sums, at + 8), gather(sums, at + 9)
    share = (zero + 1) / count
    x, y, z = x * share, y * share, z * share
    variances = Triple(xx * share - x * x, yy * share - y * y, zz * share - z * z)
    return variances, Triple(yz * share - y * z, zx * share - z * x, xy * share - x * y), count


@helper
def _blend(a: Triple, of_a: Any, b: Triple, of_b: Any) -> Triple:
    return Triple(a.x * of_a + b.x * of_b, a.y * of_a + b.y * of_b, a.z * of_a + b.z * of_b)


@helper
def _rotate(p: Axis, q: Axis, r: Axis) -> tuple[Axis, Axis, Axis]:
    """Jacobi's rotation, which uncouples p and q. They come back in the order for the next one."""
    gap, coupling = q.variance - p.variance, select(absolute(r.coupling) > NEGLIGIBLE, r.coupling * 2, 0)
    spread = absolute(gap) + square_root(gap * gap + coupling * coupling) + NEGLIGIBLE**2
    tangent = select(gap < 0, coupling * -1, coupling) / spread
    cosine = splat(1.0, LANES) / square_root(tangent * tangent + 1)
    sine, shift = tangent * cosine, tangent * r.coupling
    new_p = Axis(
        p.variance - shift,
        p.coupling * cosine + q.coupling * sine,
        _blend(p.direction, cosine, q.direction, sine * -1),
    )
    new_q = Axis(
        q.variance + shift,
        q.coupling * cosine - p.coupling * sine,
        _blend(p.direction, sine, q.direction, cosine),
    )
    return new_q, Axis(r.variance, splat(0.0, LANES), r.direction), new_p


@helper
def _diagonalise(variances: Triple, couplings: Triple, scale: Any) -> tuple[Axis, Axis, Axis]:
    zero, one = splat(0.0, LANES), splat(1.0, LANES)
    p = Axis(variances.x * scale, couplings.x * scale, Triple(one, zero, zero))
    q = Axis(variances.y * scale, couplings.y * scale, Triple(zero, one, zero))
    r = Axis(variances.z * scale, couplings.z * scale, Triple(zero, zero, one))
    for _ in range(3 * JACOBI_SWEEPS):
        p, q, r = _rotate(p, q, r)
    return p, q, r


@helper
def _chosen(mask: Any, a: Axis, b: Axis) -> Axis:
    (ax, ay, az), (bx, by, bz) = a.direction, b.direction
    direction = Triple(select(mask, ax, bx), select(mask, ay, by), select(mask, az, bz))
    return Axis(select(mask, a.variance, b.variance), a.coupling, direction)


@helper
def _in_order(a: Axis, b: Axis) -> tuple[Axis, Axis]:
    swap = a.variance < b.variance
    return _chosen(swap, b, a), _chosen(swap, a, b)


@helper
def _without_noise(component: Any) -> Any:
    """So that rounding does not decide which way a wall's normal faces."""
    return select(absolute(component) > 2.0**-NORMAL_BITS, component, 0)


@helper
def _sign_towards(normal: Triple, point: Triple, viewpoint: HostArray) -> Any:
    """1 or -1, to face the viewpoint; without one or edge-on to it, to face +z, else +y, else +x."""
    lean = select(normal.z != 0, normal.z, select(normal.y != 0, normal.y, normal.x))
    if len(viewpoint):
        away = (point.x - viewpoint[0]) * normal.x + (point.y - viewpoint[1]) * normal.y
        away += (point.z - viewpoint[2]) * normal.z
        lean = select(away != 0, away * -1, lean)
    return select(lean < 0, splat(-1.0, LANES), 1)


@helper
def _solve(points: Any, own: Any, sums: Any, viewpoint: HostArray, results: Array) -> None:
    """Write the eigenvalues and then the normal, a vector for each of their components."""
    variances, couplings, count = _covariance(sums)
    trace = select(count >= 3, variances.x + variances.y + variances.z, np.nan)
    widest, middle, thinnest = _diagonalise(variances, couplings, splat(1.0, LANES) / trace)
    widest, middle = _in_order(widest, middle)
    middle, thinnest = _in_order(middle, thinnest)
    widest, middle = _in_order(widest, middle)
    for place, axis in enumerate((widest, middle, thinnest)):
        store(results, place * LANES, select(axis.variance > 0, axis.variance, 0) * trace)
    x, y, z = thinnest.direction
    normal = Triple(_without_noise(x), _without_noise(y), _without_noise(z))
    sign = _sign_towards(normal, points_at(points, own), viewpoint)
    for place, component in enumerate(normal):
        store(results, (3 + place) * LANES, select(trace > 0, component * sign + 0, np.nan))


@kernel
def _estimate_normals(
    start: int,
    stop: int,
    points: Array,
    neighbors: Array,
    row_splits: Array,
    rows: Array,
    viewpoint: HostArray,
    eigenvalues: Array,
    normals: Array,
) -> None:
    results, sums = np.empty((6, LANES)), np.zeros(LANES * SUMS)
    for first in range(start * LANES, stop * LANES, LANES):
        used = min(LANES, len(rows) - first)
        queries = minimum(lane_numbers(LANES), splat(np.int32(used - 1), LANES)) + first
        for lane in range(used):
            begin, end = row_splits[first + lane], row_splits[first + lane + 1]
            own, listed = widened(rows[first + lane]), pointer_into(neighbors, begin)
            _sum_about(points, own, listed, end - begin, sums[lane * SUMS :])
        _solve(pointer_into(points, 0), gather(rows, queries), sums, viewpoint, results)
        for lane in range(used):
            for axis in range(3):
                eigenvalues[rows[first + lane], axis] = results[axis, lane]
                normals[rows[first + lane], axis] = results[3 + axis, lane]


def estimate_normals(
    points: Array,
    neighbors: Array,
    row_splits: Array,
    rows: Array,
    viewpoint: HostArray,
    eigenvalues: Array,
    normals: Array,
) -> None:
    cost = LANES * (40 + 2 * len(neighbors) / len(rows))
    _estimate_normals(
        -(-len(rows) // LANES),
        points,
        neighbors,
        row_splits,
        rows,
        viewpoint,
        eigenvalues,
        normals,
        cost=cost,
    )
