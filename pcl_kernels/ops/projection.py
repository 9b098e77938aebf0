"""Move points to another frame, or onto a sensor's image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks as checks
from .._dispatch import backend_for, to_host
from .._repr import summarised
from .._types import Array

LAST_ROW_TOLERANCE = 1e-5  # an inverted float32 pose is not exact there


@summarised
@dataclass(frozen=True, eq=False)
class RangeImage:
    """The result of `range_image`.

    Attributes
    ----------
    ranges : (height, width)
        The distance to each pixel's nearest point, or inf.
    indices : (height, width) int32
        That point, or -1. ``gather(values, indices)`` is an image of any field.
    pixels : (N, 2) int32
        Each point's row and column, or -1 and -1 if it is missing, at the origin or out of view.
    """

    ranges: Array
    indices: Array
    pixels: Array


def transform(points: Array, matrix: Any) -> Array:
    """Apply an affine transform to x, y and z, and carry the other columns along.

    It is computed in float64, and rounded to the points' precision. So widen float32 points before moving
    them far from the origin.

    Parameters
    ----------
    points : (N, 3 or more)
    matrix : (4, 4), (3, 4) or (3, 3)
        For column vectors: ``R @ p + t``, with ``t`` in the fourth column.

    Returns
    -------
    (N, 3 or more)

    Examples
    --------
    >>> transform([[1, 0, 0, 0.5]], [[0, -1, 0, 10], [1, 0, 0, 0], [0, 0, 1, 0]])
    array([[10. ,  1. ,  0. ,  0.5]])
    """
    given = to_host("matrix", matrix)
    if given.dtype.kind not in "iuf" or given.shape not in ((4, 4), (3, 4), (3, 3)):
        raise ValueError(f"matrix must be (4, 4), (3, 4) or (3, 3) numbers, not {given.shape} {given.dtype}")
    if not np.isfinite(given).all() or (
        len(given) == 4 and abs(given[3] - (0, 0, 0, 1)).max() > LAST_ROW_TOLERANCE
    ):
        raise ValueError(
            f"matrix must be finite, with any fourth row 0, 0, 0, 1 (is it transposed?), not {given.tolist()}"
        )
    affine = np.zeros((3, 4))
    affine[:, : given.shape[1]] = given[:3]
    with backend_for(points=points) as backend:
        return backend.give(backend.kernels.move_points(checks.points(backend, "points", points), affine))


def range_image(
    points: Array, height: int, width: int, *, fov_up_deg: float, fov_down_deg: float
) -> RangeImage:
    """Project a scan onto a cylinder of pixels around the origin. The nearest point wins a pixel.

    Rows go from the top of the view to the bottom, in equal angles. Columns go clockwise seen from above,
    with +x in the middle.

    Parameters
    ----------
    points : (N, 3 or more)
    height, width : int
    fov_up_deg, fov_down_deg : float
        The pitch of the image's top and bottom edges, negative below the horizon: 3 and -25 for KITTI.

    Returns
    -------
    RangeImage

    Examples
    --------
    >>> image = range_image([[9, 0, 0], [4, 0, 0], [0, 0, 5]], 1, 3, fov_up_deg=10, fov_down_deg=-10)
    >>> image.ranges.tolist(), image.pixels.tolist()
    ([[inf, 4.0, inf]], [[0, 1], [0, 1], [-1, -1]])
    """
    shape = checks.integer("height", height), checks.integer("width", width)
    (top,) = checks.numbers("fov_up_deg", fov_up_deg, (1,), "a number")
    (bottom,) = checks.numbers("fov_down_deg", fov_down_deg, (1,), "a number")
    view = np.radians((float(top), float(bottom)))
    if not (bottom >= -90 and view[1] < view[0] and top <= 90):
        raise ValueError(
            "fov_down_deg must be below fov_up_deg, and both from -90 to 90, negative below the horizon; "
            f"not {bottom} and {top}"
        )
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        checks.output_fits(backend, shape[0] * shape[1] * (4 + points.itemsize), "lower height or width")
        return RangeImage(*map(backend.give, backend.kernels.project_points(points, shape, view)))
