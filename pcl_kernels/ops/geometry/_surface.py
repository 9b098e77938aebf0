"""Find the surface among a plane's inliers.

The plane with the most inliers is not the surface's own: a floor's rises until the floor is about to drop out
of reach, to take in what stands on it. So look among the heights for the layer that stands out most, and fit
that.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._types import HostArray

BINS = 32  # of height, to a `distance`. The thinnest layer reaches one of them to either side
# The layers that are tried, in bins from two distances below the plane.
MIDDLES, REACHES = np.arange(BINS, 3 * BINS + 1), BINS >> np.arange(1, 6)[:, None]
_BOTTOMS, _TOPS = MIDDLES - REACHES, MIDDLES + REACHES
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
        return np.append(self.axes[:, 0], -self.axes[:, 0] @ self.centre)


def heights_above(plane: HostArray, points: HostArray) -> HostArray:
    return points @ plane[:3] + plane[3]


def scatter_of(points: HostArray) -> Scatter | None:
    """None for fewer than three points, or ones whose squares overflow."""
    if len(points) < 3:
        return None
    columns = points.T.copy()
    centre = columns.mean(axis=1)
    columns -= centre[:, None]
    covariance = np.einsum("in,jn->ij", columns, columns) / len(
        points
    )  # BLAS might sum by its number of threads
    return Scatter(centre, *np.linalg.eigh(covariance)) if np.isfinite(covariance).all() else None


class Layer(NamedTuple):
    """The points within `reach` of the height `middle`."""

    middle: float
    reach: float
    strength: float


def _strength(counts: Any, reaches: Any) -> Any:
    """The points, less what chance gives, for the thickness. Any three points are on a plane.

    It is highest at about one standard deviation of a surface's noise, and at the widest reach where points
    are spread evenly.
    """
    return np.maximum(counts - 3 - 2 * np.sqrt(counts), 0) / reaches**THINNESS


def _strongest_layer(heights: HostArray, distance: float) -> Layer:
    bins = (heights[abs(heights) < 2 * distance] / distance * BINS + 2 * BINS).astype(np.intp)
    below = np.concatenate(([0], np.bincount(bins, minlength=4 * BINS).cumsum()))
    strengths = _strength(below[_TOPS] - below[_BOTTOMS], REACHES / BINS)
    reach, middle = divmod(int(strengths.argmax()), len(MIDDLES))
    return Layer(
        (MIDDLES[middle] / BINS - 2) * distance, REACHES.item(reach) / BINS * distance, strengths.max()
    )


def surface_near(
    guess: HostArray, slabs: list[HostArray], points: HostArray, distance: float
) -> HostArray | None:
    """The plane of a thin layer near a `guess`, if it is clearly stronger than each slab's inliers."""

    def stands_out(points: HostArray) -> bool:
        whole = _strength(
            max(np.count_nonzero(abs(heights_above(slab, points)) <= distance) for slab in slabs), 1
        )
        return bool(_strongest_layer(heights_above(guess, points), distance).strength > CLEARLY * whole)

    if not stands_out(points):
        return None
    points = points[np.unique(points @ _MIX, return_index=True)[1]]  # a sensor's rows of zeros are no surface
    plane, surface = guess, None
    for _ in range(REFITS if stands_out(points) else 0):
        heights = heights_above(plane, points)
        middle, reach, _ = _strongest_layer(heights, distance)
        scatter = scatter_of(points.compress(abs(heights - middle) <= 2 * reach, axis=0))
        if scatter is None or not scatter.variances[1] > reach**2:  # a mere line would let it turn
            break
        plane = surface = scatter.plane
    return surface
