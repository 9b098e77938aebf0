import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pcl_kernels as pk
from tests import clouds, naive
from tests.support import assert_same, random_splits

each_method = pytest.mark.parametrize("method", ["tree", "brute"])


@each_method
@clouds.each_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_kind_of_cloud_agrees_with_the_reference(backend, rng, kind, method, dtype):
    points = clouds.make(kind, rng, 1200, 3, dtype)
    queries = np.concatenate([clouds.make(kind, rng, 30, 3, dtype), points[:10]])
    for k in (1, 9):
        found = backend.run(pk.knn, points, k, queries=queries, method=method)
        assert_same(found, naive.knn(points, k, queries=queries))


@each_method
@clouds.each_kind
@pytest.mark.parametrize("k", [1, 3, 16, 70])
def test_dense_queries_agree_with_the_reference(rng, kind, method, k):
    points = clouds.make(kind, rng, 900)
    assert_same(pk.knn(points, k, method=method), naive.knn(points, k))


def test_a_root_whose_only_child_is_its_last_part():
    points = np.random.default_rng(103).random((256, 3))
    assert_same(pk.knn(points, 8, method="tree"), naive.knn(points, 8))


def test_points_that_crowd_towards_the_last_corner(rng):
    points = -(rng.random((5000, 3)) / 2 + 0.5) * 0.5 ** (np.arange(5000)[:, None] / 20)
    queries = rng.random((50, 3)) * 1e-30
    assert_same(pk.knn(points, 8, queries=queries, method="tree"), naive.knn(points, 8, queries=queries))


@each_method
@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(("dimensions", "dtype"), [(1, "f4"), (2, "f8"), (3, "f4"), (9, "f8"), (40, "f4")])
def test_any_dimension_and_norm_in_a_batch(backend, rng, method, norm, dimensions, dtype):
    points, queries = (clouds.awkward(rng, rows, dimensions, dtype) for rows in (600, 40))
    options = {"queries": queries, "norm": norm, "squared": dimensions == 3}
    options |= {"splits": random_splits(rng, 600, 3), "query_splits": random_splits(rng, 40, 3)}
    found = backend.run(pk.knn, points, 5, method=method, all_columns=True, **options)
    assert_same(found, naive.knn(points, 5, **options))


@clouds.each_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_dot_product_filter_loses_no_neighbour(rng, kind, dtype):
    points = clouds.make(kind, rng, 700, 24, dtype)
    points[::2] += 300  # two clusters, so that the products cancel
    assert_same(pk.knn(points, 6, method="brute", all_columns=True), naive.knn(points, 6))


@each_method
@pytest.mark.parametrize("k", [31, 32, 33, 64, 300, 3000])
def test_any_k_is_padded_to_its_shape(backend, rng, method, k):
    points, queries = clouds.awkward(rng, 3200 if k == 3000 else 800), clouds.awkward(rng, 4)
    queries[0] = 0.5
    found = backend.run(pk.knn, points, k, queries=queries, method=method)
    assert_same(found, naive.knn(points, k, queries=queries))


@each_method
@pytest.mark.parametrize(("rows", "asking"), [(0, 0), (0, 3), (3, 0), (2, 3)])
def test_too_few_points_give_fixed_shapes(backend, rng, method, rows, asking):
    points, queries = rng.random((rows, 3)), rng.random((asking, 3))
    found = backend.run(pk.knn, points, 4, queries=queries, method=method)
    assert_same(found, naive.knn(points, 4, queries=queries))


def test_points_query_themselves_within_their_own_cloud(backend, rng):
    points, splits = clouds.awkward(rng, 120), random_splits(rng, 120, 3)
    for method in ("auto", "tree"):
        assert_same(
            backend.run(pk.knn, points, 4, splits=splits, method=method), naive.knn(points, 4, splits=splits)
        )


def test_strided_points_give_their_copys_result(backend, rng):
    scan = rng.random((60, 4), np.float32)
    expected = pk.knn(scan[:, :3].copy(), 3)
    assert_same(backend.get(pk.knn(backend.put(scan)[:, :3], 3)), expected)
    assert_same(backend.get(pk.knn(backend.put(scan.T[:3].copy()).T, 3)), expected)


def test_mixed_precisions_widen(backend, rng):
    narrow, wide = rng.random((50, 3), np.float32), rng.random((40, 3))
    for points, queries in ((narrow, wide), (wide, narrow)):
        expected = naive.knn(points.astype(float), 2, queries=queries.astype(float))
        assert_same(backend.run(pk.knn, points, 2, queries=queries), expected)
        assert_same(backend.run(pk.Index(backend.put(points)).knn, queries, 2, method="tree"), expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda scan: pk.knn(scan, 2),
        lambda scan: pk.radius_search(scan, 1),
        lambda scan: pk.radius_count(scan, 1),
        lambda scan: pk.farthest_point_sample(scan, 2),
        lambda scan: pk.knn_backward(np.ones((5, 1)), scan, np.zeros((5, 1), int)),
        pk.Index,
    ],
)
def test_a_raw_scan_is_refused_with_both_ways_out(call):
    with pytest.raises(ValueError, match=r"points\[:, :3\].*all_columns=True"):
        call(np.ones((5, 4), np.float32))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 0}, ValueError, "k must be from 1"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"k": 2**31 - 1, "queries": np.ones((10_000, 3))}, ValueError, "lower k"),
        ({"norm": 3}, ValueError, "norm must be 1, 2 or np.inf"),
        ({"norm": "inf"}, ValueError, "norm must be 1, 2 or np.inf"),
        ({"method": "kd"}, ValueError, "method must be one of"),
        ({"points": np.ones(5)}, ValueError, r"points must have shape \(N, D\)"),
        ({"points": np.ones((2, 5, 3))}, ValueError, "pack"),
        ({"queries": np.ones((5, 4))}, ValueError, r"queries\[:, :3\]"),
        ({"queries": np.ones((5, 2))}, ValueError, "queries has 2 columns"),
        ({"splits": [0, 4, 3, 5]}, ValueError, "splits must never go down"),
        ({"splits": [0, 2, 5], "queries": np.ones((5, 3))}, ValueError, "query_splits must have as many"),
        ({"query_splits": [0, 5]}, ValueError, "without queries"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        pk.knn(**{"points": np.ones((5, 3)), "k": 2} | options)


def test_an_index_gives_the_functions_results_after_its_source_is_overwritten(backend, rng):
    points, queries, splits = clouds.awkward(rng, 400), clouds.awkward(rng, 20), np.array([0, 100, 400])
    source, own_splits = backend.put(points.copy()), splits.copy()
    index = pk.Index(source, splits=own_splits)
    source[...], own_splits[1] = 0, 7
    batch = {"query_splits": [0, 8, 20], "norm": 1}
    calls = [("knn", 3, {"method": "tree"}), ("knn", 3, {"method": "brute"}), ("radius_count", 0.3, {})]
    for name, size, options in [
        *calls,
        ("radius_search", 0.3, {}),
        ("radius_search", 0.3, {"max_neighbors": 2}),
    ]:
        expected = getattr(pk, name)(points, size, queries=queries, splits=splits, **batch, **options)
        assert_same(backend.run(getattr(index, name), queries, size, **batch, **options), expected)


def test_an_index_pickles_and_serves_threads(rng):
    points = rng.random((3000, 5))
    index = pickle.loads(pickle.dumps(pk.Index(points, all_columns=True)))
    assert len(index) == 3000
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: index.knn(None, 3), range(8)):
            assert_same(found, pk.knn(points, 3, all_columns=True))
