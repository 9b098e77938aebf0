"""Clouds in parts: subsets, chunks, bounds, and the commands that stream."""

import json
import tracemalloc

import laspy
import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels.cli import convert, main, reading
from pcl_kernels.io.formats import WRITABLE
from pcl_kernels.io.las import copc
from pcl_kernels.io.text import blocks
from tests.io.test_formats import SELF_DESCRIBING, UTM, assert_holds, random_cloud, saved
from tests.support import REAL_DATA, needs_data


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(blocks, "SMALLEST_BLOCK", 2000)
    for module in (convert, reading):
        monkeypatch.setattr(module, "STREAMED_POINTS", 50)


def test_a_cloud_is_subset_extended_and_joined_with_its_metadata(rng):
    cloud = pk.Cloud(rng.random((6, 3)), {"ring": np.arange(6)}, {"crs": "EPSG:32610"})
    for rows in (cloud["ring"] % 2 == 1, [1, 3, -1], slice(1, None, 2)):
        assert_holds(cloud[rows], cloud.xyz[1::2], {"ring": [1, 3, 5]})
        assert cloud[rows].metadata == cloud.metadata
    changed = cloud.with_fields(z=cloud["z"] - 1, kind=2, ring=None)
    assert_holds(changed, cloud.xyz - [0, 0, 1], {"kind": [2] * 6})
    assert (list(changed.fields), list(cloud.fields), "kind" in changed) == (["kind"], ["ring"], True)
    joined = pk.Cloud.concatenate([pk.Cloud(cloud.xyz[:2], {"ring": [0, 1]}), cloud[2:], cloud[[]]])
    assert_holds(joined, cloud.xyz, cloud.fields)
    assert joined.metadata == changed.metadata == cloud.metadata


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda cloud: cloud["rings"], KeyError, "ring"),
        (lambda cloud: cloud[0], TypeError, "indexed by"),
        (lambda cloud: cloud[:, 0], TypeError, "cloud.xyz"),
        (lambda cloud: cloud[[True]], IndexError, "mask"),
        (lambda cloud: cloud.with_fields(z=[1, 2, 3]), ValueError, "2 rows"),
        (lambda cloud: pk.Cloud.concatenate([cloud, cloud.with_fields(a=1)]), ValueError, "'a'"),
        (
            lambda cloud: pk.Cloud.concatenate(
                [cloud, pk.Cloud(cloud.xyz, cloud.fields, {"crs": "EPSG:4326"})]
            ),
            ValueError,
            "coordinate systems",
        ),
    ],
)
def test_a_cloud_names_a_misuse(call, error, message):
    with pytest.raises(error, match=message):
        call(pk.Cloud(np.ones((2, 3)), {"ring": [0, 1]}, {"crs": "EPSG:32610"}))


@pytest.mark.parametrize("count", [0, 280, 300])
@pytest.mark.parametrize("suffix", SELF_DESCRIBING)
def test_chunks_and_bounds_give_the_whole_files_points(rng, tmp_path, small_chunks, suffix, count):
    path = saved(tmp_path / f"a{suffix}", random_cloud(rng, count))
    whole, chunks = pk.read(path), list(pk.read_chunks(path, 70))
    assert list(map(len, chunks)) == {0: [0], 280: [70] * 4, 300: [70] * 4 + [20]}[count]
    assert_holds(pk.Cloud.concatenate(chunks), whole.xyz, whole.fields)
    inside = whole[(whole["x"] >= UTM[0]) & (whole["y"] < UTM[1])]
    assert_holds(pk.read(path, bounds=(UTM[0], -np.inf, np.inf, UTM[1])), inside.xyz, inside.fields)


def test_a_scans_labels_follow_its_chunks_and_bounds(tmp_path):
    scan = pk.sample_scan()[::10]
    scan.array("intensity").tofile(tmp_path / "a.bin")
    scan["label"].astype("<u4").tofile(tmp_path / "a.label")
    chunks = pk.read_chunks(tmp_path / "a.bin", 999, labels=True, bounds=(0, -99, -99, 99, 99, 99))
    ahead = scan[scan["x"] >= 0]
    assert_holds(pk.Cloud.concatenate(chunks), ahead.xyz, {"label": ahead["label"]})


def test_a_fault_in_a_later_block_of_text_is_placed(tmp_path, small_chunks):
    (tmp_path / "a.csv").write_text("title\nx,y,z\n" + "1,2,3\n" * 3000 + "1,oak,3\n")
    with pytest.raises(ValueError, match="line 3003 has 'oak'"):
        list(pk.read_chunks(tmp_path / "a.csv", 10))


