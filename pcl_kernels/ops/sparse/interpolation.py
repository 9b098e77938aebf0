"""Weighted sums of rows, and their gradient."""

import math

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._types import SUM, Array
from ..ragged._reduce import cast, splits_of_table, widen_half


def blend(backend: Backend, values: Array, indices: Array, weights: Array) -> Array:
    """`interpolate`, on checked arguments."""
    row_shape, rows = values.shape[1:], widen_half(backend, values)
    checks.output_fits(
        backend, len(indices) * math.prod(row_shape) * rows.itemsize, "take fewer rows at a time"
    )
    result = backend.kernels.interpolate(
        rows.reshape(len(rows), math.prod(row_shape)), indices, cast(backend, weights, rows.dtype)
    )
    return cast(backend, result, values.dtype).reshape(len(indices), *row_shape)


def blend_backward(backend: Backend, grad: Array, indices: Array, weights: Array, num_values: int) -> Array:
    """`interpolate_backward`, on checked arguments. Each value sums its own edges, so no two sums collide."""
    checks.edge_count(indices)
    rows = widen_half(backend, grad)
    checks.output_fits(
        backend, num_values * (12 + math.prod(rows.shape[1:]) * rows.itemsize), "use fewer values"
    )
    row_splits = splits_of_table(backend, indices)
    weights = cast(backend, weights, rows.dtype).reshape(-1)
    sources, value_splits, weights = backend.kernels.invert_neighbors(
        indices.reshape(-1), row_splits, num_values, weights
    )
    return cast(
        backend, backend.kernels.segment_reduce(rows, sources, value_splits, SUM, weights), grad.dtype
    )


def _check_terms(backend: Backend, indices: Array, weights: Array, num_values: int) -> tuple[Array, Array]:
    indices = checks.indices(backend, "indices", indices, num_values)
    if indices.ndim != 2:
        raise ValueError(f"indices must have shape (N, J), not {indices.shape}")
    return indices, checks.floats(backend, "weights", weights, indices.shape, None)


def interpolate(values: Array, indices: Array, weights: Array) -> Array:
    """``out[n] = Σ_j weights[n, j] * values[indices[n, j]]``.

    Parameters
    ----------
    values : (M, ...)
    indices : (N, J) integers
        Index -1 adds nothing, unless its weight is NaN, as a missing point's are: that gives NaN.
    weights : (N, J)

    Returns
    -------
    (N, ...), in the values' dtype, or float64 for integers

    Examples
    --------
    >>> interpolate([10.0, 20.0], [[0, 1], [1, -1]], [[0.25, 0.75], [1.0, 5.0]])
    array([17.5, 20. ])
    """
    with backend_for(values=values, indices=indices, weights=weights) as backend:
        values = checks.features(backend, "values", values)
        return backend.give(
            blend(backend, values, *_check_terms(backend, indices, weights, len(values))), like="values"
        )


def interpolate_backward(grad: Array, indices: Array, weights: Array, num_values: int) -> Array:
    """The gradient of ``sum(grad * interpolate(values, indices, weights))`` with respect to the values.

    Parameters
    ----------
    grad : (N, ...)
    indices, weights : (N, J)
    num_values : int

    Returns
    -------
    (num_values, ...)

    Examples
    --------
    >>> interpolate_backward([1.0, 2.0], [[0, 1], [1, -1]], [[0.25, 0.75], [1.0, 5.0]], 2)
    array([0.25, 2.75])
    """
    num_values = checks.integer("num_values", num_values, minimum=0)
    with backend_for(grad=grad, indices=indices, weights=weights) as backend:
        indices, weights = _check_terms(backend, indices, weights, num_values)
        grad = checks.features(backend, "grad", grad, len(indices))
        return backend.give(blend_backward(backend, grad, indices, weights, num_values), like="grad")
