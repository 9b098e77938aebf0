import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels._dispatch import backend_for
from pcl_kernels._types import Search
from tests import clouds, naive
from tests.support import assert_same, each_golden, random_splits, sorted_by_row


def _check_every_form(backend, points, radius, **options):
    expected = naive.radius_search(points, radius, **options)
    options["all_columns"] = True
    assert_same(backend.run(pk.radius_search, points, radius, sort=True, **options), expected)
    unsorted = backend.run(pk.radius_search, points, radius, **options)
    assert_same(sorted_by_row(unsorted), sorted_by_row(expected))
    assert_same(unsorted, pk.radius_search(points, radius, **options))  # the CPU's order
    counts = backend.run(pk.radius_count, points, radius, **options)
    assert_same(counts, np.diff(expected.row_splits).astype(np.int32))


@each_golden("fixed_radius_search")
def test_open3ds_results(backend, golden):
    batch = {"splits": golden["points_row_splits"], "query_splits": golden["queries_row_splits"]}
    norm = {"L2": 2, "Linf": np.inf}[str(golden["metric"])]
    found = backend.run(
        pk.radius_search,
        golden["points"],
        golden["radius"],
        queries=golden["queries"],
        norm=norm,
        squared=True,
        **batch,
    )
    if golden["ignore_query_point"]:
        kept = found.distances > 0
        row_splits = np.concatenate([[0], kept.cumsum()])[found.row_splits]
        found = pk.NeighborList(found.indices[kept], row_splits, found.distances[kept])
    expected = pk.NeighborList(*(golden[f"neighbors_{name}"] for name in ("index", "row_splits", "distance")))
    found, expected = sorted_by_row(found), sorted_by_row(expected)
    assert_same((found.indices, found.row_splits), (expected.indices, expected.row_splits))
    # Open3D fuses its multiplies and adds.
    np.testing.assert_allclose(
        found.distances, expected.distances, rtol=0, atol=1e-6 * expected.distances.max()
    )


@clouds.each_kind
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_kind_of_cloud_agrees_with_the_reference(backend, rng, kind, dtype):
    points = clouds.make(kind, rng, 1200, 3, dtype)
    _check_every_form(backend, points, 0.25, queries=points[:8])


@clouds.each_kind
def test_dense_queries_agree_with_the_reference(cpu, rng, kind):
    _check_every_form(cpu, clouds.make(kind, rng, 500), 0.125)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize(("dimensions", "radius"), [(1, 0.02), (2, 0.125), (5, 0.5), (20, 0.75)])
def test_any_dimension_and_norm_in_a_batch(backend, rng, norm, dimensions, radius):
    points, queries = (clouds.awkward(rng, rows, dimensions) for rows in (600, 20))
    batch = {"splits": random_splits(rng, 600, 3), "query_splits": random_splits(rng, 20, 3)}
    _check_every_form(backend, points, radius, queries=queries, norm=norm, **batch)


@pytest.mark.parametrize("radius", [0, 0.45, 2, np.inf])
def test_a_radius_that_takes_in_whole_nodes_or_only_copies(backend, rng, radius):
    points = clouds.awkward(rng, 16_000 if backend.name != "simulator" else 2400)
    _check_every_form(backend, points, radius, queries=points[:3])


@pytest.mark.parametrize("max_neighbors", [1, 7, 40, 10**9])
def test_max_neighbors_keeps_the_nearest(backend, rng, max_neighbors):
    points = clouds.awkward(rng, 800)
    options = {"queries": points[:30], "max_neighbors": max_neighbors, "squared": True}
    assert_same(
        backend.run(pk.radius_search, points, 0.25, **options), naive.radius_search(points, 0.25, **options)
    )


@pytest.mark.parametrize(("rows", "asking"), [(0, 0), (0, 3), (3, 0)])
def test_no_points_or_no_queries(backend, rng, rows, asking):
    _check_every_form(backend, rng.random((rows, 3)), 1, queries=rng.random((asking, 3)))


def test_missing_rows_do_not_change_the_order_of_the_rest(rng):
    points = clouds.awkward(rng, 1060)  # without them, a place takes one bit fewer
    finite = np.flatnonzero(np.isfinite(points).all(1))
    assert_same(
        pk.radius_search(points, 0.2).indices,
        finite[pk.radius_search(points[finite], 0.2).indices].astype("i4"),
    )


@pytest.mark.parametrize("radius", [-1, np.nan, (1, 2), "1"])
def test_a_bad_radius_is_named(radius):
    with pytest.raises((ValueError, TypeError), match="radius must be"):
        pk.radius_search(np.ones((2, 3)), radius)


def test_to_scipy(backend):
    pytest.importorskip("scipy")
    found = pk.radius_search(backend.put(np.array([[0.0], [2], [9]])), 2)
    matrix = found.to_scipy(3)
    assert (matrix.nnz, matrix.dtype) == (5, np.float64)
    assert matrix.toarray().tolist() == [[0, 2, 0], [2, 0, 0], [0, 0, 0]]
    with pytest.raises(ValueError, match="num_points"):
        found.to_scipy(2)


def test_counting_stops_soon_after_the_pairs_pass_a_limit(backend, rng):
    count = 300 if backend.name == "simulator" else 400_000
    points, limit = backend.put(rng.random((count, 3), np.float32)), 5 * count
    with backend_for(points=points) as device:
        tree = device.kernels.build_tree(points, np.array([0, count]))
        counts = backend.get(device.kernels.radius_count(tree, tree, Search(2, limit=9.0), count, limit))
    assert set(counts.tolist()) == {0, count}
    assert limit < counts.sum(dtype=np.int64) < count * count / 5


def test_to_scipy_leaves_out_missing_neighbours():
    pytest.importorskip("scipy")
    found = pk.NeighborList(np.array([-1, 2, -1, -1, 0, 1]), np.array([0, 2, 2, 3, 6]), np.arange(6.0))
    matrix = found.to_scipy(3)
    assert (matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()) == (
        [0, 1, 1, 1, 3],
        [2, 0, 1],
        [1, 4, 5],
    )
    assert not np.shares_memory(matrix.data, found.distances)


@pytest.mark.parametrize(
    ("indices", "row_splits", "named"),
    [
        ([0, -2], [0, 2], "indices"),
        ([0, 1], [0, 9], "row_splits"),
        ([0, 1], [0, 9, 2], "row_splits"),
        ([0, 1], [-1, 2], "row_splits"),
        ([0, 1], [0, 2**32 + 2], "row_splits"),
        ([0, 1, 1], [0, 3], "indices and distances"),
    ],
)
def test_to_scipy_refuses_a_list_that_is_not_whole(indices, row_splits, named):
    pytest.importorskip("scipy")
    with pytest.raises(ValueError, match=f"^{named} must"):
        pk.NeighborList(np.array(indices), np.array(row_splits), np.zeros(2)).to_scipy(3)


@pytest.mark.parametrize("largest", [33, 200, 256, 257])
def test_clumps_within_clumps_are_in_the_cpus_order(backend, rng, largest):
    scales = np.repeat([1, 1e-7, 1e-14, 0], [40, largest - 33, 33, 35])[:, None]
    points = np.concatenate(
        [rng.random((len(scales), 3)) * scales + (scales == 0), rng.random((99, 3)) * 1e-7 + 0.3]
    )
    options = {"queries": points[:1], "radius": 9}
    points = rng.permutation(points)
    assert_same(backend.run(pk.radius_search, points, **options), pk.radius_search(points, **options))
