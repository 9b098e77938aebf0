import itertools
import sys

import numpy as np
import pytest

import pcl_kernels as pk
from benchmarks.preprocessing import assert_as_good_a_plane
from tests import clouds
from tests.geometry import naive
from tests.support import assert_same, random_splits, real_scan

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
UTM = np.array([515_000.0, 4_918_000.0, 2_300.0])


def by_cloud(function, points, splits, *arguments):
    parts = [points[start:stop] for start, stop in itertools.pairwise(splits) if start < stop]
    return np.concatenate([function(part, *arguments) for part in parts])


def on_plane(rng, normal, count=400):
    across = np.linalg.svd([normal])[2][1:]
    return rng.uniform(-5, 5, (count, 2)) @ across


@each_dtype
@pytest.mark.parametrize(("k", "radius"), [(3, None), (12, None), (40, 0.25), (None, 0.3)])
def test_normals_and_features_come_from_each_neighbourhoods_covariance(backend, rng, dtype, k, radius):
    points, splits = clouds.awkward(rng, 300, 4, dtype), random_splits(rng, 300, 3)
    covariances = by_cloud(naive.covariances, points, splits, k, radius or np.inf)
    found = backend.run(pk.estimate_normals, points, k, radius=radius, splits=splits)
    shapes = backend.run(pk.shape_features, points, k, radius=radius, splits=splits)
    trace, close = np.trace(covariances, axis1=1, axis2=2), {"atol": 20 * np.finfo(dtype).eps, "rtol": 0}
    defined = trace > 0
    assert_same(np.isfinite(found.normals).all(axis=1), defined)
    assert_same(np.isnan(shapes.eigenvalues).any(axis=1), np.isnan(trace))
    assert_same(np.isfinite(shapes.planarity + shapes.verticality + found.curvature), defined)

    matrices, normals = covariances[defined] / trace[defined, None, None], found.normals[defined]
    c, b, a = np.linalg.eigvalsh(matrices).T
    np.testing.assert_allclose(np.einsum("nij,nj->ni", matrices, normals), c[:, None] * normals, **close)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, **close)
    np.testing.assert_allclose(shapes.eigenvalues[defined].T / trace[defined], [a, b, c], **close)
    ratios = np.array(
        [found.curvature, shapes.linearity, shapes.planarity, shapes.scattering, shapes.verticality]
    )
    np.testing.assert_allclose(
        ratios[:, defined], [c, 1 - b / a, (b - c) / a, c / a, 1 - normals[:, 2]], **close
    )
    assert (normals[:, 2] >= 0).all()
    assert ratios.dtype == normals.dtype == dtype


def test_a_radius_alone_takes_every_neighbour_and_k_alone_is_thirty(rng):
    points = rng.random((2000, 3)) * (4, 2, 1)
    every = pk.shape_features(points, len(points), radius=1).eigenvalues
    np.testing.assert_allclose(pk.shape_features(points, radius=1).eigenvalues, every, rtol=1e-11)
    assert_same(pk.shape_features(points), pk.shape_features(points, 30))


def test_copies_of_a_point_share_one_neighbourhood(rng):
    """Each on its own, they would be a trillion pairs."""
    points = np.concatenate([np.zeros((1_000_000, 3)), rng.random((50, 3)) * (0.5, 0.5, 0), [[np.nan] * 3]])
    assert_same(pk.estimate_normals(points, radius=1).normals, points * 0 + (0, 0, 1))


def test_every_small_neighbourhood_is_diagonalised_to_rounding(rng):
    triples = rng.normal(size=(50_000, 5, 3)) * 10 ** rng.uniform(-3, 0, (50_000, 1, 3))
    triples = triples @ np.linalg.qr(rng.normal(size=(50_000, 3, 3)))[0]
    normals = pk.estimate_normals(triples.reshape(-1, 3), splits=np.arange(0, 250_001, 5)).normals[::5]
    centred = triples - triples.mean(axis=1, keepdims=True)
    matrices = centred.swapaxes(1, 2) @ centred / (centred**2).sum(axis=(1, 2), keepdims=True)
    smallest = np.linalg.eigvalsh(matrices)[:, :1]
    np.testing.assert_allclose(np.einsum("nij,nj->ni", matrices, normals), smallest * normals, atol=1e-13)


