"""Open3D's machine-learning operators."""

import re
from typing import NamedTuple

import numpy as np

from .. import _checks as checks
from .._dispatch import Backend, backend_for
from .._repr import summarised
from .._types import Array
from ..ops.search.edges import invert_neighbors
from ..ops.sparse.devoxelize import trilinear_weights
from ..ops.sparse.interpolation import interpolate, interpolate_backward

_THEIR_NAMES = {
    "indices": "inp_neighbors_index",
    "row_splits": "inp_neighbors_row_splits",
    "attributes": "inp_neighbors_attributes",
}


@summarised
class InvertedList(NamedTuple):
    """What Open3D's ``invert_neighbors_list`` returns."""

    neighbors_index: Array
    neighbors_row_splits: Array
    neighbors_attributes: Array


def invert_neighbors_list(
    num_points: int,
    inp_neighbors_index: Array,
    inp_neighbors_row_splits: Array,
    inp_neighbors_attributes: Array,
) -> InvertedList:
    """`pcl_kernels.invert_neighbors`, where attributes of length 0 stand for none and come back so.

    Examples
    --------
    >>> invert_neighbors_list(3, [1, 2, 1], [0, 2, 3], []).neighbors_index
    array([0, 1, 0], dtype=int32)
    """
    attributes = inp_neighbors_attributes
    shape = (len(attributes),) if isinstance(attributes, list | tuple) else getattr(attributes, "shape", ())
    absent = attributes is None or shape[:1] == (0,)
    try:
        found = invert_neighbors(
            inp_neighbors_index, inp_neighbors_row_splits, num_points, None if absent else attributes
        )
    except (TypeError, ValueError) as error:
        raise type(error)(
            re.sub(r"\w+", lambda word: _THEIR_NAMES.get(word[0], word[0]), str(error))
        ) from None
    return InvertedList(
        found.indices, found.row_splits, inp_neighbors_attributes if absent else found.attributes
    )


def _channels_last(array: Array) -> Array:
    """(B, C, N) as (B * N, C)."""
    batch, channels, count = array.shape
    return array.swapaxes(1, 2).reshape(batch * count, channels)


def _channels_first(rows: Array, batch: int, count: int) -> Array:
    return rows.reshape(batch, count, rows.shape[1]).swapaxes(1, 2).copy()


def _into_batch(backend: Backend, inds: Array, cells: int) -> Array:
    """(B, 8, N) cells of each volume, as (B * N, 8) cells of them all."""
    first_cells = backend.xp.arange(len(inds), dtype=np.int64)[:, None, None] * cells
    return _channels_last(backend.xp.where(inds < 0, -1, inds + first_cells))


def trilinear_devoxelize(
    coords: Array, features: Array, resolution: int, is_training: bool = True
) -> tuple[Array, Array, Array]:
    """`pcl_kernels.trilinear_devoxelize`, with channels first. Unlike Open3D's, it clamps the coordinates.

    Parameters
    ----------
    coords : (B, 3, N)
    features : (B, C, r, r, r)
    resolution : int, r
    is_training : bool
        Has no effect: ``inds`` and ``wgts`` are always filled.

    Returns
    -------
    outs : (B, C, N)
    inds, wgts : (B, 8, N), int32 and float

    Examples
    --------
    >>> trilinear_devoxelize([[[0], [0], [0.25]]], np.arange(8.0).reshape(1, 1, 2, 2, 2), 2)[0]
    array([[[0.25]]])
    """
    shape = (checks.integer("resolution", resolution),) * 3
    with backend_for(coords=coords, features=features) as backend:
        coords, features = checks.rows(backend, "coords", coords), checks.rows(backend, "features", features)
        if coords.ndim != 3 or coords.shape[1] != 3:
            raise ValueError(f"coords must have shape (B, 3, N), not {coords.shape}")
        batch, _, count = coords.shape
        if features.shape[2:] != shape or len(features) != batch:
            raise ValueError(f"features must have shape ({batch}, C, {str(shape)[1:]}, not {features.shape}")
        corners, cells = trilinear_weights(_channels_last(coords), shape), shape[0] ** 3
        inds, wgts = (_channels_first(part, batch, count) for part in (corners.indices, corners.weights))
        values = _channels_last(features.reshape(*features.shape[:2], cells))
        outs = _channels_first(
            interpolate(values, _into_batch(backend, inds, cells), corners.weights), batch, count
        )
        return backend.give(outs, like="features"), backend.give(inds), backend.give(wgts)


def trilinear_devoxelize_grad(grad_y: Array, inds: Array, wgts: Array, resolution: int) -> Array:
    """The (B, C, r, r, r) gradient with respect to the features, from (B, C, N) ``grad_y``.

    Examples
    --------
    >>> _, inds, wgts = trilinear_devoxelize(np.zeros((1, 3, 2)), np.ones((1, 1, 1, 1, 1)), 1)
    >>> trilinear_devoxelize_grad([[[2.0, 3.0]]], inds, wgts, 1).item()
    5.0
    """
    side = checks.integer("resolution", resolution)
    with backend_for(grad_y=grad_y, inds=inds, wgts=wgts) as backend:
        grad_y, inds = checks.rows(backend, "grad_y", grad_y), checks.indices(backend, "inds", inds, side**3)
        if grad_y.ndim != 3 or inds.shape != (len(grad_y), 8, grad_y.shape[2]):
            raise ValueError(
                f"grad_y and inds must be (B, C, N) and (B, 8, N), not {grad_y.shape} and {inds.shape}"
            )
        batch, channels, _ = grad_y.shape
        weights = _channels_last(checks.floats(backend, "wgts", wgts, inds.shape, None))
        rows = interpolate_backward(
            _channels_last(grad_y), _into_batch(backend, inds, side**3), weights, batch * side**3
        )
        return backend.give(
            _channels_first(rows, batch, side**3).reshape(batch, channels, side, side, side), like="grad_y"
        )
