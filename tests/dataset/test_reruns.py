"""Inputs that are renamed, removed, odd or read another way."""

import errno
import fcntl
import os
import shutil

import numpy as np
import pytest

import pcl_kernels as pk
from tests.dataset.test_dataset import SETTINGS, run_until, snapshot, sources, write_scan


@pytest.fixture
def scans(tmp_path):
    for seed, name in enumerate(["a", "b", "sub/c"]):
        write_scan(tmp_path / f"in/{name}.bin", seed)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(tmp_path, out):
    return lambda **options: pk.voxelize_dataset(tmp_path / "in", out, **SETTINGS | options)


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_renamed_scan_is_stored_once(scans, out, run, tmp_path, is_stopped):
    run()
    (scans / "sub").rename(scans / "moved")
    (scans / "b.bin").rename(scans / "d.bin")
    if is_stopped:
        run_until(KeyboardInterrupt(), scans, out)
    assert run().removed == ("b.bin", "sub/c.bin")
    pk.voxelize_dataset(scans, tmp_path / "fresh", **SETTINGS)
    assert snapshot(out) == snapshot(tmp_path / "fresh")


def test_a_scan_whose_input_is_gone_stays_until_it_is_pruned(scans, out, run):
    shutil.copy(scans / "a.bin", scans / "twin.bin")
    run()
    (scans / "twin.bin").unlink()
    assert (run().missing, len(list(pk.VoxelDataset(out)))) == (("twin.bin",), 4)
    report = run(prune=True)
    assert (report.missing, report.removed, report.earlier_scans) == ((), ("twin.bin",), 0)
    assert "twin.bin" not in sources(out)
    assert not (out / "scans/twin.bin.npz").exists()


def test_links_that_lead_nowhere_are_reported_and_lose_no_scan(scans, out, run, tmp_path):
    run()
    shutil.rmtree(scans / "sub")
    (scans / "b.bin").unlink()
    for name in ("sub", "b.bin"):
        (scans / name).symlink_to(tmp_path / "unmounted")
    report = run(prune=True)
    assert ([scan.source for scan in report.failed], report.missing) == (["sub"], ("b.bin", "sub/c.bin"))
    assert len(sources(out)) == 3


def test_corrected_columns_take_effect_or_are_refused(scans, out, run):
    for path in scans.rglob("*.bin"):
        np.random.default_rng(0).uniform(10, 12, (300, 4)).astype("f4").tofile(path)
    options = {"bounds": None, "max_points": None, "fields": []}
    assert run(columns=3, **options).points == 1200
    assert (run(columns=4, **options).points, run(**options).unchanged) == (900, 3)
    with pytest.raises(ValueError, match="nothing was written"):
        run(columns=7, **options)


def test_renamed_columns_take_effect_for_the_whole_dataset_only(scans, out, run):
    run()
    with pytest.raises(ValueError, match="but the dataset has"):
        pk.voxelize_dataset(scans / "sub", out, **SETTINGS, columns=["x", "y", "z", "time"])
    run(columns=["x", "y", "z", "time"])
    assert pk.VoxelDataset(out).columns[3] == "time"


def test_no_single_input_blocks_the_others(scans, out, run):
    write_scan(scans / "0.bin", columns=5)
    write_scan(scans / ("点" * 83 + ".bin"))
    os.mkfifo(scans / "pipe.bin")
    assert [failure.source for failure in run().failed] == ["0.bin", "pipe.bin"]
    assert (len(sources(out)), run().unchanged) == (4, 4)


def test_the_reader_notices_a_swapped_file_of_the_same_counts(scans, out, run):
    rows = write_scan(scans / "a.bin")
    (rows * np.float32([1, 1, 1, 0.5])).tofile(scans / "b.bin")
    run()
    shutil.copy(out / "scans/a.bin.npz", out / "scans/b.bin.npz")
    with pytest.raises(ValueError, match="is not the file"):
        pk.VoxelDataset(out)[1]


def test_the_manifest_holds_no_path(scans, out, tmp_path):
    write_scan(scans / "sub/d.bin")
    (scans / "labels").mkdir()
    np.zeros(500, "u4").tofile(scans / "labels/c.label")
    np.zeros(499, "u4").tofile(scans / "labels/d.label")
    assert len(pk.voxelize_dataset(scans / "sub", out, **SETTINGS, labels=True).failed) == 1
    assert tmp_path.name not in (out / "manifest.json").read_text()
    assert "../labels/d.label: 1,996 bytes" in pk.VoxelDataset(out).failed[0].error


