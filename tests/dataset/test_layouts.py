"""Which files are scans: the known layouts, and one kind of cloud anywhere else."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pytest

import pcl_kernels as pk
from tests.dataset.test_dataset import sources, write_scan
from tests.support import assert_same

LABELS = np.arange(500) % 7


def put(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".feather":
        pyarrow.feather.write_feather(pa.table(contents), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(contents, indent=0))
    elif path.suffix in (".pcd", ".ply"):
        pk.write(path, pk.Cloud(contents))
    elif isinstance(contents, str):
        path.write_text(contents)
    else:
        {".npy": np.save, ".txt": np.savetxt}.get(path.suffix, lambda to, array: array.tofile(to))(
            path, contents
        )


def kitti(root, rng):
    for sequence in ("00", "11"):
        write_scan(root / f"sequences/{sequence}/velodyne/000000.bin")
        put(root / f"sequences/{sequence}/poses.txt", rng.random((9, 12)))
        put(root / f"sequences/{sequence}/voxels/000000.bin", rng.integers(0, 255, 999, "u1"))
    put(root / "sequences/00/labels/000000.label", LABELS.astype("<u4"))
    return "sequences/00/velodyne/000000.bin", ["sequences/11/velodyne/000000.bin"], ("intensity",), LABELS


def nuscenes(root, rng):
    key, sweep = "samples/LIDAR_TOP/n008__1.pcd.bin", "sweeps/LIDAR_TOP/n008__2.pcd.bin"
    for name in (key, sweep):
        write_scan(root / name, columns=5)
    for number in range(5):
        put(root / f"samples/RADAR_FRONT/{number}.pcd", rng.random((50, 3)))
    put(root / "lidarseg/v1.0-mini/aa_lidarseg.bin", LABELS.astype("u1"))
    put(
        root / "v1.0-mini/lidarseg.json",
        [{"sample_data_token": "aa", "filename": "lidarseg/v1.0-mini/aa_lidarseg.bin"}],
    )
    put(
        root / "v1.0-mini/sample_data.json",
        [{"token": "bb", "filename": sweep}, {"token": "aa", "filename": key}],
    )
    np.testing.assert_array_equal(pk.read(root / key, labels=True)["label"], LABELS)
    return key, [sweep], ("intensity", "ring"), LABELS


def argoverse2(root, rng):
    xyz = rng.uniform(-4, 4, (500, 3)).astype("f2")
    for log in ("train/a", "test/b"):
        put(root / log / "sensors/lidar/315.feather", dict(zip("xyz", xyz.T.copy(), strict=True)))
        put(root / log / "city_SE3_egovehicle.feather", {"tx_m": [1.0]})
    # The first is 6 long and 2 wide, and is turned by a quarter.
    cuboids = {
        "timestamp_ns": [315, 316],
        "category": ["BUS", "DOG"],
        "length_m": [6.0, 9],
        "width_m": [2.0, 9],
    }
    cuboids |= {"height_m": [9.0, 9], "qw": [0.5**0.5, 1], "qz": [0.5**0.5, 0], "tx_m": [1.0001, 0]}
    put(root / "train/a/annotations.feather", cuboids | {"ty_m": [0.0001, 0], "tz_m": [0.0, 0]})
    inside = (abs(xyz[:, :2].astype(float) - [1.0001, 0.0001]) <= [1, 3]).all(axis=1)
    return "train/a/sensors/lidar/315.feather", ["test/b/sensors/lidar/315.feather"], (), 7 * inside


def pointcept(root, rng):
    for scene in ("train/scene0", "test/scene1"):
        put(root / scene / "coord.npy", rng.random((500, 3), "f4"))
        put(root / scene / "color.npy", rng.integers(0, 255, (500, 3), "u1"))
        put(root / scene / "normal.npy", rng.random((500, 3), "f4"))
    put(root / "train/scene0/segment20.npy", LABELS[:, None])
    put(root / "train/scene0/instance.npy", LABELS + 1)
    return (
        "train/scene0/coord.npy",
        ["test/scene1/coord.npy"],
        ("red", "green", "blue", "nx", "ny", "nz"),
        LABELS,
    )


@pytest.fixture
def run(tmp_path):
    return lambda out="out", **options: pk.voxelize_dataset(
        tmp_path / "in", tmp_path / out, voxel_size=1, **options
    )


@pytest.mark.parametrize("lay_out", [kitti, nuscenes, argoverse2, pointcept])
def test_a_known_layout_needs_no_flag_but_labels(rng, tmp_path, run, lay_out):
    source, unlabelled, fields, labels = lay_out(tmp_path / "in", rng)
    put(tmp_path / "in/preview.ply", rng.random((9, 3)))
    report = run(labels=True, point_labels=True)
    assert (report.failed, list(report.unlabelled), report.columns[3:]) == ((), unlabelled, fields)
    assert str(tmp_path / "in/preview.ply") in report.ignored
    (item,) = pk.VoxelDataset(tmp_path / "out")
    assert item["source"] == source
    assert_same(item["point_labels"], labels.astype(np.int64))
    assert run(labels=True, point_labels=True).unchanged == 1
    assert run("all", layout=lay_out.__name__).failed == ()
    assert sources(tmp_path / "all") == sorted([source, *unlabelled])


def test_a_changed_or_mismatched_sibling_is_noticed(rng, tmp_path, run):
    pointcept(tmp_path / "in", rng)
    run()
    put(tmp_path / "in/test/scene1/color.npy", np.ones((499, 3)))
    with pytest.raises(ValueError, match=r"color\.npy: its shape is \(499, 3\)"):
        pk.voxelize_dataset(tmp_path / "in/test", tmp_path / "out", voxel_size=1)
    assert [failure.source for failure in run().failed] == ["test/scene1/coord.npy"]


def test_a_layout_does_not_hide_another_sensor(rng, tmp_path, run):
    kitti(tmp_path / "in", rng)
    write_scan(tmp_path / "in/sequences/00/ouster/000000.bin")
    with pytest.raises(ValueError, match=r"(?s)--layout.*2 of KITTI.*'velodyne/\*.bin'.*1 of other"):
        run()
    with pytest.raises(ValueError, match="where nuScenes keeps"):
        run(layout="nuscenes")
    assert run(layout="kitti").scans == 2


MIXTURES = {
    "a preview": {"train/0.npy": 4, "train/1.npy": 4, "preview.ply": 3},
    "a trajectory": {"0.pcd": 3, "trajectory.txt": 4},
    "boxes": {"points/0.npy": 4, "points/1.npy": 4, "boxes/0.npy": 7},
    "sets in a folder": {"0_points.npy": 3, "1_points.npy": 3, "0_colors.npy": 3, "1_colors.npy": 3},
    "sets in folders": {"a/xyz.npy": 3, "b/xyz.npy": 3, "a/rgb.npy": 3, "b/rgb.npy": 3},
}


@pytest.mark.parametrize("files", MIXTURES.values(), ids=MIXTURES)
def test_several_kinds_are_refused_with_a_pattern_for_each(rng, tmp_path, run, files):
    for name, width in files.items():
        put(tmp_path / "in" / name, rng.random((50, width)))
    with pytest.raises(ValueError, match="2 kinds of cloud") as refusal:
        run()
    assert not (tmp_path / "out").exists()
    picked = []
    for number, (count, pattern) in enumerate(re.findall(r"(\d+) of .*--pattern '(.*)'", str(refusal.value))):
        assert run(f"out{number}", pattern=pattern).scans == int(count)
        assert run(f"out{number}").unchanged == int(count)  # the dataset has made the choice
        picked += sources(tmp_path / f"out{number}")
    assert sorted(picked) == sorted(files)


def test_what_is_no_cloud_is_no_second_kind(rng, tmp_path, run):
    for name in ("train/chair.bin", "val/table_2.bin"):
        write_scan(tmp_path / "in" / name)
    put(tmp_path / "in/README.txt", "Two scans.")
    put(tmp_path / "in/times.npy", np.arange(9.0))
    report = run()
    assert (report.scans, report.failed, len(report.ignored)) == (2, (), 2)


def test_a_rerun_keeps_the_columns_that_a_dataset_was_made_with(rng, tmp_path, run):
    scene = tmp_path / "in/pointcept/scene"
    put(scene / "coord.npy", rng.random((500, 3), "f4"))
    run()
    put(scene / "color.npy", np.ones((500, 3), "u1"))
    assert run().columns == ("x", "y", "z")

    scan = tmp_path / "in/LIDAR_TOP/a.pcd.bin"
    write_scan(scan, columns=5)
    run("second", layout="nuscenes", columns=5)
    write_scan(scan, seed=1, columns=5)
    assert run("second", layout="nuscenes").columns[4] == "column_4"


def test_a_few_files_of_a_layout_do_not_displace_a_survey(rng, tmp_path, run):
    write_scan(tmp_path / "in/trial/velodyne/000000.bin")
    for name in "ab":
        put(tmp_path / f"in/survey/{name}.ply", rng.random((9, 3)))
    with pytest.raises(ValueError, match=r"2 of other \.ply files.*--pattern '\*\.ply'"):
        run()
