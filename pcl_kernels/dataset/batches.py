"""Join a dataset's items into a batch."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._types import MAX_ROWS, HostArray


def collate(items: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Concatenate items of a `VoxelDataset`, as a ``DataLoader``'s ``collate_fn``.

    Parameters
    ----------
    items : iterable of dict

    Returns
    -------
    dict
        The items' keys, with arrays concatenated and anything else, such as ``source``, in a list. Padded
        ``points`` take the widest item's width. ``splits``, (B + 1,) int64, gives each item's voxels. If
        there is a ``point_to_voxel``, it counts the batch's voxels, and ``point_splits`` gives each item's
        part of it.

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
    parts = {key: [item[key] for item in items] for key in items[0]}
    splits = {"splits": _splits(parts["coords"])}
    if splits["splits"][-1] > MAX_ROWS:
        raise ValueError(f"items have more than {MAX_ROWS:,} voxels; use a smaller batch")
    if "point_to_voxel" in parts:
        pairs = zip(parts["point_to_voxel"], splits["splits"].tolist(), strict=False)
        parts["point_to_voxel"] = [np.where(voxels < 0, voxels, voxels + first) for voxels, first in pairs]
        splits["point_splits"] = _splits(parts["point_to_voxel"])
    if "points" in parts and parts["points"][0].ndim == 3:
        width = max(points.shape[1] for points in parts["points"])
        parts["points"] = [_widened(points, width) for points in parts["points"]]
    return {key: np.concatenate(part) if np.ndim(part[0]) else part for key, part in parts.items()} | splits


def _splits(arrays: list[HostArray]) -> HostArray:
    return np.cumsum([0, *map(len, arrays)], dtype=np.int64)


def _widened(points: HostArray, width: int) -> HostArray:
    missing = width - points.shape[1]
    return np.pad(points, ((0, 0), (0, missing), (0, 0))) if missing else points
