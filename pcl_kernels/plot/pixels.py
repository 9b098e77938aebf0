"""The size of a bird's-eye view's pixels."""

from typing import Any

import numpy as np

from .. import _checks as checks
from .._types import HostArray

PIXELS_PER_POINT = 2  # over the whole view: finer than this, a scan's far parts fade into dots
POINTS_PER_PIXEL = 3  # at which scattered points leave one pixel in twenty empty
SPARSEST = 0.2  # the share of the points that may lie more thinly than that
POINTS_PER_PATCH = 32  # of the grid on which density is measured
SIDES = (20, 500)  # the fewest and most pixels along the longer side
MOST_PIXELS = 2**24


def pixel_size_for(offsets: HostArray, pixel_size: Any) -> float:
    """The argument `pixel_size`, for the (2, N) offsets of points from their south-west corner."""
    spans = offsets.max(axis=1, initial=0)
    if pixel_size is None:
        return _suitable(offsets, spans.max()) if spans.any() else 1 / SIDES[0]
    if (
        not 0 < checks.distance("pixel_size", pixel_size) < np.inf
        or np.prod(spans / pixel_size + 1) > MOST_PIXELS
    ):
        raise ValueError(
            f"pixel_size must be above 0, and give at most {MOST_PIXELS:,} pixels, not {pixel_size}"
        )
    return pixel_size


def _suitable(offsets: HostArray, span: float) -> float:
    """A scan is dense where most of its points are, and keeps its detail. An even tile gets no holes."""
    count = offsets.shape[1]
    patches = int((count / POINTS_PER_PATCH) ** 0.5) + 1
    column, row = (offsets / span * patches).astype(np.intp).clip(max=patches - 1)
    patch_of = row * patches + column
    in_patch = np.quantile(np.bincount(patch_of)[patch_of], SPARSEST)
    side = min((PIXELS_PER_POINT * count) ** 0.5, patches * (in_patch / POINTS_PER_PIXEL) ** 0.5)
    return span / (np.clip(int(side), *SIDES) - 0.01)  # the farthest point starts no new row of pixels
