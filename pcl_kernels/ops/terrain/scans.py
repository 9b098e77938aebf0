"""Tell the ground from what stands on it, in one scan of a spinning sensor.

A plane through the nearest cells' lowest points gives the sensor's height and tilt. From there the ground is
followed outwards, ring by ring. That part is small and serial, and runs on the host.
"""

import itertools

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._types import CUT_BITS, RINGS, SECTORS, Array, HostArray
from ..ragged._reduce import take_rows

CELLS = RINGS * SECTORS
BANDS = 1, 0.5, 0.3, 0.2, 0.1, 0.1  # metres above the plane that each of its fits takes in, and twice below
DEEPEST = 0.5  # below the ground; a deeper point is a reflection
# Under something that stands up to STANDING metres above the ground, only the very lowest points are ground.
STANDING, FOOT = 1.0, 0.03
# So many points, with none within so many metres of the z axis, are not a scan in its sensor's frame.
FEWEST_MISPLACED, FARTHEST_START = 100, 500


def _nearby_plane(lowest: HostArray) -> HostArray:
    """``z = plane @ (x, y, 1)``, under the nearest third of the points."""
    x, y, z = lowest[: len(lowest) // 3 + 1].T
    terms, plane = (
        np.stack([x, y, np.ones(len(z))]),
        np.array([0, 0, np.partition(z, len(z) // 4)[len(z) // 4]]),
    )
    for band in BANDS:
        above = z - plane @ terms
        near = terms * ((above < band) & (above > -2 * band))
        products = near @ terms.T
        plane += np.linalg.solve(products + np.eye(3) * (1 + 1e-9 * products.trace()), near @ above)
    return plane


def _heights(backend: Backend, points: Array, columns: Array) -> Array:
    from ..._cpu.terrain.scans import follow_ground

    rows = backend.kernels.scatter_extreme_rows(points, 2, columns >> CUT_BITS, CELLS, False)
    lowest = to_host("points", take_rows(backend, points, rows, np.nan))[:, :3].astype(float).clip(-1e9, 1e9)
    (x, y, z), lines, seen = lowest.T, np.empty((CELLS, 2)), lowest[lowest[:, 0] == lowest[:, 0]]
    radii = np.sqrt(x * x + y * y)
    if len(seen) and np.nanmin(radii) > FARTHEST_START and (columns >= 0).sum() >= FEWEST_MISPLACED:
        raise ValueError(
            f"points must be in metres around the sensor, but all are about {np.nanmin(radii):,.0f} or more "
            "from the z axis: subtract the sensor's position, or use terrain_ground for a map"
        )
    plane = _nearby_plane(seen) if len(seen) else np.zeros(3)
    follow_ground(radii, z - (x * plane[0] + y * plane[1] + plane[2]), lines)
    lines[:, 0] += plane[2]
    return backend.kernels.polar_heights(points, columns, plane[:2], lines)


def scan_ground(points: Array, *, tolerance: float = 0.18, splits: Array | None = None) -> Array:
    """Which points of a spinning sensor's scan are ground, on roads, slopes and rough land.

    The scan is in metres, with the sensor on or near the z axis and z roughly up. Its height is found from
    the scan, which takes the lowest wide surface near the sensor for the ground. Rows of zeros are not
    ground. A cloud in map coordinates, with nothing within 500 m of the axis, is refused: use
    `terrain_ground`.

    Parameters
    ----------
    points : (N, 3 or more)
    tolerance : float
        How far above the ground a point may be. At the foot of a wall, a wheel or a trunk it is 3 cm.
    splits : (B + 1,) integers, optional

    Returns
    -------
    (N,) bool

    Examples
    --------
    >>> scan_ground([[4, 0, -1.7], [0, 5, -1.7], [-6, 1, -1.7], [7, 7, 0.5], [0, 0, 0]]).tolist()
    [True, True, True, False, False]
    """
    tolerance = min(checks.distance("tolerance", tolerance), 1e30)
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        mask = backend.xp.empty(len(points), np.bool_)
        for start, stop in itertools.pairwise(checks.splits("splits", splits, len(points)).tolist()):
            if start == stop:
                continue
            columns = backend.kernels.polar_columns(points[start:stop])
            heights = _heights(backend, points[start:stop], columns)
            is_low = heights <= tolerance
            at_a_foot = backend.kernels.any_in_group(
                ~is_low & (heights < STANDING), columns, CELLS << CUT_BITS
            )
            mask[start:stop] = is_low & (heights > -DEEPEST) & ~(at_a_foot & (heights > FOOT))
        return backend.give(mask)
