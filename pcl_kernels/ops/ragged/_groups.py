"""The one reduction, and its gradient, behind the scatter, voxel and segment functions."""

import functools
import math
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend
from ..._types import Array
from ._reduce import ARITHMETIC, cast, extreme_rows, reduce_rows, take_rows, widen_half
from ._sorting import sort_keys, stable_order

DIFFERENTIABLE = (*ARITHMETIC, "first")
OF_VALUES = (*DIFFERENTIABLE, "mode")
REDUCTIONS = (*OF_VALUES, "argmin", "argmax")


class Groups:
    """Rows in groups, given as each row's int32 group or -1. What else is needed is worked out once."""

    def __init__(self, backend: Backend, of_row: Array, count: int, first_rows: Array = None) -> None:
        self.backend, self.count, self._of_row, self._first_rows = backend, count, of_row, first_rows

    @property
    def of_row(self) -> Array:
        return self._of_row

    @functools.cached_property
    def members(self) -> tuple[Array | None, Array]:
        """The rows group after group, or None if they are in that order already, and their row splits."""
        return self.backend.kernels.group_rows(self._of_row, self.count)

    @property
    def sizes(self) -> Array:
        return self.members[1][1:] - self.members[1][:-1]

    @property
    def first_rows(self) -> Array:
        if self._first_rows is not None:
            return self._first_rows
        order, row_splits = self.members
        starts = self.backend.xp.where(self.sizes > 0, row_splits[:-1], -1).astype(np.int32)
        return starts if order is None else take_rows(self.backend, order, starts, -1)


class Segments(Groups):
    """Groups of consecutive rows."""

    def __init__(self, backend: Backend, row_splits: Array, rows: int) -> None:
        super().__init__(backend, None, len(row_splits) - 1)
        self.members, self._rows = (None, row_splits), rows

    @property
    def of_row(self) -> Array:
        return self.backend.kernels.segment_ids(self.members[1], self._rows)


def reduce_groups(values: Array, groups: Groups, reduce: str, ignore: Any = None) -> Array:
    backend = groups.backend
    checks.choice("reduce", reduce, REDUCTIONS)
    if ignore is not None and reduce != "mode":
        raise ValueError(f'ignore is a label that does not vote, so reduce must be "mode", not {reduce!r}')
    size = groups.count * (12 + math.prod(values.shape[1:]) * max(values.itemsize, 4))
    checks.output_fits(backend, size, "reduce fewer groups at a time")
    if reduce == "first":
        return take_rows(backend, values, groups.first_rows)
    if reduce == "mode":
        return _majority(
            values, groups, None if ignore is None else checks.fill("ignore", ignore, values, ())
        )
    if reduce in ARITHMETIC:
        return reduce_rows(backend, values, *groups.members, reduce)
    return extreme_rows(backend, values, *groups.members, reduce.removeprefix("arg"))


def _majority(values: Array, groups: Groups, ignore: Any) -> Array:
    """Each group's commonest value in each channel, the smallest on a tie."""
    backend, channels = groups.backend, math.prod(values.shape[1:])
    xp, kernels, of_row = backend.xp, backend.kernels, groups.of_row
    result = xp.empty((groups.count, *values.shape[1:]), values.dtype)
    for channel in range(channels):
        column = kernels.contiguous(values.reshape(-1, channels)[:, channel])
        labels = sort_keys(xp, column)
        voters = of_row
        if ignore is not None:
            is_ignored = column != column if ignore != ignore else column == ignore[()]
            voters = xp.where(is_ignored, np.int32(-1), of_row)
        # Two stable sorts leave each group's labels in order, so that votes for one label form a run.
        by_label = stable_order(backend, labels)
        by_group, row_splits = kernels.group_rows(take_rows(backend, voters, by_label), groups.count)
        order = take_rows(backend, by_label, by_group)
        winners = take_rows(
            backend, order, kernels.segment_mode(take_rows(backend, labels, order), row_splits), -1
        )
        if ignore is not None:  # a group with no votes takes its first row, which has the ignored label
            winners = xp.where(winners < 0, groups.first_rows, winners)
        result.reshape(-1, channels)[:, channel] = take_rows(backend, column, winners)
    return result


def reduce_groups_backward(grad: Array, values: Array, groups: Groups, reduce: str) -> Array:
    """For checked float `values`, in their dtype."""
    backend = groups.backend
    checks.choice("reduce", reduce, DIFFERENTIABLE)
    grad = checks.floats(backend, "grad", grad, (groups.count, *values.shape[1:]), values.dtype)
    rows, of_row = grad if reduce in ("sum", "first") else widen_half(backend, grad), groups.of_row
    if reduce in ("min", "max"):
        winners = extreme_rows(backend, values, *groups.members, reduce)
        return cast(backend, backend.kernels.route_to_winners(rows, winners, of_row), values.dtype)
    if reduce == "mean":
        sizes = backend.xp.maximum(groups.sizes, 1).astype(rows.dtype).reshape(-1, *[1] * (rows.ndim - 1))
        rows = cast(backend, rows / sizes, values.dtype)
    elif reduce == "first":
        is_first = take_rows(backend, groups.first_rows, of_row, -1) == backend.xp.arange(len(values))
        of_row = backend.xp.where(is_first, of_row, np.int32(-1))
    return take_rows(backend, rows, of_row)
