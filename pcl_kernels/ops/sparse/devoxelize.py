"""From voxels back to points, by trilinear interpolation. Positions are as `grid_positions` gives them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._repr import summarised
from ..._types import MAX_ROWS, Array
from ._tables import index_distinct
from .interpolation import blend, blend_backward

_CORNER_OFFSETS = np.indices((2, 2, 2)).reshape(3, -1).T.copy()


@summarised
@dataclass(frozen=True, eq=False)
class Corners:
    """The cells around each position, as `interpolate` takes them. Corner ``4 dx + 2 dy + dz`` is a column.

    Attributes
    ----------
    indices : (N, 8) int32, into a volume's cells in C order, or into sparse voxels; -1 for a missing point
    weights : (N, 8); NaN for a missing point
    """

    indices: Array
    weights: Array


def _dense_corners(
    backend: Backend, positions: Array, cells: tuple[int, ...], splits: Array | None
) -> tuple[Array, Array]:
    """For volumes of ``cells``, which is (X, Y, Z), or (B, X, Y, Z) with splits."""
    positions, clouds = checks.points(backend, "positions", positions), None
    if math.prod(cells) > MAX_ROWS:
        raise ValueError(
            f"a volume of shape {cells} has {math.prod(cells):,} cells; the limit is {MAX_ROWS:,}"
        )
    if len(positions) and not math.prod(cells):
        raise ValueError(f"the volume has no cell to read: its shape starts {cells}")
    if splits is not None:
        splits, _ = checks.row_splits(backend, "splits", splits, len(positions))
        if len(splits) - 1 != cells[0]:
            raise ValueError(f"splits must have a cloud for each volume, {cells[0]}, not {len(splits) - 1}")
        clouds = backend.kernels.segment_ids(splits, len(positions))
    return backend.kernels.trilinear_weights(positions, cells[-3:], clouds)


def _check_volume_shape(name: str, shape: tuple[int, ...], splits: Array | None) -> None:
    if len(shape) != (4 if splits is None else 5):
        raise ValueError(f"{name} must be (X, Y, Z, C), or (B, X, Y, Z, C) with splits, not {shape}")


def trilinear_weights(positions: Array, shape: Any) -> Corners:
    """The eight cells around each position in a volume of ``shape``, (X, Y, Z), and their weights.

    Positions are clamped to the volume. Where one has no fraction on an axis, the upper corners repeat the
    lower ones, with weight 0.

    Examples
    --------
    >>> corners = trilinear_weights([[0, 0, 0.25]], (1, 1, 2))
    >>> corners.indices[0, :2].tolist(), corners.weights[0, :2].tolist()
    ([0, 1], [0.75, 0.25])
    """
    with backend_for(positions=positions) as backend:
        return Corners(
            *map(backend.give, _dense_corners(backend, positions, checks.shape("shape", shape, 3), None))
        )


def trilinear_devoxelize(volume: Array, positions: Array, *, splits: Array | None = None) -> Array:
    """A dense volume's value at each position.

    Parameters
    ----------
    volume : (X, Y, Z, C), or (B, X, Y, Z, C) with ``splits``
    positions : (N, 3)
        In voxel units, with samples at the integers. They are clamped to the volume; a missing one gives NaN.
    splits : (B + 1,) integers, optional
        Each volume's positions.

    Returns
    -------
    (N, C), in the volume's dtype, or float64 for integers

    Examples
    --------
    >>> trilinear_devoxelize([[[[10.0], [20.0]]]], [[0, 0, 0.25], [0, 0, 9]])
    array([[12.5],
           [20. ]])
    """
    with backend_for(volume=volume, positions=positions) as backend:
        volume = checks.features(backend, "volume", volume)
        _check_volume_shape("the shape of volume", volume.shape, splits)
        corners = _dense_corners(backend, positions, volume.shape[:-1], splits)
        return backend.give(
            blend(backend, volume.reshape(math.prod(volume.shape[:-1]), volume.shape[-1]), *corners),
            like="volume",
        )


def trilinear_devoxelize_backward(
    grad: Array, positions: Array, volume_shape: Any, *, splits: Array | None = None
) -> Array:
    """The gradient of ``sum(grad * trilinear_devoxelize(volume, positions))`` with respect to the volume.

    Parameters
    ----------
    grad : (N, C)
    positions, splits
        As in `trilinear_devoxelize`. Missing points add nothing.
    volume_shape : (X, Y, Z, C), or (B, X, Y, Z, C) with ``splits``

    Returns
    -------
    An array of ``volume_shape``

    Examples
    --------
    >>> trilinear_devoxelize_backward([[4.0]], [[0, 0, 0.25]], (1, 1, 2, 1)).ravel()
    array([3., 1.])
    """
    sizes = checks.plain_numbers("volume_shape", volume_shape)
    shape = tuple(checks.integer("volume_shape", size, minimum=0) for size in sizes)
    _check_volume_shape("volume_shape", shape, splits)
    with backend_for(grad=grad, positions=positions) as backend:
        indices, weights = _dense_corners(backend, positions, shape[:-1], splits)
        grad = checks.features(backend, "grad", grad)
        if grad.shape != (len(indices), shape[-1]):
            raise ValueError(f"grad must have shape {(len(indices), shape[-1])}, not {grad.shape}")
        return backend.give(
            blend_backward(backend, grad, indices, weights, math.prod(shape[:-1])).reshape(shape), like="grad"
        )


def _sparse_corners(
    backend: Backend, coords: Array, positions: Array, voxel_splits: Any, splits: Any
) -> tuple[Array, Array]:
    kernels, positions = backend.kernels, checks.points(backend, "positions", positions)
    voxel_splits = checks.splits("voxel_splits", voxel_splits, len(coords))
    splits = checks.matching_splits("splits", splits, len(positions), voxel_splits)
    sites, cells = index_distinct(backend, "coords", coords, voxel_splits), kernels.lower_corners(positions)
    table = kernels.kernel_map_table(sites, cells, splits, np.ones(3, np.int64), _CORNER_OFFSETS)
    return kernels.sparse_trilinear_weights(positions, cells, table)


def sparse_trilinear_weights(
    coords: Array, positions: Array, *, voxel_splits: Array | None = None, splits: Array | None = None
) -> Corners:
    """The corners and weights of `sparse_devoxelize`, to use with `interpolate` for any number of layers.

    The indices are rows of ``coords``. A corner that is absent, or has no weight, has index -1 and weight 0.

    Examples
    --------
    >>> corners = sparse_trilinear_weights([[0, 0, 1], [0, 0, 0]], [[0, 0, 0.25]])
    >>> corners.indices[0, :3].tolist(), corners.weights[0, :3].tolist()
    ([1, 0, -1], [0.75, 0.25, 0.0])
    """
    with backend_for(coords=coords, positions=positions) as backend:
        coords = checks.sites(backend, "coords", coords, 3)
        return Corners(*map(backend.give, _sparse_corners(backend, coords, positions, voxel_splits, splits)))


def sparse_devoxelize(
    features: Array,
    coords: Array,
    positions: Array,
    *,
    voxel_splits: Array | None = None,
    splits: Array | None = None,
) -> Array:
    """Sparse voxels' value at each position: trilinear, and renormalised over the corners present.

    Parameters
    ----------
    features : (V, C)
    coords : (V, 3) integers, distinct within a cloud
    positions : (N, 3)
        In voxel units, with samples at the integers. One with no corner gives 0, and a missing one NaN.
    voxel_splits, splits : (B + 1,) integers, optional
        Each cloud's voxels and positions.

    Returns
    -------
    (N, C)

    Examples
    --------
    >>> sparse_devoxelize([[10.0], [20.0]], [[0, 0, 0], [0, 0, 1]], [[0.5, 0, 0.25], [5, 0, 0]])
    array([[12.5],
           [ 0. ]])
    """
    with backend_for(features=features, coords=coords, positions=positions) as backend:
        coords = checks.sites(backend, "coords", coords, 3)
        features = checks.features(backend, "features", features, len(coords))
        return backend.give(
            blend(backend, features, *_sparse_corners(backend, coords, positions, voxel_splits, splits)),
            like="features",
        )


def sparse_devoxelize_backward(
    grad: Array,
    coords: Array,
    positions: Array,
    *,
    voxel_splits: Array | None = None,
    splits: Array | None = None,
) -> Array:
    """The gradient of ``sum(grad * sparse_devoxelize(features, ...))`` with respect to the features.

    Parameters
    ----------
    grad : (N, C)
    coords, positions, voxel_splits, splits
        As in `sparse_devoxelize`. Missing points add nothing.

    Returns
    -------
    (V, C)

    Examples
    --------
    >>> sparse_devoxelize_backward([[4.0]], [[0, 0, 0], [0, 0, 1]], [[0.5, 0, 0.25]]).ravel()
    array([3., 1.])
    """
    with backend_for(grad=grad, coords=coords, positions=positions) as backend:
        coords = checks.sites(backend, "coords", coords, 3)
        indices, weights = _sparse_corners(backend, coords, positions, voxel_splits, splits)
        grad = checks.features(backend, "grad", grad, len(indices))
        return backend.give(blend_backward(backend, grad, indices, weights, len(coords)), like="grad")
