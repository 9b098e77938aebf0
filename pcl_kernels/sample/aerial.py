"""A simulated tile of an aerial LiDAR survey."""

from __future__ import annotations  # so that importing this does not load numpy.random

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..io import Cloud

CRS, CORNER = "EPSG:32633", (500_000.0, 5_200_000.0, 400.0)  # UTM zone 33 north; the lake's level is z
# Lengths are in metres, from the tile's south-west corner and the lake's level.
SIDE = 200.0
PULSE_SPACING = 0.5
HEIGHT_NOISE = 0.03
DECIMALS = 2

HILLS, HILL_HEIGHTS, HILL_RADII = 14, (3, 9), (14, 32)
LAKE_RADIUS, VILLAGE_RADIUS = 22.0, 45.0
TREES, SHRUBS = 330, 160
THROUGH_A_CROWN = 0.35  # the share of pulses that also reach the ground
LOW_POINTS, LOW_DEPTHS = 25, (4, 15)

GROUND, LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION, BUILDING, LOW_NOISE = 2, 3, 4, 5, 6, 7
VEGETATION_TOPS = 0.5, 2.0  # of the low and the medium class
INTENSITIES = np.array([0, 0, 1400, 1000, 850, 700, 1900, 150])  # by class

Floats = NDArray[np.float64]


class Land(NamedTuple):
    """Round hills on a slope that rises from a lake, with a gentler place for a village."""

    lake: Floats  # (2,)
    village: Floats  # (2,)
    hills: Floats  # (HILLS, 4): x, y, height and radius

    def from_shore(self, xy: Floats) -> Floats:
        """About how far each place is from the water; negative on it."""
        east, north = (xy - self.lake).T
        bearing = np.arctan2(north, east) + self.lake[0]
        return np.hypot(east, north) - LAKE_RADIUS * (
            1 + 0.2 * np.sin(2 * bearing) + 0.1 * np.cos(3 * bearing)
        )

    def heights(self, xy: Floats) -> Floats:
        hills = sum(top * np.exp(-((_distances(xy, at) / radius) ** 2)) for *at, top, radius in self.hills)
        levelled = 1 - np.exp(-((_distances(xy, self.village) / VILLAGE_RADIUS) ** 4))
        inland = self.from_shore(xy).clip(min=0)
        return 0.06 * inland + hills * levelled * np.tanh(inland / 30)


def sample_tile(seed: int = 0) -> Cloud:
    """Simulate an aerial LiDAR survey of 200 by 200 m, with hills, woods, a village and a lake.

    There are four pulses to the square metre. The lake returns none, and a few stray points lie far below the
    ground.

    Parameters
    ----------
    seed : int
        Chooses the landscape and the noise. The same seed gives the same tile.

    Returns
    -------
    Cloud
        About 170,000 float64 points in whole centimetres, in UTM zone 33 north (``metadata["crs"]``). The
        fields are ``intensity`` (uint16), ``return_number``, ``number_of_returns`` and the true
        ``classification`` (uint8 LAS classes: 2 ground; 3, 4 and 5 vegetation up to 0.5 m, up to 2 m and
        higher; 6 building; 7 low noise).

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> tile = pk.sample_tile()
    >>> tile.metadata["crs"], sorted(set(tile["classification"].tolist()))
    ('EPSG:32633', [2, 3, 4, 5, 6, 7])
    """
    rng = np.random.default_rng(seed)
    land = _land(rng)
    xy = _pulses(rng)
    xy = xy[land.from_shore(xy) > 0]
    ground, roofs, crowns = land.heights(xy), _roofs(rng, land, xy), _crowns(rng, land, xy)

    on_roof = roofs > ground
    in_crown = (crowns > 0) & ~on_roof
    first = np.where(on_roof, roofs, ground + crowns)
    vegetation = LOW_VEGETATION + np.searchsorted(VEGETATION_TOPS, crowns)
    classes = np.select([on_roof, in_crown], [BUILDING, vegetation], GROUND)
    strays = rng.choice(np.flatnonzero(classes == GROUND), LOW_POINTS, replace=False)
    first[strays] -= rng.uniform(*LOW_DEPTHS, LOW_POINTS)
    classes[strays] = LOW_NOISE

    counts = 1 + (in_crown & (rng.random(len(xy)) < THROUGH_A_CROWN))
    pulse = np.repeat(np.arange(len(xy)), counts)
    is_second = np.diff(pulse, prepend=-1) == 0
    z = rng.normal(np.where(is_second, ground[pulse], first[pulse]), HEIGHT_NOISE)
    classes = np.where(is_second, GROUND, classes[pulse])
    fields = {
        "intensity": (INTENSITIES[classes] * rng.lognormal(0, 0.15, len(z))).astype(np.uint16),
        "return_number": (1 + is_second).astype(np.uint8),
        "number_of_returns": counts[pulse].astype(np.uint8),
        "classification": classes.astype(np.uint8),
    }
    return Cloud((np.column_stack([xy[pulse], z]) + CORNER).round(DECIMALS), fields, {"crs": CRS})


