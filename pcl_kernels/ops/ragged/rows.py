"""Ragged arrays: rows packed end to end, with splits that say where each segment starts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._repr import summarised
from ..._types import MAX_ROWS, Array, HostArray
from ._groups import Groups, reduce_groups


@summarised
class Packed(NamedTuple):
    """Rows end to end: cloud ``b`` is ``values[splits[b]:splits[b + 1]]``."""

    values: Array
    splits: HostArray


@summarised
class Padded(NamedTuple):
    """Clouds as (B, width, ...) ``values``, with their int64 ``lengths`` before any cut."""

    values: Array
    lengths: Array


@summarised
class Members(NamedTuple):
    """Group ``g`` has the int32 rows ``rows[row_splits[g]:row_splits[g + 1]]``, in ascending order."""

    rows: Array
    row_splits: Array


def _splits_of(lengths: Sequence[int] | HostArray) -> HostArray:
    splits = np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))
    if splits[-1] > MAX_ROWS:
        raise ValueError(f"clouds has {splits[-1]:,} rows in all; the limit is {MAX_ROWS:,}")
    return splits


def _join(backend: Backend, named: dict[str, Array]) -> tuple[Array, HostArray]:
    arrays = [checks.rows(backend, name, cloud) for name, cloud in named.items()]
    # A bare [] has no row shape or dtype of its own.
    shaped = [array for array in arrays if array.shape != (0,)] or arrays or [np.empty((0, 3), np.float32)]
    for name, array in zip(named, arrays, strict=True):
        if array.shape[1:] != shaped[0].shape[1:] and array.shape != (0,):
            raise ValueError(f"{name} has rows of shape {array.shape[1:]}, but others {shaped[0].shape[1:]}")
    splits = _splits_of([len(array) for array in arrays])
    return backend.xp.concatenate([array for array in shaped if len(array)] or shaped), splits


def _flatten(backend: Backend, clouds: Array) -> tuple[Array, HostArray]:
    padded = checks.rows(backend, "clouds", clouds)
    if padded.ndim < 2:
        raise ValueError(f"clouds must be a list of arrays or have shape (B, width, ...), not {padded.shape}")
    batch, width, *row_shape = padded.shape
    return padded.reshape(batch * width, *row_shape), np.arange(batch + 1, dtype=np.int64) * width


def _trim(backend: Backend, rows: Array, splits: HostArray, lengths: Array | None) -> tuple[Array, HostArray]:
    """A copy of each cloud's first ``lengths`` rows."""
    sizes = np.diff(splits)
    lengths = sizes if lengths is None else checks.lengths("lengths", lengths, sizes)
    kept = _splits_of(lengths)
    upload = backend.xp.asarray
    return backend.kernels.take_segments(rows, upload(splits[:-1]), upload(kept), int(kept[-1])), kept


def pack(clouds: Sequence[Array] | Array, lengths: Array | None = None) -> Packed:
    """Join clouds into the packed rows and splits that every function takes as a batch.

    Parameters
    ----------
    clouds : list of (N_b, ...) arrays, or one padded (B, width, ...) array
    lengths : (B,) integers, optional
        How many rows of each cloud are real; all of them by default.

    Returns
    -------
    Packed
        ``values`` (N, ...), and ``splits``, (B + 1,) int64 on the host.

    Examples
    --------
    >>> pack([[1, 2], [], [3]])
    Packed(values=[1, 2, 3], splits=[0, 2, 2, 3])
    """
    is_list = isinstance(clouds, list | tuple)
    named = (
        {f"clouds[{number}]": cloud for number, cloud in enumerate(clouds)} if is_list else {"clouds": clouds}
    )
    with backend_for(**named) as backend:
        rows, splits = _join(backend, named) if is_list else _flatten(backend, clouds)
        if lengths is not None or not is_list:
            rows, splits = _trim(backend, rows, splits, lengths)
        # bfloat16 is float32 here, and must not round the clouds that came in another dtype.
        dtypes = {str(getattr(cloud, "dtype", None)) for cloud in named.values() if len(cloud)}
        return Packed(backend.give(rows, like="clouds" if dtypes <= {"torch.bfloat16"} else ""), splits)


