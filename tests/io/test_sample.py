import numpy as np
import pytest

from pcl_kernels.sample import Label, sample_scan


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
