import numpy as np
import pytest

import pcl_kernels as pk
from benchmarks.labelled import pose_error, split_scan
from tests.support import REAL_DATA, assert_same, needs_data


def room(rng, count, faces=3):
    """Noisy points on some faces of a cube."""
    points = rng.random((count, 3)) * 10
    points[np.arange(count), np.arange(count) % faces] = 0
    return points + rng.normal(0, 0.01, points.shape)


def tunnel_scan(rng, beams, end=np.inf):
    """A spinning sensor's view of a tunnel along x, which a wall may close."""
    pitch, turn = np.meshgrid(np.radians(np.linspace(-25, 15, beams)), np.linspace(0.001, 6.28, 1024))
    rays = np.stack([np.cos(pitch) * np.cos(turn), np.cos(pitch) * np.sin(turn), np.sin(pitch)], axis=-1)
    rays = rays.reshape(-1, 3)
    ranges = 1 / np.maximum(rays / (end, 4, 3), rays / (-np.inf, -4, -1.8)).max(axis=1)
    return (rays * rng.normal(ranges, 0.02)[:, None])[ranges < 80]


@pytest.mark.parametrize(("method", "metres"), [("gicp", 0.003), ("plane", 0.003), ("point", 0.05)])
@pytest.mark.parametrize("origin", [0, 5e6])
def test_a_known_motion_with_outliers_anywhere_on_the_map(rng, method, metres, origin):
    source, target, truth = split_scan(room(rng, 30_000), rng)
    source[::6] += (0.4, 0.3, 0.5)
    found = pk.register(source + origin, target + origin, 1.5, method=method)
    assert (found.converged, found.problem) == (True, "")
    assert (
        abs(pk.transform(source + origin, found.matrix) - origin - pk.transform(source, truth)).max() < metres
    )


@pytest.mark.parametrize("method", ["gicp", "plane", "point"])
def test_every_backend_takes_the_same_steps(backend, rng, method):
    source, target, _ = split_scan(room(rng, 400), rng)
    found = pk.register(*backend.put([source, target]), 2, method=method)
    np.testing.assert_allclose(
        backend.get(found.matrix), pk.register(source, target, 2, method=method).matrix, atol=1e-9
    )


def test_an_index_a_start_and_the_figures(rng):
    source, target, truth = split_scan(room(rng, 6000), rng)
    start = np.eye(4, dtype=np.float32)
    start[:3, 3] = (5e5, 4e6, 0)
    found = pk.register(source.astype(np.float32), target + start[:3, 3], 1, init=start)
    index = pk.Index(target + start[:3, 3])
    assert_same(pk.register(source.astype(np.float32), index, 1, init=start).matrix, found.matrix)
    assert pose_error(found.matrix, start @ truth)[0] < 0.01
    distances = index.knn(pk.transform(source, found.matrix), 1).distances
    assert (found.fitness, found.rmse) == pytest.approx((1, np.sqrt(np.mean(distances**2))), rel=1e-4)


@pytest.mark.parametrize("method", ["gicp", "plane"])
@pytest.mark.parametrize("faces", [1, 2])
def test_a_floor_or_a_corridor_is_said_not_to_fix_the_pose(rng, method, faces):
    source, target = room(rng, 9000, faces), room(rng, 9000, faces)
    found = pk.register(source + np.array([0.2, 0, 0]), target, 1, method=method)
    assert (found.converged, found.problem) == (False, "underconstrained")
    assert found.matrix[0, 3] == pytest.approx(-0.2, abs=0.02)


@pytest.mark.parametrize("method", ["gicp", "plane", "point"])
def test_lines_single_points_and_clouds_apart(rng, method):
    line, points = np.linspace(0, 9, 99)[:, None] * (1, 2, 3), room(rng, 99)
    for cloud in (line, points[:1], 0 * points):
        assert pk.register(cloud + 0.01, cloud, 1, method=method).problem == "underconstrained"
    for source in (points + 99, points[:0], points * np.nan):
        found = pk.register(source, points, 1, method=method)
        assert (found.converged, found.problem, found.fitness) == (False, "no overlap", 0)
        assert_same(found.matrix, np.eye(4))


@pytest.mark.parametrize("voxel_size", [None, 0.25])
@pytest.mark.parametrize("beams", [16, 64])
def test_the_rings_of_two_scans_do_not_fix_the_pose_in_a_tunnel(rng, beams, voxel_size):
    found = pk.register(tunnel_scan(rng, beams), tunnel_scan(rng, beams), 1, voxel_size=voxel_size)
    assert found.problem == "underconstrained"


@pytest.mark.parametrize("beams", [16, 64])
def test_a_wall_across_the_tunnel_fixes_it(rng, beams):
    found = pk.register(tunnel_scan(rng, beams, 14.5), tunnel_scan(rng, beams, 15), 1, voxel_size=0.25)
    assert found.converged
    np.testing.assert_allclose(found.matrix[:3, 3], (0.5, 0, 0), atol=0.02)


@pytest.mark.parametrize("method", ["gicp", "plane", "point"])
def test_rows_of_zeros_change_nothing(backend, rng, method):
    clouds = split_scan(room(rng, 400), rng)[:2]
    padded = [np.vstack([np.zeros((300, 3)), cloud]) for cloud in clouds]
    found, expected = (
        pk.register(*backend.put(padded), 2, method=method),
        pk.register(*clouds, 2, method=method),
    )
    np.testing.assert_allclose(backend.get(found.matrix), expected.matrix, atol=1e-9)
    assert found.fitness == expected.fitness


@pytest.mark.parametrize("voxel_size", [None, 0.2])
@pytest.mark.parametrize(("origin", "outlier"), [(0, 1e6), (5e6, 0)])
def test_a_far_outlier_in_both_clouds_changes_nothing(rng, origin, outlier, voxel_size):
    clouds = [cloud + origin for cloud in split_scan(room(rng, 6000), rng)[:2]]
    found = pk.register(*(np.vstack([[outlier] * 3, cloud]) for cloud in clouds), 1, voxel_size=voxel_size)
    assert found.converged
    assert_same(found.matrix, pk.register(*clouds, 1, voxel_size=voxel_size).matrix)


def test_a_start_that_is_not_rigid_is_refused():
    for init in (2 * np.eye(4), np.diag([1, 1, -1, 1]), np.eye(4) + np.eye(4, k=-3)):
        with pytest.raises(ValueError, match="init must be a rotation"):
            pk.register(np.eye(3), np.eye(3), 1, init=init)


@needs_data
def test_halves_of_a_real_scan(rng):
    halves = [split_scan(pk.read(REAL_DATA / "kitti_000000.bin").xyz, rng) for _ in range(4)]
    errors = [pose_error(pk.register(a, b, 1, voxel_size=0.25).matrix, truth) for a, b, truth in halves]
    assert (np.mean(errors, axis=0) < 1.25 * np.array([0.0019, 0.006])).all()


def test_every_backend_sees_through_the_rings(backend, rng):
    scans = [tunnel_scan(rng, 16) for _ in range(2)]
    assert pk.register(*backend.put(scans), 1, voxel_size=0.25).problem == "underconstrained"
