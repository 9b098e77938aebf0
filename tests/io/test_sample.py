import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels.sample import Label, sample_scan, sample_tile


@pytest.fixture(scope="module")
def scan():
    return sample_scan()


def points_of(scan, label):
    return scan.xyz[scan.fields["label"] == label]


def test_scan_has_the_size_and_types_of_a_kitti_scan(scan):
    assert 110_000 < len(scan) < 130_000
    assert scan.array("intensity", "label").dtype == np.float32
    assert 0 <= scan.fields["intensity"].min() < scan.fields["intensity"].max() <= 1
    assert np.linalg.norm(scan.xyz, axis=1).max() < 81


def test_points_lie_on_64_beams(scan):
    elevations = np.degrees(np.arcsin(scan.xyz[:, 2] / np.linalg.norm(scan.xyz, axis=1)))
    assert np.count_nonzero(np.diff(elevations) < -0.1) == 63


def test_every_class_is_seen(scan):
    assert set(scan.fields["label"].tolist()) == set(Label)


def test_road_is_a_noisy_plane_below_the_sensor(scan):
    heights = points_of(scan, Label.ROAD)[:, 2]
    assert heights.mean() == pytest.approx(-1.73, abs=0.005)
    assert 0.001 < heights.std() < 0.02


@pytest.mark.parametrize(("label", "top"), [(Label.CAR, 1.65), (Label.PERSON, 2.05), (Label.SIDEWALK, 0.15)])
def test_things_stand_on_the_ground_at_their_own_height(scan, label, top):
    heights = points_of(scan, label)[:, 2] + 1.73
    assert heights.min() > -0.03
    assert 0.7 * top < heights.max() < top


def test_seed_chooses_the_street(scan):
    np.testing.assert_array_equal(sample_scan(0).array("intensity"), scan.array("intensity"))
    buildings, others = points_of(scan, Label.BUILDING), points_of(sample_scan(1), Label.BUILDING)
    assert np.linalg.norm(buildings.mean(axis=0) - others.mean(axis=0)) > 0.5


@pytest.fixture(scope="module", params=[0, 1])
def tile(request):
    return sample_tile(request.param)


def test_tile_is_stored_as_an_ordinary_las_file(tile, tmp_path):
    pk.write(tmp_path / "tile.laz", tile)
    back = pk.read(tmp_path / "tile.laz")
    assert (back.metadata["crs"], list(back.metadata["scale"])) == ("EPSG:32633", [0.01] * 3)
    np.testing.assert_allclose(back.array(*tile.fields), tile.array(*tile.fields), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("number", "lowest", "highest"),
    [(2, -0.2, 0.2), (3, 0, 0.7), (4, 0.3, 2.2), (5, 1.8, 27), (6, 2, 12), (7, -15.2, -3.8)],
)
def test_a_tiles_classes_have_their_own_heights(tile, number, lowest, highest):
    heights = pk.height_above_ground(tile.xyz, tile["classification"] == 2)[tile["classification"] == number]
    assert lowest < heights.min() < heights.max() < highest


def test_tile_has_hills_and_a_lake_with_no_returns(tile):
    assert np.ptp(tile["z"][tile["classification"] == 2]) > 12
    counts = pk.rasterize(tile.xyz, 2, reduce="count").values
    assert counts.shape == (100, 100)
    assert 1200 < 4 * np.count_nonzero(counts == 0) < 1700


def test_a_second_return_is_the_ground_under_a_crown(tile):
    second = np.flatnonzero(tile["return_number"] == 2)
    assert set(tile["classification"][second]) == {2}
    assert set(tile["classification"][second - 1]) == {3, 4, 5}
    np.testing.assert_array_equal(tile.xyz[second, :2], tile.xyz[second - 1, :2])


def test_seed_chooses_the_tile():
    np.testing.assert_array_equal(sample_tile(2).xyz, sample_tile(2).xyz)
    assert len(sample_tile(2)) != len(sample_tile(3))
