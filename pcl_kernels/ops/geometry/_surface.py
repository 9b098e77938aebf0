"""Find the surface among a plane's inliers.

The plane with the most inliers is not the surface's own: a floor's rises until the floor is about to drop out
of reach, to take in what stands on it. So look among the heights for the layer that stands out most, and fit
that.
"""

from typing import NamedTuple

import numpy as np

from ..._cpu.geometry import samples
from ..._types import HostArray

BINS = 32  # of height, to a `distance`. The thinnest layer reaches one of them to either side
# A layer's strength is divided by its thickness to this power. It is then highest at about one standard
# deviation of a surface's noise, and at the widest reach where points are spread evenly.
THINNESS = 0.6  # a matched filter has 0.5, which a cluttered room can outweigh
CLEARLY = 1.1  # more than the noise of a sample
REFITS = 4  # each takes out most of the tilt that is left
_MIX = np.sqrt([1, 2, 3])  # points that differ almost never have the same product with this


class Scatter(NamedTuple):
    """Of some points about their mean."""

    centre: HostArray
    variances: HostArray  # thinnest first
    axes: HostArray  # as columns

    @property
    def plane(self) -> HostArray:
        """The least-squares plane."""
        (a, b, c), (x, y, z) = self.axes[:, 0].tolist(), self.centre.tolist()
        return np.array((a, b, c, -(a * x + b * y + c * z)))


def rows_in_layer(points: HostArray, plane: HostArray, middle: float, reach: float) -> HostArray:
    rows = np.empty(len(points), np.intp)
    return rows[: samples.list_layer(points, plane, middle, reach, rows)]


def scatter_of(points: HostArray, rows: HostArray) -> Scatter | None:
    """None for fewer than three rows, or ones whose squares overflow."""
    moments = np.empty((4, 3))
    if len(rows) < 3 or not samples.find_moments(points, rows, moments):
        return None
    return Scatter(moments[3], *np.linalg.eigh(moments[:3]))


def surface_near(
    guess: HostArray, slabs: list[HostArray], points: HostArray, distance: float
) -> HostArray | None:
    """The plane of a thin layer near a `guess`, if it is clearly stronger than each slab's inliers."""

    def stands_out(points: HostArray) -> bool:
        whole = samples.strength(max(len(rows_in_layer(points, slab, 0.0, distance)) for slab in slabs))
        return bool(samples.strongest_layer(points, guess, distance, BINS, THINNESS)[2] > CLEARLY * whole)

    if not stands_out(points):
        return None
    # A sensor's rows of zeros are no surface.
    points = points.take(np.unique(points @ _MIX, return_index=True)[1], 0)
    plane, surface = guess, None
    for _ in range(REFITS if stands_out(points) else 0):
        middle, reach, _ = samples.strongest_layer(points, plane, distance, BINS, THINNESS)
        scatter = scatter_of(points, rows_in_layer(points, plane, middle, 2 * reach))
        if scatter is None or not scatter.variances[1] > reach * reach:  # a mere line would let it turn
            break
        plane = surface = scatter.plane
    return surface
