"""Stable sorts of any numbers, within each cloud."""

from typing import Any

import numpy as np

from ..._dispatch import Backend
from ..._types import Array, HostArray
from ._reduce import take_rows


def sort_keys(xp: Any, column: Array) -> Array:
    """Int64 that sort and compare as ``column`` does, with NaN as one value above all others."""
    if column.dtype == np.uint64:
        return column.view(np.int64) ^ np.int64(-(2**63))
    if column.dtype.kind != "f":
        return column.astype(np.int64, copy=False)
    bits, top = column.view(f"i{column.itemsize}").astype(np.int64), 2 ** (8 * column.itemsize - 1) - 1
    return xp.where(column != column, np.int64(top), xp.where(bits < 0, -(bits & top), bits))


def clouds_of(backend: Backend, splits: HostArray) -> Array:
    """Each row's int32 cloud."""
    return backend.kernels.segment_ids(backend.xp.asarray(splits), int(splits[-1]))


def stable_order(backend: Backend, keys: Array, splits: HostArray | None = None) -> Array:
    """The int32 rows of each cloud in turn, by their int64 key and then by row."""
    xp, count = backend.xp, len(keys)
    if not count:
        return xp.empty(0, np.int32)
    lowest, highest, _ = backend.kernels.survey(keys)
    row_bits = (count - 1).bit_length()
    if highest - lowest < min(count, 2**16):
        order = backend.kernels.group_rows((keys - lowest).astype(np.int32), highest - lowest + 1)[0]
    elif (highest - lowest).bit_length() + row_bits < 64:
        order = backend.kernels.order_by(keys, lowest)
    else:
        order = xp.argsort(keys, kind="stable").astype(np.int32)
    if splits is None or len(splits) <= 2:
        return order
    by_cloud, _ = backend.kernels.group_rows(
        take_rows(backend, clouds_of(backend, splits), order), len(splits) - 1
    )
    return take_rows(backend, order, by_cloud)
