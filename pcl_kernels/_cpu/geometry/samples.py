"""Arithmetic on a float64 sample of a cloud, with which the host steers a plane's fit on either backend."""

import numpy as np

from ..._types import HostArray
from ..runtime.compiler import helper, jit


@helper
def _height(plane: HostArray, points: HostArray, row: int) -> float:
    return points[row, 0] * plane[0] + points[row, 1] * plane[1] + points[row, 2] * plane[2] + plane[3]


@jit
def planes_through(
    points: HostArray, triples: HostArray, offset: float, eps: float, planes: HostArray
) -> None:
    """The plane through each column of rows. A triple on a line, to rounding, gives NaN.

    The points were ``offset`` farther out when they were rounded, by a share ``eps``.
    """
    for trial in range(len(planes)):
        first, second, third = points[triples[0, trial]], points[triples[1, trial]], points[triples[2, trial]]
        x, y, z = first[0], first[1], first[2]
        ux, uy, uz = second[0] - x, second[1] - y, second[2] - z
        vx, vy, vz = third[0] - x, third[1] - y, third[2] - z
        a, b, c = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        area, length = (
            np.sqrt(a * a + b * b + c * c),
            abs(ux) + abs(uy) + abs(uz) + abs(vx) + abs(vy) + abs(vz),
        )
        rounding = eps * (offset + max(abs(x), abs(y), abs(z)) + length)
        area = area if rounding * length < area < np.inf else np.nan
        a, b, c = a / area, b / area, c / area
        planes[trial, 0], planes[trial, 1], planes[trial, 2], planes[trial, 3] = (
            a,
            b,
            c,
            -(a * x + b * y + c * z),
        )


@jit
def list_layer(points: HostArray, plane: HostArray, middle: float, reach: float, rows: HostArray) -> int:
    """List the points within ``reach`` of a height above a plane, and return their number."""
    count = 0
    for row in range(len(points)):
        rows[count] = row
        count += abs(_height(plane, points, row) - middle) <= reach
    return count


@jit
def find_moments(points: HostArray, rows: HostArray, moments: HostArray) -> int:
    """Fill (4, 3) with some points' covariance and then their mean. Returns whether all are finite."""
    x = y = z = xx = yy = zz = xy = yz = zx = 0.0
    for row in rows:
        x, y, z = x + points[row, 0], y + points[row, 1], z + points[row, 2]
    count = len(rows)
    x, y, z = x / count, y / count, z / count
    for row in rows:
        dx, dy, dz = points[row, 0] - x, points[row, 1] - y, points[row, 2] - z
        xx, yy, zz, xy, yz, zx = (
            xx + dx * dx,
            yy + dy * dy,
            zz + dz * dz,
            xy + dx * dy,
            yz + dy * dz,
            zx + dz * dx,
        )
    for place, total in enumerate((xx, xy, zx, xy, yy, yz, zx, yz, zz)):
        moments[place // 3, place % 3] = total / count
    moments[3, 0], moments[3, 1], moments[3, 2] = x, y, z
    return xx + yy + zz < np.inf


def strength(count: int) -> float:
    """The points of a layer, less what chance gives. Any three are on a plane."""
    return max(count - 3 - 2 * np.sqrt(count), 0.0)


_strength = helper(strength)


@jit
def strongest_layer(
    points: HostArray, plane: HostArray, distance: float, bins: int, thinness: float
) -> tuple[float, float, float]:
    """The middle, reach and strength of the layer within ``distance`` of a plane that stands out most.

    There are ``bins`` heights to a distance. Reaches halve from half a distance down to one bin.
    """
    below: HostArray = np.zeros(4 * bins + 2, np.int64)
    for row in range(len(points)):
        height = _height(plane, points, row)
        if abs(height) < 2 * distance:
            below[1 + int(height / distance * bins + 2 * bins)] += 1
    for place in range(4 * bins):
        below[place + 1] += below[place]
    best, reach = (0.0, 0.0, -1.0), bins >> 1
    while reach:
        thickness = (reach / bins) ** thinness
        for middle in range(bins, 3 * bins + 1):
            score = _strength(below[middle + reach] - below[middle - reach]) / thickness
            if score > best[2]:
                best = (middle / bins - 2) * distance, reach / bins * distance, score
        reach >>= 1
    return best
