"""The operators as plain loops: slow, and right at a glance."""

import functools
import itertools
from collections import Counter

import numpy as np

import pcl_kernels as pk


def _group(points, voxel_size, bounds, splits, max_voxels=None):
    """Each voxel's cell and rows, the voxel splits, and the dropped points."""
    lower = np.array(bounds[:3] if bounds else 0, points.dtype)
    with np.errstate(all="ignore"):
        cells = np.floor((points[:, :3] - lower) / np.array(voxel_size, points.dtype))
    shape = bounds and pk.grid_shape(voxel_size, bounds)
    voxels, voxel_splits, dropped = [], [0], Counter()
    for start, stop in itertools.pairwise([0, len(points)] if splits is None else splits):
        members = {}
        for row in range(start, stop):
            cell = tuple(cells[row].tolist())
            if not np.isfinite(points[row, :3]).all():
                dropped["non_finite"] += 1
            elif shape and not all(0 <= index < size for index, size in zip(cell, shape, strict=True)):
                dropped["out_of_bounds"] += 1
            elif cell not in members and len(members) == max_voxels:
                dropped["over_max_voxels"] += 1
            else:
                members.setdefault(cell, []).append(row)
        voxels += members.items()
        voxel_splits.append(len(voxels))
    coords = np.array([cell for cell, _ in voxels], np.int32).reshape(-1, 3)
    return coords, [rows for _, rows in voxels], np.array(voxel_splits, np.int64), dropped


def voxelize(points, voxel_size, bounds, *, max_points, max_voxels=None, splits=None):
    coords, members, voxel_splits, dropped = _group(points, voxel_size, bounds, splits, max_voxels)
    padded = np.zeros((len(members), max_points, points.shape[1]), points.dtype)
    for voxel, rows in enumerate(members):
        padded[voxel, : len(rows)] = points[rows[:max_points]]
        dropped["over_max_points"] += len(rows[max_points:])
    counts = np.array([len(rows[:max_points]) for rows in members], np.int32)
    return pk.Voxels(padded, coords, counts, voxel_splits, pk.Dropped(**dropped))


def voxel_map(points, voxel_size, bounds=None, *, splits=None):
    coords, members, voxel_splits, dropped = _group(points, voxel_size, bounds, splits)
    point_to_voxel = np.full(len(points), -1, np.int32)
    for voxel, rows in enumerate(members):
        point_to_voxel[rows] = voxel
    first_point = np.array([rows[0] for rows in members], np.int32)
    counts = np.array([len(rows) for rows in members], np.int32)
    return pk.VoxelMap(coords, point_to_voxel, first_point, counts, voxel_splits, pk.Dropped(**dropped))


def _sum(rows):
    """Left to right in runs of 256, and then over the runs: the order that the manual promises."""
    runs = [
        functools.reduce(np.add, rows[start : start + 256], rows.dtype.type(0))
        for start in range(0, len(rows), 256)
    ]
    return functools.reduce(np.add, runs)


def _mode(column):
    labels, votes = np.unique(column, return_counts=True)
    return labels[votes.argmax()]


def reduce_groups(values, groups, reduce):
    """One row for each list of rows in ``groups``."""
    dtype = values.dtype
    if dtype.kind != "f" and reduce == "mean":
        dtype = np.float64
    elif dtype.kind == "b" and reduce == "sum":
        dtype = np.int64
    reduction = {
        "sum": lambda rows: _sum(rows.astype(np.float32 if dtype == np.float16 else dtype)),
        "mean": lambda rows: _sum(rows.astype(np.float64)) / len(rows),
        "min": lambda rows: rows.min(axis=0),
        "max": lambda rows: rows.max(axis=0),
        "first": lambda rows: rows[0],
        "mode": lambda rows: np.apply_along_axis(_mode, 0, rows),
    }[reduce]
    result = np.zeros((len(groups), *values.shape[1:]), dtype)
    for group, rows in enumerate(groups):
        if len(rows):
            with np.errstate(invalid="ignore"):
                result[group] = reduction(values[rows])
    if reduce == "mean" and dtype == np.float16:  # rounded to float32 on the way
        return reduce_groups(values.astype(np.float32), groups, reduce).astype(dtype)
    return result


def segment_reduce(values, row_splits, reduce):
    return reduce_groups(values, [np.arange(*ends) for ends in itertools.pairwise(row_splits)], reduce)


def voxel_reduce(values, cells, reduce):
    groups = [np.flatnonzero(cells.point_to_voxel == voxel) for voxel in range(len(cells.counts))]
    return reduce_groups(values, groups, reduce)
