"""Every format but delimited text's many dialects and `.bin`'s layouts, which have files of their own."""

import io
import pickle
import struct

import laspy
import numpy as np
import pyarrow.feather
import pypcd4
import pytest
from trimesh.exchange.ply import load_ply

import pcl_kernels as pk
from pcl_kernels.io.formats import KEEP_METADATA, MODULES, WRITABLE
from tests.support import REAL_DATA, needs_data, run_python

UTM = [515_000, 4_918_000, 2_300]
SELF_DESCRIBING = [suffix for suffix in WRITABLE if suffix != ".bin"]
TEXT = [suffix for suffix, module in MODULES.items() if module == "text"]


def random_cloud(rng, count=300, dtype=np.float64):
    xyz = (rng.uniform(-50, 50, (count, 3)) + (UTM if dtype == np.float64 else 0)).astype(dtype)
    fields = {
        "intensity": rng.random(count, np.float32),
        **{name: rng.integers(0, 256, count, np.uint8) for name in ("red", "green", "blue")},
        "classification": rng.integers(-3, 400, count, np.int16),
        "gps_time": 1e9 + rng.random(count),
        "nanoseconds": rng.integers(2**60, 2**61, count),
        "blank": np.where(rng.random(count) < 0.5, np.nan, 1e-300),
    }
    return pk.Cloud(xyz, fields)


def saved(path, cloud):
    pk.write(path, cloud)
    return path


def assert_holds(cloud, xyz, fields):
    np.testing.assert_array_equal(cloud.xyz, xyz)
    for name, values in fields.items():
        np.testing.assert_array_equal(cloud.fields[name], values, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("suffix", SELF_DESCRIBING)
def test_writing_then_reading_loses_nothing(rng, tmp_path, suffix, count, dtype):
    cloud = random_cloud(rng, count, dtype)
    back = pk.read(saved(tmp_path / f"a{suffix}", cloud))
    assert_holds(pickle.loads(pickle.dumps(back)), cloud.xyz, cloud.fields)
    assert all(
        values.flags.writeable and values.dtype.isnative for values in (back.xyz, *back.fields.values())
    )
    if MODULES[suffix] != "las":
        assert list(back.fields) == list(cloud.fields)
    if suffix not in TEXT and count:
        assert back.xyz.dtype == dtype
    assert [path.name for path in tmp_path.iterdir()] == [f"a{suffix}"]


@pytest.mark.parametrize("suffix", SELF_DESCRIBING)
def test_wide_fields_are_kept_whole_or_numbered(rng, tmp_path, suffix):
    wide = rng.random((5, 3), np.float32)
    back = pk.read(saved(tmp_path / f"a{suffix}", pk.Cloud(rng.random((5, 3)), {"flow": wide})))
    split = suffix in (".ply", *TEXT)
    assert_holds(back, back.xyz, {f"flow_{k}": wide[:, k] for k in range(3)} if split else {"flow": wide})


@pytest.mark.parametrize("suffix", KEEP_METADATA)
@pytest.mark.parametrize("crs", ["EPSG:32610", "EPSG:4326", 'PROJCS["somewhere"]'])
def test_the_coordinate_system_is_kept(rng, tmp_path, suffix, crs):
    cloud = pk.Cloud(rng.random((5, 3)), metadata={"crs": crs})
    assert pk.read(saved(tmp_path / f"a{suffix}", cloud)).metadata["crs"] == crs


@pytest.mark.parametrize(
    "suffix", [suffix for suffix in SELF_DESCRIBING if suffix not in (".xyz", ".txt", ".csv")]
)
@pytest.mark.parametrize("share", [0.01, 0.3, 0.5, 0.97])
def test_a_truncated_file_is_named(rng, tmp_path, suffix, share):
    path = saved(tmp_path / f"cut{suffix}", random_cloud(rng))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"cut\{suffix}: "):
        pk.read(path)


@pytest.mark.parametrize("suffix", SELF_DESCRIBING)
def test_damaged_bytes_give_a_cloud_or_a_value_error(rng, tmp_path, suffix):
    path = saved(tmp_path / f"a{suffix}", random_cloud(rng, 40))
    whole, refused = np.fromfile(path, np.uint8), 0
    for turn in range(150):
        damaged = whole.copy()
        damaged[rng.integers(0, 400 if turn % 2 else len(whole), 2)] = rng.choice(
            [0, 10, 32, 57, 127, 255], 2
        )
        damaged.tofile(path)
        try:
            pk.read(path)
        except ValueError as error:
            refused += path.name in str(error)
    assert refused


