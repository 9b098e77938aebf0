"""Which voxel each point falls in: ``voxelize``, ``voxel_map`` and Paddle's layout."""

import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest

import pcl_kernels as pk
from tests import naive
from tests.support import assert_same, each_golden, random_splits, real_scan

BOX = (-2.0, -3.0, -1.0, 2.0, 3.0, 1.0)


def awkward_cloud(rng, rows, voxel_size, dtype, columns=4):
    """Points in and around BOX, with repeats, missing rows, and coordinates on or next to cell borders."""
    points = rng.normal(0, 1.3, (rows, columns)).astype(dtype)
    borders = (BOX[:3] + np.round(points[:, :3] / voxel_size + 2) * voxel_size).astype(dtype)
    borders = np.nextafter(borders, borders + rng.integers(-1, 2, borders.shape).astype(dtype))
    points[:, :3] = np.where(rng.random((rows, 3)) < 0.3, borders, points[:, :3])
    repeats = np.flatnonzero(rng.random(rows) < 0.3)
    points[repeats, :3] = points[rng.integers(0, rows // 20 + 1, len(repeats)), :3]
    missing = rng.random(points.shape) < 0.02
    points[missing] = rng.choice([np.nan, np.inf, -np.inf], missing.sum())
    return points


@each_golden("hard_voxelize")
def test_paddle_golden_files_match_bit_for_bit(backend, golden):
    settings = golden["voxel_size"], golden["point_cloud_range"]
    caps = int(golden["max_num_points_in_voxel"]), int(golden["max_voxels"])
    result = backend.run(pk.compat.paddle.hard_voxelize, golden["points"], *settings, *caps)
    for array, name in zip(result, ("voxels", "coords", "num_points_per_voxel", "num_voxels"), strict=True):
        assert_same(array, golden[name])
        assert array.tobytes() == golden[name].tobytes()
    assert pk.grid_shape(*settings) == tuple(golden["grid_size_xyz"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", range(12))
def test_random_clouds_match_the_naive_reference(backend, rng, case, dtype):
    rows = int(rng.choice([1, 7, 33, 300, 1500]))
    voxel_size = rng.choice([0.1, 0.3, 0.7, 2.0], 3).tolist()
    points = awkward_cloud(rng, rows, voxel_size, dtype, columns=int(rng.integers(3, 11)))
    bounds = BOX if case % 3 else None
    splits = random_splits(rng, rows, 4) if case % 2 else None
    caps = {"max_points": int(rng.choice([1, 3, 32, 70])), "max_voxels": [None, 1, 25, 10**6][case % 4]}

    voxels = backend.run(pk.voxelize, points, voxel_size, bounds, splits=splits, **caps)
    assert_same(voxels, naive.voxelize(points, voxel_size, bounds, splits=splits, **caps))
    assert voxels.counts.sum() + sum(dataclasses.astuple(voxels.dropped)) == rows
    cells = backend.run(pk.voxel_map, points, voxel_size, bounds, splits=splits)
    assert_same(cells, naive.voxel_map(points, voxel_size, bounds, splits=splits))


def test_every_cause_of_dropping_is_counted(backend):
    points = np.zeros((10, 3), np.float32)
    points[:, 0] = [np.nan, 9, -9, 0.5, 1.5, 1.5, 1.5, 0.5, 0.5, 0.5]
    voxels = backend.run(pk.voxelize, points, 1, BOX, max_points=3, max_voxels=1)
    assert voxels.dropped == pk.Dropped(non_finite=1, out_of_bounds=2, over_max_voxels=3, over_max_points=1)


@pytest.mark.parametrize("caps", [{}, {"max_points": 3}, {"max_points": 3, "max_voxels": 20}])
def test_the_packed_form_is_the_padded_form_without_padding(backend, rng, caps):
    from pcl_kernels.dataset.contents import scan_arrays  # here, since datasets need a file library

    points = awkward_cloud(rng, 900, 1.0, np.float32)
    expected = naive.voxelize(points, 1.0, BOX, **{"max_points": 900, **caps})
    settings = {"voxel_size": 1.0, "bounds": BOX, "max_points": None, "max_voxels": None, **caps}
    stored = scan_arrays(backend.put(points), None, settings)
    assert_same(
        backend.get((stored["points"], stored["coords"], stored["counts"])),
        (pk.pack(expected.points, expected.counts).values, expected.coords, expected.counts),
    )


@pytest.mark.parametrize("name", pk.PRESETS)
def test_a_whole_scan_matches_the_naive_reference(backend, name):
    points = pk.sample_scan().array("intensity")[:: 1 if backend.name == "gpu" else 5]
    settings = pk.PRESETS[name]
    assert_same(backend.run(pk.voxelize, points, **settings), naive.voxelize(points, **settings))


@pytest.mark.parametrize("name", ["kitti", "kitti-pillars", "nuscenes", "waymo"])
def test_real_scans_match_spconv(name):
    generator = pytest.importorskip("spconv.utils").Point2VoxelCPU3d
    tensorview = pytest.importorskip("cumm.tensorview")
    voxel_size, bounds, max_points = pk.PRESETS[name].values()
    for max_voxels in (5000, 125_000):
        theirs = generator(list(voxel_size), list(bounds), 4, max_voxels, max_points)
        for file in ("kitti_000000.bin", "kitti_000001.bin", "kitti_000002.bin", "semantickitti_000000.bin"):
            scan = real_scan(file)
            expected = tuple(part.numpy() for part in theirs.point_to_voxel(tensorview.from_numpy(scan)))
            ours = pk.voxelize(scan, **pk.PRESETS[name], max_voxels=max_voxels)
            assert_same((ours.points, ours.coords[:, ::-1], ours.counts), expected)


@pytest.mark.parametrize("bounds", [BOX, None])
@pytest.mark.parametrize(
    ("points", "splits"),
    [
        (np.empty((0, 4)), None),
        (np.empty((0, 4)), [0, 0, 0]),
        (np.empty((0, 4)), [0]),
        (np.full((5, 4), np.nan), None),
    ],
)
def test_no_usable_points_give_no_voxels(backend, points, splits, bounds):
    voxels = backend.run(pk.voxelize, points, 1, bounds, max_points=2, splits=splits)
    assert_same(voxels, naive.voxelize(points, 1, bounds, max_points=2, splits=splits))
    assert voxels.points.shape == (0, 2, 4)


def test_more_clouds_than_points(backend):
    points, splits = np.ones((2, 3)), [0] * 400 + [1] * 300 + [2] * 300
    assert_same(
        backend.run(pk.voxel_map, points, 1, splits=splits), naive.voxel_map(points, 1, splits=splits)
    )


@pytest.mark.parametrize("max_points", [5, 100])
def test_copies_of_one_point_keep_the_earliest(backend, max_points):
    points = np.zeros((20_000, 4), np.float32)
    points[:, 3] = np.arange(len(points))
    voxels = backend.run(pk.voxelize, points, 0.1, BOX, max_points=max_points)
    assert voxels.points[:, :, 3].tolist() == [list(range(max_points))]


def test_georeferenced_points_keep_their_precision(backend, rng):
    points = rng.random((500, 3)) * 0.1 + [5e5, 5e6, -100]
    assert_same(backend.run(pk.voxel_map, points, 0.01), naive.voxel_map(points, 0.01))


def test_clouds_may_be_too_far_apart_to_share_a_grid(backend, rng):
    points = rng.random((200, 3)) * 0.03
    points[80:] += [5e5, 5e6, 3000]
    points[::9] = np.nan
    splits, caps = [0, 80, 80, 200], {"max_points": 2, "max_voxels": 20}
    with pytest.raises(ValueError, match="bit key"):
        backend.run(pk.voxel_map, points, 0.01)
    assert_same(
        backend.run(pk.voxel_map, points, 0.01, splits=splits), naive.voxel_map(points, 0.01, splits=splits)
    )
    expected = naive.voxelize(points, 0.01, None, splits=splits, **caps)
    assert_same(backend.run(pk.voxelize, points, 0.01, None, splits=splits, **caps), expected)


def test_cells_reach_both_ends_of_int32(backend):
    points = np.array([[-(2.0**31), 0, 0], [2.0**31 - 1, 2.0**30, 0], [-1, 5, 0]])
    assert backend.run(pk.voxel_map, points, 1).coords.tolist() == points.tolist()


def test_subnormal_coordinates_are_not_flushed(backend):
    points = np.array([[1e-42, 0, 0], [-1e-42, 0, 0]], np.float32)
    assert backend.run(pk.voxel_map, points, 0.5).coords[:, 0].tolist() == [0, -1]


def test_huge_finite_coordinates_are_out_of_bounds_not_missing(backend):
    points = np.array([[3e38, 3e38, 3e38], [-3e38, 0, 0]], np.float32)
    assert backend.run(pk.voxel_map, points, 0.01, BOX).dropped == pk.Dropped(out_of_bounds=2)


def test_memory_follows_the_points_and_not_the_grid(rng):
    preset = pk.PRESETS["argoverse2"]
    assert np.prod(pk.grid_shape(preset["voxel_size"], preset["bounds"])) == 3_200_000_000
    points = (rng.uniform(-1, 1, (50_000, 3)) * [200, 200, 20]).astype(np.float32)
    pk.voxelize(points, **preset)
    tracemalloc.start()
    voxels = pk.voxelize(points, **preset)
    result, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result >= voxels.points.nbytes
    assert peak < 200 * len(points)


def test_results_are_frozen_and_pickle():
    result = pk.voxel_downsample(np.eye(3), 0.5)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.points = None


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"points": np.zeros((5, 2))}, ValueError, r"points must have shape \(N, 3 or more\), not \(5, 2\)"),
        ({"points": np.zeros((2, 5, 3))}, ValueError, "for a batch"),
        ({"points": np.zeros((5, 3), bool)}, TypeError, "points must hold floats or integers"),
        ({"points": np.zeros((5, 3), np.complex64)}, TypeError, "not complex64"),
        ({"points": [[1, 2, 3], [4]]}, ValueError, "points must be a rectangular array"),
        ({"points": "scan.bin"}, TypeError, "points must hold"),
        ({"points": None}, TypeError, "points must be an array, not NoneType"),
        ({"points": pk.Cloud(np.zeros((5, 3)))}, TypeError, r"points\.xyz"),
        ({"voxel_size": 0}, ValueError, "voxel_size must be positive"),
        ({"voxel_size": (1, -1, 1)}, ValueError, "voxel_size must be positive"),
        ({"voxel_size": (1, 1)}, ValueError, "voxel_size must be a number or three numbers"),
        ({"voxel_size": np.nan}, ValueError, "finite"),
        ({"voxel_size": "0.1"}, TypeError, "voxel_size must be"),
        ({"voxel_size": 1e-7}, ValueError, "bit key"),
        ({"voxel_size": 1e-12}, ValueError, "must span from 1 to"),
        ({"voxel_size": 50}, ValueError, "must span from 1 to"),
        ({"bounds": (0, 1, 0, 1, 0, 1)}, ValueError, "x0 < x1"),
        ({"bounds": (0, 0, 0, 1, 1)}, ValueError, "bounds must be six numbers"),
        ({"bounds": (0, 0, 0, 1, 1, np.inf)}, ValueError, "finite"),
        ({"bounds": None, "points": np.full((1, 3), 1e30)}, ValueError, "int32 coords"),
        ({"bounds": None, "points": np.array([[0] * 3, [1e8] * 3])}, ValueError, "bit key"),
        ({"max_points": 0}, ValueError, "max_points must be from 1"),
        ({"max_points": 2.0}, TypeError, "max_points must be an integer"),
        ({"max_points": None}, TypeError, "max_points must be an integer"),
        ({"max_points": np.ones(2, int)}, TypeError, "max_points must be an integer"),
        ({"max_voxels": -1}, ValueError, "max_voxels must be from 1"),
        ({"max_points": 2**31 - 1, "points": np.zeros((1, 500))}, ValueError, "GiB.*lower max_points"),
        ({"splits": [0, 4, 2, 5]}, ValueError, "splits must never go down"),
        ({"splits": [2, 3]}, ValueError, "splits must start at 0 and end at 5"),
        ({"splits": [0, 9]}, ValueError, "splits must start at 0 and end at 5"),
        ({"splits": []}, ValueError, "splits must be a vector"),
        ({"splits": [0.0, 5.0]}, TypeError, "splits must hold integers"),
    ],
)
def test_bad_arguments_are_named(backend, changes, error, message):
    arguments = {"points": np.zeros((5, 3)), "voxel_size": 1, "bounds": BOX, "max_points": 2} | changes
    with pytest.raises(error, match=message):
        backend.run(pk.voxelize, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(((0, 1), 5, 9), "point_cloud_range must"), ((BOX, 0, 9), "max_num_points_in_voxel must")],
)
def test_paddle_names_its_own_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        pk.compat.paddle.hard_voxelize(np.zeros((5, 3)), 1, *arguments)


def test_too_many_rows_are_refused_before_any_copy():
    with pytest.raises(ValueError, match="2,147,483,648 rows"):
        pk.voxel_map(np.broadcast_to(np.zeros(3, np.float32), (2**31, 3)), 1)
