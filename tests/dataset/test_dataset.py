import errno
import json
import pickle
import shutil
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from pcl_kernels.dataset import VoxelDataset, job, voxelize_dataset
from pcl_kernels.ops.voxels.maps import Dropped
from pcl_kernels.ops.voxels.voxelize import voxelize

FIXTURE = Path(__file__).parents[1] / "fixtures" / "dataset_v1"
SETTINGS = {"voxel_size": 2.0, "bounds": (10, -8, -3, 20, 8, -1), "max_points": 3}


def write_scan(path, seed=0, columns=4):
    """Random points whose columns have ranges of their own, so that their number shows."""
    lower, upper = [10, -9, -3, 0, 100][:columns], [22, 9, -1, 1, 200][:columns]
    rows = np.random.default_rng(seed).uniform(lower, upper, (500, columns)).astype(np.float32)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.tofile(path)
    return rows


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sources(out):
    return [scan["source"] for scan in VoxelDataset(out)]


def edit_manifest(out, edit):
    manifest = json.loads((out / "manifest.json").read_text())
    edit(manifest)
    (out / "manifest.json").write_text(json.dumps(manifest))


@pytest.fixture
def scans(tmp_path):
    for seed, name in enumerate("abc"):
        write_scan(tmp_path / "scans" / f"{name}.bin", seed)
    return tmp_path / "scans"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def made(scans, out):
    voxelize_dataset(scans, out, **SETTINGS)
    return out


def run_until(error, inputs, out):
    """Stop a run with `error` halfway through the write of its second scan."""
    save_arrays, saved = job.save_arrays, []

    def save_once(file, arrays):
        if saved:
            file.write(b"half")
            raise error
        saved.append(file)
        return save_arrays(file, arrays)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "save_arrays", save_once)
        with pytest.raises(type(error)):
            voxelize_dataset(inputs, out, **SETTINGS, workers=1)


def test_items_and_report_equal_voxelize(tmp_path, out):
    rows = write_scan(tmp_path / "scan.bin", columns=5)
    rows[7, 1] = np.nan
    rows.tofile(tmp_path / "scan.bin")
    expected = voxelize(rows, **SETTINGS, max_voxels=30)
    report = voxelize_dataset(tmp_path / "scan.bin", out, **SETTINGS, max_voxels=30)
    (item,) = VoxelDataset(out)
    for name in ("coords", "counts", "points"):
        np.testing.assert_array_equal(item[name], getattr(expected, name), strict=True)
    assert all(astuple(report.dropped)[:4])
    assert (report.voxels, report.points, report.dropped) == (30, expected.counts.sum(), expected.dropped)


def test_without_caps_every_point_is_kept_and_padded_only_if_asked(scans, out):
    report = voxelize_dataset(scans, out, voxel_size=2)
    assert (report.scans, report.points, report.dropped) == (3, 1500, Dropped())
    item = VoxelDataset(out, padded=True)[0]
    assert item["points"].shape[1] == item["counts"].max()
    packed = VoxelDataset(out)[0]["points"]
    np.testing.assert_array_equal(packed, item["points"][item["points"].any(axis=2)])


def test_files_hold_no_padding_and_open_with_numpy_alone(made):
    manifest = json.loads((made / "manifest.json").read_text())
    assert (manifest["format"], manifest["version"], manifest["pending"]) == ("pcl-kernels-voxels", 1, [])
    assert manifest["columns"] == ["x", "y", "z", "intensity"]
    with np.load(made / manifest["scans"][0]["file"]) as stored:
        assert stored["points"].shape == (stored["counts"].sum(), 4)


def test_float64_scans_keep_their_precision(tmp_path, out):
    np.float64([[5e6 + 0.001, 1, 2]]).tofile(tmp_path / "utm.bin")
    voxelize_dataset(tmp_path / "utm.bin", out, voxel_size=1, columns=3, dtype="float64")
    assert VoxelDataset(out)[0]["points"].tolist() == [[5e6 + 0.001, 1, 2]]


