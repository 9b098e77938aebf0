"""Tell the ground from what stands on it, in a mapped cloud.

The lowest point of each cell stands for it. Openings of growing radius find the cells that stick up, as in
the simple morphological filter of Pingel, Clarke and McBride (2013). They also shave ridges and the edges of
terraces, so the ground then grows back over the cells that continue its surface.
"""

from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._types import Array, Frame
from ..ragged._reduce import take_rows
from ._frames import blocks, check_cell
from ._surface import Surface

PIT_REACH, PIT_DEPTH, PIT_PEERS = 7, 2, 3  # low noise: cells, metres, and how many may lie together
ROUGHNESS = 0.1  # metres that a cell may stick up, beside what the slope allows
LOWEST_ROOF = (
    2.5  # metres. A higher step is an object however wide, unless the slope allows it in eight cells
)
REGROWTHS = 6
HILLSIDE_SAMPLE, HILLSIDE_FITS, EVEN_SHARE = 251, 3, 0.75  # a hillside is even if so many are near a plane
LONGEST_RADIUS = 256  # cells


def _radii(largest: int) -> list[int]:
    radii = [1]
    while radii[-1] < largest:
        radii.append(min(max(round(radii[-1] * 1.35), radii[-1] + 1), largest))
    return radii


def _sticks_up(backend: Backend, heights: Array, radii: list[int], rise: float) -> Array:
    """The cells that some opening lowers, from the last one, by over ``rise`` times its radius."""
    xp, kernels = backend.xp, backend.kernels
    blanks = xp.where(heights < np.inf, np.float32(-np.inf), np.float32(np.inf))  # keep empty cells empty
    found = xp.zeros(heights.shape, np.bool_)
    eroded, last = heights, -heights
    for done, radius in zip([0, *radii], radii, strict=False):
        eroded = kernels.erode(eroded, done, radius)
        sunken = -eroded  # whose erosion is a dilation, upside down
        opened = kernels.erode(xp.maximum(sunken, blanks, out=sunken), 0, radius)
        found |= opened - last > min(ROUGHNESS + rise * radius, max(LOWEST_ROOF, 8 * rise))
        last = opened
    return found


