"""Every array function, with a typical call. The convention tests, warm-up and API reference read this."""

import pickle
from collections.abc import Callable
from functools import partial as call, wraps
from typing import Any, NamedTuple

import numpy as np

import pcl_kernels as pk

from ._scene import SHAPE, SIZE, Scene, lattice_points
from ._types import Array
from .compat import minkowski, open3d, paddle, pointcept, pytorch3d, spconv

Changes = list[dict[str, Any]]


class Operator(NamedTuple):
    example: Callable[[Scene], call[Any]]
    variants: Callable[[Scene], Changes] = lambda scene: []  # of its arguments, which reach other kernels


def _each(name: str, *values: Any) -> Changes:
    return [{name: value} for value in values]


def _crowd(scene: Scene, name: str, **options: Any) -> Changes:
    """A cloud that is large enough to be dealt out, as the argument ``name``. It is made for few scenes."""
    if scene.channels > 1 or scene.count < 100:
        return []
    points = lattice_points(2**18 + 1, scene.dtype)[:, :3]
    return [{name: scene.put((points * 1024).astype(np.int32) if name == "coords" else points), **options}]


def _knn_variants(scene: Scene) -> Changes:
    wide = {"points": scene.numbers(scene.count, 8), "all_columns": True, "method": "brute"}
    large = {"k": scene.count}  # a result whose memory all the threads prepare
    with_holes = {"points": scene.put(np.where(scene.host[:, 3:] < 0.1, np.nan, scene.moved[:, :3]))}
    changes: Changes = [{"k": 1}, {"norm": 1}, {"k": 1, "norm": 1}, {"splits": [0, 1, scene.count]}]
    return [*changes, with_holes, wide, *[large] * (scene.channels == 1), *_crowd(scene, "points")]


@wraps(pk.Index, updated=())
def _search_unpickled(points: Array, **options: Any) -> pk.Neighbors:
    return pickle.loads(pickle.dumps(pk.Index(points, **options))).knn(None, 3)


def _decorate_pillars(scene: Scene) -> call[Any]:
    voxels = pk.voxelize(scene.moved, SIZE, scene.bounds, max_points=2)
    points, coords, counts = map(scene.put, (voxels.points, voxels.coords, voxels.counts))
    return call(pk.pillar_features, points, coords, counts, SIZE, scene.bounds)


def _look_around(scene: Scene) -> call[Any]:
    return call(pk.range_image, scene.points, 4, 16, fov_up_deg=80, fov_down_deg=0)