@pytest.mark.parametrize("inputs", [["in"], ["in/01", "in/00"], ["in/01/0.bin", "in/00/0.bin", "in/00"]])
def test_scans_of_one_name_keep_their_relative_paths_in_order(tmp_path, out, inputs):
    write_scan(tmp_path / "in/00/0.bin")
    write_scan(tmp_path / "in/01/0.bin")
    (tmp_path / "in/00/._0.bin").write_text("Finder metadata")
    (tmp_path / "in/00/calib.txt").write_text("not a scan")
    assert voxelize_dataset([tmp_path / path for path in inputs], out, **SETTINGS).failed == ()
    assert sources(out) == ["00/0.bin", "01/0.bin"]


def test_links_are_followed_but_not_round_a_loop(scans, tmp_path, out):
    write_scan(tmp_path / "elsewhere/d.bin")
    (scans / "linked").symlink_to(tmp_path / "elsewhere")
    (scans / "loop").symlink_to(scans)
    (scans / "again.bin").symlink_to(scans / "a.bin")
    voxelize_dataset(scans, out, **SETTINGS)
    assert sources(out) == ["a.bin", "again.bin", "b.bin", "c.bin", "linked/d.bin"]


def test_rerun_with_any_workers_and_spelling_gives_the_same_bytes(scans, made):
    before = snapshot(made)
    for workers in (1, 4):
        voxelize_dataset(
            scans, made, **SETTINGS | {"voxel_size": np.array([2, 2, 2])}, columns=4, workers=workers
        )
        assert snapshot(made) == before


def test_rerun_picks_up_a_changed_input(scans, made):
    write_scan(scans / "a.bin", seed=1)
    voxelize_dataset(scans, made, **SETTINGS)
    np.testing.assert_array_equal(VoxelDataset(made)[0]["points"], VoxelDataset(made)[1]["points"])


def test_rerun_with_other_inputs_keeps_earlier_scans_and_stores_none_twice(scans, made):
    write_scan(scans / "more/a.bin", seed=9)
    assert voxelize_dataset(scans / "more", made, **SETTINGS).earlier_scans == 3
    assert voxelize_dataset(scans, made, **SETTINGS).earlier_scans == 0
    assert sources(made) == ["a.bin", "b.bin", "c.bin", "more/a.bin"]


@pytest.mark.parametrize("inputs", ["more", "."])
def test_inputs_from_outside_the_datasets_folder_of_scans_are_refused(made, tmp_path, inputs):
    write_scan(tmp_path / "more/d.bin", seed=9)
    before = snapshot(made)
    with pytest.raises(ValueError, match="paths below"):
        voxelize_dataset(tmp_path / inputs, made, **SETTINGS)
    assert snapshot(made) == before


def test_another_scan_of_a_stored_name_is_refused(scans, made, tmp_path):
    write_scan(shutil.copytree(scans, tmp_path / "more") / "a.bin", seed=9)
    before = snapshot(made)
    with pytest.raises(FileExistsError, match=r"more.a\.bin would overwrite"):
        voxelize_dataset(tmp_path / "more", made, **SETTINGS)
    assert snapshot(made) == before


def test_inputs_may_move_between_runs(scans, made, tmp_path):
    assert voxelize_dataset(scans.rename(tmp_path / "moved"), made, **SETTINGS).earlier_scans == 0


def test_other_settings_are_refused(scans, made):
    before = snapshot(made)
    with pytest.raises(ValueError, match="max_points is 3, not 4"):
        voxelize_dataset(scans, made, **SETTINGS | {"max_points": 4})
    assert snapshot(made) == before


