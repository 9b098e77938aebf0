"""Move points to another frame, or onto a sensor's image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._repr import summarised
from ..._types import Array, HostArray

LAST_ROW_TOLERANCE = 1e-5  # an inverted float32 pose is not exact there
MOST_ROUNDING = 0.01  # metres
COARSE_FROM = 2.0**18  # where float32 begins to round by more than that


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

    It is computed in float64, and rounded to the points' precision. A move that takes float32 points so far
    from the origin that one would be rounded by over a centimetre is refused: pass them as float64.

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
        raise ValueError(
            f"matrix must hold numbers in shape (4, 4), (3, 4) or (3, 3), not {given.dtype} in {given.shape}"
        )
    if not np.isfinite(given).all() or (
        len(given) == 4 and abs(given[3] - (0, 0, 0, 1)).max() > LAST_ROW_TOLERANCE
    ):
        raise ValueError(
            f"matrix must be finite, with any fourth row 0, 0, 0, 1 (is it transposed?), not {given.tolist()}"
        )
    affine = np.zeros((3, 4))
    affine[:, : given.shape[1]] = given[:3]
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        moved = backend.kernels.transform(points, affine)
        if points.dtype == np.float32 and abs(affine[:, 3]).max() >= COARSE_FROM / 2:
            _check_rounding(backend, points, affine, moved)
        return backend.give(moved)


@np.errstate(invalid="ignore")
def _check_rounding(backend: Backend, points: Array, affine: HostArray, moved: Array) -> None:
    """Refuse rounding that the translation caused. Points that were as far out already lose nothing new."""
    xp, move = backend.xp, backend.kernels.transform
    if not xp.any(abs(moved[:, :3]) >= COARSE_FROM):
        return
    wide = points[:, :3].astype(np.float64, order="C")
    exact, turned = move(wide, affine), move(wide, affine * (1, 1, 1, 0))
    carried_off = abs(exact) > 2 * xp.max(abs(turned), axis=1, keepdims=True)
    error = float(xp.max(xp.where(carried_off, abs(moved[:, :3] - exact), 0)))
    if error > MOST_ROUNDING:
        raise ValueError(
            f"matrix moves points so far from the origin that float32 would round them by up to {error:.2g}: "
            "pass them as float64"
        )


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
        return RangeImage(*map(backend.give, backend.kernels.range_image(points, shape, view)))
