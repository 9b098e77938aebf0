"""Move points to another frame, or onto a sensor's image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for, to_host
from ..._repr import summarised
from ..._types import MAX_ROWS, Array, HostArray
from ..voxels.maps import Dropped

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
    dropped : Dropped
        How many points have no pixel: ``non_finite``, and the others as ``out_of_bounds``.
    """

    ranges: Array
    indices: Array
    pixels: Array
    dropped: Dropped

    def to_points(self, image: Array, *, fill: Any) -> Array:
        """Give each point its pixel's value, even if a nearer point hides it.

        Parameters
        ----------
        image : (height, width, ...)
        fill : number or row
            For the points that have no pixel.

        Returns
        -------
        (N, ...)

        Examples
        --------
        >>> seen = range_image([[9, 0, 0], [4, 0, 0], [0, 0, 5]], 1, 3, fov_up_deg=10, fov_down_deg=-10)
        >>> seen.to_points([[10, 20, 30]], fill=-1)
        array([20, 20, -1])
        """
        with backend_for(image=image, pixels=self.pixels) as backend:
            height, width = self.indices.shape
            values = checks.attributes(
                backend, "image", checks.rows(backend, "image", image), (height, width)
            )
            fill_row = checks.fill("fill", fill, values, values.shape[1:])
            pixels = checks.map_field(backend, "pixels", self.pixels)
            checks.output_fits(backend, len(self.pixels) * fill_row.nbytes, "pass fewer channels at a time")
            places = backend.xp.maximum(pixels[::2] * np.int32(width) + pixels[1::2], -1)
            return backend.give(backend.kernels.gather_rows(values, places, fill_row), like="image")


def transform(points: Array, matrix: Any, *, splits: Array | None = None) -> Array:
    """Apply an affine transform to x, y and z, and carry the other columns along.

    It is computed in float64, and rounded to the points' precision. A move that takes float32 points so far
    from the origin that one would be rounded by over a centimetre is refused: pass them as float64.

    Parameters
    ----------
    points : (N, 3 or more)
    matrix : (4, 4), (3, 4) or (3, 3)
        For column vectors: ``R @ p + t``, with ``t`` in the fourth column. With ``splits`` it may be a
        stack of B, one for each cloud, which merges sweeps.
    splits : (B + 1,) integers, optional

    Returns
    -------
    (N, 3 or more)

    Examples
    --------
    >>> transform([[1, 0, 0, 0.5]], [[0, -1, 0, 10], [1, 0, 0, 0], [0, 0, 1, 0]])
    array([[10. ,  1. ,  0. ,  0.5]])
    """
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        clouds = checks.splits("splits", splits, len(points))
        affine = _check_matrices(matrix, None if splits is None else len(clouds) - 1)
        clouds = clouds[[0, -1]] if len(affine) == 1 else clouds
        moved = backend.kernels.transform(points, clouds, affine)
        if points.dtype == np.float32 and abs(affine[..., 3]).max(initial=0) >= COARSE_FROM / 2:
            _check_rounding(backend, points, clouds, affine, moved)
        return backend.give(moved)


def _check_matrices(matrix: Any, clouds: int | None = None) -> HostArray:
    """As (1, 3, 4) float64, or one for each cloud."""
    given = to_host("matrix", matrix)
    is_stack = given.ndim == 3 and len(given) == clouds
    if given.dtype.kind not in "iuf" or given.shape[is_stack:] not in ((4, 4), (3, 4), (3, 3)):
        raise ValueError(
            "matrix must hold numbers in shape (4, 4), (3, 4) or (3, 3), or one for each cloud of splits, "
            f"not {given.dtype} in {given.shape}"
        )
    stack = given if is_stack else given[None]
    is_wrong = ~np.isfinite(stack).all(axis=(1, 2))
    if stack.shape[1] == 4:
        is_wrong |= abs(stack[:, 3] - (0, 0, 0, 1)).max(axis=1) > LAST_ROW_TOLERANCE
    if is_wrong.any():
        raise ValueError(
            "matrix must be finite, with any fourth row 0, 0, 0, 1 (is it transposed?), not "
            f"{stack[is_wrong.argmax()].tolist()}"
        )
    affine = np.zeros((len(stack), 3, 4))
    affine[..., : stack.shape[2]] = stack[:, :3]
    return affine


@np.errstate(invalid="ignore")
def _check_rounding(
    backend: Backend, points: Array, splits: HostArray, affine: HostArray, moved: Array
) -> None:
    """Refuse rounding that the translation caused. Points that were as far out already lose nothing new."""
    xp, move = backend.xp, backend.kernels.transform
    if not xp.any(abs(moved[:, :3]) >= COARSE_FROM):
        return
    wide = points[:, :3].astype(np.float64, order="C")
    exact, turned = move(wide, splits, affine), move(wide, splits, affine * (1, 1, 1, 0))
    carried_off = abs(exact) > 2 * xp.max(abs(turned), axis=1, keepdims=True)
    error = float(xp.max(xp.where(carried_off, abs(moved[:, :3] - exact), 0)))
    if error > MOST_ROUNDING:
        raise ValueError(
            f"matrix moves points so far from the origin that float32 would round them by up to {error:.2g}: "
            "pass them as float64"
        )


def to_cylindrical(points: Array) -> Array:
    """Replace x and y by the radius and the azimuth, from -pi to pi, and carry the other columns along.

    Voxelize the result for a cylindrical grid.

    Parameters
    ----------
    points : (N, 3 or more)

    Returns
    -------
    (N, 3 or more)

    Examples
    --------
    >>> to_cylindrical([[0, 2, 5, 0.5]]).round(3)
    array([[2.   , 1.571, 5.   , 0.5  ]])
    """
    with backend_for(points=points) as backend:
        return backend.give(backend.kernels.to_cylindrical(checks.points(backend, "points", points)))


def range_image(
    points: Array, height: int, width: int, *, fov_up_deg: float, fov_down_deg: float, outside: str = "drop"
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
    outside : {"drop", "clamp"}
        Clamping puts a point above or below the view in the nearest row, and one at the origin dead ahead.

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
    if shape[0] * shape[1] > MAX_ROWS:
        raise ValueError(f"height times width must be at most {MAX_ROWS:,}, not {shape[0] * shape[1]:,}")
    with backend_for(points=points) as backend:
        points = checks.points(backend, "points", points)
        checks.output_fits(backend, shape[0] * shape[1] * (4 + points.itemsize), "lower height or width")
        *arrays, dropped = backend.kernels.range_image(points, shape, view, checks.clamps(outside))
        ranges, indices, pixels = map(backend.give, arrays)
        return RangeImage(ranges, indices, pixels, Dropped(*dropped.tolist()))