@pytest.mark.parametrize("name", ["manifest.json", "scans/b.bin.npz"])
def test_a_file_that_we_did_not_write_is_never_replaced(scans, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text('{"mine": true}')
    with pytest.raises((ValueError, FileExistsError), match=Path(name).name):
        voxelize_dataset(scans, out, **SETTINGS)
    assert snapshot(out) == {Path(name): b'{"mine": true}'}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"inputs": ["scans", "absent.bin"]}, FileNotFoundError, r"absent\.bin"),
        ({"inputs": ["scans", "empty"]}, ValueError, r"holds no \.bin"),
        ({"inputs": []}, ValueError, "inputs"),
        ({"inputs": ""}, ValueError, "inputs"),
        ({"inputs": np.zeros((2, 3))}, TypeError, "inputs"),
        ({"out_dir": "scans/a.bin"}, NotADirectoryError, "must be a folder"),
        ({"voxel_size": -1}, ValueError, "voxel_size"),
        ({"max_points": 0}, ValueError, "max_points"),
        ({"workers": 0}, ValueError, "workers"),
        ({"columns": 2}, ValueError, "columns"),
        ({"columns": 5}, ValueError, r"(?s)nothing was written.*a\.bin.*c\.bin"),
    ],
)
def test_a_refused_run_creates_nothing(scans, out, monkeypatch, change, error, message):
    monkeypatch.chdir(scans.parent)
    Path("empty").mkdir()
    with pytest.raises(error, match=message):
        voxelize_dataset(**{"inputs": scans, "out_dir": out, **SETTINGS, **change})
    assert not out.exists()


def test_unreadable_scans_are_listed_and_the_rest_finish(scans, out):
    (scans / "a.bin").write_bytes((scans / "a.bin").read_bytes()[:-4])
    (scans / "d.bin").symlink_to("nowhere")
    report = voxelize_dataset(scans, out, **SETTINGS)
    assert [failure.source for failure in report.failed] == ["a.bin", "d.bin"]
    assert "truncated" in report.failed[0].error
    assert report.failed[0].origin == str(scans / "a.bin")
    assert [failure.error for failure in VoxelDataset(out).failed] == [
        failure.error.removeprefix(f"{scans}/") for failure in report.failed
    ]
    assert sources(out) == ["b.bin", "c.bin"]

    write_scan(scans / "a.bin")
    (scans / "d.bin").unlink()
    voxelize_dataset(scans, out, **SETTINGS)
    assert (len(VoxelDataset(out)), VoxelDataset(out).failed) == (3, ())


def test_a_scan_that_cannot_be_voxelized_does_not_stop_the_rest(scans, out):
    np.float32([[0, 0, 0, 0], [1e30, 0, 0, 0]]).tofile(scans / "b.bin")
    report = voxelize_dataset(scans, out, voxel_size=1, columns=4)
    assert (report.scans, [failure.source for failure in report.failed]) == (2, ["b.bin"])


def test_column_counts_are_not_mixed_within_or_across_runs(scans, out):
    write_scan(scans / "b.bin", columns=5)
    (failure,) = voxelize_dataset(scans, out, **SETTINGS).failed
    assert "b.bin: has 5 float32 columns" in failure.error
    with pytest.raises(ValueError, match="but the dataset has 4"):
        voxelize_dataset(scans / "b.bin", out, **SETTINGS)
    assert sources(out) == ["a.bin", "c.bin"]


def test_a_run_on_empty_files_does_not_settle_the_columns(scans, out):
    (scans / "a.bin").write_bytes(b"")
    voxelize_dataset(scans / "a.bin", out, **SETTINGS)
    assert voxelize_dataset(scans / "b.bin", out, **SETTINGS).failed == ()
    assert [scan["points"].shape[2] for scan in VoxelDataset(out)] == [4, 4]