@pytest.mark.parametrize("suffix", [".las", ".laz", ".pcd", ".ply", ".npy"])
def test_a_header_that_claims_too_many_points_is_refused_before_allocating(rng, tmp_path, suffix):
    path = saved(tmp_path / f"a{suffix}", pk.Cloud(rng.random((777, 3))))
    data, huge = path.read_bytes(), 10**12
    if MODULES[suffix] == "las":
        data = data[:247] + struct.pack("<Q", huge) + data[255:]
    elif suffix == ".npy":
        data = data.replace(b"777, 3), }" + b" " * 10, b"%d, 3), }" % huge)
    else:
        data = data.replace(b" 777\n", b" %d\n" % huge)
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"header calls for .*000,000,000"):
        pk.read(path)


def test_a_refused_write_leaves_the_old_file(rng, tmp_path):
    path = saved(tmp_path / "a.las", random_cloud(rng))
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"a\.las: .*NaN"):
        pk.write(path, pk.Cloud([[np.nan, 0, 0]]))
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_bin_is_rounded_only_when_asked(rng, tmp_path):
    cloud, path = pk.Cloud(rng.random((9, 3)) + UTM), tmp_path / "a.bin"
    with pytest.raises(ValueError, match="would round x"):
        pk.write(path, cloud)
    for dtype in ("float64", "float32"):
        pk.write(path, cloud, dtype=dtype)
        assert path.read_bytes() == cloud.xyz.astype(dtype).tobytes()


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".csv"])
def test_a_fields_name_cannot_break_out_of_a_header(tmp_path, suffix):
    cloud = pk.Cloud([[1.0, 2, 3]], {"=a b\nend_header": [7]})
    assert_holds(pk.read(saved(tmp_path / f"a{suffix}", cloud)), cloud.xyz, {"_a_b_end_header": [7]})


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".feather", ".npz", ".npy"])
def test_text_fields_are_kept_where_a_format_can(tmp_path, suffix):
    cloud = pk.Cloud([[1.0, 2, 3], [4, 5, 6]], {"note": ["oak, old", 'the "elm"']})
    assert_holds(pk.read(saved(tmp_path / f"a{suffix}", cloud)), cloud.xyz, cloud.fields)


@pytest.mark.parametrize(
    ("suffix", "text"), [(".ply", "oak"), (".las", "oak"), (".csv", "=1+1"), (".csv", "007")]
)
def test_text_that_a_format_cannot_hold_safely_is_refused(tmp_path, suffix, text):
    with pytest.raises(ValueError, match=r"'note'.*\.parquet"):
        pk.write(tmp_path / f"a{suffix}", pk.Cloud([[1.0, 2, 3]], {"note": [text]}))


@pytest.mark.parametrize("place", ["00/velodyne/7.label", "00/labels/7.label"])
def test_label_files_are_found_when_asked_for(tmp_path, place):
    for folder in ("velodyne", "labels"):
        (tmp_path / "00" / folder).mkdir(parents=True)
    scan = saved(tmp_path / "00/velodyne/7.bin", pk.Cloud(np.float32([[1, 2, 3], [4, 5, 6]])))
    with pytest.raises(FileNotFoundError, match=r"no 7\.label"):
        pk.read(scan, columns=3, labels=True)
    np.uint32([40, 10 | 3 << 16]).tofile(tmp_path / place)
    cloud = pk.read(scan, columns=3, labels=True)
    assert_holds(cloud, cloud.xyz, {"label": [40, 10], "instance": [0, 3]})
    assert pk.read(scan, columns=3).fields == {}
    np.uint32([40]).tofile(tmp_path / place)
    with pytest.raises(ValueError, match=r"7\.label: .*truncated"):
        pk.read(scan, columns=3, labels=tmp_path / place)