@pytest.mark.parametrize("normal", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0.36, -0.48, 0.8)])
def test_a_plane_at_utm_coordinates_gets_its_true_normal(backend, rng, normal):
    points = on_plane(rng, normal) + UTM
    np.testing.assert_allclose(backend.run(pk.estimate_normals, points).normals, [normal] * 400, atol=1e-8)
    facing = backend.run(pk.estimate_normals, points, viewpoint=UTM - normal).normals
    np.testing.assert_allclose(-facing, [normal] * 400, atol=1e-8)
    plane = backend.run(pk.fit_plane, points, 0.01, iterations=20)
    assert plane.inliers.all()
    assert abs(plane.coefficients[:3] @ normal) == pytest.approx(1, abs=1e-14)


def test_an_upright_wall_faces_one_way(backend, rng):
    along, up = rng.random((2, 300)) * 50
    assert (
        backend.run(pk.estimate_normals, np.column_stack([along, along * 0.37, up])).normals[:, 1] > 0
    ).all()


def test_a_line_has_normals_across_it_and_copies_of_a_point_have_none(backend):
    line = backend.run(pk.estimate_normals, np.arange(50.0)[:, None] * (1, 2, 3)).normals
    np.testing.assert_allclose([line @ (1, 2, 3), (line**2).sum(axis=1) - 1], 0, atol=1e-12)
    assert np.isnan(backend.run(pk.estimate_normals, np.ones((50, 3))).normals).all()


def test_queries_taken_a_few_at_a_time_give_the_same(backend, rng, monkeypatch):
    points, splits = clouds.awkward(rng, 400), random_splits(rng, 400, 4)
    functions = pk.estimate_normals, pk.statistical_inliers
    expected = tuple(backend.run(function, points, 9, splits=splits) for function in functions)
    module = "_cpu.search.queries" if backend.name == "cpu" else "_cuda.search.tree"
    monkeypatch.setattr(sys.modules[f"pcl_kernels.{module}"], "PART_PAIRS", 600)
    assert_same(tuple(backend.run(function, points, 9, splits=splits) for function in functions), expected)


@each_dtype
@pytest.mark.parametrize("k", [1, 6, 500])
def test_statistical_inliers(backend, rng, dtype, k):
    points, splits = clouds.awkward(rng, 400, 4, dtype), np.array([0, 0, 150, 150, 400])
    expected = by_cloud(naive.statistical_inliers, points, splits, k, 0.7)
    assert_same(backend.run(pk.statistical_inliers, points, k, 0.7, splits=splits), expected)


@pytest.mark.parametrize("min_others", [0, 1, 5])
def test_radius_inliers_count_points_at_the_radius_but_not_the_point_itself(backend, rng, min_others):
    points = clouds.awkward(rng, 400, 4)
    expected = naive.within(points, 0.125).sum(axis=1) > min_others
    assert_same(backend.run(pk.radius_inliers, points, 0.125, min_others), expected)


@clouds.each_kind
@pytest.mark.parametrize(("radius", "min_points"), [(0, 2), (0.07, 1), (0.125, 5), (0.3, 40), (2, 3)])
def test_dbscan(backend, rng, kind, radius, min_points):
    count = 1500 if backend.name != "simulator" else 200
    points = clouds.make(kind, rng, count, dtype=rng.choice(["f4", "f8"]))
    splits = random_splits(rng, count, 2)
    expected = by_cloud(naive.dbscan, points, splits, radius, min_points)
    assert_same(backend.run(pk.dbscan, points, radius, min_points, splits=splits), expected)