def _distances(xy: Floats, place: Floats | list[float]) -> Floats:
    return np.hypot(xy[:, 0] - place[0], xy[:, 1] - place[1])


def _land(rng: np.random.Generator) -> Land:
    lake, village = rng.uniform((40, 40), (65, 65)), rng.uniform((135, 55), (150, 90))
    lowest, highest = zip((0, SIDE), (0, SIDE), HILL_HEIGHTS, HILL_RADII, strict=True)
    return Land(lake, village, rng.uniform(lowest, highest, (HILLS, 4)))


def _pulses(rng: np.random.Generator) -> Floats:
    """One somewhere in each square of a grid, in rows from the south."""
    steps = np.arange(0, SIDE, PULSE_SPACING)
    corners = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    return corners + rng.uniform(0, PULSE_SPACING - 10.0**-DECIMALS, corners.shape)


def _roofs(rng: np.random.Generator, land: Land, xy: Floats) -> Floats:
    """The z of the roof over each place, or -inf. Two rows of gabled houses, and a flat-roofed hall."""
    roofs, heading = np.full(len(xy), -np.inf), rng.uniform(0, np.pi)
    axes = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
    local = (xy - land.village) @ axes.T
    houses = [
        ((along, across), rng.uniform((10, 7), (15, 10)), rng.uniform(3.5, 6.5), 0.6)
        for along in (-30, -10, 10, 30)
        for across in (-20, 0)
    ]
    for middle, size, eaves, pitch in [*houses, ((0, 24), np.array([34, 20]), 8, 0)]:
        from_edges = size / 2 - abs(local - middle)
        inside = (from_edges[:, 0] > 0) & (from_edges[:, 1] > 0)
        floor = land.heights(land.village + np.array([middle]) @ axes)
        roofs[inside] = floor + eaves + pitch * from_edges[inside, 1]
    return roofs


def _crowns(rng: np.random.Generator, land: Land, xy: Floats) -> Floats:
    """How far above the ground each pulse first meets a leaf, or 0. The woods thicken to the north."""
    places = SIDE * rng.random((TREES + SHRUBS, 2)) ** (1, 0.5)
    tops = np.concatenate([rng.uniform(8, 26, TREES), rng.uniform(0.7, 2.5, SHRUBS)])
    grows = (land.from_shore(places) > 5) & (_distances(places, land.village) > VILLAGE_RADIUS + 5)
    crowns = np.zeros(len(xy))
    for place, top in zip(places[grows], tops[grows], strict=True):
        radius = 1.2 + 0.16 * top
        band = np.flatnonzero(abs(xy[:, 1] - place[1]) < radius)
        outwards = _distances(xy[band], place) / radius
        under, outwards = band[outwards < 1], outwards[outwards < 1]
        depths = rng.exponential(0.06, len(under)).clip(max=0.3)
        crowns[under] = np.maximum(crowns[under], top * (1 - 0.5 * outwards**2 - depths))
    return crowns
