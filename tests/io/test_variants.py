"""Files as other programs really write them: read right, or refused for a reason."""

import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import pcl_kernels as pk
from tests.io.test_conventions import XYZ, legacy_las
from tests.io.test_formats import assert_holds, saved
from tests.support import REAL_DATA, needs_data


def read(path, data):
    path.write_bytes(data)
    return pk.read(path)


@pytest.mark.parametrize("claimed", [0, 7])
@pytest.mark.parametrize("suffix", [".las", ".laz", ".pcd", ".ply", ".npy"])
def test_a_header_that_claims_too_few_points_is_refused(rng, tmp_path, suffix, claimed):
    path = saved(tmp_path / f"a{suffix}", pk.Cloud(rng.random((55555, 3)).round(2)))
    data = path.read_bytes()
    if suffix in (".las", ".laz"):
        data = data[:247] + struct.pack("<Q", claimed) + data[255:]
    else:
        data = data[:900].replace(b"55555", b"%5d" % claimed) + data[900:]
    with pytest.raises(ValueError, match="longer than"):
        read(path, data)


def test_las_with_padding_a_wrong_count_of_records_or_only_the_legacy_count(tmp_path):
    legacy_las(tmp_path / "a.las", [(3072, 32612)], version="1.4")
    data = bytearray((tmp_path / "a.las").read_bytes())
    struct.pack_into("<I", data, 100, 9)
    struct.pack_into("<I", data, 107, 3)
    struct.pack_into("<Q", data, 247, 0)
    cloud = read(tmp_path / "a.las", data + bytes(280))
    np.testing.assert_allclose(cloud.xyz, XYZ)
    assert cloud.metadata["crs"] == "EPSG:32612"


PCD = {
    "padding of count 0": b"FIELDS x y _ z\nSIZE 4 4 1 4\nTYPE F F U F\nCOUNT 1 1 0 1\nWIDTH 1\nDATA binary\n"
    + struct.pack("<3f", 1, 2, 3),
    "oldest": b"# .PCD v.5\r\nCOLUMNS x y z\r\nPOINTS 1\r\nDATA ascii\r\n1 2 3\r\n",
    "integers with decimals": b"FIELDS x y z i\nSIZE 4 4 4 1\nTYPE F F F U\nWIDTH 1\nDATA ASCII\n1 2 3 7.0\n",
}


@pytest.mark.parametrize("data", PCD.values(), ids=PCD)
def test_pcd_variants(tmp_path, data):
    assert read(tmp_path / "a.pcd", data).xyz.tolist() == [[1, 2, 3]]


def test_a_fraction_in_an_integer_column_is_damage(tmp_path):
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path / "a.pcd", PCD["integers with decimals"].replace(b"7.0", b"7.5"))


@pytest.mark.parametrize("views", [[[0, 1], [2, 3]], [[0, 1], [4, 5, 6]], [[], [1]]])
@pytest.mark.parametrize("order", ["", "<", ">"])
def test_ply_with_faces_first_and_a_list_on_each_vertex(tmp_path, order, views):
    encoding = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    header = (
        f"ply\r\nformat {encoding} 1.0\r\na scanner\nelement face 2\nproperty list uint8 int32 corners\n"
        "element vertex 2\nproperty float32 x\nproperty list ushort uint views\nproperty float y\n"
        "property double z\nend_header\n"
    )
    rows = [("B3i", 3, 0, 1, 0), ("B4i", 4, 0, 1, 0, 1)]
    rows += [
        (f"fH{len(seen)}Ifd", x, len(seen), *seen, x + 1, x + 2)
        for x, seen in zip((1, 4), views, strict=True)
    ]
    body = b"".join(
        struct.pack(order + layout, *row) if order else f"{' '.join(map(str, row))}\n".encode()
        for layout, *row in rows
    )
    cloud = read(tmp_path / "a.ply", header.encode() + body)
    assert (cloud.xyz.tolist(), [seen.tolist() for seen in cloud["views"]]) == ([[1, 2, 3], [4, 5, 6]], views)
    with pytest.raises(ValueError, match="truncated"):
        read(tmp_path / "a.ply", header.encode() + body[:-3])


