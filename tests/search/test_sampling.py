import numpy as np
import pytest

import pcl_kernels as pk
from tests import clouds, naive
from tests.support import assert_same


@clouds.each_kind
@pytest.mark.parametrize(("dimensions", "dtype"), [(3, np.float32), (3, np.float64), (5, np.float32)])
def test_every_kind_of_cloud_agrees_with_the_reference(backend, rng, kind, dimensions, dtype):
    points, n = clouds.make(kind, rng, 1100, dimensions, dtype), 25 if backend.name == "simulator" else 1100
    found = backend.run(pk.farthest_point_sample, points, n, all_columns=True)
    assert_same(found, naive.farthest_point_sample(points, n))


def test_a_large_cloud(backend, rng):
    points = clouds.awkward(rng, 40_000)
    assert_same(backend.run(pk.farthest_point_sample, points, 5), naive.farthest_point_sample(points, 5))


def test_each_cloud_has_its_own_count_and_start(backend, rng):
    points, splits = clouds.awkward(rng, 200), np.array([0, 0, 70, 73, 80, 150, 200, 200])
    points[70:73] = points[140:150] = np.nan
    options = {"start": np.array([0, 69, 1, 6, 62, 99, 5]), "splits": splits}
    n = np.array([3, 100, 2, 1, 9, 0, 2])
    assert_same(
        backend.run(pk.farthest_point_sample, points, n, **options),
        naive.farthest_point_sample(points, n, **options),
    )


@pytest.mark.parametrize("spread", [0, 1e-3])
def test_n_of_n_points_far_from_the_origin_is_a_permutation(backend, rng, spread):
    rows = 70 if backend.name == "simulator" else 30_000
    found = backend.run(pk.farthest_point_sample, 5e6 + spread * rng.random((rows, 3)), rows)
    assert np.array_equal(np.sort(found.indices), np.arange(rows))


def test_no_points(backend):
    found = backend.run(pk.farthest_point_sample, np.empty((0, 3)), 4)
    assert_same(found, pk.Sample(np.empty(0, np.int32), np.array([0, 0])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": -1}, "n must be from 0"),
        ({"n": [1, 2]}, "n must be an integer or have shape .1,., one per cloud"),
        ({"n": 1.5}, "n must be an integer"),
        ({"start": 5}, "start must be below 5"),
        ({"start": [-1]}, "start must be from 0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pk.farthest_point_sample(np.ones((5, 3)), **{"n": 2} | options)


@pytest.mark.parametrize("rows", [600, 1100, 2100, 4100, 8300])
def test_each_size_of_block_and_clouds_that_share_a_node(backend, rng, rows):
    points = rng.integers(0, 40, (rows + 90, 3)).astype(np.float32)
    points[::70] = np.nan
    options = {"splits": [0, 50, 50 + rows, 90 + rows], "start": 20}
    expected = pk.farthest_point_sample(points, 12, **options)
    assert_same(backend.run(pk.farthest_point_sample, points, 12, **options), expected)


@pytest.mark.gpu
def test_regions_of_several_nodes_and_more_leaves_than_the_queue_holds(gpu, rng):
    points = rng.normal(size=(600_000, 3)).astype(np.float32)
    options = {"splits": [0, 999, 600_000]}
    expected = pk.farthest_point_sample(points, 200, **options)
    assert_same(gpu.run(pk.farthest_point_sample, points, 200, **options), expected)
