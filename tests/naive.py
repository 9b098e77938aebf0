"""The operators as plain loops: slow, and right at a glance."""

import functools
import itertools
import operator
from collections import Counter

import numpy as np

import pcl_kernels as pk


def _group(points, voxel_size, bounds, splits, max_voxels=None, outside="drop"):
    """Each voxel's cell and rows, the voxel splits, and the dropped points."""
    lower = np.array(bounds[:3] if bounds else 0, points.dtype)
    with np.errstate(all="ignore"):
        cells = np.floor((points[:, :3] - lower) / np.array(voxel_size, points.dtype))
    shape = bounds and pk.grid_shape(voxel_size, bounds)
    if shape and outside == "clamp":
        cells = cells.clip(0, np.array(shape) - 1)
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


def voxelize(points, voxel_size, bounds, *, max_points, max_voxels=None, outside="drop", splits=None):
    coords, members, voxel_splits, dropped = _group(points, voxel_size, bounds, splits, max_voxels, outside)
    padded = np.zeros((len(members), max_points, points.shape[1]), points.dtype)
    for voxel, rows in enumerate(members):
        padded[voxel, : len(rows)] = points[rows[:max_points]]
        dropped["over_max_points"] += len(rows[max_points:])
    counts = np.array([len(rows[:max_points]) for rows in members], np.int32)
    return pk.Voxels(padded, coords, counts, voxel_splits, pk.Dropped(**dropped))


def voxel_map(points, voxel_size, bounds=None, *, max_voxels=None, outside="drop", splits=None):
    coords, members, voxel_splits, dropped = _group(points, voxel_size, bounds, splits, max_voxels, outside)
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
    if reduce.startswith("arg"):
        result = np.full((len(groups), *values.shape[1:]), -1, np.int32)
        for group, rows in enumerate(groups):
            if len(rows):
                result[group] = rows[getattr(np, reduce)(values[rows], axis=0)]
        return result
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


def reduce_groups_backward(grad, values, groups, reduce):
    result = np.zeros_like(values)
    for slope, rows in zip(grad, groups, strict=True):
        if len(rows) and reduce in ("min", "max"):
            result[rows[getattr(np, f"arg{reduce}")(values[rows], axis=0)], np.arange(len(slope))] = slope
        elif len(rows):
            result[rows[: 1 if reduce == "first" else None]] = (
                slope / len(rows) if reduce == "mean" else slope
            )
    return result


def segment_reduce(values, row_splits, reduce):
    return reduce_groups(values, [np.arange(*ends) for ends in itertools.pairwise(row_splits)], reduce)


def voxel_reduce(values, cells, reduce):
    groups = [np.flatnonzero(cells.point_to_voxel == voxel) for voxel in range(len(cells.counts))]
    return reduce_groups(values, groups, reduce)


def curve_code(cell, curve, bits):
    """Skilling's "Programming the Hilbert curve" (2004), or for Z-order only its interleaving."""
    for level in reversed(range(bits if curve == "hilbert" else 0)):
        below = (1 << level) - 1
        for axis in range(3):
            swapped = below if cell[axis] >> level & 1 else (cell[0] ^ cell[axis]) & below
            cell[axis] ^= 0 if cell[axis] >> level & 1 else swapped
            cell[0] ^= swapped
    code = sum(
        (cell[axis] >> level & 1) << 3 * level + 2 - axis for level in range(bits) for axis in range(3)
    )
    return (
        functools.reduce(operator.xor, (code >> shift for shift in range(3 * bits)))
        if curve == "hilbert"
        else code
    )


def cast_rays(points, origins, voxel_size, bounds):
    """Between two of its crossings of the grid's planes, a ray is in one cell."""
    shape = pk.grid_shape(voxel_size, bounds)
    volume, frame = (
        np.zeros(shape, np.uint8),
        (np.array(bounds[:3], points.dtype), np.array(voxel_size, points.dtype)),
    )
    starts, ends = (((rows[:, :3] - frame[0]) / frame[1]).astype(float) for rows in (origins, points))

    def mark(positions, state):
        cells = np.floor(positions[((positions >= 0) & (positions < shape)).all(axis=1)]).astype(int)
        volume[tuple(cells.T)] = state

    for start, length in zip(starts, ends - starts, strict=True):
        planes = [(np.arange(shape[axis] + 1) - start[axis]) / length[axis] for axis in range(3)]
        times = np.unique(np.concatenate([*planes, [0, 1]]).clip(0, 1))
        mark(start + length * (times[1:] + times[:-1])[:, None] / 2, 1)
    mark(ends, 2)
    return volume


def _distances(points, query, norm):
    """From one query, summed axis by axis, with no root; NaN to and from a missing point."""
    with np.errstate(all="ignore"):
        gaps = np.abs(points - query)
        total = np.zeros(len(points), points.dtype)
        for gap in gaps.T:
            total = np.maximum(total, gap) if norm == np.inf else total + (gap * gap if norm == 2 else gap)
    return np.where(np.isfinite(points).all(1) & np.isfinite(query).all(), total, np.nan)


def _ranked(points, queries, norm, splits, query_splits):
    """For each query, the rows of its cloud's finite points and their distances, nearest first."""
    if queries is None:
        queries, query_splits = points, splits
    if splits is None:
        splits, query_splits = [0, len(points)], [0, len(queries)]
    for (first, end), span in zip(itertools.pairwise(splits), itertools.pairwise(query_splits), strict=True):
        for query in queries[slice(*span)]:
            distances = _distances(points[first:end], query, norm)
            order = np.argsort(distances, kind="stable")[: np.count_nonzero(distances == distances)]
            yield first + order, distances[order]


