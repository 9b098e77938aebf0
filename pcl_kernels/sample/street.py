"""A simulated LiDAR scan of a street."""

from __future__ import annotations  # so that importing this does not load numpy.random

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..io import Cloud

# The sensor resembles KITTI's Velodyne HDL-64E. Lengths are in metres.
BEAMS = 64
STEPS_PER_TURN = 2000
ELEVATIONS_DEG = (2.0, -24.8)
SENSOR_HEIGHT = 1.73
MAX_RANGE = 80.0
RANGE_NOISE = 0.015
LOST_RETURNS = 0.03

KERB_HEIGHT = 0.12
STREET_END = 90.0
# A car nearer than this would hide much of the street.
CLEAR_RADIUS = 6.0
# The mean distance that a ray travels through a tree's crown before it meets a leaf.
LEAF_DEPTH = 0.7

Floats = NDArray[np.float64]
Triple = tuple[float, float, float]


class Label(IntEnum):
    """The SemanticKITTI classes that the street holds."""

    CAR = 10
    PERSON = 30
    ROAD = 40
    SIDEWALK = 48
    BUILDING = 50
    VEGETATION = 70
    TRUNK = 71
    TERRAIN = 72
    POLE = 80
    TRAFFIC_SIGN = 81


REFLECTANCE = {
    Label.CAR: 0.12,
    Label.PERSON: 0.25,
    Label.ROAD: 0.2,
    Label.SIDEWALK: 0.3,
    Label.BUILDING: 0.35,
    Label.VEGETATION: 0.45,
    Label.TRUNK: 0.3,
    Label.TERRAIN: 0.4,
    Label.POLE: 0.4,
    Label.TRAFFIC_SIGN: 0.9,
}


class Solid(NamedTuple):
    """A box, an upright cylinder or an ellipsoid. The street runs along x and the road is z = 0."""

    label: Label
    base: Triple  # the middle of its underside
    size: Triple
    round_axes: int = 0  # 0 for a box, 2 (x and y) for a cylinder, 3 for an ellipsoid


def sample_scan(seed: int = 0) -> Cloud:
    """Simulate one turn of a 64-beam LiDAR in a street.

    As in KITTI, the sensor is at the origin, 1.73 m above the road, with x forward and z up, and the
    points come beam after beam from the top.

    Parameters
    ----------
    seed : int
        Chooses the street and the noise. The same seed gives the same scan.

    Returns
    -------
    Cloud
        About 120,000 float32 points, with the fields ``intensity`` (float32, 0 to 1) and ``label`` (uint16
        SemanticKITTI ids: 10 car, 30 person, 40 road, 48 sidewalk, 50 building, 70 vegetation, 71 trunk,
        72 terrain, 80 pole, 81 traffic sign).

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> scan = pk.sample_scan()
    >>> road = scan.xyz[scan.fields["label"] == 40]
    >>> print(f"{road[:, 2].mean():.2f}")
    -1.73
    """
    rng = np.random.default_rng(seed)
    heading = rng.uniform(-0.1, 0.1)
    azimuths = np.linspace(0, 2 * np.pi, STEPS_PER_TURN, endpoint=False)
    ranges, labels, reflectance = _cast(list(_street(rng)), azimuths + heading, rng)

    returned = (ranges < MAX_RANGE) & (rng.random(ranges.shape) > LOST_RETURNS)
    ranges = rng.normal(ranges[returned], RANGE_NOISE)
    xyz = (_directions(azimuths)[:, returned] * ranges).T.astype(np.float32, order="C")
    intensity = rng.normal(reflectance[returned], 0.04).clip(0, 1).astype(np.float32)
    return Cloud(xyz, {"intensity": intensity, "label": labels[returned]})


def _street(rng: np.random.Generator) -> Iterator[Solid]:
    yield Solid(Label.ROAD, (0, 0, -1), (2 * STREET_END, 2 * STREET_END, 1))
    for side, kerb in ((1, rng.uniform(6.5, 8.5)), (-1, rng.uniform(4, 5))):
        for solid in _roadside(rng, kerb):
            x, y, z = solid.base
            yield solid._replace(base=(x, side * y, z))
    for x in _along_street(rng, 15, 50):
        yield from _car(rng, x, 3.1)
    yield from _car(rng, rng.uniform(12, 35), 0)


def _roadside(rng: np.random.Generator, kerb: float) -> Iterator[Solid]:
    """Everything on the left of the road, whose edge is at y = `kerb`."""
    width = rng.uniform(2.5, 4)
    garden = kerb + width
    yield Solid(Label.SIDEWALK, (0, kerb + width / 2, 0), (2 * STREET_END, width, KERB_HEIGHT))
    yield Solid(Label.TERRAIN, (0, garden + STREET_END / 2, 0), (2 * STREET_END, STREET_END, KERB_HEIGHT))
    for setback in (3, 24):
        for x in _along_street(rng, 16, 28):
            size = (rng.uniform(10, 18), 10, rng.uniform(6, 14))
            yield Solid(Label.BUILDING, (x, garden + setback + rng.uniform(0, 5) + size[1] / 2, 0), size)
    for x in _along_street(rng, 5.5, 16):
        yield from _car(rng, x, kerb - 1.1)
    for x in _along_street(rng, 8, 22):
        yield from _tree(rng, x, garden + rng.uniform(0.5, 2))
    for x in _along_street(rng, 5, 20):
        bush = (rng.uniform(1.5, 4), 1.5, rng.uniform(1.2, 2.2))
        yield Solid(Label.VEGETATION, (x, garden + 1, -0.3), bush, round_axes=3)
    for x in _along_street(rng, 15, 25):
        yield Solid(Label.POLE, (x, kerb + 0.4, 0), (0.16, 0.16, 5), round_axes=2)
        yield Solid(Label.TRAFFIC_SIGN, (x - 0.1, kerb + 0.4, 1.9), (0.04, 0.6, 0.6))
    for x in _along_street(rng, 3, 22):
        yield from _person(rng, x, kerb + rng.uniform(0.9, width - 0.4))