def _levelled(lowest: Array, slope: float) -> Array:
    """Heights that float32 holds, less the rise of an even hillside, whose top edge openings would shave."""
    sample = (
        to_host("points", lowest[:: len(lowest) // HILLSIDE_SAMPLE + 1, :3]).astype(float).clip(-1e30, 1e30)
    )
    middle = np.median(sample, axis=0)
    terms, heights = (
        np.column_stack([sample[:, :2] - middle[:2], np.ones(len(sample))]),
        sample[:, 2] - middle[2],
    )
    is_near = np.ones(len(sample), bool)
    for _ in range(HILLSIDE_FITS):  # each to the better half of the last, which leaves objects out
        plane = np.linalg.lstsq(terms[is_near], heights[is_near], rcond=1e-9)[0]
        misses = abs(terms @ plane - heights)
        is_near = ~(misses > np.median(misses))
    if np.hypot(*plane[:2]) > slope / 2 and np.mean(misses < LOWEST_ROOF / 2) > EVEN_SHARE:
        x, y, z = (lowest[:, axis].astype(np.float64) - middle[axis] for axis in range(3))
        return z - (x * plane[0] + y * plane[1])
    return lowest[:, 2] - (middle[2] / 1024).round() * 1024


def _classify(
    backend: Backend, points: Array, frame: Frame, radii: list[int], slope: float, tolerance: float
) -> Array:
    xp, kernels = backend.xp, backend.kernels
    cells = kernels.raster_cells(points, frame)
    rows = kernels.scatter_extreme_rows(points, 2, cells, frame.rows * frame.columns, False)
    filled = xp.flatnonzero(rows >= 0)
    lowest = take_rows(backend, points, rows[filled])
    heights = xp.full((frame.rows, frame.columns), np.inf, np.float32)
    heights.reshape(-1)[filled] = _levelled(lowest, slope)
    is_pit = kernels.find_pits(heights, PIT_REACH, PIT_DEPTH, PIT_PEERS)
    heights = xp.where(is_pit, np.float32(np.inf), heights)
    is_raised = _sticks_up(backend, heights, radii, slope * frame.cell) & (heights < np.inf)
    ground, doubted = Surface(backend, frame), xp.flatnonzero(is_raised).astype(np.int32)
    ground.add(points, xp.where((is_pit | is_raised).reshape(-1), np.int32(-1), rows))

    def slopes_at(planes: Array, at: Array) -> Array:
        across, down = (take_rows(backend, rise.reshape(-1), at) for rise in planes[1:])
        return xp.sqrt(across * across + down * down) / frame.cell

    candidates = take_rows(backend, points, take_rows(backend, rows, doubted))
    is_doubted, levels = xp.ones(len(doubted), np.bool_), candidates[:, 2].copy()
    planes = ground.fit()
    for _ in range(REGROWTHS):
        surface, slopes = planes[0], slopes_at(planes, doubted)
        above = levels - kernels.sample_raster(surface, candidates, frame)
        regained = xp.flatnonzero(is_doubted & (above < tolerance + 0.75 * frame.cell * slopes))
        if not len(regained):
            break
        chosen = xp.full(len(rows), -1, np.int32)
        chosen[doubted[regained]], is_doubted[regained] = regained.astype(np.int32), False
        ground.add(candidates, chosen)
        planes = ground.fit()
    surface, slopes = planes[0], slopes_at(planes, cells)
    return (
        abs(points[:, 2] - kernels.sample_raster(surface, points, frame)) <= tolerance + frame.cell * slopes
    )


def _length(name: str, value: Any) -> float:
    return min(checks.distance(name, value), 1e30)


@np.errstate(invalid="ignore", over="ignore")
def terrain_ground(
    points: Array,
    *,
    cell: float = 1.0,
    max_building: float = 48.0,
    slope: float = 0.15,
    tolerance: float = 0.4,
) -> Array:
    """Which points of an aerial or mapped cloud are bare ground. The cloud is in metres, with z up.

    Stray points that are over 2 m below their surroundings are not ground, and do not drag it down. Flat or
    collinear points are all ground, and so is a lone point far from the rest.

    Parameters
    ----------
    points : (N, 3 or more)
    cell : float
        The finest detail of the ground. Each cell's lowest point stands for it.
    max_building : float
        The width of the widest thing to remove, across its narrow side. At most 512 cells. A roof that the
        cloud's edge cuts counts as twice as wide, as it may go on beyond.
    slope : float
        Something is an object if it rises more steeply than this from all sides. Raise it for crags and
        gullies, and lower it for flat towns. An even hillside of any slope is ground. By default a roof of
        2.5 m is an object, however gentle that is for its width.
    tolerance : float
        How far a ground point may be from the ground's surface, where that is level. A slope adds its rise
        over one cell.

    Returns
    -------
    (N,) bool

    Examples
    --------
    >>> field = [[x, y, 5 * (x == y == 4)] for x in range(9) for y in range(9)]
    >>> np.flatnonzero(~terrain_ground(field)).tolist()
    [40]
    """
    cell, slope, tolerance = check_cell(cell), _length("slope", slope), _length("tolerance", tolerance)
    largest = max(round(_length("max_building", max_building) / cell / 2), 1)
    if largest > LONGEST_RADIUS:
        raise ValueError(
            f"max_building must be at most {2 * LONGEST_RADIUS} times cell, not {max_building!r}: "
            f"lower it to {2 * LONGEST_RADIUS * cell:g}, or raise cell"
        )
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        mask = backend.xp.zeros(len(points), np.bool_)
        for frame, part, rows, own in blocks(backend, points, cell, 2 * largest + 16):
            found = _classify(backend, part, frame, _radii(largest), slope, tolerance)
            if rows is None:
                return backend.give(found)
            mask[rows[own & found]] = True
        return backend.give(mask)