def knn(points, k, *, queries=None, norm=2, squared=False, splits=None, query_splits=None):
    shape = len(points if queries is None else queries), k
    indices, distances = np.full(shape, -1, np.int32), np.full(shape, np.inf, points.dtype)
    for query, (rows, lengths) in enumerate(_ranked(points, queries, norm, splits, query_splits)):
        indices[query, : len(rows)], distances[query, : len(rows)] = rows[:k], lengths[:k]
    return pk.Neighbors(indices, np.sqrt(distances) if norm == 2 and not squared else distances)


def radius_search(
    points, radius, *, queries=None, max_neighbors=None, norm=2, squared=False, splits=None, query_splits=None
):
    """With ``sort=True``."""
    radius = points.dtype.type(radius)
    indices, distances, row_splits = [], [], [0]
    for rows, lengths in _ranked(points, queries, norm, splits, query_splits):
        near = np.flatnonzero(lengths <= (radius * radius if norm == 2 else radius))[:max_neighbors]
        indices += list(rows[near])
        distances += list(np.sqrt(lengths[near]) if norm == 2 and not squared else lengths[near])
        row_splits.append(len(indices))
    return pk.NeighborList(
        np.array(indices, np.int32), np.array(row_splits), np.array(distances, points.dtype)
    )


def farthest_point_sample(points, n, *, start=0, splits=None):
    splits = [0, len(points)] if splits is None else splits
    samples, sample_splits = [], [0]
    wishes = np.broadcast_to(n, len(splits) - 1), np.broadcast_to(start, len(splits) - 1)
    for (first, end), wanted, row in zip(itertools.pairwise(splits), *wishes, strict=True):
        cloud = points[first:end]
        nearest = np.where(np.isfinite(cloud).all(1), np.inf, -1)
        for _ in range(min(wanted, np.count_nonzero(nearest > 0))):
            while nearest[row] < 0:
                row = (row + 1) % len(cloud)
            samples.append(first + row)
            nearest = np.fmin(nearest, _distances(cloud, cloud[row], 2))
            nearest[row] = -1
            row = nearest.argmax()
        sample_splits.append(len(samples))
    return pk.Sample(np.array(samples, np.int32), np.array(sample_splits))


def invert_neighbors(indices, row_splits, num_points, attributes=None):
    edges = sorted((target, edge) for edge, target in enumerate(indices) if target >= 0)
    targets, order = np.array(edges, np.int64).reshape(-1, 2).T
    sources = np.repeat(np.arange(len(row_splits) - 1, dtype=np.int32), np.diff(row_splits))
    target_splits = np.searchsorted(targets, np.arange(num_points + 1))
    return pk.InvertedNeighbors(
        sources[order], target_splits, None if attributes is None else attributes[order]
    )


def _clouds_of(coords, splits):
    """Each row as a tuple of its cloud and its coordinates."""
    splits = [0, len(coords)] if splits is None else splits
    return [
        (cloud, *map(int, site))
        for cloud, span in enumerate(itertools.pairwise(splits))
        for site in coords[slice(*span)]
    ]


def new_sites(coords, splits, stride, offsets, mode, shape=None):
    """The output sites of "floor", "reached" or "upsample", and their splits."""
    found = {}
    for cloud, *site in _clouds_of(coords, splits):
        site = np.array(site)
        if mode == "reached":
            sites = [(site - offset) // stride for offset in offsets if not ((site - offset) % stride).any()]
        else:
            sites = [site // stride] if mode == "floor" else site * stride + offsets
        found |= {(cloud, *new): None for new in sites if shape is None or ((new >= 0) & (new < shape)).all()}
    rows = np.array(list(found), np.int64).reshape(-1, 1 + coords.shape[1])
    return rows[:, 1:].astype(np.int32), np.searchsorted(
        rows[:, 0], np.arange(2 if splits is None else len(splits))
    )


def neighbor_table(coords, splits, centres, centre_splits, stride, offsets):
    rows = {site: row for row, site in enumerate(_clouds_of(coords, splits))}
    wanted = _clouds_of(centres, centre_splits)
    table = [
        [rows.get((cloud, *(np.array(site) * stride + offset)), -1) for cloud, *site in wanted]
        for offset in offsets
    ]
    return np.array(table, np.int32).reshape(len(offsets), len(centres))


def dense_conv(features, coords, weights, offsets, stride, out_coords):
    """Convolve a dense volume in float64, and read it at the output sites."""
    margin, lowest = np.abs(offsets).max(), np.minimum(coords.min(0), (out_coords * stride).min(0))
    highest = np.maximum(coords.max(0), (out_coords * stride).max(0))
    volume = np.zeros((*(highest - lowest + 2 * margin + 1), features.shape[1]))
    volume[tuple((coords - lowest + margin).T)] = features
    axes = tuple(range(coords.shape[1]))
    result = sum(
        np.roll(volume, -offset, axes) @ matrix
        for offset, matrix in zip(offsets, weights.astype(float), strict=True)
    )
    return result[tuple((out_coords * stride - lowest + margin).T)]


def trilinear(lookup, position, channels):
    """In float64, renormalised over the cells for which ``lookup`` has a row."""
    if not np.isfinite(position).all():
        return np.full(channels, np.nan)
    total, weight_sum = np.zeros(channels), 0
    for corner in itertools.product((0, 1), repeat=3):
        cell = np.floor(position.astype(float)) + corner
        weight, row = np.prod(1 - np.abs(cell - position)), lookup(tuple(map(int, cell)))
        if row is not None:
            total, weight_sum = total + weight * row.astype(float), weight_sum + weight
    return total / (weight_sum or 1)
