"""``segment_reduce``, ``voxel_reduce``, ``voxel_downsample`` and ``to_points``."""

import dataclasses

import numpy as np
import pytest

import pcl_kernels as pk
from tests import naive
from tests.support import assert_same, each_golden, random_splits

ARITHMETIC = ["sum", "mean", "min", "max"]
DTYPES = ["float16", "float32", "float64", "int16", "int32", "int64", "uint16", "uint64", "bool"]


def random_values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 3, shape).astype(dtype)
    return rng.integers(-4 if np.dtype(dtype).kind == "i" else 0, 5, shape).astype(dtype)


def lumpy_map(backend, rng, rows):
    """A map on the backend and on the host, with voxels of one point and of hundreds, and points in none."""
    points = rng.normal(0, 1, (rows, 3)) ** 3 / 2 + 0.5
    cells = pk.voxel_map(backend.put(points), 1, (-4, -4, -4, 4, 4, 4))
    return cells, backend.get(cells)


@each_golden("reduce_subarrays_sum")
def test_open3d_sums_match_bit_for_bit(backend, golden):
    assert_same(backend.run(pk.segment_reduce, golden["values"], golden["row_splits"]), golden["sums"])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reduce", ARITHMETIC)
def test_segments_match_the_naive_reference(backend, rng, reduce, dtype):
    lengths = rng.permutation([0, 0, 1, 2, 5, 255, 256, 257, 512, 900])
    row_splits = np.concatenate([[0], lengths.cumsum()])
    for row_shape in [(), (3,), (5, 7)] + [(6,)] * (dtype == "float32"):
        values = random_values(rng, (lengths.sum(), *row_shape), dtype)
        result = backend.run(pk.segment_reduce, values, row_splits, reduce)
        assert_same(result, naive.segment_reduce(values, row_splits, reduce))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reduce", [*ARITHMETIC, "first", "mode"])
def test_voxels_match_the_naive_reference(backend, rng, reduce, dtype):
    cells, host_cells = lumpy_map(backend, rng, 1500)
    assert host_cells.counts.max() > 256
    for row_shape in [(), (2,)]:
        values = random_values(rng, (1500, *row_shape), dtype)
        result = backend.run(pk.voxel_reduce, values, cells, reduce)
        assert_same(result, naive.voxel_reduce(values, host_cells, reduce))


@pytest.mark.parametrize("channels", [4, 40])
def test_values_too_large_for_the_cache(rng, channels):
    values = rng.integers(0, 9, (2_200_000 // channels, channels)).astype(np.float32)
    cells = pk.voxel_map(rng.random((len(values), 3)), 0.03)
    expected = np.zeros((len(cells.counts), channels), np.float32)
    np.add.at(expected, cells.point_to_voxel, values)
    assert_same(pk.voxel_reduce(values, cells, "sum"), expected)


def test_many_voxels_take_several_sorting_passes(backend, rng):
    points = rng.random((9000, 3)).astype(np.float32)
    expected = naive.voxel_reduce(points, naive.voxel_map(points, 0.08), "mean")
    assert len(expected) > 2000
    assert_same(backend.run(pk.voxel_downsample, points, 0.08).points, expected)


@pytest.mark.parametrize("reduce", ARITHMETIC)
def test_nan_infinity_and_subnormals_behave_as_in_numpy(backend, reduce):
    rows = [[1, np.nan, 2], [np.nan, 1, 2], [1, 2, np.inf], [np.inf, -np.inf, 1], [2e-42, 1e-42, 3e-42]]
    values, row_splits = np.array(rows, np.float32).ravel(), np.arange(0, 16, 3)
    result = backend.run(pk.segment_reduce, values, row_splits, reduce)
    assert_same(result, naive.segment_reduce(values, row_splits, reduce))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (np.array([7, 3, 7, 3, 9]), 3),
        (np.array([2**63 + 1, 5, 5, 2**63 + 1, 2**64 - 1], np.uint64), 5),
        (np.array([-1.5, 2, -2.5, -1.5, -2.5], np.float32), -2.5),
        (np.array([0.0, -0.0, 1, -1, -1]), -1),
        (np.array([np.nan, 1, np.nan, np.nan, 1]), np.nan),
    ],
)
def test_the_mode_is_the_smallest_of_the_commonest(backend, labels, expected):
    cells = pk.voxel_map(backend.put(np.zeros((5, 3))), 1)
    assert_same(backend.run(pk.voxel_reduce, labels, cells, "mode"), np.array([expected], labels.dtype))


def test_a_sum_that_overflows_a_narrow_integer_is_refused(backend):
    with pytest.raises(ValueError, match=r"300.*uint8.*int64"):
        backend.run(pk.segment_reduce, np.full(3, 100, np.uint8), [0, 3])


def test_a_mean_far_from_the_origin_is_accurate(backend, rng):
    points = (rng.random((30_000, 3)) * 8 + 4e6).astype(np.float32)
    thinned = backend.run(pk.voxel_downsample, points, 1e6).points
    assert_same(thinned, points.mean(axis=0, dtype=np.float64, keepdims=True).astype(np.float32))


