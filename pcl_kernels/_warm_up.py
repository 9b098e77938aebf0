"""Call every operator in each of the ways that has a kernel of its own, so that all are compiled."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import pcl_kernels as pk

from ._types import Array

POINTS = 3000  # enough for the paths that only a larger cloud takes
CHANNELS = (1, 8, 16, 32, 64)  # kernels differ in the width of their vectors


def exercise(xp: Any) -> Iterator[str]:
    """Yields each family of operators once it has run on arrays of `xp`."""
    rng = np.random.default_rng(0)
    families = {
        "voxels": _voxels,
        "searches": _searches,
        "preprocessing": _preprocessing,
        "sparse layers": _layers,
    }
    for (name, family), dtype in itertools.product(families.items(), ("float32", "float64")):
        family(xp, xp.asarray(rng.random((POINTS, max(CHANNELS))).astype(dtype)))
        yield f"{name} in {dtype}"


def _voxels(xp: Any, values: Array) -> None:
    points, splits = values[:, :4], np.array([0, 9, POINTS])
    voxels = pk.voxelize(points, 0.1, (0, 0, 0, 1, 1, 1), max_points=200)
    pk.voxel_centers(voxels.coords, 0.1, None)
    pk.to_dense(voxels.counts, voxels.coords, (10, 10, 10))
    pk.voxel_downsample(points, 0.1)
    pk.pack(*pk.pad(points, splits))
    pk.batch_ids(xp.asarray(splits))
    for size, channels in itertools.product((0.01, 0.5), (1, 8, 16)):  # short segments, and long ones
        cells = pk.voxel_map(points, size)
        for reduce in ("mean", "sum", "min", "max"):
            pk.voxel_reduce(values[:, :channels], cells, reduce)
            pk.segment_reduce(
                values[:, :channels], np.linspace(0, POINTS, len(cells.counts) + 1).astype(int), reduce
            )
    pk.voxel_reduce(cells.point_to_voxel, cells, "mode")
    pk.voxel_reduce(values.astype(np.float16), cells)
    cells.to_points(cells.counts, fill=0)


def _searches(xp: Any, values: Array) -> None:
    for points in (values[:, :3], values[:, :2]):
        for k, method in itertools.product((1, 4, 40), ("tree", "brute")):
            found = pk.knn(points, k, method=method)
            pk.knn(points, k, queries=points[:1], method=method)
        near = pk.radius_search(points, 0.05)
        pk.farthest_point_sample(points, 4)
    pk.knn(values, 4, all_columns=True)
    pk.compat.pytorch3d.ball_query(points[None], points[None], K=4)
    pk.knn(values[:, :3], POINTS)  # a result large enough for all threads to prepare its memory
    pk.knn_backward(found.distances, points, found.indices)
    pk.invert_neighbors(near.indices, near.row_splits, POINTS)
    pk.invert_neighbors(near.indices, near.row_splits, POINTS, near.distances)
    pk.gather(values, xp.asarray([0], np.int64))


def _preprocessing(xp: Any, values: Array) -> None:
    points = values[:, :3]
    pk.estimate_normals(points)
    pk.statistical_inliers(points)
    pk.dbscan(points, 0.05, 3)
    pk.fit_plane(points, 0.05)
    pk.transform(points, np.eye(4))
    pk.range_image(points, 4, 4, fov_up_deg=90, fov_down_deg=0)


def _layers(xp: Any, values: Array) -> None:
    positions = values[:, :3] * 9
    coords = pk.voxel_map(positions, 1).coords
    same = pk.kernel_map(coords)
    down = pk.kernel_map(coords, stride=2, outputs="reached")
    pk.kernel_map(coords, 2, stride=2, outputs="floor")
    pk.kernel_map(coords, out_coords=coords[:9])
    pk.upsample_map(coords)
    pk.trilinear_weights(positions, (9, 9, 9))
    for channels in CHANNELS:
        features, grad = values[: len(coords), :channels], values[:, :channels]
        weights = xp.ones((27, channels, channels), values.dtype)
        for layer in (same, down):
            pk.sparse_conv_backward(pk.sparse_conv(features, weights, layer), features, weights, layer)
        for reduce in ("max", "mean", "sum"):
            pk.sparse_pool_backward(pk.sparse_pool(features, down, reduce), features, down, reduce)
        pk.sparse_devoxelize(features, coords, positions)
        pk.sparse_devoxelize_backward(grad, coords, positions)
        pk.trilinear_devoxelize(grad.reshape(10, 10, 30, channels), positions)
        pk.trilinear_devoxelize_backward(grad, positions, (10, 10, 30, channels))
