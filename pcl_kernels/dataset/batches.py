"""Join a dataset's items into a batch."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from .._types import MAX_ROWS, Array, HostArray

PER_VOXEL = ("coords", "counts", "points", "features", "labels")
PER_POINT = ("point_to_voxel", "point_labels", "point_rows")


def collate(items: Iterable[dict[str, Any]], *, concatenate: Iterable[str] = ()) -> dict[str, Any]:
    """Join items of a `VoxelDataset`, as a ``DataLoader``'s ``collate_fn``.

    Parameters
    ----------
    items : iterable of dict
        Their arrays may have been made tensors, and then stay tensors.
    concatenate : iterable of str
        Keys of your own whose arrays are to be joined too.

    Returns
    -------
    dict
        The items' keys. The dataset's arrays are concatenated, and anything else, such as ``source`` or your
        own boxes and poses, is a list with an entry for each item. Padded ``points`` take the widest item's
        width. ``splits``, (B + 1,) int64 on the host, gives each item's voxels. If there is a
        ``point_to_voxel``, it counts the batch's voxels, and ``point_splits`` gives each item's points.

    Examples
    --------
    >>> first = {"coords": np.zeros((2, 3), np.int32), "point_to_voxel": np.int32([1, 0])}
    >>> second = {"coords": np.ones((1, 3), np.int32), "point_to_voxel": np.int32([-1, 0])}
    >>> batch = collate([first, second])
    >>> batch["splits"].tolist(), batch["point_to_voxel"].tolist()
    ([0, 2, 3], [1, 0, -1, 2])
    """
    items = list(items)
    if not items or not all(isinstance(item, dict) and "coords" in item for item in items):
        raise ValueError("items must be one or more items of a VoxelDataset")
    if any(item.keys() != items[0].keys() for item in items):
        raise ValueError("items must all have the same keys; these come from datasets of different settings")
    own = [concatenate] if isinstance(concatenate, str) else list(concatenate)
    if absent := [key for key in own if key not in items[0]]:
        raise ValueError(f"concatenate names {absent}, but the items have only {list(items[0])}")
    parts = {key: [item[key] for item in items] for key in items[0]}
    splits = {"splits": _splits(parts["coords"])}
    if splits["splits"][-1] > MAX_ROWS:
        raise ValueError(f"items have more than {MAX_ROWS:,} voxels; use a smaller batch")
    if "point_to_voxel" in parts:
        pairs = zip(parts["point_to_voxel"], splits["splits"].tolist(), strict=False)
        parts["point_to_voxel"] = [
            array_namespace(rows).where(rows < 0, rows, rows + first) for rows, first in pairs
        ]
        splits["point_splits"] = _splits(parts["point_to_voxel"])
    if "points" in parts and parts["points"][0].ndim == 3:
        width = max(points.shape[1] for points in parts["points"])
        parts["points"] = [_widened(points, width) for points in parts["points"]]
    joined = {*PER_VOXEL, *PER_POINT, *own}
    return {key: _joined(part) if key in joined else part for key, part in parts.items()} | splits


def _joined(arrays: list[Array], axis: int = 0) -> Array:
    arrays = [array if hasattr(array, "shape") else np.asarray(array) for array in arrays]
    return array_namespace(*arrays).concat(arrays, axis=axis)


def _splits(arrays: list[Array]) -> HostArray:
    return np.cumsum([0, *map(len, arrays)], dtype=np.int64)


def _widened(points: Array, width: int) -> Array:
    if points.shape[1] == width:
        return points
    shape = len(points), width - points.shape[1], points.shape[2]
    return _joined(
        [points, array_namespace(points).zeros(shape, dtype=points.dtype, device=device(points))], 1
    )
