import numpy as np
import pytest

import pcl_kernels as pk
from benchmarks.labelled import ground_f1, isprs_samples, labelled_scans
from tests.support import REAL_DATA, assert_same, needs_data

UTM = np.array([515_000.0, 4_918_000.0, 300.0])


def landscape(rng, side=150, steepness=0.3, density=2):
    """Hills with a large flat roof, trees that let a third of the points through, and low noise."""
    x, y = rng.random((2, side * side * density)) * side
    z = steepness * (x + 12 * np.sin(y / 25))
    is_roof = (abs(x - 50) < 15) & (abs(y - 50) < 30)
    is_leaf = (np.sin(x / 3) * np.sin(y / 3) > 0.4) & (rng.random(len(x)) < 0.67) & ~is_roof
    is_noise = (rng.random(len(x)) < 3e-4) & ~is_roof & ~is_leaf
    lift = is_leaf * rng.uniform(3, 20, len(x)) - is_noise * rng.uniform(15, 30, len(x))
    z = np.where(is_roof, z[is_roof].max(initial=0) + 6, z + lift) + rng.normal(0, 0.03, len(x))
    return np.column_stack([x, y, z]) + UTM, ~(is_roof | is_leaf | is_noise)


@pytest.mark.parametrize("steepness", [0, 0.3, 0.8])
def test_hills_with_a_roof_trees_and_low_noise(rng, steepness):
    points, is_ground = landscape(rng, steepness=steepness)
    assert (pk.terrain_ground(points) != is_ground).mean() < 0.01


def test_blocks_agree_with_one_grid(rng, monkeypatch):
    points, is_ground = landscape(rng, 400, density=1)
    whole, heights = pk.terrain_ground(points), pk.height_above_ground(points, is_ground)
    monkeypatch.setattr("pcl_kernels.ops.terrain._frames.BLOCK_CELLS", 1)
    assert (pk.terrain_ground(points) != whole).mean() < 1e-3
    assert np.percentile(abs(pk.height_above_ground(points, is_ground) - heights), 99.9) < 0.05


@pytest.mark.parametrize("distance", [1e4, 1e9])
def test_a_far_point_takes_no_grid_and_changes_nothing(backend, rng, distance):
    points, is_ground = landscape(rng, 12)
    both = np.vstack([points, points[is_ground][:1] + np.array([distance, distance, 9])])
    options = {"max_building": 4}
    assert_same(
        backend.run(pk.terrain_ground, both, **options), np.append(pk.terrain_ground(points, **options), True)
    )
    heights = backend.run(pk.height_above_ground, both, np.append(is_ground, False))
    assert_same(heights[:-1], pk.height_above_ground(points, is_ground))
    assert heights[-1] == both[-1, 2] - points[is_ground][points[is_ground, :2].sum(axis=1).argmax(), 2]


def test_a_cloud_in_millimetres_is_refused(rng):
    with pytest.raises(ValueError, match="in metres"):
        pk.terrain_ground(rng.random((20_000, 3)) * 1e6)


@pytest.mark.parametrize("direction", [(1, 0.5, 0.1), (1, 0, 0.1), (1, 0, 0.5)])
def test_a_sloping_line_is_ground(direction):
    assert pk.terrain_ground(np.linspace(0, 90, 300)[:, None] * direction).all()


@pytest.mark.parametrize(("width", "slope"), [(20, 1), (50, 0.3), (50, 2)])
def test_an_even_hillside_is_ground_up_to_its_top_edge(backend, rng, width, slope):
    places = np.mgrid[0:width:0.5, 0:width:0.5].reshape(2, -1).T
    heights, is_roof = (
        slope * places @ (0.8, 0.6) + rng.normal(0, 0.03, len(places)),
        (abs(places - 9) < 3).all(axis=1),
    )
    heights[is_roof] = heights[is_roof].max() + 4
    assert_same(backend.run(pk.terrain_ground, np.column_stack([places, heights])), ~is_roof)


@pytest.mark.parametrize("height", [0, 7])
def test_ground_with_gaps_is_the_same_about_the_origin_as_far_from_it(rng, height):
    places = rng.integers(-400, 400, (3000, 2)) / 8
    points = np.column_stack([places, height + 3 * np.sin(places[:, 0] / 20) + 5 * (rng.random(3000) < 0.2)])
    assert_same(pk.terrain_ground(points), pk.terrain_ground(points + np.array([2**12, 2**12, 0])))


@needs_data
def test_the_error_on_the_isprs_samples():
    assert (
        np.mean([(pk.terrain_ground(points) != truth).mean() for points, truth in isprs_samples(REAL_DATA)])
        < 0.045
    )


@needs_data
def test_scans_are_as_good_as_patchworks_on_the_road_and_off_it():
    *road, off_road = (ground_f1(pk.scan_ground(scan.points), scan) for scan in labelled_scans(REAL_DATA))
    assert np.mean(road) > np.mean([0.965, 0.975, 0.979])
    assert off_road > 0.939


@needs_data
@pytest.mark.parametrize(("lift", "pitch", "beams"), [(1.73, 0, 1), (-2, 0, 1), (0, 0.15, 1), (0, 0, 4)])
def test_any_height_tilt_and_number_of_beams(lift, pitch, beams):
    scan = next(labelled_scans(REAL_DATA))
    x, y, z = scan.points[:, :3].T
    kept = np.cumsum(np.diff(np.arctan2(y, x), prepend=0) < -5) % beams == 0
    moved = np.column_stack(
        [x * np.cos(pitch) - z * np.sin(pitch), y, x * np.sin(pitch) + z * np.cos(pitch) + lift]
    )
    assert ground_f1(pk.scan_ground(moved[kept]), type(scan)(*(part[kept] for part in scan[:3]), 0)) > 0.96


def test_a_road_that_starts_to_climb_a_wall_and_rows_of_zeros(backend):
    radius, turn = (part.ravel() for part in np.meshgrid(np.geomspace(3, 50, 20), np.linspace(0, 6.28, 130)))
    x, y = radius * np.cos(turn), radius * np.sin(turn)
    road = np.column_stack([x, y, 0.15 * np.maximum(x - 10, 0) - 0.6])
    wall = np.array([[-8, side, up] for side in np.arange(-3, 3, 0.2) for up in np.arange(-0.35, 2, 0.2)])
    found = backend.run(pk.scan_ground, np.vstack([road, wall, np.zeros((50, 3))]))
    assert found[: len(road)].mean() > 0.95
    assert not found[len(road) :].any()


def test_a_scan_in_map_coordinates_is_refused(backend, rng):
    points = np.vstack([landscape(rng, 10)[0], np.zeros((3, 3))])
    with pytest.raises(ValueError, match="use terrain_ground"):
        backend.run(pk.scan_ground, points)


def test_a_fine_cell_is_told_the_widest_building_that_it_allows():
    with pytest.raises(ValueError, match=r"lower it to 25\.6, or raise cell"):
        pk.terrain_ground(np.eye(3), cell=0.05)


def test_a_wide_roof_of_one_storey_is_not_ground(rng):
    x, y = rng.random((2, 40_000)) * 140
    is_roof = (abs(x - 70) < 22) & (abs(y - 70) < 40)
    assert_same(pk.terrain_ground(np.column_stack([x, y, 3.0 * is_roof])), ~is_roof)