def _along_street(rng: np.random.Generator, least_gap: float, most_gap: float) -> Iterator[float]:
    x = -STREET_END
    while (x := x + rng.uniform(least_gap, most_gap)) < STREET_END:
        yield x


def _car(rng: np.random.Generator, x: float, y: float) -> Iterator[Solid]:
    if np.hypot(x, y) < CLEAR_RADIUS:
        return
    length, width = rng.uniform(3.8, 4.8), 1.75
    yield Solid(Label.CAR, (x, y, 0.25), (length, width, 0.65))
    yield Solid(Label.CAR, (x - 0.2, y, 0.9), (0.55 * length, width - 0.25, rng.uniform(0.5, 0.7)))
    for axle in (-0.3 * length, 0.3 * length):
        for track in (-width / 2, width / 2):
            yield Solid(Label.CAR, (x + axle, y + 0.95 * track, 0), (0.65, 0.25, 0.65), round_axes=3)


def _tree(rng: np.random.Generator, x: float, y: float) -> Iterator[Solid]:
    fork, crown = rng.uniform(1.4, 2.2), rng.uniform(3, 5.5)
    yield Solid(Label.TRUNK, (x, y, 0), (0.4, 0.4, fork + 1), round_axes=2)
    yield Solid(Label.VEGETATION, (x, y, fork), (crown, crown, 0.8 * crown), round_axes=3)


def _person(rng: np.random.Generator, x: float, y: float) -> Iterator[Solid]:
    neck = KERB_HEIGHT + rng.uniform(1.35, 1.65)
    yield Solid(Label.PERSON, (x, y, neck - 0.02), (0.2, 0.18, 0.25), round_axes=3)
    yield Solid(Label.PERSON, (x, y, neck - 0.65), (0.3, 0.5, 0.65), round_axes=2)
    for stride in (-0.11, 0.11):
        yield Solid(Label.PERSON, (x + stride, y + stride, 0), (0.17, 0.17, neck - 0.6), round_axes=2)


def _directions(azimuths: Floats) -> Floats:
    """The unit vector of every ray, (3, beams, azimuths)."""
    elevations = np.radians(np.linspace(*ELEVATIONS_DEG, BEAMS))[:, None]
    level = np.cos(elevations)
    return np.stack(
        np.broadcast_arrays(level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations))
    )


def _cast(
    solids: list[Solid], azimuths: Floats, rng: np.random.Generator
) -> tuple[Floats, NDArray[np.uint16], Floats]:
    """The range, label and reflectance of the first solid that each ray meets, each (beams, azimuths)."""
    directions = _directions(azimuths)
    ranges = np.full(directions.shape[1:], np.inf)
    struck = np.zeros(ranges.shape, np.intp)
    for number, solid in enumerate(solids):
        half_size = np.array(solid.size) / 2
        centre = np.add(solid.base, (0, 0, half_size[2] - SENSOR_HEIGHT))
        # Scaled so that the solid is the unit cube, cylinder or sphere; distances along a ray are unchanged.
        origin, scale = (-centre / half_size)[:, None, None], half_size[:, None, None]
        facing = _facing(directions[:2, 0], centre[:2], half_size[:2])
        enter, leave = _crossing(origin, directions[:, :, facing] / scale, solid.round_axes)
        if solid.label is Label.VEGETATION:
            enter += rng.exponential(LEAF_DEPTH, enter.shape)
        beam, step = np.nonzero((enter > 0) & (enter < leave) & (enter < ranges[:, facing]))
        ranges[beam, facing[step]] = enter[beam, step]
        struck[beam, facing[step]] = number
    labels = np.array([solid.label for solid in solids], np.uint16)
    reflectance = rng.normal([REFLECTANCE[solid.label] for solid in solids], 0.04)
    return ranges, labels[struck], reflectance[struck]


def _facing(bearings: Floats, centre: Floats, half_size: Floats) -> NDArray[np.intp]:
    """The steps of the turn whose rays pass over a rectangle on the ground: only they can meet its solid."""
    enter, leave = _cube_crossing((-centre / half_size)[:, None], bearings / half_size[:, None])
    return np.flatnonzero(leave > np.maximum(enter, 0))


def _crossing(origin: Floats, directions: Floats, round_axes: int) -> tuple[Floats, Floats]:
    """Where rays enter and leave the unit cube, cut down to the unit ball in its first `round_axes` axes."""
    enter, leave = _cube_crossing(origin, directions)
    if round_axes:
        origin, directions = origin[:round_axes], directions[:round_axes]
        speed_squared = (directions**2).sum(axis=0)
        closest = -(origin * directions).sum(axis=0) / speed_squared
        half_chord = np.sqrt((closest**2 - ((origin**2).sum() - 1) / speed_squared).clip(min=0))
        enter, leave = np.maximum(enter, closest - half_chord), np.minimum(leave, closest + half_chord)
    return enter, leave


def _cube_crossing(origin: Floats, directions: Floats) -> tuple[Floats, Floats]:
    middle, half_span = -origin / directions, 1 / np.abs(directions)
    return (middle - half_span).max(axis=0), (middle + half_span).min(axis=0)