def test_dbscan_keeps_dense_blobs_and_clouds_apart(backend, rng):
    blobs = rng.integers(0, 3, 2400)
    points = np.float32([[0, 0, 0], [0.9, 0, 0], [2.1, 0, 0]])[blobs] + rng.uniform(0, 0.05, (2400, 3))
    points[2200:, 0] = np.where(
        blobs[2200:], 0.9, -0.9
    )  # within reach of the first cloud, but not of each other
    expected = by_cloud(naive.dbscan, points, [0, 2200, 2400], 1, 1)
    assert_same(backend.run(pk.dbscan, points, 1, 1, splits=[0, 2200, 2400]), expected)


def test_dbscan_on_more_pairs_than_memory_holds(rng):
    points = rng.random((600_000, 3), np.float32)
    points[::2] = 5
    assert_same(pk.dbscan(points, 0.3, 50), np.arange(600_000, dtype=np.int32) % 2)


def test_dbscan_on_a_clump_just_out_of_a_shells_reach(rng):
    points = rng.normal(size=(1_500_000, 3)).astype(np.float32)
    points *= 0.501 / np.linalg.norm(points, axis=1, keepdims=True)
    points[1::2] *= 1e-4
    assert_same(pk.dbscan(points, 0.5, 10), np.arange(len(points), dtype=np.int32) % 2)


@each_dtype
def test_in_bounds_is_closed_below_and_open_above(backend, rng, dtype):
    points = clouds.awkward(rng, 404, 4, dtype)
    expected = ((points[:, :3] >= (0.125, -1e9, 0)) & (points[:, :3] < (0.5, 1e9, 0.75))).all(axis=1)
    assert_same(backend.run(pk.in_bounds, points, (0.125, -np.inf, 0, 0.5, np.inf, 0.75)), expected)


@each_dtype
@pytest.mark.parametrize("shape", [(3, 3), (3, 4), (4, 4)])
def test_transform_rounds_once_and_carries_other_columns(backend, rng, dtype, shape):
    points, matrix = rng.normal(0, 50, (99, 5)).astype(dtype), np.eye(4)
    matrix[:3, : shape[1]] = rng.normal(size=(3, shape[1]))
    expected = points.copy()
    expected[:, :3] = sum(points[:, [axis]] * matrix[:3, axis] for axis in range(3)) + matrix[:3, 3]
    assert_same(backend.run(pk.transform, points, matrix[: shape[0], : shape[1]]), expected)


def test_a_move_that_float32_would_round_by_over_a_centimetre_is_refused(backend, rng):
    local, to_map = rng.normal(0, 30, (99, 4)).astype(np.float32), np.c_[np.eye(3), UTM]
    local[0, 0] = np.nan
    with pytest.raises(ValueError, match=r"float32 would round them by up to 0\.2\d: pass them as float64"):
        backend.run(pk.transform, local, to_map)
    mapped = backend.run(pk.transform, local.astype(float), to_map).astype(np.float32)
    harmless = [
        (local, np.c_[np.eye(3), [200_000, 0, 0]]),
        (local, np.eye(3) * 1e5),  # other units
        (mapped, np.c_[np.eye(3), -UTM]),
        (mapped, np.c_[np.eye(3), [0.3, 150_000.3, 0]]),  # as coarse as they came
    ]
    for points, matrix in harmless:
        assert backend.run(pk.transform, points, matrix).dtype == np.float32


@each_dtype
def test_range_image(backend, rng, dtype):
    points = rng.normal(0, (9, 9, 2, 1), (900, 4)).astype(dtype)[rng.integers(0, 900, 1200)]
    points[:4, :3] = [[0, 0, 0], [np.nan, 1, 0], [np.inf, 0, 0], [-1, -0.0, -0.1]]
    found = backend.run(pk.range_image, points, 8, 40, fov_up_deg=3, fov_down_deg=-25)
    assert_same(found, pk.RangeImage(*naive.range_image(points, 8, 40, 3, -25)))


