import numpy as np
import pytest

import pcl_kernels as pk
from tests import clouds, naive
from tests.support import assert_same, each_golden, random_splits


@each_golden("invert_neighbors_list")
def test_open3ds_inversion(backend, golden):
    names = "neighbors_index", "neighbors_row_splits", "neighbors_attributes"
    arguments = int(golden["num_points"]), *(golden[f"inp_{name}"] for name in names)
    found = backend.run(pk.compat.open3d.invert_neighbors_list, *arguments)
    assert_same(tuple(getattr(found, name) for name in names), tuple(golden[name] for name in names))


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [(None, ()), ("f4", ()), ("u1", (2, 2)), ("?", ()), ("f2", (3,)), ("c16", ()), ("i8", (0,))],
)
@pytest.mark.parametrize(("edges", "num_points"), [(0, 0), (300, 1000), (70_000, 50)])
def test_inversion_is_a_stable_sort_by_target(backend, rng, edges, num_points, dtype, shape):
    edges = min(edges, 5000) if backend.name == "simulator" else edges
    indices, row_splits = rng.integers(-1, max(num_points, 1), edges), random_splits(rng, edges, 40)
    attributes = dtype and rng.integers(0, 3, (edges, *shape)).astype(dtype)
    found = backend.run(pk.invert_neighbors, indices, row_splits, num_points, attributes)
    assert_same(found, naive.invert_neighbors(indices, row_splits, num_points, attributes))


@pytest.mark.parametrize("dtype", ["U1", "S3", "M8[s]", [("weight", "f4"), ("label", "u1")]])
def test_attributes_need_not_be_numbers(dtype):
    attributes = np.arange(3).astype(dtype)
    assert_same(pk.invert_neighbors([2, 0, 1], [0, 3], 3, attributes).attributes, attributes[[1, 2, 0]])


def test_a_table_of_neighbours_needs_no_row_splits(backend, rng):
    indices, distances = pk.knn(clouds.awkward(rng, 100), 4)
    expected = naive.invert_neighbors(indices.ravel(), np.arange(101) * 4, 100, distances.ravel())
    assert_same(backend.run(pk.invert_neighbors, indices, None, 100, distances), expected)


@pytest.mark.parametrize(
    ("indices", "row_splits", "attributes", "message"),
    [
        ([0, 3], [0, 2], None, "indices must be from -1 to 2, but holds 3"),
        (np.int32([0, 3]), [0, 2], None, "but holds 3"),
        (np.int32([-2, 0]), [0, 2], None, "but holds -2"),
        ([0, -2], [0, 2], None, "but holds -2"),
        ([0, 2**32], [0, 2], None, "but holds 4294967296"),
        ([0, 1], [0, 2, 1, 2], None, "row_splits must never go down"),
        ([0, 1], [0, 1], None, "end at 2"),
        ([0, 1], None, None, "indices must be a vector with row_splits"),
        ([0, 1], [0, 2], np.ones(3), "attributes must have a row per index"),
    ],
)
def test_bad_edges_are_refused(backend, indices, row_splits, attributes, message):
    with pytest.raises(ValueError, match=message):
        backend.run(pk.invert_neighbors, np.array(indices), row_splits, 3, attributes)


@pytest.mark.parametrize(("norm", "squared"), [(2, False), (2, True), (1, False), (np.inf, False)])
def test_gradients_agree_with_finite_differences(backend, rng, norm, squared):
    points, queries, grad = rng.random((12, 4)), rng.random((7, 4)), rng.normal(size=(7, 3))
    options = {"norm": norm, "squared": squared, "all_columns": True}
    indices = pk.knn(points, 3, queries=queries, **options).indices
    gradients = backend.run(pk.knn_backward, grad, points, indices, queries=queries, **options)
    for array, gradient in zip((points, queries), gradients, strict=True):
        for position in np.ndindex(array.shape):
            sums, value = [], array[position]
            for array[position] in (value + 1e-6, value - 1e-6):
                sums.append((grad * pk.knn(points, 3, queries=queries, **options).distances).sum())
            array[position] = value
            assert gradient[position] == pytest.approx((sums[0] - sums[1]) / 2e-6, abs=1e-7)


@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_missing_neighbours_and_zero_distances_have_finite_gradients(backend, rng, norm):
    points = clouds.awkward(rng, 40)
    indices, distances = pk.knn(points, 45, norm=norm)
    gradients = backend.run(pk.knn_backward, distances, points, indices, norm=norm)
    assert np.isfinite(gradients).all()
    assert not np.array(gradients)[:, ~np.isfinite(points).all(1)].any()
    assert_same(gradients, pk.knn_backward(distances, points, indices, norm=norm))


def test_gradients_of_nothing(backend):
    missing = np.full((2, 3), -1)
    gradients = backend.run(
        pk.knn_backward, np.ones((2, 3)), np.ones((0, 3)), missing, queries=np.ones((2, 3))
    )
    assert_same(gradients, (np.zeros((0, 3)), np.zeros((2, 3))))


@pytest.mark.parametrize(
    ("grad", "indices", "message"),
    [
        ((2, 1), [[0], [2]], "but holds 2"),
        ((1, 1), [[0]], "a row per query"),
        ((2, 2), [[0], [1]], "grad must have"),
    ],
)
def test_bad_gradient_arguments_are_refused(grad, indices, message):
    with pytest.raises(ValueError, match=message):
        pk.knn_backward(np.ones(grad), np.ones((2, 3)), indices)
