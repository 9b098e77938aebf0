"""Voxels and grids."""

import numpy as np

import pcl_kernels as pk
from pcl_kernels.compat import paddle
from tests import naive
from tests.support import assert_same
from tests.sweep.draws import up_to

BOUNDS = (-0.5, -1, -0.25, 1, 0.75, 0.75)


def _voxel_size(draw):
    return draw.pick(0.5, 0.125, 0.03, (0.01, 0.1, 1), 1e-4)


def _within_reach(draw, columns):
    """Without bounds, a cell has to fit its key."""
    points = draw.cloud(columns)
    points[np.isfinite(points) & (abs(points) > 10)] %= 10
    return points


def check_voxelize(draw):
    points, size = draw.cloud(draw.pick(3, 4, 5, 9)), _voxel_size(draw)
    caps = {"max_points": draw.width(), "max_voxels": draw.pick(None, 1, 40, draw.size // 2 + 1)}
    expected = naive.voxelize(points, size, BOUNDS, splits=draw.splits, **caps)
    assert_same(draw.run(pk.voxelize, points, size, BOUNDS, splits=draw.splits, **caps), expected)
    if draw.splits is None and caps["max_voxels"]:
        sizes = np.broadcast_to(size, 3).tolist()
        *padded, count = draw.run(paddle.hard_voxelize, points, sizes, BOUNDS, *caps.values())
        assert_same(
            tuple(array[: count[0]] for array in padded),
            (expected.points, expected.coords[:, ::-1], expected.counts),
        )
        assert not any(array[count[0] :].any() for array in padded)


def check_voxel_map(draw):
    points, size, bounds = _within_reach(draw, 3), _voxel_size(draw), draw.pick(None, BOUNDS)
    expected = naive.voxel_map(points, size, bounds, splits=draw.splits)
    cells = draw.call(pk.voxel_map, points, size, bounds, splits=draw.splits)
    assert_same(draw.backend.get(cells), expected)
    values = draw.numbers(len(expected.counts), draw.width())
    padded = np.vstack([values, np.full(values.shape[1], 9, draw.dtype)])
    assert_same(draw.run(cells.to_points, values, fill=9), padded[expected.point_to_voxel])


@up_to(9000)
def check_voxel_reduce(draw):
    points, size = _within_reach(draw, draw.pick(3, 4, 6)), _voxel_size(draw)
    cells = naive.voxel_map(points, size, splits=draw.splits)
    reduce = draw.pick("mean", "first")
    found = draw.run(pk.voxel_downsample, points, size, reduce=reduce, splits=draw.splits)
    assert_same(found, pk.Downsampled(naive.voxel_reduce(points, cells, reduce), cells))

    reduce = draw.pick("mean", "sum", "min", "max", "first", "mode")
    values = draw.rng.normal(0, 3, (draw.size, 1 if reduce == "mode" else draw.width())) + 0.0
    values = values.astype(draw.pick(draw.dtype, np.int32))
    on_device = draw.call(pk.voxel_map, points, size, splits=draw.splits)
    assert_same(
        draw.run(pk.voxel_reduce, values, on_device, reduce), naive.voxel_reduce(values, cells, reduce)
    )


@up_to(20_000)
def check_grid(draw):
    coords, size, lower = draw.sites(3) + 3, 0.25, np.array(BOUNDS[:3])
    centres = (coords + 0.5) * size + lower
    assert_same(draw.run(pk.voxel_centers, coords, size, BOUNDS), centres)
    assert_same(
        draw.run(pk.grid_positions, centres.astype(draw.dtype), size, BOUNDS), coords.astype(draw.dtype)
    )

    values, shape = draw.numbers(draw.size, draw.pick(1, 3, 8)), (coords.max(axis=0, initial=0) + 1).tolist()
    expected = np.full((len(draw.spans()), *shape, values.shape[1]), 9, draw.dtype)
    for volume, span in zip(expected, draw.spans(), strict=True):
        volume[tuple(coords[span].T)] = values[span]
    found = draw.run(pk.to_dense, values, coords, shape, fill=9, splits=draw.splits)
    assert_same(found, expected[0] if draw.splits is None else expected)
