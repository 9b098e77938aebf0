"""Features, labels, formats and batches."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels.io.formats import WRITABLE
from tests.dataset.test_dataset import SETTINGS, snapshot, sources, write_scan
from tests.support import ROOT, assert_same, run_python

GRID = SETTINGS["voxel_size"], SETTINGS["bounds"]
LABELLED = {"labels": True, "ignore_label": 2, "point_to_voxel": True}


def write_labelled(folder, seed):
    rows = write_scan(folder / f"velodyne/{seed}.bin", seed)
    labels = np.random.default_rng(seed).choice([2, 2, 2, 2, 2, 2, 5, 7], len(rows)).astype(np.uint32)
    (folder / "labels").mkdir(exist_ok=True)
    (labels | 9 << 16).tofile(folder / f"labels/{seed}.label")
    return rows, labels


@pytest.fixture
def labelled(tmp_path):
    return [write_labelled(tmp_path / "in", seed) for seed in range(3)]


def make(tmp_path, name="out", **options):
    report = pk.voxelize_dataset(tmp_path / "in", tmp_path / name, **SETTINGS | options)
    assert report.failed == ()
    return pk.VoxelDataset(tmp_path / name)


@pytest.mark.parametrize("reduce", ["mean", "sum", "min", "max", "first"])
def test_features_cover_all_of_a_voxels_points(tmp_path, labelled, reduce):
    rows, cells = labelled[0][0], pk.voxel_map(labelled[0][0], *GRID)
    item = make(tmp_path, reduce=reduce)[0]
    assert list(item) == ["source", "coords", "counts", "features"]
    assert_same((item["features"], item["counts"]), (pk.voxel_reduce(rows, cells, reduce), cells.counts))


@pytest.mark.parametrize("options", [{}, {"reduce": "mean"}, {"max_voxels": 30}])
def test_labels_go_by_majority_without_the_ignored_one(tmp_path, labelled, options):
    rows, labels = labelled[1]
    item = make(tmp_path, **LABELLED, **options)[1]
    voxels = pk.voxel_map(rows, *GRID).point_to_voxel
    voxels[voxels >= options.get("max_voxels", len(rows))] = -1
    votes = [Counter(labels[(voxels == voxel) & (labels != 2)].tolist()) for voxel in range(voxels.max() + 1)]
    expected = [min(vote, key=lambda label: (-vote[label], label), default=2) for vote in votes]
    assert set(expected) == {2, 5, 7}
    assert_same((item["labels"], item["point_to_voxel"]), (np.int64(expected), voxels))


def test_a_changed_or_missing_label_file_is_noticed(tmp_path, labelled):
    make(tmp_path, labels=True)
    np.full(500, 3, np.uint32).tofile(tmp_path / "in/labels/0.label")
    (tmp_path / "in/labels/1.label").unlink()
    report = pk.voxelize_dataset(tmp_path / "in", tmp_path / "out", **SETTINGS, labels=True)
    assert (report.unchanged, set(pk.VoxelDataset(tmp_path / "out")[0]["labels"])) == (1, {3})
    assert "no 1.label" in report.failed[0].error


def test_a_label_field_leaves_the_columns_and_must_be_whole(tmp_path):
    (tmp_path / "in").mkdir()
    pk.write(tmp_path / "in/a.ply", pk.Cloud([[11.0, 0, -2]], {"kind": [4.0], "height": [0.5]}))
    dataset = make(tmp_path, labels="kind")
    assert (dataset.columns, dataset[0]["labels"].tolist()) == (("x", "y", "z", "height"), [4])
    for name, message in [("height", "whole number"), ("absent", "the fields are")]:
        with pytest.raises(ValueError, match=message):
            make(tmp_path, name, labels=name)


def test_every_format_joins_one_dataset(tmp_path):
    rows = write_scan(tmp_path / "in/a.bin")
    for suffix in WRITABLE:
        pk.write(tmp_path / f"in/b{suffix}", pk.Cloud(rows[:, :3], {"intensity": rows[:, 3]}))
    dataset = make(tmp_path, fields=["intensity"], pattern="*")
    assert len(dataset) == len(WRITABLE) + 1
    for item in dataset:
        assert_same(item["points"], pk.voxelize(rows, **SETTINGS).points.astype(np.float64))


def test_columns_are_matched_by_name_and_never_rounded(tmp_path):
    (tmp_path / "in").mkdir()
    for name, fields in {
        "a": {"i": [1], "t": [2]},
        "b": {"t": [2], "i": [1]},
        "c": {"i": [1], "t": [2**60 + 1]},
    }.items():
        pk.write(tmp_path / f"in/{name}.parquet", pk.Cloud([[0.0, 0, 0]], fields))
    (failure,) = pk.voxelize_dataset(tmp_path / "in", tmp_path / "out", voxel_size=1).failed
    assert "cannot hold the field 't'" in failure.error
    assert [item["points"].tolist() for item in pk.VoxelDataset(tmp_path / "out")] == [[[0, 0, 0, 1, 2]]] * 2


def test_a_damaged_text_scan_fails_and_is_not_passed_over(tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in {"1.csv": "x,y,z\n1,2,3\n", "2.csv": "\0\0", "README.txt": "Two scans."}.items():
        (tmp_path / "in" / name).write_text(text)
    report = pk.voxelize_dataset(tmp_path / "in", tmp_path / "out", voxel_size=1)
    assert (report.scans, report.failed[0].source, len(report.ignored)) == (1, "2.csv", 1)


@pytest.mark.parametrize("out", ["in", "in/out"])
def test_a_dataset_among_its_inputs_is_not_taken_for_more(tmp_path, labelled, out):
    make(tmp_path, out)
    make(tmp_path, out)
    assert sources(tmp_path / out) == [f"velodyne/{seed}.bin" for seed in range(3)]


@pytest.mark.parametrize("options", [{}, {"reduce": "mean", **LABELLED}])
@pytest.mark.parametrize("device", ["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_gpu_writes_the_same_files(request, tmp_path, labelled, device, options):
    make(tmp_path, "cpu", **options)
    request.getfixturevalue(device)
    make(tmp_path, "cuda", **options, device="cuda", workers=1 if device == "simulator" else None)
    assert snapshot(tmp_path / "cuda") == snapshot(tmp_path / "cpu")


def test_collate_concatenates_and_renumbers(tmp_path, labelled):
    make(tmp_path, max_points=None, **LABELLED)
    items = list(pk.VoxelDataset(tmp_path / "out", padded=True))
    batch = pk.collate(items)
    assert len({item["points"].shape[1] for item in items}) > 1
    assert batch["source"] == [item["source"] for item in items]
    for place, item in enumerate(items):
        voxels, points = (slice(*batch[key][place : place + 2]) for key in ("splits", "point_splits"))
        assert_same(batch["points"][voxels, : item["points"].shape[1]], item["points"])
        assert_same(
            pk.gather(batch["labels"], batch["point_to_voxel"][points], fill=-1),
            pk.gather(item["labels"], item["point_to_voxel"], fill=-1),
        )


def test_a_data_loader_with_forked_workers(tmp_path, labelled):
    pytest.importorskip("torch")
    program = """