@each_dtype
def test_fit_plane_finds_a_noisy_plane_among_outliers_and_missing_points(backend, rng, dtype):
    normal = np.array([0.36, -0.48, 0.8])
    surface = on_plane(rng, normal, 2000) + rng.normal(0, 0.01, (2000, 3)) + 2 * normal
    points = np.concatenate([surface, rng.uniform(-5, 5, (3000, 3))]).astype(dtype)
    plane = backend.run(pk.fit_plane, points, 0.05, iterations=200)
    np.testing.assert_allclose(plane.coefficients, [*normal, -2], atol=1e-3)
    assert_same(plane.inliers, abs(points @ plane.coefficients[:3] + plane.coefficients[3]) <= 0.05)
    assert_same(plane, pk.fit_plane(points, 0.05, iterations=200))

    holed = np.insert(points, [0, 7], [[np.nan, 0, 0], [0, 0, -np.inf]], axis=0)
    expected = pk.Plane(plane.coefficients, np.insert(plane.inliers, [0, 7], False))
    assert_same(backend.run(pk.fit_plane, holed, 0.05, iterations=200), expected)


def test_a_plane_is_found_among_mostly_copies_of_one_point(rng):
    points = np.concatenate([np.zeros((200_000, 3)), rng.random((9, 3)) * (9, 9, 0)])
    assert pk.fit_plane(points, 0.1).inliers.all()


@pytest.mark.parametrize("distance", [0.03, 0.1, 0.3])
@pytest.mark.parametrize(("noise", "clutter_from"), [(0, -10), (0.005, -10), (0.005, 4), (0.02, -10)])
def test_a_floor_under_clutter_is_found_within_a_centimetre(rng, distance, noise, clutter_from):
    floor = rng.uniform(-10, 10, (20_000, 3)) * (1, 1, 0)
    clutter = rng.uniform((clutter_from, -10, 0), (10, 10, 0.3), (3000, 3))
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    plane = pk.fit_plane(
        np.r_[floor + rng.normal(0, noise, floor.shape), clutter] @ turn, distance
    ).coefficients
    assert abs(floor @ turn @ plane[:3] + plane[3]).max() < 0.01


@pytest.mark.parametrize("distance", [0, 1e-300, 0.1, 1e300, np.inf])
def test_a_few_repeated_points_give_a_plane_through_three_or_none(rng, distance):
    for _ in range(200):
        places = rng.normal(size=(rng.integers(1, 6), 3)) * 10.0 ** rng.choice([0, 0, -20, 15, 30])
        points = places[rng.integers(0, len(places), rng.integers(3, 40))].astype(rng.choice(["f4", "f8"]))
        normal = pk.fit_plane(points, distance, iterations=30).coefficients[:3]
        spans_a_plane = len(np.unique(points, axis=0)) >= 3
        assert normal @ normal == pytest.approx(1 if spans_a_plane else np.nan, nan_ok=True)


@pytest.mark.parametrize("seed", range(6))
def test_one_ring_of_a_scanner_is_not_taken_for_a_rough_walls_surface(seed):
    rng = np.random.default_rng(seed)
    along, heights = np.mgrid[0:1:40j, 0:1:5j].reshape(2, -1)
    wall = np.column_stack([rng.normal(0, 0.05, 200), along, heights + rng.normal(0, 0.0005, 200)])
    plane = pk.fit_plane(wall, 0.05, seed=seed)
    assert abs(plane.coefficients[0]) > 0.98
    assert plane.inliers.sum() > 110


def test_an_endless_distance_takes_every_point(rng):
    assert pk.fit_plane(rng.random((5000, 3)) * (1, 1, 0), np.inf).inliers.all()


