"""Turn a voxel size and bounds into the grid that the voxel primitives take."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend
from ..._types import MAX_ROWS, Array, Grid, HostArray

Floats = tuple[float, ...]

MAX_KEY_BITS = 63
_UNCLAMPED = (-np.inf,) * 3, (np.inf,) * 3
_SMALLEST, _LARGEST = float(np.finfo(np.float32).smallest_normal), float(np.finfo(np.float32).max)


class GridTooLargeError(ValueError):
    """The cells do not fit in a key."""


def sizes_of(voxel_size: Any) -> Floats:
    """The three edges of a voxel."""
    sizes = checks.numbers("voxel_size", voxel_size, (1, 3), "a number or three numbers")
    if min(sizes) < _SMALLEST or max(sizes) > _LARGEST:
        raise ValueError(f"voxel_size must be positive and within float32's range, not {voxel_size!r}")
    return sizes * 3 if len(sizes) == 1 else sizes


def corners_of(bounds: Any) -> Floats:
    """The six numbers of a box that has some volume."""
    box = checks.numbers("bounds", bounds, (6,), "six numbers (x0, y0, z0, x1, y1, z1)")
    if not (box[0] < box[3] and box[1] < box[4] and box[2] < box[5]):
        raise ValueError(
            f"bounds must be (x0, y0, z0, x1, y1, z1) with x0 < x1, y0 < y1 and z0 < z1, not {box}"
        )
    if min(box) < -_LARGEST or max(box) > _LARGEST:
        raise ValueError(f"bounds must be within float32's range, not {box}")
    return box


def lower_corner(bounds: Any) -> Floats:
    """Where cell (0, 0, 0) starts."""
    return (0.0, 0.0, 0.0) if bounds is None else corners_of(bounds)[:3]


def count_cells(sizes: Floats, box: Floats) -> tuple[int, int, int]:
    """The cells along each axis, rounded as the detection frameworks round them."""
    with np.errstate(over="ignore"):
        spans = np.subtract(box[3:], box[:3], dtype=np.float64).astype(np.float32)
        ratios = (spans / np.array(sizes, np.float32)).tolist()
    if min(ratios) < 0.5 or max(ratios) > MAX_ROWS:
        raise ValueError(
            f"bounds {box} must span from 1 to {MAX_ROWS} voxels of voxel_size {sizes} on each axis, "
            f"not {', '.join(f'{ratio:.3g}' for ratio in ratios)}"
        )
    x, y, z = (math.floor(ratio + 0.5) for ratio in ratios)
    return x, y, z


def pack_cells(frame: HostArray, first: Sequence[int], shape: Sequence[int]) -> Grid:
    x, y, z = widths = (shape[0] - 1).bit_length(), (shape[1] - 1).bit_length(), (shape[2] - 1).bit_length()
    if x + y + z > MAX_KEY_BITS:
        raise GridTooLargeError(
            f"a grid of {' x '.join(map(str, shape))} cells needs a {sum(widths)}-bit key, and the limit is "
            f"{MAX_KEY_BITS}: use a larger voxel_size or a smaller region"
        )
    return Grid(frame, np.array((*first, 0, x, x + y, x, y, z), np.int64).reshape(3, 3), x + y + z)


def _bounded_grid(voxel_size: Any, bounds: Any, dtype: np.dtype[Any], clamps: bool) -> Grid:
    sizes, box = sizes_of(voxel_size), corners_of(bounds)
    shape = count_cells(sizes, box)
    frame = np.array((box[:3], sizes, (0, 0, 0), shape, *_UNCLAMPED), dtype)
    if clamps:
        frame[4], frame[5] = 0, np.floor(np.nextafter(frame[3], 0))
    return pack_cells(frame, (0, 0, 0), shape)


def _endless_frame(voxel_size: Any, dtype: np.dtype[Any]) -> HostArray:
    return np.array(
        ((0, 0, 0), sizes_of(voxel_size), (-MAX_ROWS - 1,) * 3, (np.inf,) * 3, *_UNCLAMPED), dtype
    )


@np.errstate(over="ignore")
def _enclosing_grid(frame: HostArray, extent: HostArray) -> Grid:
    if extent.item(0) == math.inf:  # no point is finite
        return pack_cells(frame, (0, 0, 0), (1, 1, 1))
    ends = (extent / frame[1]).ravel().tolist()
    if min(ends) < -MAX_ROWS - 1 or max(ends) >= MAX_ROWS + 1:
        raise ValueError(
            f"points reach {np.abs(extent).max():.6g}, more voxels of voxel_size {frame[1]} from the "
            "origin than int32 coords can count: use a larger voxel_size, or move the points nearer"
        )
    x0, y0, z0, x1, y1, z1 = map(math.floor, ends)
    return pack_cells(frame, (x0, y0, z0), (x1 - x0 + 1, y1 - y0 + 1, z1 - z0 + 1))


@functools.lru_cache(maxsize=64)
def _remembered(plan: Callable[..., Any], *settings: Any) -> Any:
    """Checking and planning a grid take as long as voxelizing a thousand points, and settings repeat."""
    return plan(*settings)


def plan_grid(backend: Backend, points: Array, voxel_size: Any, bounds: Any, clamps: bool = False) -> Grid:
    """The grid within ``bounds`` or, if they are None, the part of the endless grid that has points."""
    voxel_size = checks.plain_numbers("voxel_size", voxel_size)
    if bounds is not None:
        bounds = checks.plain_numbers("bounds", bounds)
        return _remembered(_bounded_grid, voxel_size, bounds, points.dtype, clamps)
    frame = _remembered(_endless_frame, voxel_size, points.dtype)
    return _enclosing_grid(frame, backend.kernels.finite_extent(points))