def test_an_empty_scan_takes_the_columns_of_the_others(scans, out):
    (scans / "a.bin").write_bytes(b"")
    assert voxelize_dataset(scans, out, **SETTINGS).failed == ()
    assert VoxelDataset(out)[0]["points"].shape == (0, 3, 4)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_stopped_run_is_unfinished_until_it_is_run_again(scans, made, tmp_path, error):
    stopped = tmp_path / "stopped"
    run_until(error, scans, stopped)
    assert set(snapshot(stopped)) == {
        Path(".pcl-kernels-lock"),
        Path("manifest.json"),
        Path("scans/a.bin.npz"),
    }
    with pytest.raises(ValueError, match="unfinished"):
        VoxelDataset(stopped)

    (stopped / "scans/b.bin.npz.pcl-kernels-partial").write_text("as kill -9 leaves it")
    voxelize_dataset(scans, stopped, **SETTINGS)
    assert snapshot(stopped) == snapshot(made)


def test_other_inputs_cannot_pass_off_a_stopped_run_as_finished(scans, out):
    run_until(KeyboardInterrupt(), scans, out)
    with pytest.raises(ValueError, match="unfinished run"):
        voxelize_dataset(scans / "c.bin", out, **SETTINGS)

    (scans / "a.bin").unlink()
    assert voxelize_dataset(scans, out, **SETTINGS).missing == ("a.bin",)
    assert sources(out) == ["a.bin", "b.bin", "c.bin"]


def test_dataset_indexes_like_a_list_and_pickles(made, monkeypatch):
    monkeypatch.chdir(made.parent)
    pickled = pickle.dumps(VoxelDataset(made.name))
    monkeypatch.chdir(made)
    dataset = pickle.loads(pickled)
    assert (len(dataset), dataset[-1]["source"], dataset[np.int64(1)]["source"]) == (3, "c.bin", "b.bin")
    with pytest.raises(IndexError, match="3 scans"):
        dataset[3]


DAMAGE = {
    "empty": lambda contents: b"",
    "cut": lambda contents: contents[:-100],
    "changed byte": lambda contents: contents[:1500] + bytes([contents[1500] ^ 1]) + contents[1501:],
    "another scan": lambda contents: (FIXTURE / "scans/00/street.bin.npz").read_bytes(),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_named(made, damage):
    path = made / "scans/b.bin.npz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"b\.bin\.npz.*voxelize its scan again"):
        list(VoxelDataset(made))


def test_a_missing_file_is_named(made):
    (made / "scans/b.bin.npz").unlink()
    with pytest.raises(FileNotFoundError, match=r"b\.bin\.npz is missing"):
        list(VoxelDataset(made))
    with pytest.raises(FileNotFoundError, match="not a dataset"):
        VoxelDataset(made / "scans")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda manifest: manifest.update(version=2), "upgrade"),
        (lambda manifest: manifest.pop("scans"), "damaged"),
    ],
)
def test_a_newer_or_damaged_manifest_is_refused(made, edit, message):
    edit_manifest(made, edit)
    with pytest.raises(ValueError, match=message):
        VoxelDataset(made)


def test_unknown_keys_are_ignored_but_an_unknown_setting_stops_a_writer(scans, made):
    edit_manifest(made, lambda manifest: manifest["scans"][0].update(later=1))
    edit_manifest(made, lambda manifest: manifest["settings"].update(later=1))
    assert len(list(VoxelDataset(made))) == 3
    with pytest.raises(ValueError, match="other settings"):
        voxelize_dataset(scans, made, **SETTINGS)


def test_a_stored_version_1_dataset_still_opens():
    dataset = VoxelDataset(FIXTURE)
    assert sources(FIXTURE) == ["00/street.bin", "01/street.bin"]
    assert dataset.columns == ("x", "y", "z", "intensity")
    assert [failure.source for failure in dataset.failed] == ["01/truncated.bin"]
    for item in dataset:
        filled = np.arange(3) < item["counts"][:, None]
        cells = (item["points"][filled][:, :3] - np.float32([-20, -20, -3])) // 4
        np.testing.assert_array_equal(cells, item["coords"].repeat(item["counts"], axis=0))
        assert filled.any()
        assert not item["points"][~filled].any()
