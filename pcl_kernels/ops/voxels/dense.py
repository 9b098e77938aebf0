"""Between a row for each site and a dense volume or image."""

import math
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._types import Array, HostArray
from ..ragged._sorting import clouds_of


def _flat_cells(backend: Backend, coords: Array, shape: tuple[int, ...]) -> Array:
    """Each site's int64 place in one volume, in C order."""
    xp, cells = backend.xp, coords[:, 0].astype(np.int64)
    if (coords.view(np.uint32) >= xp.asarray(np.array(shape, np.uint32))).any():
        for axis, size in enumerate(shape):
            column = backend.kernels.contiguous(coords[:, axis])
            checks.in_range(backend, f"{'xyzt'[axis]} of coords in shape {shape}", column, 0, size - 1)
    for axis in range(1, len(shape)):
        cells = cells * shape[axis] + coords[:, axis]
    return cells


def _in_batch(backend: Backend, cells: Array, splits: HostArray, volume_size: int) -> Array:
    return cells if len(splits) == 2 else cells + clouds_of(backend, splits).astype(np.int64) * volume_size


def to_dense(
    values: Array,
    coords: Array,
    shape: Any,
    *,
    fill: Any = 0,
    splits: Array | None = None,
    channels_first: bool = False,
) -> Array:
    """Write one row per site into a dense volume, or with two axes an image.

    Parameters
    ----------
    values : (V, ...)
    coords : (V, D) integers, D from 1 to 4
        Within ``shape``, and distinct within each cloud.
    shape : D integers
        As `grid_shape` gives it.
    fill : number or row, default 0
        What the other cells hold.
    splits : (B + 1,) integers, optional
        Each cloud's sites.
    channels_first : bool
        Put a row's axes before the grid's, as PyTorch's convolutions take them.

    Returns
    -------
    (*shape, ...), or (..., *shape) with ``channels_first``; with ``splits``, after an axis of B

    Examples
    --------
    >>> to_dense([7, 9], [[0, 0], [1, 1]], (2, 2))
    array([[7, 0],
           [0, 9]])
    """
    with backend_for(values=values, coords=coords) as backend:
        xp, shape = backend.xp, checks.shape("shape", shape, 1, 2, 3, 4)
        coords = checks.sites(backend, "coords", coords, len(shape))
        values = checks.rows(backend, "values", values, count=len(coords))
        fill_row = checks.fill("fill", fill, values, values.shape[1:])
        clouds, size = checks.splits("splits", splits, len(coords)), math.prod(shape)
        batch = () if splits is None else (len(clouds) - 1,)
        checks.output_fits(
            backend, max(math.prod(batch), 1) * size * max(fill_row.nbytes, 1), "use a coarser grid"
        )
        cells = _flat_cells(backend, coords, shape)
        places = _in_batch(backend, cells, clouds, size)
        if backend.kernels.index_sites(coords, clouds).repeated >= 0:
            raise ValueError(
                "coords names a cell more than once: if it holds several clouds, pass their splits; "
                "otherwise merge repeats with unique_sites"
            )
        if channels_first:
            rows = values.reshape(len(values), fill_row.size)
            planes = backend.kernels.scatter_to_planes(rows, cells, clouds, size, fill_row.reshape(-1))
            return backend.give(planes.reshape(*batch, *fill_row.shape, *shape), like="values")
        volume = xp.zeros((*batch, *shape, *fill_row.shape), values.dtype)
        if any(fill_row.tobytes()):
            volume[...] = xp.asarray(fill_row[None])  # with an axis, or CuPy would lose the sign of -0.0
        volume.reshape(math.prod(batch) * size, *fill_row.shape)[places] = values
        return backend.give(volume, like="values")


def from_dense(
    volume: Array, coords: Array, *, splits: Array | None = None, channels_first: bool = False
) -> Array:
    """A dense volume's row at each site. This is the gradient of `to_dense` too.

    Parameters
    ----------
    volume : array
        As `to_dense` gives it.
    coords : (V, D) integers, D from 1 to 4
        Within the volume. They may repeat.
    splits, channels_first
        As in `to_dense`.

    Returns
    -------
    (V, ...)

    Examples
    --------
    >>> from_dense([[7, 0], [0, 9]], [[1, 1], [0, 0]])
    array([9, 7])
    """
    with backend_for(volume=volume, coords=coords) as backend:
        coords, volume = checks.sites(backend, "coords", coords), checks.rows(backend, "volume", volume)
        clouds, axes = checks.splits("splits", splits, len(coords)), coords.shape[1]
        volume = volume[None] if splits is None else volume
        if volume.ndim <= axes or len(volume) != len(clouds) - 1:
            batch = "" if splits is None else f" after one of {len(clouds) - 1} for the clouds of splits"
            raise ValueError(
                f"volume must have {axes} axes or more{batch}, not {volume.shape[splits is None :]}"
            )
        cut = volume.ndim - axes if channels_first else 1 + axes
        row_shape, shape = (volume.shape[1:cut], volume.shape[cut:])[:: 1 if channels_first else -1]
        cells, size = _flat_cells(backend, coords, shape), math.prod(shape)
        checks.output_fits(backend, len(coords) * math.prod(row_shape) * volume.itemsize, "pass fewer coords")
        if channels_first:
            planes = volume.reshape(len(volume), math.prod(row_shape), size)
            rows = planes.swapaxes(1, 2)[clouds_of(backend, clouds), cells].reshape(len(coords), *row_shape)
        else:
            rows = volume.reshape(len(volume) * size, *row_shape)[_in_batch(backend, cells, clouds, size)]
        return backend.give(rows, like="volume")