# By the sections of the API reference.
FAMILIES = {
    "Voxels": {
        "voxelize": Operator(
            lambda s: call(pk.voxelize, s.points, SIZE, s.bounds, max_points=2, **s.batch),
            lambda s: [{"max_points": 2000}],
        ),
        "voxel_map": Operator(
            lambda s: call(pk.voxel_map, s.points, SIZE, s.bounds, **s.batch),
            lambda s: _crowd(s, "points", voxel_size=1e-4),
        ),
        "voxel_reduce": Operator(
            lambda s: call(pk.voxel_reduce, s.values, s.cells, "mean"),
            lambda s: [
                *_each("reduce", "sum", "min", "max", "mode", "argmin", "argmax"),
                {"values": s.values.astype(np.float16)},
            ],
        ),
        "voxel_reduce_backward": Operator(
            lambda s: call(pk.voxel_reduce_backward, s.features, s.values, s.cells, "max")
        ),
        "voxel_downsample": Operator(
            lambda s: call(pk.voxel_downsample, s.points, SIZE, **s.batch),
            lambda s: _each("reduce", "lowest", "highest", "nearest"),
        ),
        "VoxelMap.members": Operator(lambda s: call(s.cells.members, 2)),
        "VoxelMap.pick": Operator(lambda s: call(s.cells.pick, 5)),
        "VoxelMap.to_points": Operator(lambda s: call(s.cells.to_points, s.features, fill=0)),
        "voxel_centers": Operator(lambda s: call(pk.voxel_centers, s.coords, SIZE, (0, 0, 0, 1, 1, 1))),
        "grid_positions": Operator(lambda s: call(pk.grid_positions, s.points, SIZE, s.bounds)),
        "to_dense": Operator(
            lambda s: call(pk.to_dense, s.features, s.coords, SHAPE, **s.site_batch),
            lambda s: [{"channels_first": True}],
        ),
        "from_dense": Operator(
            lambda s: call(pk.from_dense, s.numbers(*s.volume_shape), s.coords, **s.site_batch)
        ),
        "pillar_features": Operator(_decorate_pillars),
        "curve_codes": Operator(lambda s: call(pk.curve_codes, s.coords, "hilbert")),
        "curve_order": Operator(
            lambda s: call(pk.curve_order, s.coords, "hilbert", **s.site_batch), lambda s: _crowd(s, "coords")
        ),
        "cast_rays": Operator(
            lambda s: call(pk.cast_rays, s.points, s.bounds[:3], 1 / 16, s.bounds, **s.batch)
        ),
    },
    "Boxes": {
        "points_in_boxes": Operator(
            lambda s: call(pk.points_in_boxes, s.points, s.boxes, box_splits=s.box_splits, **s.batch)
        ),
        "box_members": Operator(
            lambda s: call(pk.box_members, s.points, s.boxes, box_splits=s.box_splits, **s.batch)
        ),
        "box_iou": Operator(
            lambda s: call(pk.box_iou, s.boxes, s.boxes, splits=s.box_splits, b_splits=s.box_splits)
        ),
        "nms": Operator(
            lambda s: call(pk.nms, s.boxes, s.numbers(len(s.host_boxes[0])), 0.1, splits=s.box_splits)
        ),
        "box_corners": Operator(lambda s: call(pk.box_corners, s.boxes)),
        "fit_boxes": Operator(
            lambda s: call(pk.fit_boxes, s.points, s.put(np.arange(s.count) % 4 - 1), **s.batch)
        ),
    },
    "Neighbours and sampling": {
        "knn": Operator(lambda s: call(pk.knn, s.xyz, 5, method="tree", **s.batch), _knn_variants),
        "knn_backward": Operator(
            lambda s: call(pk.knn_backward, s.values, s.xyz, s.rows(s.count, s.channels))
        ),
        "radius_search": Operator(
            lambda s: call(pk.radius_search, s.xyz, 0.2, max_neighbors=9, **s.batch),
            lambda s: [{"max_neighbors": None}, {"norm": 1}],
        ),
        "radius_count": Operator(lambda s: call(pk.radius_count, s.xyz, 0.2, **s.batch)),
        "Index": Operator(lambda s: call(_search_unpickled, s.xyz, **s.batch)),
        "Index.knn": Operator(lambda s: call(s.index.knn, s.xyz, 5, query_splits=s.splits)),
        "Index.radius_search": Operator(
            lambda s: call(s.index.radius_search, s.xyz, 0.2, max_neighbors=9, query_splits=s.splits)
        ),
        "Index.radius_count": Operator(
            lambda s: call(s.index.radius_count, s.xyz, 0.2, query_splits=s.splits)
        ),
        "invert_neighbors": Operator(
            lambda s: call(pk.invert_neighbors, s.rows(s.count), s.row_splits, s.count, s.values),
            lambda s: [{"attributes": None}],
        ),
        "farthest_point_sample": Operator(
            lambda s: call(pk.farthest_point_sample, s.xyz, 9, **s.batch),
            lambda s: [{"points": s.xyz[:, :2]}],
        ),
    },
    "Ragged arrays": {
        "pack": Operator(lambda s: call(pk.pack, s.padded, [s.count])),
        "pad": Operator(lambda s: call(pk.pad, s.values, [0, 0, s.count])),
        "gather": Operator(lambda s: call(pk.gather, s.values, s.rows(s.count, 2))),
        "gather_backward": Operator(lambda s: call(pk.gather_backward, s.values, s.rows(s.count), s.count)),
        "scatter_reduce": Operator(lambda s: call(pk.scatter_reduce, s.values, s.rows(s.count), s.count)),
        "scatter_reduce_backward": Operator(
            lambda s: call(pk.scatter_reduce_backward, s.values, s.values, s.rows(s.count), "mean")
        ),
        "segment_reduce_backward": Operator(
            lambda s: call(
                pk.segment_reduce_backward, s.numbers(3, s.channels), s.values, s.row_splits, "min"
            ),
            lambda s: [{"reduce": "max"}],
        ),
        "segment_reduce": Operator(
            lambda s: call(pk.segment_reduce, s.values, s.row_splits, "sum"),
            lambda s: _each("reduce", "mean", "min", "max"),
        ),
        "batch_ids": Operator(lambda s: call(pk.batch_ids, s.row_splits)),
    },
    "Sparse networks": {
        "kernel_map": Operator(
            lambda s: call(pk.kernel_map, s.coords, 3, stride=2, outputs="reached", **s.site_batch),
            lambda s: [{"outputs": "floor"}, {"outputs": None, "stride": 1}],
        ),
        "unique_sites": Operator(lambda s: call(pk.unique_sites, s.all_cells, **s.batch)),
        "find_sites": Operator(
            lambda s: call(pk.find_sites, s.coords, s.all_cells, query_splits=s.splits, **s.site_batch)
        ),
        "upsample_map": Operator(lambda s: call(pk.upsample_map, s.coords, 2, **s.site_batch)),
        "KernelMap.from_pairs": Operator(
            lambda s: call(
                pk.KernelMap.from_pairs,
                [s.put(np.arange(s.count))],
                [s.put(np.arange(s.count))],
                s.count,
                s.count,
            )
        ),
        "sparse_conv": Operator(
            lambda s: call(pk.sparse_conv, s.features, s.weights, s.layer, bias=s.numbers(s.channels))
        ),
        "sparse_conv_backward": Operator(
            lambda s: call(pk.sparse_conv_backward, s.features, s.features, s.weights, s.layer)
        ),
        "sparse_pool": Operator(
            lambda s: call(pk.sparse_pool, s.features, s.layer, "max"),
            lambda s: _each("reduce", "mean", "sum"),
        ),
        "sparse_pool_backward": Operator(
            lambda s: call(pk.sparse_pool_backward, s.features, s.features, s.layer, "max"),
            lambda s: _each("reduce", "mean", "sum"),
        ),
        "trilinear_weights": Operator(lambda s: call(pk.trilinear_weights, s.positions, SHAPE)),
        "trilinear_devoxelize": Operator(
            lambda s: call(pk.trilinear_devoxelize, s.numbers(*s.volume_shape), s.positions, **s.batch)
        ),
        "trilinear_devoxelize_backward": Operator(
            lambda s: call(pk.trilinear_devoxelize_backward, s.values, s.positions, s.volume_shape, **s.batch)
        ),
        "sparse_trilinear_weights": Operator(
            lambda s: call(pk.sparse_trilinear_weights, s.coords, s.positions, **s.both)
        ),
        "sparse_devoxelize": Operator(
            lambda s: call(pk.sparse_devoxelize, s.features, s.coords, s.positions, **s.both)
        ),
        "sparse_devoxelize_backward": Operator(
            lambda s: call(pk.sparse_devoxelize_backward, s.values, s.coords, s.positions, **s.both)
        ),
        "interpolate": Operator(
            lambda s: call(pk.interpolate, s.values, s.rows(s.count, s.channels), s.values)
        ),
        "interpolate_backward": Operator(
            lambda s: call(pk.interpolate_backward, s.values, s.rows(s.count, s.channels), s.values, s.count)
        ),
    },
    "Preprocessing": {
        "estimate_normals": Operator(
            lambda s: call(pk.estimate_normals, s.points, 9, **s.batch),
            lambda s: [{"k": None, "radius": 0.1}],
        ),
        "shape_features": Operator(lambda s: call(pk.shape_features, s.points, 9, **s.batch)),
        "statistical_inliers": Operator(lambda s: call(pk.statistical_inliers, s.points, 5, 1.0, **s.batch)),
        "radius_inliers": Operator(lambda s: call(pk.radius_inliers, s.points, 0.2, 2, **s.batch)),
        "in_bounds": Operator(lambda s: call(pk.in_bounds, s.points, (*s.bounds[:5], s.bounds[5] - 0.5))),
        "transform": Operator(lambda s: call(pk.transform, s.points, np.eye(4)[[1, 0, 2, 3]], **s.batch)),
        "fit_plane": Operator(lambda s: call(pk.fit_plane, s.points, 0.0617, iterations=30)),
        "dbscan": Operator(lambda s: call(pk.dbscan, s.points, 0.15, 3, **s.batch)),
        "to_cylindrical": Operator(lambda s: call(pk.to_cylindrical, s.points)),
        "range_image": Operator(_look_around),
        "RangeImage.to_points": Operator(
            lambda s: call(_look_around(s)().to_points, s.numbers(4, 16), fill=0)
        ),
    },
    "Ground, terrain and registration": {
        "scan_ground": Operator(lambda s: call(pk.scan_ground, s.points, **s.batch)),
        "terrain_ground": Operator(
            lambda s: call(pk.terrain_ground, s.points, cell=SIZE, max_building=1, tolerance=0.1)
        ),
        "rasterize": Operator(
            lambda s: call(pk.rasterize, s.points, SIZE, bounds=s.edges),
            lambda s: _each("reduce", "mean", "median"),
        ),
        "terrain_model": Operator(lambda s: call(pk.terrain_model, s.points, SIZE, bounds=s.edges)),
        "Raster.sample": Operator(lambda s: call(pk.Raster(s.numbers(4, 4), s.edges, SIZE).sample, s.points)),
        "height_above_ground": Operator(
            lambda s: call(pk.height_above_ground, s.points, s.put(s.host[:, 3] < 0.5), cell=SIZE)
        ),
        "register": Operator(lambda s: call(pk.register, s.points, s.put(s.moved[::-1] + 2**-9), 0.1)),
    },
    "Other libraries' layouts": {
        "paddle.hard_voxelize": Operator(
            lambda s: call(paddle.hard_voxelize, s.points, (SIZE,) * 3, s.bounds, 2, 70)
        ),
        "pointcept.encode": Operator(
            lambda s: call(pointcept.encode, s.coords, s.put(np.arange(s.voxels)), order="z-trans")
        ),
        "pytorch3d.knn_points": Operator(
            lambda s: call(pytorch3d.knn_points, s.padded, s.padded, K=3, return_nn=True)
        ),
        "pytorch3d.knn_gather": Operator(
            lambda s: call(pytorch3d.knn_gather, s.padded, s.rows(1, s.count, 2))
        ),
        "pytorch3d.knn_points_backward": Operator(
            lambda s: call(
                pytorch3d.knn_points_backward,
                s.padded,
                s.padded,
                None,
                None,
                s.rows(1, s.count, 2),
                2,
                s.numbers(1, s.count, 2),
            )
        ),
        "pytorch3d.ball_query": Operator(
            lambda s: call(pytorch3d.ball_query, s.padded, s.padded, K=3, radius=0.2)
        ),
        "pytorch3d.sample_farthest_points": Operator(
            lambda s: call(pytorch3d.sample_farthest_points, s.padded, K=3)
        ),
        "open3d.invert_neighbors_list": Operator(
            lambda s: call(open3d.invert_neighbors_list, s.count, s.rows(s.count), s.row_splits, s.values)
        ),
        "open3d.trilinear_devoxelize": Operator(
            lambda s: call(
                open3d.trilinear_devoxelize, s.put(s.host[:, :3].T[None] * 3), s.numbers(1, 2, *SHAPE), 4
            )
        ),
        "open3d.trilinear_devoxelize_grad": Operator(
            lambda s: call(
                open3d.trilinear_devoxelize_grad,
                s.numbers(1, 2, s.count),
                s.rows(1, 8, s.count, below=64),
                s.numbers(1, 8, s.count),
                4,
            )
        ),
        "minkowski.convert_weights": Operator(
            lambda s: call(minkowski.convert_weights, s.weights, (3, 3, 3))
        ),
        "spconv.convert_weights": Operator(
            lambda s: call(spconv.convert_weights, s.numbers(2, 3, 3, 3, 2), axes="zyx")
        ),
    },
}
OPERATORS = {name: operator for family in FAMILIES.values() for name, operator in family.items()}