def test_a_floor_does_not_rise_to_take_in_the_foot_of_its_walls(rng):
    floor, wall = rng.uniform(0, 9, (20_000, 3)) * (1, 1, 0), rng.uniform(0, 9, (4_000, 3)) * (1, 1, 0.3)
    plane = pk.fit_plane(np.concatenate([floor, wall]), 0.15).coefficients
    assert abs(floor @ plane[:3] + plane[3]).max() < 0.15 / 3


@pytest.mark.parametrize(
    "points",
    [np.zeros((0, 3)), np.eye(3)[:2], np.ones((9, 3)), np.arange(99.0)[:, None] * (0.1, 0.2, 0.7) + 0.3],
)
def test_points_that_span_no_plane_have_none(backend, points):
    plane = backend.run(pk.fit_plane, points, 0.1)
    assert_same(plane, pk.Plane(np.full(4, np.nan), np.zeros(len(points), bool)))


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda points: pk.estimate_normals(points, 2), "k"),
        (lambda points: pk.estimate_normals(points, viewpoint=(0, 0)), "viewpoint"),
        (lambda points: pk.shape_features(points[:, :2]), "points"),
        (lambda points: pk.statistical_inliers(points, 5, -1), "std_ratio"),
        (lambda points: pk.dbscan(points, np.nan, 5), "radius"),
        (lambda points: pk.in_bounds(points, (0, 1, 0, 1, 0, 1)), "bounds"),
        (lambda points: pk.transform(points, np.eye(4) + np.eye(4, k=-3)), "matrix.*transposed"),
        (lambda points: pk.range_image(points, 8, 8, fov_up_deg=3, fov_down_deg=25), "fov_down_deg"),
    ],
)
def test_bad_arguments_are_named(call, named):
    with pytest.raises(ValueError, match=f"^{named}"):
        call(np.zeros((5, 3)))


def test_results_are_described_by_their_shapes():
    points = pk.sample_scan().xyz[:2000]
    assert repr(pk.knn(points, 4)) == "Neighbors(indices=<int32 (2000, 4)>, distances=<float32 (2000, 4)>)"
    assert "counts=<int32 (" in repr(pk.voxel_downsample(points, 0.1))
    assert repr(pk.fit_plane(np.eye(3) * 3**0.5, 0.1)).startswith(
        "Plane(coefficients=[0.57735, 0.57735, 0.57735, -1]"
    )


@pytest.mark.parametrize(("name", "columns"), [("kitti_000000.bin", 4), ("scannet_scene0000_00.bin", 6)])
def test_real_scans_agree_with_open3d(name, columns):
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    points = real_scan(name, columns)[:, :3].astype(float)
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(30))
    cosines = abs((pk.estimate_normals(points).normals * cloud.normals).sum(axis=1))
    assert np.mean(cosines > 1 - 1e-6) > 0.9999  # the rest tie for their 30th neighbour
    assert (
        np.flatnonzero(pk.statistical_inliers(points)).tolist()
        == cloud.remove_statistical_outlier(20, 2.0)[1]
    )
    assert (
        np.flatnonzero(pk.radius_inliers(points, 0.1, 5)).tolist() == cloud.remove_radius_outlier(5, 0.1)[1]
    )

    ours, theirs = pk.dbscan(points, 0.12, 10), np.array(cloud.cluster_dbscan(0.12, 10))
    core = pk.radius_inliers(points, 0.12, 9)
    assert_same((ours[core].astype(int), ours < 0), (theirs[core].astype(int), theirs < 0))
    assert_as_good_a_plane(points, 0.1, pk.fit_plane(points, 0.1), *cloud.segment_plane(0.1, 3, 1000))


def test_the_azimuth_of_a_subnormal_point(backend):
    points = np.array([[2.0, 1, 0], [7, 4, 0], [-3, 5, 0]])
    found = backend.run(pk.to_cylindrical, points * 5e-324)[:, 1]
    np.testing.assert_allclose(found, np.arctan2(points[:, 1], points[:, 0]), rtol=1e-15)