@pytest.mark.parametrize("reduce", ["mean", "first"])
def test_downsampling_is_a_map_and_a_reduction(backend, rng, reduce):
    points = rng.normal(0, 1, (700, 5)).astype(np.float32)
    points[::9, 1] = np.nan
    splits = random_splits(rng, 700, 3)
    cells = naive.voxel_map(points, 0.8, splits=splits)
    expected = pk.Downsampled(naive.voxel_reduce(points, cells, reduce), cells)
    assert_same(backend.run(pk.voxel_downsample, points, 0.8, reduce=reduce, splits=splits), expected)


def test_points_get_their_voxels_rows(backend, rng):
    cells, host_cells = lumpy_map(backend, rng, 300)
    values = random_values(rng, (len(host_cells.counts), 3), "int16")
    expected = np.vstack([values, [[-7, -8, -9]]]).astype(np.int16)[host_cells.point_to_voxel]
    assert (host_cells.point_to_voxel < 0).any()
    assert_same(backend.run(cells.to_points, values, fill=(-7, -8, -9)), expected)


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("reduce", [*ARITHMETIC, "first", "mode"])
def test_no_voxels_give_no_rows(backend, reduce, rows):
    thinned = pk.voxel_downsample(backend.put(np.full((rows, 4), np.nan)), 1)
    assert thinned.points.shape == (0, 4)
    assert backend.run(pk.voxel_reduce, np.zeros((rows, 2)), thinned.voxel_map, reduce).shape == (0, 2)
    assert backend.run(thinned.voxel_map.to_points, np.zeros(0), fill=4).tolist() == [4] * rows


def test_empty_segments_and_rows(backend):
    assert_same(backend.run(pk.segment_reduce, np.zeros((0, 2)), [0, 0, 0], "max"), np.zeros((2, 2)))
    assert backend.run(pk.segment_reduce, np.zeros((3, 0)), [0, 3]).shape == (1, 0)
    assert backend.run(pk.segment_reduce, np.zeros(0, np.int8), [0]).shape == (0,)


@pytest.mark.parametrize("reduce", ["sum", "first", "mode"])
def test_a_map_with_stray_indices_reads_nothing_out_of_bounds(backend, reduce):
    cells = pk.voxel_map(backend.put(np.zeros((3, 3))), 1)
    strays = backend.put(np.array([0, 10**9, -(10**9)], np.int32))
    cells = dataclasses.replace(cells, point_to_voxel=strays)
    assert backend.run(pk.voxel_reduce, np.array([5, 1, 1]), cells, reduce).tolist() == [5]
    assert backend.run(cells.to_points, np.array([5]), fill=-1).tolist() == [5, -1, -1]


def test_bad_arguments_are_named(backend):
    points = backend.put(np.eye(3))
    cells = pk.voxel_map(points, 0.5)
    with pytest.raises(ValueError, match="reduce must be one of 'mean', 'sum'"):
        pk.voxel_reduce(points, cells, "median")
    with pytest.raises(ValueError, match="reduce must be one of 'mean', 'first'"):
        pk.voxel_downsample(points, 1, reduce="sum")
    with pytest.raises(ValueError, match="values must have 3 rows, one per point, not 2"):
        pk.voxel_reduce(points[:2], cells)
    with pytest.raises(ValueError, match="values must have 3 rows, one per voxel, not 2"):
        cells.to_points(points[:2], fill=0)
    with pytest.raises(TypeError, match="must be a VoxelMap"):
        pk.voxel_reduce(points, pk.voxelize(points, 1, None, max_points=1))
    with pytest.raises(ValueError, match="row_splits must never go down"):
        backend.run(pk.segment_reduce, points, np.array([0, 3, 1, 3]))
    with pytest.raises(ValueError, match="row_splits must start at 0 and end at 3"):
        backend.run(pk.segment_reduce, points, np.array([0, 4]))


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        (np.int64, [2**62, 2**62 - 1]),
        (np.int64, [2**62, 2**62]),
        (np.int64, [-(2**62), -(2**62)]),
        (np.int64, [-(2**62), -(2**62), -1]),
        (np.int64, [2**63 - 1] * 5 + [-(2**63)] * 5),
        (np.int64, [2**62] * 4),
        (np.uint64, [2**63, 2**63 - 1]),
        (np.uint64, [2**64 - 1, 1]),
    ],
)
def test_a_sum_of_64_bit_integers_is_exact_or_refused(backend, dtype, rows):
    values, cells = np.array([7, *rows], dtype), np.r_[0, [1] * len(rows)][:, None] * (1, 0, 0)
    cells = pk.voxel_map(backend.put(cells), 1)
    for function, groups in ((pk.segment_reduce, [0, 1, len(values)]), (pk.voxel_reduce, cells)):
        if np.iinfo(dtype).min <= sum(rows) <= np.iinfo(dtype).max:
            assert backend.run(function, values, groups, "sum").tolist() == [7, sum(rows)]
        else:
            with pytest.raises(ValueError, match=f"sum of values is about .*{dtype.__name__}, cannot hold"):
                backend.run(function, values, groups, "sum")
