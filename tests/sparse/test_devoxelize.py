import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels.compat import open3d
from tests import clouds, naive
from tests.support import assert_adjoint, assert_close, assert_same, each_golden

EDGES = [0, -0.0, -1e-9, -5, 1, 2, 3, 4, 4.5, 1e10, 3e38, -3e38, np.nan, np.inf]


def _positions(rng, rows, dtype):
    """Within, on the edges of, and far beyond a small volume, with some missing."""
    shape = rows, 3
    return np.where(rng.random(shape) < 0.2, rng.choice(EDGES, shape), rng.uniform(-1, 5, shape)).astype(
        dtype
    )


@each_golden("trilinear_devoxelize")
def test_open3ds_results(backend, golden):
    side = int(golden["resolution"])
    found = backend.run(open3d.trilinear_devoxelize, golden["coords"], golden["features"], side)
    assert_same(found, (golden["outs"], golden["inds"], golden["wgts"]))
    gradient = backend.run(open3d.trilinear_devoxelize_grad, golden["grad_outs"], *found[1:], side)
    assert_close(gradient, golden["grad_features"], 1e-6)


@pytest.mark.parametrize("channels", [1, 8, 13, 70])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f2", 1e-3), ("f4", 1e-6), ("f8", 1e-15)])
def test_dense_volumes_clamp_their_positions(backend, rng, channels, dtype, tolerance):
    volume, splits = rng.normal(size=(3, 5, 1, 4, channels)).astype(dtype), np.array([0, 30, 30, 70])
    positions = _positions(rng, 70, np.promote_types(dtype, "f4"))
    found = backend.run(pk.trilinear_devoxelize, volume, positions, splits=splits)
    clamped = np.where(np.isfinite(positions), positions.clip(0, (4, 0, 3)), np.nan)
    cells = [{cell: own[cell] for cell in np.ndindex(5, 1, 4)} for own in volume]
    expected = [
        naive.trilinear(cells[cloud].get, row, channels)
        for cloud, row in zip(pk.batch_ids(splits), clamped, strict=True)
    ]
    assert_close(found, np.array(expected), tolerance)
    assert_same(found, pk.trilinear_devoxelize(volume, positions, splits=splits))
    assert found.dtype == dtype


def test_the_weights_are_what_devoxelize_uses(backend, rng):
    volume, positions = rng.normal(size=(5, 2, 4, 3)).astype(np.float32), _positions(rng, 50, float)
    corners = backend.run(pk.trilinear_weights, positions, volume.shape[:3])
    found = backend.run(pk.interpolate, volume.reshape(-1, 3), corners.indices, corners.weights)
    assert_same(found, pk.trilinear_devoxelize(volume, positions))
    assert (corners.indices[~np.isfinite(positions).all(1)] == -1).all()


def test_a_volume_of_two_billion_cells_does_not_wrap(backend):
    corners = backend.run(
        pk.trilinear_weights, np.float32([[1e9, 1e9, 1e9], [2**25, 0, 0]]), (2**26 - 1, 4, 8)
    )
    assert corners.indices.tolist() == [[2**31 - 33] * 8, [2**30] * 8]


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f8", 1e-14)])
def test_sparse_voxels_renormalise_over_the_corners_present(backend, rng, dtype, tolerance):
    coords, voxel_splits = pk.pack([clouds.sites(rng, rows, lowest=-1) for rows in (60, 0, 30)])
    features, positions = rng.normal(size=(90, 5)).astype(dtype), _positions(rng, 120, dtype)
    options = {"voxel_splits": voxel_splits, "splits": np.array([0, 60, 70, 120])}
    found = backend.run(pk.sparse_devoxelize, features, coords, positions, **options)
    rows = dict(zip(map(tuple, np.c_[pk.batch_ids(voxel_splits), coords].tolist()), features, strict=True))
    expected = [
        naive.trilinear(lambda cell, cloud=cloud: rows.get((cloud, *cell)), position, 5)
        for cloud, position in zip(pk.batch_ids(options["splits"]), positions, strict=True)
    ]
    assert_close(found, np.array(expected), tolerance)
    assert_same(found, pk.sparse_devoxelize(features, coords, positions, **options))


def test_sparse_voxels_at_the_ends_of_int32(backend):
    coords = np.array([[2**31 - 1, 0, 0], [-(2**31), 0, 0]])
    positions = np.array([[2**31 - 0.5, 0, 0], [-(2**31) + 0.5, 0, 0], [2**31 + 0.5, 0, 0], [1e300, 0, 0]])
    assert backend.run(pk.sparse_devoxelize, np.array([7.0, 9]), coords, positions).tolist() == [7, 9, 0, 0]