@pytest.mark.parametrize(
    "points", [pa.array([[1.5, 2, 3]], pa.list_(pa.float64(), 3)), pa.array([{"x": 1.5, "y": 2, "z": 3}])]
)
def test_parquet_with_whole_points_in_one_column(tmp_path, points):
    pyarrow.parquet.write_table(pa.table({"Intensity": [7], "xyz": points}), tmp_path / "a.parquet")
    assert_holds(pk.read(tmp_path / "a.parquet"), [[1.5, 2, 3]], {"intensity": [7]})


@pytest.mark.parametrize("ids", [[1, 2, 3, 5], [1001, 7, 350, 12]])
@pytest.mark.parametrize("suffix", [".txt", ".npy"])
def test_a_column_of_ids_is_not_taken_for_x(rng, tmp_path, suffix, ids):
    rows, path = np.column_stack([ids, rng.random((4, 3))]), tmp_path / f"a{suffix}"
    (np.save if suffix == ".npy" else np.savetxt)(path, rows)
    with pytest.raises(ValueError, match=r"ids.*id,x,y,z"):
        pk.read(path)
    assert_holds(pk.read(path, columns=["id", "x", "y", "z"]), rows[:, 1:], {"id": ids})
    cloud = pk.Cloud(rows[:, :3], {"intensity": rows[:, 3]})
    for name in ("b.xyz", "b.npy", "b.pts"):
        assert_holds(pk.read(saved(tmp_path / name, cloud)), cloud.xyz, cloud.fields)


def test_e57_scans_are_posed_and_keep_their_fields(rng, tmp_path):
    pye57 = pytest.importorskip("pye57")
    local = rng.random((5, 3), np.float32).astype(float)
    points = dict(zip(("cartesianX", "cartesianY", "cartesianZ"), local.T.copy(), strict=True))
    with pye57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        file.write_scan_raw(points | {"intensity": np.arange(5.0)}, name="first")
        turn = np.sqrt([0.5, 0, 0, 0.5])  # a quarter, about z
        invalid = {"cartesianInvalidState": np.int8([0, 2, 0, 0, 0])}
        file.write_scan_raw(points | invalid, name="second", rotation=turn, translation=np.array([5e6, 0, 1]))
    cloud = pk.read(tmp_path / "a.e57")
    posed = local[:, [1, 0, 2]] * [-1, 1, 1] + [5e6, 0, 1]
    posed[1] = np.nan
    np.testing.assert_allclose(cloud.xyz, np.vstack([local, posed]), rtol=0, atol=1e-9)
    assert_holds(cloud, cloud.xyz, {"intensity": [*range(5), *[np.nan] * 5], "scan": [0] * 5 + [1] * 5})
    assert cloud.metadata["scan_names"] == ["first", "second"]
    assert_holds(pk.Cloud.concatenate(pk.read_chunks(tmp_path / "a.e57", 3)), cloud.xyz, cloud.fields)
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path / "a.e57", (tmp_path / "a.e57").read_bytes()[:-1024])
    with pytest.raises(ValueError, match="not written"):
        pk.write(tmp_path / "b.e57", cloud)


@needs_data
@pytest.mark.parametrize("name", ["two_scans_A_B.e57", "tiny_spherical.e57", "made_kitti_3scans_poses.e57"])
def test_real_e57_files_read_as_pye57_reads_them(name):
    pye57 = pytest.importorskip("pye57")
    with pye57.E57(str(REAL_DATA / name)) as file:
        scans = [file.read_scan(number, ignore_missing_fields=True) for number in range(file.scan_count)]
    expected = np.vstack([np.column_stack([scan[f"cartesian{axis}"] for axis in "XYZ"]) for scan in scans])
    xyz = pk.read(REAL_DATA / name).xyz
    np.testing.assert_allclose(xyz[np.isfinite(xyz[:, 0])], expected, rtol=0, atol=1e-9)