def test_withheld_points_are_dropped_and_counted_and_the_system_is_kept(tmp_path, out, run):
    cloud = pk.Cloud(
        [[11.0, 0, -2], [13, 0, -2], [15, 0, -2]], {"withheld": [0, 1, 0]}, {"crs": "EPSG:32610"}
    )
    (tmp_path / "in").mkdir()
    pk.write(tmp_path / "in/a.las", cloud)
    assert run(point_to_voxel=True, fields=[]).dropped == pk.Dropped(withheld=1)
    dataset = pk.VoxelDataset(out)
    assert (dataset.crs, dataset[0]["point_to_voxel"].tolist()) == ("EPSG:32610", [0, -1, 1])
    pk.write(tmp_path / "in/b.las", pk.Cloud(cloud.xyz, {}, {"crs": "EPSG:32611"}))
    run(point_to_voxel=True, fields=[])
    assert pk.VoxelDataset(out).crs is None
    assert (out / "manifest.json").read_text().count("EPSG:3261") == 2


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_with_no_locks_is_named(scans, run, monkeypatch, code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    run()
    monkeypatch.setattr(fcntl, "flock", refuse)
    with pytest.raises(OSError, match="has no locks"):
        run()


def test_pruning_spares_what_is_behind_a_broken_link_outside_the_inputs(scans, out, run, tmp_path):
    run()
    shutil.rmtree(scans / "sub")
    (scans / "sub").symlink_to(tmp_path / "unmounted")
    report = pk.voxelize_dataset(scans / "a.bin", out, **SETTINGS, prune=True)
    assert (report.missing, report.removed) == (("sub/c.bin",), ())


def test_a_mended_link_is_no_longer_a_failure(scans, out, run, tmp_path):
    (scans / "more").symlink_to(tmp_path / "disk")
    run()
    pk.voxelize_dataset(scans / "sub", out, **SETTINGS)
    assert [failure.source for failure in pk.VoxelDataset(out).failed] == ["more"]
    write_scan(tmp_path / "disk/d.bin", 4)
    run()
    assert (pk.VoxelDataset(out).failed, sources(out)[2]) == ((), "more/d.bin")


@pytest.mark.parametrize("options", [{}, {"tile_size": 4}])
def test_pruning_deletes_what_a_failed_input_once_gave(scans, out, run, tmp_path, options):
    run(**options)
    (scans / "b.bin").write_bytes(b"torn!")
    assert len(run(**options).failed) == 1
    (scans / "b.bin").unlink()
    run(prune=True, **options)
    pk.voxelize_dataset(scans, tmp_path / "fresh", **SETTINGS, **options)
    assert snapshot(out) == snapshot(tmp_path / "fresh")


def test_a_rename_outlasts_two_interruptions(scans, out, run):
    run()
    for name in "ab":
        (scans / f"{name}.bin").rename(scans / f"{name}2.bin")
    write_scan(scans / "z.bin", 9)
    for _ in range(2):
        run_until(KeyboardInterrupt(), scans, out)
    assert (run().missing, sources(out)) == ((), ["a2.bin", "b2.bin", "sub/c.bin", "z.bin"])
    assert not (out / "scans/a.bin.npz").exists()


def test_a_scan_that_a_stopped_run_stored_may_be_renamed(scans, out, run, tmp_path):
    run_until(KeyboardInterrupt(), scans, out)
    (scans / "a.bin").rename(scans / "d.bin")
    assert run().removed == ("a.bin",)
    pk.voxelize_dataset(scans, tmp_path / "fresh", **SETTINGS)
    assert snapshot(out) == snapshot(tmp_path / "fresh")


def test_inputs_from_elsewhere_do_not_finish_a_stopped_run(scans, out, tmp_path):
    run_until(KeyboardInterrupt(), scans, out)
    write_scan(tmp_path / "other/d.bin")
    before = snapshot(out)
    with pytest.raises(ValueError, match="another folder"):
        pk.voxelize_dataset(tmp_path / "other", out, **SETTINGS)
    assert snapshot(out) == before


def test_a_name_that_cannot_be_stored_does_not_give_away_the_output_folder(scans, out, run):
    run()
    write_scan(scans / "d.bin")
    (out / "scans/d.bin.npz").mkdir()
    run()
    (failure,) = pk.VoxelDataset(out).failed
    assert failure.error == "d.bin: the dataset cannot have a file of its name: Is a directory"