@pytest.mark.parametrize("channels", [2, 40])
def test_each_backward_is_the_adjoint(backend, rng, channels):
    positions, splits = _positions(rng, 400, float), np.array([0, 100, 400])
    positions[100:] = 0.5  # a voxel with more terms than are summed in one run
    grad, finite = rng.normal(size=(400, channels)), np.isfinite(positions).all(1)

    def check(values, out, gradient):
        assert_adjoint(values, gradient, out[finite], grad[finite])

    volume = rng.normal(size=(2, 3, 4, 5, channels))
    gradient = backend.run(pk.trilinear_devoxelize_backward, grad, positions, volume.shape, splits=splits)
    check(volume, pk.trilinear_devoxelize(volume, positions, splits=splits), gradient)
    assert_same(gradient, pk.trilinear_devoxelize_backward(grad, positions, volume.shape, splits=splits))
    coords, features = clouds.sites(rng, 50, lowest=0), rng.normal(size=(50, channels))
    check(
        features,
        pk.sparse_devoxelize(features, coords, positions),
        backend.run(pk.sparse_devoxelize_backward, grad, coords, positions),
    )
    terms = rng.integers(-1, 50, (400, 3)), rng.normal(size=(400, 3))
    assert_adjoint(
        features,
        backend.run(pk.interpolate_backward, grad, *terms, 50),
        backend.run(pk.interpolate, features, *terms),
        grad,
    )


def test_interpolate_takes_any_row_shape_and_ignores_a_missing_neighbour(backend, rng):
    values, indices = rng.integers(0, 9, (4, 2, 3)), np.array([[3, -1], [-1, -1]])
    found = backend.run(pk.interpolate, values, indices, np.array([[0.5, np.inf], [1, 2]]))
    assert_same(found, np.array([values[3] / 2, np.zeros((2, 3))]))


def test_empty_input(backend):
    nothing, sites, volume = np.zeros((0, 3)), np.zeros((0, 3), int), np.ones((2, 2, 2, 3))
    assert_same(backend.run(pk.trilinear_devoxelize, volume, nothing), nothing)
    assert_same(backend.run(pk.trilinear_devoxelize_backward, nothing, nothing, volume.shape), 0 * volume)
    assert_same(backend.run(pk.sparse_devoxelize, nothing, sites, np.ones((2, 3))), np.zeros((2, 3)))
    assert_same(backend.run(pk.sparse_devoxelize_backward, np.ones((2, 3)), sites, np.ones((2, 3))), nothing)
    assert_same(backend.run(pk.interpolate, np.ones((2, 3)), sites.T, nothing.T), np.zeros((3, 3)))
    assert_same(
        backend.run(pk.interpolate_backward, np.ones((3, 3)), sites.T, nothing.T, 2), np.zeros((2, 3))
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: pk.trilinear_devoxelize(np.ones((2, 2, 2)), p), r"must be \(X, Y, Z, C\)"),
        (lambda p: pk.trilinear_devoxelize(np.ones((1, 2, 2, 2, 1)), p), "with splits"),
        (
            lambda p: pk.trilinear_devoxelize(np.ones((1, 2, 2, 2, 1)), p, splits=[0, 1, 2]),
            "a cloud for each volume",
        ),
        (lambda p: pk.trilinear_devoxelize(np.ones((0, 2, 2, 1)), p), "no cell to read"),
        (lambda p: pk.trilinear_devoxelize_backward(p, p, (2, 2, 2, 4)), r"grad must have shape \(2, 4\)"),
        (lambda p: pk.trilinear_weights(p, (2048, 2048, 2048)), "the limit is"),
        (lambda p: pk.sparse_devoxelize(p, [[0, 0, 0]], p), "features must have 1 rows"),
        (
            lambda p: pk.sparse_devoxelize([1], [[0, 0, 0]], p, voxel_splits=[0, 0, 1]),
            "splits must have as many",
        ),
        (lambda p: pk.interpolate(p, [[2]], [[1]]), "indices must be from -1 to 1"),
        (lambda p: pk.interpolate(p, [[1]], [1]), "weights must have shape"),
        (
            lambda p: open3d.trilinear_devoxelize(p.T[None], np.ones((1, 1, 2, 2, 2)), 3),
            "features must have shape",
        ),
        (
            lambda p: open3d.trilinear_devoxelize_grad(p[None], np.full((1, 8, 3), 8), np.ones((1, 8, 3)), 2),
            "inds must",
        ),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((2, 3)))
