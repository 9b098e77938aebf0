"""Reduce groups of rows to one row each."""

from typing import Any

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._types import Array
from ._groups import Groups, Segments, reduce_groups, reduce_groups_backward


def _check_index(backend: Backend, index: Array, rows: int, count: int) -> Groups:
    index = checks.indices(backend, "index", index, count)
    if index.shape != (rows,):
        raise ValueError(
            f"index must have shape ({rows},), a group for each row of values, not {index.shape}"
        )
    return Groups(backend, index, count)


def scatter_reduce(
    values: Array, index: Array, count: int, reduce: str = "sum", *, ignore: Any = None
) -> Array:
    """Reduce the rows that share an index to one row.

    Parameters
    ----------
    values : (N, ...)
    index : (N,) integers
        Each row's group, from 0 to ``count - 1``, or -1 to skip it.
    count : int
    reduce : {"sum", "mean", "min", "max", "first", "mode", "argmin", "argmax"}
        Each channel is reduced by itself. ``mode`` is the majority label, the smallest on a tie. ``argmin``
        and ``argmax`` give int32 rows, the lowest on a tie. NaN spreads to a sum, and is both the minimum and
        the maximum. A sum of integers that their dtype cannot hold is refused.
    ignore : number, optional
        For ``mode``, a label that does not vote. A group gets it only if it has no other.

    Returns
    -------
    (count, ...)
        An empty group gives 0, or row -1. The values keep their dtype, except that a mean of integers is
        float64 and a sum of booleans is int64.

    Examples
    --------
    >>> scatter_reduce([1, 5, 4, 9], [2, 0, 2, -1], 3, "max")
    array([5, 0, 4])
    >>> scatter_reduce([1, 5, 4, 9], [2, 0, 2, -1], 3, "argmax")
    array([ 1, -1,  2], dtype=int32)
    """
    count = checks.integer("count", count, minimum=0)
    with backend_for(values=values, index=index) as backend:
        values = checks.rows(backend, "values", values)
        groups = _check_index(backend, index, len(values), count)
        return backend.give(reduce_groups(values, groups, reduce, ignore), like="values")


def scatter_reduce_backward(grad: Array, values: Array, index: Array, reduce: str = "sum") -> Array:
    """The gradient of ``sum(grad * scatter_reduce(values, index, len(grad), reduce))`` by the values.

    Parameters
    ----------
    grad : (count, ...)
    values, index
        As in `scatter_reduce`.
    reduce : {"sum", "mean", "min", "max", "first"}
        Of rows that tie for a minimum or maximum, the lowest takes the whole gradient.

    Returns
    -------
    (N, ...), in the values' dtype

    Examples
    --------
    >>> scatter_reduce_backward([10.0, 20.0], [4.0, 5.0, 4.0], [1, 0, 1], "max")
    array([20., 10.,  0.])
    """
    with backend_for(grad=grad, values=values, index=index) as backend:
        values, grad = checks.features(backend, "values", values), checks.rows(backend, "grad", grad)
        groups = _check_index(backend, index, len(values), len(grad))
        return backend.give(reduce_groups_backward(grad, values, groups, reduce), like="values")


def _check_segments(backend: Backend, row_splits: Array, rows: int) -> Groups:
    return Segments(backend, checks.row_splits(backend, "row_splits", row_splits, rows)[0], rows)


def segment_reduce(values: Array, row_splits: Array, reduce: str = "sum", *, ignore: Any = None) -> Array:
    """Reduce each segment of consecutive rows to one row.

    Parameters
    ----------
    values : (N, ...)
    row_splits : (S + 1,) integers
    reduce, ignore
        As in `scatter_reduce`.

    Returns
    -------
    (S, ...)

    Examples
    --------
    >>> segment_reduce([1, 2, 4], [0, 2, 2, 3])
    array([3, 0, 4])
    """
    with backend_for(values=values) as backend:
        values = checks.rows(backend, "values", values)
        segments = _check_segments(backend, row_splits, len(values))
        return backend.give(reduce_groups(values, segments, reduce, ignore), like="values")


def segment_reduce_backward(grad: Array, values: Array, row_splits: Array, reduce: str = "sum") -> Array:
    """The gradient of ``sum(grad * segment_reduce(values, row_splits, reduce))`` by the values.

    See `scatter_reduce_backward`.

    Examples
    --------
    >>> segment_reduce_backward([6.0, 1.0], [1.0, 2.0, 4.0], [0, 2, 3], "mean")
    array([3., 3., 1.])
    """
    with backend_for(grad=grad, values=values) as backend:
        values = checks.features(backend, "values", values)
        segments = _check_segments(backend, row_splits, len(values))
        return backend.give(reduce_groups_backward(grad, values, segments, reduce), like="values")