def pad(values: Array, splits: Array, *, width: int | None = None, fill: Any = None) -> Padded:
    """Give every segment the same number of rows.

    Parameters
    ----------
    values : (N, ...)
    splits : (B + 1,) integers
    width : int, optional
        Longer segments lose their tail. The default is the longest length.
    fill : number or row, optional
        The padding: 0 by default for floats, and required for integers.

    Returns
    -------
    Padded
        ``values`` (B, width, ...), and ``lengths`` (B,) before any cut.

    Examples
    --------
    >>> pad([1, 2, 3], [0, 2, 3], fill=-1).values
    array([[ 1,  2],
           [ 3, -1]])
    """
    with backend_for(values=values) as backend:
        values = checks.rows(backend, "values", values)
        splits, _ = checks.row_splits(backend, "splits", splits, len(values))
        fill_row = checks.fill("fill", fill, values, values.shape[1:])
        lengths = splits[1:] - splits[:-1]
        if width is None:
            width = backend.kernels.survey(lengths).highest if lengths.size else 0
        width = checks.integer("width", width, minimum=0)
        checks.output_fits(backend, len(lengths) * width * fill_row.nbytes, "pass a smaller width")
        padded = backend.kernels.pad_rows(values, splits, width, fill_row)
        return Padded(backend.give(padded, like="values"), backend.give(lengths))


def gather(values: Array, indices: Array, *, fill: Any = None) -> Array:
    """``values[indices]``, where index -1 gives ``fill`` and not the last row.

    Parameters
    ----------
    values : (N, ...)
    indices : integers of any shape, from -1 to N - 1
    fill : number or row, optional
        0 by default for floats, and required for integers.

    Returns
    -------
    An array of shape ``indices.shape + values.shape[1:]``

    Examples
    --------
    >>> gather([1.5, 2.5], [[1, 0], [1, -1]])
    array([[2.5, 1.5],
           [2.5, 0. ]])
    """
    with backend_for(values=values, indices=indices) as backend:
        values = checks.rows(backend, "values", values)
        indices = checks.indices(backend, "indices", indices, len(values))
        fill_row = checks.fill("fill", fill, values, values.shape[1:])
        checks.output_fits(backend, indices.size * fill_row.nbytes, "gather fewer rows at a time")
        return backend.give(backend.kernels.gather_rows(values, indices, fill_row), like="values")


def gather_backward(grad: Array, indices: Array, num_values: int) -> Array:
    """The gradient of ``sum(grad * gather(values, indices))`` with respect to the values.

    With a map's ``point_to_voxel`` as the indices, it is the gradient of `VoxelMap.to_points` too.

    Parameters
    ----------
    grad : array of shape ``indices.shape + values.shape[1:]``
    indices : integers of any shape, from -1 to ``num_values - 1``
    num_values : int

    Returns
    -------
    (num_values, ...)

    Examples
    --------
    >>> gather_backward([[1.0, 2.0], [4.0, 8.0]], [[1, 0], [1, -1]], 2)
    array([2., 5.])
    """
    num_values = checks.integer("num_values", num_values, minimum=0)
    with backend_for(grad=grad, indices=indices) as backend:
        indices = checks.indices(backend, "indices", indices, num_values)
        checks.edge_count(indices)
        rows = checks.attributes(backend, "grad", checks.features(backend, "grad", grad), indices.shape)
        groups = Groups(backend, indices.reshape(-1), num_values)
        return backend.give(reduce_groups(rows, groups, "sum"), like="grad")


def batch_ids(splits: Array) -> Array:
    """The cloud of each packed row.

    Parameters
    ----------
    splits : (B + 1,) integers

    Returns
    -------
    (N,) int32, on the device of ``splits``

    Examples
    --------
    >>> batch_ids([0, 2, 2, 3])
    array([0, 0, 2], dtype=int32)
    """
    with backend_for(splits=splits) as backend:
        splits, total = checks.row_splits(backend, "splits", splits, None)
        checks.output_fits(backend, 4 * total, "check splits")
        return backend.give(backend.kernels.segment_ids(splits, total))