@pytest.mark.parametrize("target", WRITABLE[1:])
@pytest.mark.parametrize("suffix", [".laz", ".csv", ".ply"])
def test_a_streamed_conversion_equals_a_whole_one(rng, tmp_path, small_chunks, suffix, target):
    cloud = random_cloud(rng)
    cloud["intensity"][:200], cloud["classification"][:200] = 1, 2  # the first chunks must not decide
    path = saved(tmp_path / f"a{suffix}", cloud)
    assert main(["convert", str(path), str(tmp_path / f"b{target}")]) == 0
    expected, found = pk.read(saved(tmp_path / f"c{target}", pk.read(path))), pk.read(tmp_path / f"b{target}")
    assert_holds(found, expected.xyz, expected.fields)
    assert_holds(found, cloud.xyz, cloud.fields)


def test_convert_takes_a_scale(rng, tmp_path):
    path = saved(tmp_path / "a.las", pk.Cloud(rng.random((9, 3))))
    assert main(["convert", str(path), str(tmp_path / "b.laz"), "--scale", "0.01"]) == 0
    las = laspy.read(tmp_path / "b.laz")
    assert (las.header.scales.tolist(), las.point_format.num_extra_bytes) == ([0.01] * 3, 0)


def test_info_sums_up_every_chunk(rng, tmp_path, small_chunks, capsys):
    cloud = random_cloud(rng)
    cloud.xyz[[7, 250], 1] = np.nan
    assert main(["info", str(saved(tmp_path / "a.pcd", cloud)), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["points"], facts["non_finite"]) == (300, 2)
    assert facts["fields"]["y"]["range"] == [np.nanmin(cloud["y"]), np.nanmax(cloud["y"])]


@pytest.mark.parametrize("suffix", [".las", ".laz", ".pcd", ".ply", ".npy", ".xyz"])
def test_a_chunk_takes_a_small_part_of_the_files_memory(rng, tmp_path, small_chunks, suffix):
    cloud = pk.Cloud(rng.random((200_000, 3)).round(3) + UTM)
    path = saved(tmp_path / f"a{suffix}", cloud)
    next(pk.read_chunks(path, 2000))
    tracemalloc.start()
    try:
        assert sum(map(len, pk.read_chunks(path, 2000))) == len(cloud)
        assert tracemalloc.get_traced_memory()[1] < cloud.xyz.nbytes / 4
    finally:
        tracemalloc.stop()


@needs_data
@pytest.mark.parametrize("share", [0.1, 0.4, -5])
def test_copc_is_read_by_its_index(monkeypatch, share):
    whole = pk.read(REAL_DATA / "lone_star.copc.laz")
    upper = whole.xyz.min(axis=0) + share * np.ptp(whole.xyz, axis=0) + [10, 10, 99]
    monkeypatch.setattr(pk.io.las.reader, "point_records", None)
    found = pk.read(REAL_DATA / "lone_star.copc.laz", bounds=(-np.inf, 0, 0, *upper))
    inside = whole[(whole.xyz < upper).all(axis=1)]
    assert (0 < len(found) < len(whole)) == (share > 0)
    assert_holds(found, inside.xyz, inside.fields)


@needs_data
@pytest.mark.parametrize("backend", [laspy.LazBackend.Lazrs, laspy.LazBackend.LazrsParallel])
def test_copc_within_wide_bounds_is_streamed_by_the_codec_of_this_process(monkeypatch, backend):
    path, batches = REAL_DATA / "lone_star.copc.laz", []
    monkeypatch.setattr(copc, "laz_backend", lambda: batches.append(None) or backend)
    found = pk.read(path, bounds=(0, 0, np.inf, np.inf))
    assert len(batches) > 1
    np.testing.assert_array_equal(found.xyz, laspy.read(path).xyz)


@pytest.mark.parametrize("later", ["007", ""])
def test_a_column_of_text_stays_text_in_later_chunks(tmp_path, small_chunks, later):
    path = tmp_path / "a.csv"
    path.write_text("x,y,z,tag\n" + "1.5,2,3,oak\n" * 150 + f"1.5,2,3,{later}\n" * 999)
    assert pk.Cloud.concatenate(pk.read_chunks(path, 50))["tag"].tolist() == ["oak"] * 150 + [later] * 999


@pytest.mark.parametrize("suffix", [".feather", ".parquet"])
def test_a_column_of_text_may_start_after_the_first_chunk(tmp_path, small_chunks, suffix):
    (tmp_path / "a.csv").write_text("x,y,z,tag\n" + "1.5,2,3,\n" * 999 + "1.5,2,3,oak\n")
    assert main(["convert", str(tmp_path / "a.csv"), str(tmp_path / f"b{suffix}")]) == 0
    assert [tag or "" for tag in pk.read(tmp_path / f"b{suffix}")["tag"]] == [""] * 999 + ["oak"]


@pytest.mark.parametrize("origin", [0, UTM])
def test_convert_warns_of_a_pcd_file_that_open3d_would_misread(rng, tmp_path, capsys, origin):
    path = saved(tmp_path / "a.ply", pk.Cloud(rng.random((9, 3)) + origin))
    assert main(["convert", str(path), str(tmp_path / "b.pcd")]) == 0
    assert ("write .ply" in capsys.readouterr().err) == (origin is UTM)