import sys, pcl_kernels as pk
dataset = pk.VoxelDataset(sys.argv[1])
expected = pk.collate(dataset)
pk.voxelize(pk.sample_scan().xyz, **pk.PRESETS["kitti"])  # starts the thread pool before the fork
assert "torch" not in sys.modules
from torch.utils.data import DataLoader
batches = list(DataLoader(dataset, 2, num_workers=2, collate_fn=pk.collate, multiprocessing_context="fork"))
assert (batches[0]["points"] == expected["points"][: expected["splits"][2]]).all()
print([len(batch["source"]) for batch in batches])
"""
    make(tmp_path, **LABELLED)
    assert run_python(program, tmp_path / "out") == "[2, 1]"


def test_a_stored_version_1_dataset_of_features_and_labels_still_opens():
    (item,) = pk.VoxelDataset(ROOT / "tests/fixtures/dataset_v1_features")
    assert_same((item["features"][:, :3] // 8).astype(np.int32), item["coords"])
    assert_same(np.bincount(item["point_to_voxel"]).astype(np.int32), item["counts"])
    assert item["labels"].shape == item["counts"].shape


def test_a_dataset_whose_manifest_has_no_stamps_can_be_added_to(tmp_path):
    out = shutil.copytree(ROOT / "tests/fixtures/dataset_v1", tmp_path / "out")
    before = [item["points"] for item in pk.VoxelDataset(out)]
    manifest = (out / "manifest.json").read_text()
    root = json.loads(manifest)["failed"][0]["origin"].removesuffix("/01/truncated.bin")
    (out / "manifest.json").write_text(manifest.replace(root, str(tmp_path / "in")))
    write_scan(tmp_path / "in/02/new.bin")
    dataset = make(tmp_path, **pk.VoxelDataset(out).settings)
    assert len(dataset) == 3
    assert_same((dataset[0]["points"], dataset[1]["points"]), tuple(before))


@pytest.mark.parametrize(
    "text",
    [
        None,
        '\ufeff{\r\n\t"2": 0, "5": 1,\r\n\t"7": 1}',
        "labels:\n  2: road\nlearning_map:\n  2 : 0  # road\n  05: 1\n  7: 1\n",
    ],
)
def test_labels_are_mapped_before_the_vote(tmp_path, labelled, text):
    (tmp_path / "map").write_text(text or "")
    label_map = tmp_path / "map" if text else {2: 0, 5: 1, np.int64(7): 1}
    item = make(tmp_path, labels=True, label_map=label_map, point_labels=True)[0]
    rows, mapped = labelled[0][0], np.int64(labelled[0][1] != 2)
    assert_same(
        (item["point_labels"], item["labels"]),
        (mapped, pk.voxel_reduce(mapped, pk.voxel_map(rows, *GRID), "mode")),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{2: 0, 5: 1}", r"lacks: \[7\]"),
        ("{2: 0, 2: 1}", "both"),
        ("2: road", "whole numbers"),
        ("2,0", "must map"),
    ],
)
def test_a_label_map_that_would_need_a_guess_is_refused(tmp_path, labelled, text, message):
    (tmp_path / "map").write_text(text)
    with pytest.raises(ValueError, match=message):
        make(tmp_path, labels=True, label_map=tmp_path / "map")


def test_subsets(tmp_path, labelled):
    dataset = make(tmp_path)
    first, second, third = dataset.sources
    for which in ("*/[02].bin", [first, third], [0, -1], [True, False, True], slice(0, 3, 2), second.__ne__):
        assert [item["source"] for item in dataset.subset(which)] == [first, third]
    assert (dataset.subset("velodyne").sources, len(dataset.subset([]))) == (dataset.sources, 0)
    with pytest.raises(ValueError, match="matches none"):
        dataset.subset("08")


def test_collate_keeps_tensors_and_each_frames_own_arrays(tmp_path, labelled):
    torch = pytest.importorskip("torch")
    make(tmp_path, max_points=None, **LABELLED)
    dataset = pk.VoxelDataset(tmp_path / "out", padded=True)
    items = [item | {"pose": np.eye(4), "weights": item["counts"] * 2} for item in dataset]
    expected = pk.collate(items, concatenate=["weights"])
    batch = pk.collate(torch.utils.data.default_convert(items), concatenate=["weights"])
    assert [pose.shape for pose in batch["pose"]] == [(4, 4)] * 3
    for name in ("coords", "points", "point_to_voxel", "weights"):
        assert_same(batch[name].numpy(), expected[name])