def las_with_extras(rng, path):
    header = laspy.LasHeader(version="1.2", point_format=3)
    header.scales, header.offsets = np.array([0.001, 0.002, 0.0005]), np.array(UTM, float)
    header.add_extra_dim(laspy.ExtraBytesParams("Pulse width", "u2", "ns", offsets=[1.0], scales=[0.1]))
    header.add_extra_dim(laspy.ExtraBytesParams("Ring", "i2", offsets=[0.0], scales=[0.5]))
    header.vlrs.append(laspy.VLR("someone", 7, "notes", b"kept"))
    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(50, header=header))
    las.points.array.view(np.uint8)[:] = rng.integers(0, 100, las.points.array.nbytes)
    las.write(path)
    return las


def test_las_to_laz_keeps_every_byte_of_the_points_and_the_header(rng, tmp_path):
    las = las_with_extras(rng, tmp_path / "a.las")
    back = laspy.read(saved(tmp_path / "a.laz", pk.read(tmp_path / "a.las")))
    assert back.points.array.tobytes() == las.points.array.tobytes()
    assert (back.header.version, back.header.point_format) == (las.header.version, las.header.point_format)
    np.testing.assert_array_equal([back.header.scales, back.header.offsets], [las.header.scales, UTM])
    assert back.header.vlrs.get_by_id("someone")[0].record_data == b"kept"


def test_a_las_cloud_may_be_moved_and_its_fields_changed(rng, tmp_path):
    las_with_extras(rng, tmp_path / "a.las")
    cloud = pk.read(tmp_path / "a.las")
    fields = {
        **cloud.fields,
        "Pulse width": rng.random(50),
        "classification": np.arange(50),
        "new": np.ones(50),
    }
    moved = pk.Cloud(cloud.xyz * np.pi, fields, cloud.metadata)
    assert_holds(pk.read(saved(tmp_path / "b.laz", moved)), moved.xyz, fields)


def test_other_readers_of_our_las_get_fine_coordinates_and_may_change_them(rng, tmp_path):
    cloud = random_cloud(rng)
    las = laspy.read(saved(tmp_path / "a.las", cloud))
    np.testing.assert_allclose(las.xyz, cloud.xyz, rtol=0, atol=1e-7)
    las.Z += 1000
    las.write(tmp_path / "a.las")
    np.testing.assert_array_equal(pk.read(tmp_path / "a.las").xyz[:, 2], las.z)


def test_decimal_coordinates_take_their_own_las_scale_and_no_extra_room(rng, tmp_path):
    xyz = (rng.uniform(-50, 50, (99, 3)) + UTM).round(3)
    las = laspy.read(saved(tmp_path / "a.las", pk.Cloud(xyz)))
    assert (las.header.scales.tolist(), las.header.point_format.num_extra_bytes) == ([0.001] * 3, 0)
    np.testing.assert_array_equal(las.xyz.round(3), xyz)


def test_laz_is_read_in_a_child_forked_after_use(rng, tmp_path):
    program = """
import multiprocessing, sys, pcl_kernels as pk
pk.read(sys.argv[1])
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(len(pool.apply_async(pk.read, sys.argv[1:]).get(60)))
"""
    assert run_python(program, saved(tmp_path / "a.laz", pk.Cloud(rng.random((120_000, 3))))) == "120000"


PCD_HEADER = """# by hand
VERSION .7
FIELDS x y z _ rgba _ histogram
SIZE 4 4 4 1 4 2 4
TYPE F F F U U U F
COUNT 1 1 1 4 1 1 2
WIDTH 1
HEIGHT 2
POINTS 2
DATA {}
"""


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd_padding_colour_and_wide_fields(tmp_path, encoding):
    layout = "f4, f4, f4, (4,)u1, u4, u2, (2,)f4"
    rows = np.array([(1, 2, 3, 0, 0x04010203, 0, (5, 6)), (np.nan, 0, 0, 0, 0xFF0000FF, 0, (7, 8))], layout)
    planes = b"".join(rows[name].tobytes() for name in rows.dtype.names)
    literal = b"".join(b"\0" + bytes([byte]) for byte in planes)  # LZF runs of one byte
    body = {
        "ascii": b"1  2\t3 0 0 0 0 67174915 0 5 6 \r\n\r\nnan 0 0 0 0 0 0 4278190335 0 7 8",
        "binary": rows.tobytes() + bytes(100),  # PCL fills the last page
        "binary_compressed": struct.pack("<II", len(literal), len(planes)) + literal,
    }[encoding]
    (tmp_path / "a.pcd").write_bytes(PCD_HEADER.format(encoding).encode() + body)
    cloud = pk.read(tmp_path / "a.pcd")
    fields = {
        "red": [1, 0],
        "green": [2, 0],
        "blue": [3, 255],
        "alpha": [4, 255],
        "histogram": [[5, 6], [7, 8]],
    }
    for found in (cloud, pk.read(saved(tmp_path / "b.pcd", cloud))):
        assert_holds(found, [[1, 2, 3], [np.nan, 0, 0]], fields)
        assert (list(found.fields), found.metadata["height"]) == (list(fields), 2)
    assert "rgba" in pypcd4.PointCloud.from_path(tmp_path / "b.pcd").fields

    (tmp_path / "a.pcd").write_bytes(PCD_HEADER.format(encoding).encode() + body[:45])
    with pytest.raises(ValueError, match="truncated"):
        pk.read(tmp_path / "a.pcd")


