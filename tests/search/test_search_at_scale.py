"""Whole scans, and millions of points, which would not finish if a search were quadratic in them."""

import numpy as np
import pytest

import pcl_kernels as pk
from tests import clouds, naive
from tests.support import assert_same


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    """The simulator would take hours."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def scan():
    return pk.sample_scan().xyz


def _check_some_rows(found, points, queries, rows):
    expected = naive.knn(points, found.indices.shape[1], queries=queries[rows])
    assert_same((found.indices[rows], found.distances[rows]), expected)


def test_missing_rows_of_a_scan_change_no_other(backend, rng, scan):
    holed, missing = scan.copy(), rng.random(len(scan)) < 0.1
    missing[0] = True
    holed[missing, rng.integers(0, 3, missing.sum())] = rng.choice([np.nan, np.inf, -np.inf], missing.sum())
    rows = np.flatnonzero(~missing).astype(np.int32)

    found, expected = backend.run(pk.knn, holed, 8), pk.knn(scan[rows], 8)
    assert_same((found.indices[rows], found.distances[rows]), (rows[expected.indices], expected.distances))
    assert (found.indices[missing] == -1).all()
    assert (found.distances[missing] == np.inf).all()
    found, expected = backend.run(pk.radius_search, holed, 0.1), pk.radius_search(scan[rows], 0.1)
    assert_same((found.indices, found.row_splits[rows]), (rows[expected.indices], expected.row_splits[:-1]))
    found = backend.run(pk.farthest_point_sample, holed, 500)
    expected = pk.farthest_point_sample(scan[rows], 500)
    assert_same(found.indices, rows[expected.indices])


@pytest.mark.parametrize("k", [1, 8])
def test_a_scan_and_millions_of_points_at_the_origin(backend, rng, scan, k):
    points = rng.permutation(np.concatenate([scan, np.zeros((1_000_000, 3), np.float32)]))
    rows = np.concatenate([np.flatnonzero(points.any(1))[:3], np.flatnonzero(~points.any(1))[[0, -1]]])
    _check_some_rows(backend.run(pk.knn, points, k), points, points, rows)
    around = rng.normal(0, 0.1, (100_000, 3)).astype(np.float32)
    _check_some_rows(backend.run(pk.knn, points, k, queries=around), points, around, [0, 1])
    _check_some_rows(
        backend.run(pk.knn, points, k, queries=around[:200], method="brute"), points, around, [0, 1]
    )
    assert backend.run(pk.radius_count, points, 0.1)[rows[-1]] == 1_000_000
    assert np.diff(backend.run(pk.radius_search, points, 0.1, max_neighbors=k).row_splits).max() == k
    assert_same(backend.run(pk.farthest_point_sample, points, 5), naive.farthest_point_sample(points, 5))


@pytest.mark.parametrize("distance", [1e4, 1e9, 1e30])
def test_a_scan_and_a_point_far_away(backend, scan, distance):
    points = np.concatenate([scan, np.full((1, 3), distance, np.float32)])
    found = backend.run(pk.knn, points, 8)
    assert_same(found.indices[:-1], pk.knn(scan, 8).indices)
    _check_some_rows(found, points, points, [0, 5000, -1])
    queries = scan + np.float32(distance)
    _check_some_rows(backend.run(pk.knn, scan, 8, queries=queries), scan, queries, [0, 5000, -1])


def test_a_radius_that_takes_in_everything_is_refused(backend, scan):
    with pytest.raises(ValueError, match=r"at most 2,147,483,647 pairs.*max_neighbors"):
        backend.run(pk.radius_search, scan[:100_000], 500)


@pytest.mark.gpu
@clouds.each_kind
def test_millions_of_pairs_give_the_cpus_bits(gpu, rng, kind):
    points, splits = clouds.make(kind, rng, 300_000), np.array([0, 1000, 1000, 200_001, 300_000])
    calls = [
        (pk.knn, 30, {}),
        (pk.knn, 70, {"norm": 1}),
        (pk.radius_count, 0.03, {}),
        (pk.farthest_point_sample, 300, {}),
    ]
    for function, size, options in [
        *calls,
        (pk.radius_search, 0.25, {"queries": points[:40], "query_splits": [0, 10, 20, 30, 40]}),
    ]:
        assert_same(
            gpu.run(function, points, size, splits=splits, **options),
            function(points, size, splits=splits, **options),
        )
