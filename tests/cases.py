"""A typical call of every array function, for `test_rules.py` to vary. A new function needs a line here."""

from functools import cached_property, partial as call

import numpy as np

import pcl_kernels as pk
from pcl_kernels.compat import minkowski, open3d, paddle, pytorch3d, spconv

SIZE = 0.25  # of a voxel
SHAPE = (4, 4, 4)


def lattice_points(count, dtype=np.float32, seed=0):
    """(count, 4) in the unit cube, on steps that float16 holds, and that stay exact far from the origin."""
    return (np.random.default_rng(seed).integers(0, 1024, (count, 4)) / 1024).astype(dtype)


class Scene:
    """One cloud, or a batch, and what can be made from it. Each array goes through `put` on its way in."""

    def __init__(self, points, put=np.array, splits=None, origin=0.0):
        self.host, self.put, self.splits = points, put, splits
        self.count, self.dtype = len(points), points.dtype
        self.moved = points.copy()
        self.moved[:, :3] += origin
        self.bounds = (origin,) * 3 + (origin + 1,) * 3
        self.batch = {} if splits is None else {"splits": splits}
        self.clouds = () if splits is None else (len(splits) - 1,)

    def numbers(self, *shape):
        """The same first rows whatever their number."""
        return self.put((np.random.default_rng(1).integers(-8, 8, shape) / 8).astype(self.dtype))

    def rows(self, *shape, below=None):
        """Indices, of which some are -1."""
        return self.put(np.random.default_rng(2).integers(-1, self.count if below is None else below, shape))

    @cached_property
    def host_cells(self):
        return pk.voxel_map(self.moved, SIZE, self.bounds, **self.batch)

    points = property(lambda self: self.put(self.moved))
    xyz = property(lambda self: self.put(self.moved[:, :3]))
    padded = property(lambda self: self.put(self.moved[None, :, :3]))
    positions = property(lambda self: self.put(self.host[:, :3] * 3))
    values = property(lambda self: self.numbers(self.count, 2))
    row_splits = property(lambda self: self.put(np.array([0, 0, self.count // 3, self.count])))
    cells = property(lambda self: pk.voxel_map(self.points, SIZE, self.bounds, **self.batch))
    voxels = property(lambda self: len(self.host_cells.coords))
    coords = property(lambda self: self.put(self.host_cells.coords))
    features = property(lambda self: self.numbers(self.voxels, 2))
    site_batch = property(lambda self: {"splits": self.host_cells.splits} if self.batch else {})
    both = property(lambda self: {**self.batch, "voxel_splits": self.site_batch.get("splits")})
    layer = property(lambda self: pk.kernel_map(self.coords, **self.site_batch))
    weights = property(lambda self: self.numbers(27, 2, 2))
    index = property(lambda self: pk.Index(self.xyz, **self.batch))


def unpickled_index(points, **options):
    import pickle

    return pickle.loads(pickle.dumps(pk.Index(points, **options))).knn(None, 3)


unpickled_index.__wrapped__ = pk.Index

CASES = {
    "voxelize": lambda s: call(pk.voxelize, s.points, SIZE, s.bounds, max_points=2, **s.batch),
    "voxel_map": lambda s: call(pk.voxel_map, s.points, SIZE, s.bounds, **s.batch),
    "voxel_reduce": lambda s: call(pk.voxel_reduce, s.values, s.cells, "mean"),
    "voxel_downsample": lambda s: call(pk.voxel_downsample, s.points, SIZE, **s.batch),
    "VoxelMap.to_points": lambda s: call(s.cells.to_points, s.features, fill=0),
    "voxel_centers": lambda s: call(pk.voxel_centers, s.coords, SIZE, (0, 0, 0, 1, 1, 1)),
    "grid_positions": lambda s: call(pk.grid_positions, s.points, SIZE, s.bounds),
    "to_dense": lambda s: call(pk.to_dense, s.features, s.coords, SHAPE, **s.site_batch),
    "pack": lambda s: call(pk.pack, s.padded, [s.count]),
    "pad": lambda s: call(pk.pad, s.values, [0, 0, s.count]),
    "gather": lambda s: call(pk.gather, s.values, s.rows(s.count, 2)),
    "segment_reduce": lambda s: call(pk.segment_reduce, s.values, s.row_splits, "sum"),
    "batch_ids": lambda s: call(pk.batch_ids, s.row_splits),
    "knn": lambda s: call(pk.knn, s.xyz, 5, method="tree", **s.batch),
    "knn_backward": lambda s: call(pk.knn_backward, s.values, s.xyz, s.rows(s.count, 2)),
    "radius_search": lambda s: call(pk.radius_search, s.xyz, 0.2, max_neighbors=9, **s.batch),
    "radius_count": lambda s: call(pk.radius_count, s.xyz, 0.2, **s.batch),
    "Index": lambda s: call(unpickled_index, s.xyz, **s.batch),
    "Index.knn": lambda s: call(s.index.knn, s.xyz, 5, query_splits=s.splits),
    "Index.radius_search": lambda s: call(
        s.index.radius_search, s.xyz, 0.2, max_neighbors=9, query_splits=s.splits
    ),
    "Index.radius_count": lambda s: call(s.index.radius_count, s.xyz, 0.2, query_splits=s.splits),
    "invert_neighbors": lambda s: call(pk.invert_neighbors, s.rows(s.count), s.row_splits, s.count, s.values),
    "farthest_point_sample": lambda s: call(pk.farthest_point_sample, s.xyz, 9, **s.batch),
    "trilinear_weights": lambda s: call(pk.trilinear_weights, s.positions, SHAPE),
    "trilinear_devoxelize": lambda s: call(
        pk.trilinear_devoxelize, s.numbers(*s.clouds, *SHAPE, 2), s.positions, **s.batch
    ),
    "trilinear_devoxelize_backward": lambda s: call(
        pk.trilinear_devoxelize_backward, s.values, s.positions, (*s.clouds, *SHAPE, 2), **s.batch
    ),
    "sparse_devoxelize": lambda s: call(pk.sparse_devoxelize, s.features, s.coords, s.positions, **s.both),
    "sparse_devoxelize_backward": lambda s: call(
        pk.sparse_devoxelize_backward, s.values, s.coords, s.positions, **s.both
    ),
    "interpolate": lambda s: call(pk.interpolate, s.values, s.rows(s.count, 2), s.values),
    "interpolate_backward": lambda s: call(
        pk.interpolate_backward, s.values, s.rows(s.count, 2), s.values, s.count
    ),
    "kernel_map": lambda s: call(pk.kernel_map, s.coords, 3, stride=2, outputs="reached", **s.site_batch),
    "upsample_map": lambda s: call(pk.upsample_map, s.coords, 2, **s.site_batch),
    "KernelMap.from_pairs": lambda s: call(
        pk.KernelMap.from_pairs, [s.put(np.arange(s.count))], [s.put(np.arange(s.count))], s.count, s.count
    ),
    "sparse_conv": lambda s: call(pk.sparse_conv, s.features, s.weights, s.layer, bias=s.numbers(2)),
    "sparse_conv_backward": lambda s: call(
        pk.sparse_conv_backward, s.features, s.features, s.weights, s.layer
    ),
    "sparse_pool": lambda s: call(pk.sparse_pool, s.features, s.layer, "max"),
    "sparse_pool_backward": lambda s: call(pk.sparse_pool_backward, s.features, s.features, s.layer, "max"),
    "estimate_normals": lambda s: call(pk.estimate_normals, s.points, 9, **s.batch),
    "shape_features": lambda s: call(pk.shape_features, s.points, 9, **s.batch),
    "statistical_inliers": lambda s: call(pk.statistical_inliers, s.points, 5, 1.0, **s.batch),
    "radius_inliers": lambda s: call(pk.radius_inliers, s.points, 0.2, 2, **s.batch),
    "in_bounds": lambda s: call(pk.in_bounds, s.points, (*s.bounds[:5], s.bounds[5] - 0.5)),
    "transform": lambda s: call(pk.transform, s.points, np.eye(4)[[1, 0, 2, 3]]),
    "fit_plane": lambda s: call(pk.fit_plane, s.points, 0.0617, iterations=30),
    "dbscan": lambda s: call(pk.dbscan, s.points, 0.15, 3, **s.batch),
    "range_image": lambda s: call(pk.range_image, s.points, 4, 16, fov_up_deg=80, fov_down_deg=0),
    "paddle.hard_voxelize": lambda s: call(paddle.hard_voxelize, s.points, (SIZE,) * 3, s.bounds, 2, 70),
    "pytorch3d.knn_points": lambda s: call(pytorch3d.knn_points, s.padded, s.padded, K=3, return_nn=True),
    "pytorch3d.knn_gather": lambda s: call(pytorch3d.knn_gather, s.padded, s.rows(1, s.count, 2)),
    "pytorch3d.knn_points_backward": lambda s: call(
        pytorch3d.knn_points_backward,
        s.padded,
        s.padded,
        None,
        None,
        s.rows(1, s.count, 2),
        2,
        s.numbers(1, s.count, 2),
    ),
    "pytorch3d.ball_query": lambda s: call(pytorch3d.ball_query, s.padded, s.padded, K=3, radius=0.2),
    "pytorch3d.sample_farthest_points": lambda s: call(pytorch3d.sample_farthest_points, s.padded, K=3),
    "open3d.invert_neighbors_list": lambda s: call(
        open3d.invert_neighbors_list, s.count, s.rows(s.count), s.row_splits, s.values
    ),
    "open3d.trilinear_devoxelize": lambda s: call(
        open3d.trilinear_devoxelize, s.put(s.host[:, :3].T[None] * 3), s.numbers(1, 2, *SHAPE), 4
    ),
    "open3d.trilinear_devoxelize_grad": lambda s: call(
        open3d.trilinear_devoxelize_grad,
        s.numbers(1, 2, s.count),
        s.rows(1, 8, s.count, below=64),
        s.numbers(1, 8, s.count),
        4,
    ),
    "minkowski.convert_weights": lambda s: call(minkowski.convert_weights, s.weights, (3, 3, 3)),
    "spconv.convert_weights": lambda s: call(spconv.convert_weights, s.numbers(2, 3, 3, 3, 2), axes="zyx"),
}

# These take files or plain numbers, and have tests of their own.
NOT_OF_ARRAYS = {"collate", "grid_shape", "read", "sample_scan", "voxelize_dataset", "write"}


def arrays_in(result, name="result"):
    """Every array of a result, by name."""
    if isinstance(result, pk.KernelMap):
        pairs = [result.pairs(k) for k in range(1 if result.offsets is None else len(result.offsets))]
        return arrays_in(result.out_coords, "out_coords") | arrays_in(tuple(pairs), "pairs")
    if hasattr(result, "shape"):
        return {name: result}
    if isinstance(result, tuple):
        fields = result._asdict() if hasattr(result, "_asdict") else dict(enumerate(result))
    else:
        fields = getattr(result, "__dict__", {})
    return {
        key: array
        for field, value in fields.items()
        for key, array in arrays_in(value, f"{name}.{field}").items()
    }