@pytest.mark.parametrize("order", ["", "<", ">"])
def test_a_ply_mesh_of_triangles_and_quads_gives_its_vertices(tmp_path, order):
    encoding = {"": "ascii", "<": "binary_little_endian", ">": "binary_big_endian"}[order]
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex 2\nproperty float X\nproperty float Y\n"
        "property float Z\n"
        "property ushort Intensity\nelement face 2\nproperty list uchar int vertex_indices\nend_header\n"
    )
    rows = [("3fH", 1, 2, 3, 60000), ("3fH", 4, 5, 6, 7), ("B3i", 3, 0, 1, 0), ("B4i", 4, 0, 1, 0, 1)]
    parts = [
        struct.pack(order + layout, *row) if order else f"{' '.join(map(str, row))}\n".encode()
        for layout, *row in rows
    ]
    (tmp_path / "a.ply").write_bytes(header.encode() + b"".join(parts))
    assert_holds(pk.read(tmp_path / "a.ply"), [[1, 2, 3], [4, 5, 6]], {"intensity": [60000, 7]})
    for kept in (1, 3):
        (tmp_path / "a.ply").write_bytes(header.encode() + b"".join(parts[:kept]))
        with pytest.raises(ValueError, match="truncated"):
            pk.read(tmp_path / "a.ply")


def test_a_ply_header_with_odd_lines_is_read_right_or_refused(tmp_path):
    lines = [b"ply", b"format binary_little_endian 1.0", b"comment caf\xe9", b"", b"element vertex 2"]
    lines += [b"property float " + name for name in (b"x", b"y", b"z", b"Return Number")]
    data = b"\n".join([*lines, b"end_header", np.arange(8, dtype="<f4").tobytes()])
    (tmp_path / "a.ply").write_bytes(data)
    assert_holds(pk.read(tmp_path / "a.ply"), [[0, 1, 2], [4, 5, 6]], {"return_number": [3, 7]})
    for old, new, message in [(b"Return Number", b"z", "twice"), (b"vertex 2", b"vertex 1", "longer")]:
        (tmp_path / "a.ply").write_bytes(data.replace(old, new))
        with pytest.raises(ValueError, match=message):
            pk.read(tmp_path / "a.ply")


def test_trimesh_reads_our_ply(rng, tmp_path):
    cloud = random_cloud(rng)
    loaded = load_ply(io.BytesIO(saved(tmp_path / "a.ply", cloud).read_bytes()))
    np.testing.assert_array_equal(loaded["vertices"], cloud.xyz)


@pytest.mark.parametrize(
    ("arrays", "fields"),
    [
        ({"anything": [[1, 2, 3, 4]]}, {"intensity": [4]}),
        ({"normals": [[0, 0, 1]], "Points": [[1, 2, 3]], "pose": np.eye(4)}, {"normals": [[0, 0, 1]]}),
        ({"pos": [[1, 2, 3]], "y": [7]}, {"field_y": [7]}),
        ({"X": [1], "Y": [2], "Z": [3], "ring": [9]}, {"ring": [9]}),
    ],
)
def test_npz_layouts(tmp_path, arrays, fields):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    cloud = pk.read(tmp_path / "a.npz")
    assert_holds(cloud, [[1, 2, 3]], fields)
    assert (list(cloud.fields), list(cloud.metadata)) == (list(fields), ["pose"] * ("pose" in arrays))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.ones((5, 3)), "b": np.ones((5, 3))}, "cannot tell which"),
        ({"points": np.ones((3, 500))}, "transposed"),
        ({"points": np.array([{}])}, "pickled"),
    ],
)
def test_unclear_or_pickled_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        pk.read(tmp_path / "a.npz")


def as_its_library_reads(path):
    """Each column, by the name that we give it."""
    if MODULES[path.suffix] == "las":
        las = laspy.read(path)
        columns = {
            name.lower(): las[name.lower() if len(name) == 1 else name]
            for name in las.point_format.dimension_names
        }
        for extra in (item for vlr in las.vlrs.get("ExtraBytesVlr") for item in vlr.extra_bytes_structs):
            name = extra.format_name()
            columns[name.lower()] = np.where(las.points.array[name] == extra.no_data, np.nan, las[name])
        return columns
    if path.suffix == ".pcd":
        cloud = pypcd4.PointCloud.from_path(path)
        columns = {name: cloud.pc_data[name] for name in cloud.fields}
        if "rgb" in columns:
            colours = cloud.decode_rgb(columns.pop("rgb").copy()).T
            columns |= dict(zip(("red", "green", "blue"), colours, strict=True))
        return columns
    if path.suffix == ".ply":
        rows = load_ply(io.BytesIO(path.read_bytes()))["metadata"]["_ply_raw"]["vertex"]["data"]
        return {name: rows[name] for name in rows.dtype.names}
    if path.suffix == ".feather":
        table = pyarrow.feather.read_table(path)
        return {name: table[name].to_numpy() for name in table.column_names}
    if path.suffix == ".npz":
        return dict(zip("xyz", np.load(path)["pc"].T, strict=True))
    names = {".xyz": "x y z", ".csv": "x y z nx ny nz", ".pts": "x y z intensity red green blue"}[path.suffix]
    rows = np.loadtxt(
        path, delimiter="," if path.suffix == ".csv" else None, skiprows=int(path.suffix != ".xyz")
    )
    return dict(zip(names.split(), rows.T, strict=True))


NOT_ONE_CLOUD = ("*.txt", "*_boxes.npz", "*_samples.npz")  # poses, boxes, and collections of clouds
REAL_CLOUDS = sorted(
    path.name
    for path in REAL_DATA.glob("*")
    if path.suffix in SELF_DESCRIBING and not any(map(path.match, NOT_ONE_CLOUD))
)


@needs_data
@pytest.mark.parametrize("name", REAL_CLOUDS)
def test_real_files_read_as_their_libraries_read_them_and_not_when_cut(tmp_path, name):
    cloud, expected = pk.read(REAL_DATA / name), as_its_library_reads(REAL_DATA / name)
    found = dict(zip("xyz", cloud.xyz.T, strict=True)) | cloud.fields
    for (ours, values), (theirs, wanted) in zip(found.items(), expected.items(), strict=True):
        assert ours.lower().replace("_", "") == theirs.lower().replace("_", "")
        np.testing.assert_array_equal(values, wanted)

    if not name.endswith((".xyz", ".csv")):  # which have no count
        (tmp_path / name).write_bytes(
            (REAL_DATA / name).read_bytes()[: (REAL_DATA / name).stat().st_size // 2]
        )
        with pytest.raises(ValueError, match=name):
            pk.read(tmp_path / name)


@needs_data
@pytest.mark.parametrize("name", ["lone_star.copc.laz", "lidr_topography.laz", "laspy_1_4.las"])
def test_real_las_files_convert_to_laz_unchanged(tmp_path, name):
    cloud = pk.read(REAL_DATA / name)
    path = saved(tmp_path / "a.laz", cloud)
    assert laspy.read(path).points == laspy.read(REAL_DATA / name).points
    by_way_of_npz = saved(tmp_path / "b.laz", pk.read(saved(tmp_path / "b.npz", cloud)))
    for key in ("crs", "scale", "offset", "standard_gps_time"):
        assert pk.read(by_way_of_npz).metadata[key] == pk.read(path).metadata[key] == cloud.metadata[key]


@needs_data
def test_real_semantickitti_labels():
    cloud = pk.read(REAL_DATA / "semantickitti_000000.bin", labels=True)
    packed = np.fromfile(REAL_DATA / "semantickitti_000000.label", np.uint32)
    assert_holds(cloud, cloud.xyz, {"label": packed & 0xFFFF, "instance": packed >> 16})
