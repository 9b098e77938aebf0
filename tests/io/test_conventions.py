"""What other programs read from the files that we write, and that `read` gives back what was written."""

import itertools
import struct

import laspy
import numpy as np
import pypcd4
import pyproj
import pytest
from trimesh.exchange.ply import load_ply

import pcl_kernels as pk
from tests.io.test_formats import SELF_DESCRIBING, UTM, assert_holds, saved

RGB, NORMALS = ("red", "green", "blue"), ("nx", "ny", "nz")
SHADES = np.array([[255, 128, 0], [1, 2, 3], [77, 200, 254]])
XYZ = np.array([[1.5, 2, 3], [4.1, 5, 6], [7, 8.3, -9]])
UNIT = np.array([[0, 0.6, 0.8], [1, 0, 0], [0, -0.28, 0.96]])


def apart(names, values):
    return dict(zip(names, values.T, strict=True))


def as_others_read(path):
    """Coordinates, 8-bit colours and normals, from where the format's own library looks for them."""
    if path.suffix in (".las", ".laz"):
        las = laspy.read(path)
        return las.xyz, np.stack([las[name] >> 8 for name in RGB], axis=1), None
    if path.suffix == ".pts":
        rows = np.loadtxt(path, skiprows=1)
        assert rows.shape[1] == 7  # PDAL refuses six
        return rows[:, :3], rows[:, -3:], None
    if path.suffix == ".pcd":
        cloud = pypcd4.PointCloud.from_path(path)
        normals = cloud.numpy(("normal_x", "normal_y", "normal_z")) if "normal_x" in cloud.fields else None
        assert cloud.pc_data["x"].dtype == np.float32
        return cloud.numpy("xyz"), cloud.decode_rgb(cloud.pc_data["rgb"].copy()), normals
    with path.open("rb") as file:
        mesh = load_ply(file)
    assert mesh["vertex_colors"].dtype == np.uint8
    return mesh["vertices"], mesh["vertex_colors"], mesh.get("vertex_normals")


CONVENTIONAL = [".las", ".laz", ".pcd", ".ply", ".pts"]
COLOURS = {
    "8 bits": apart(RGB, SHADES.astype("u1")),
    "from text": apart("rgb", SHADES),
    "floats to 255": apart(RGB, SHADES.astype("f4")),
    "shares": {"colors": SHADES / 255},
    "computed shares": {"rgb": SHADES / 255 + 1e-4 * (SHADES < 200)},
    "times 257": apart(RGB, SHADES.astype("u2") * 257),
    "times 256": apart(RGB, SHADES.astype("u2") * 256),
    "16 bits": apart(RGB, (SHADES * 257 + (SHADES < 100)).astype("i8")),
}


@pytest.mark.parametrize("fields", COLOURS.values(), ids=COLOURS)
@pytest.mark.parametrize("suffix", CONVENTIONAL)
def test_colours_of_any_scale_and_name(tmp_path, suffix, fields):
    path = saved(tmp_path / f"a{suffix}", pk.Cloud(XYZ, fields))
    np.testing.assert_array_equal(as_others_read(path)[1], SHADES)
    assert_holds(pk.read(path), XYZ, fields)
    assert not any(name.endswith("_exact") for name in pk.read(path).fields)


@pytest.mark.parametrize(("first", "second"), itertools.product(SELF_DESCRIBING, CONVENTIONAL))
def test_every_pair_of_formats(tmp_path, first, second):
    fields = apart(RGB, SHADES.astype("u1")) | apart(NORMALS, UNIT) | {"intensity": [0.25, 0.5, 0.99]}
    middle = pk.read(saved(tmp_path / f"a{first}", pk.Cloud(XYZ, fields)))
    xyz, colours, normals = as_others_read(saved(tmp_path / f"b{second}", middle))
    np.testing.assert_allclose(xyz, XYZ, rtol=1e-7)
    np.testing.assert_array_equal(colours, SHADES)
    if second in (".pcd", ".ply"):
        np.testing.assert_allclose(normals, UNIT, rtol=1e-7)
    back = pk.read(tmp_path / f"b{second}")
    np.testing.assert_allclose(back.xyz, XYZ, rtol=1e-15)
    assert_holds(back, back.xyz, fields)


@pytest.mark.parametrize("fields", [{"normals": UNIT}, apart(("normal_x", "normal_y", "normal_z"), UNIT)])
@pytest.mark.parametrize("suffix", [".pcd", ".ply"])
def test_normals_take_the_formats_names(tmp_path, suffix, fields):
    path = saved(tmp_path / f"a{suffix}", pk.Cloud(XYZ, COLOURS["8 bits"] | fields))
    np.testing.assert_allclose(as_others_read(path)[2], UNIT, rtol=1e-7)
    assert_holds(pk.read(path), XYZ, fields)


def test_pcd_keeps_float64_for_map_coordinates(tmp_path):
    path = saved(tmp_path / "a.pcd", pk.Cloud(XYZ + UTM))
    np.testing.assert_array_equal(pypcd4.PointCloud.from_path(path).numpy("xyz"), XYZ + UTM)


@pytest.mark.parametrize("values", [np.int64([2**63 - 1, -(2**63), 2**60 + 1]), np.uint64([2**64 - 1, 0, 7])])
def test_ply_has_no_64_bit_integers_and_loses_none(tmp_path, values):
    path = saved(tmp_path / "a.ply", pk.Cloud(XYZ, {"t": values}))
    assert b"property double t\nproperty ushort t_exact\n" in path.read_bytes()
    np.testing.assert_array_equal(pk.read(path)["t"], values, strict=True)


@pytest.mark.parametrize("suffix", [".pcd", ".ply"])
def test_headers_are_ascii(tmp_path, suffix):
    fields = {"höhe": [1.0, 2, 3], "強度": [4, 5, 6]}
    path = saved(tmp_path / f"a{suffix}", pk.Cloud(XYZ, fields))
    assert path.read_bytes().partition(b"end_header" if suffix == ".ply" else b"DATA")[0].isascii()
    assert_holds(pk.read(path), XYZ, fields)


def test_pts_colours_get_an_intensity_that_is_not_read_back(tmp_path):
    path = saved(tmp_path / "a.pts", pk.Cloud(XYZ, COLOURS["8 bits"]))
    assert path.read_text().splitlines()[1] == "1.5 2 3 0 255 128 0"
    assert tuple(pk.read(path).fields) == RGB
    path.write_text(path.read_text().replace("1.5 2 3 0", "1.5 2 3 9"))
    with pytest.raises(ValueError, match="it has intensities"):
        pk.read(path)


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([-2048, 0, 63487], [-2048, 0, 63487]),
        (np.uint16([0, 13107, 65535]), [0, 409, 2047]),
        ([np.nan, 0.2, 1], [0, 409, 2047]),
        ([-5000, -4000, -1], [0, 409, 2046]),
    ],
)
def test_pts_intensity_is_in_the_range_that_pdal_takes(tmp_path, values, stored):
    path = saved(tmp_path / "a.pts", pk.Cloud(XYZ, {"intensity": values}))
    assert np.loadtxt(path, skiprows=1)[:, 3].tolist() == stored
    np.testing.assert_array_equal(pk.read(path)["intensity"], values)


def test_pts_files_that_were_joined_do_not_lose_the_second(tmp_path):
    path = saved(tmp_path / "a.pts", pk.Cloud(XYZ, COLOURS["shares"]))
    path.write_text(path.read_text() * 2)
    with pytest.raises(ValueError, match="more lines follow"):
        pk.read(path)


def test_a_pts_file_that_lost_rows_does_not_mismatch_its_further_fields(tmp_path):
    lines = saved(tmp_path / "a.pts", pk.Cloud(XYZ, {"ring": [7, 8, 9]})).read_text().splitlines()
    (tmp_path / "a.pts").write_text("\n".join(["2", *lines[2:]]))
    with pytest.raises(ValueError, match="comments at its end"):
        pk.read(tmp_path / "a.pts")


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ([0, 0.5, 1], [0, 32768, 65535]),
        ([0.0, 7, 255], [0, 7, 255]),
        ([0, 127.5, 255], [0, 32768, 65535]),
        ([-2047, 0, 2048], [0, 2047, 4095]),
        ([0, 1e5, 2e5], [0, 32768, 65535]),
        ([np.nan, 0.5, 1], [0, 32768, 65535]),
    ],
)
def test_las_intensity_is_spread_over_16_bits_unless_it_is_whole(tmp_path, given, stored):
    path = saved(tmp_path / "a.las", pk.Cloud(XYZ, {"intensity": given}))
    assert laspy.read(path).intensity.tolist() == stored
    assert_holds(pk.read(path), pk.read(path).xyz, {"intensity": given})


def test_what_another_program_changes_stays_changed(tmp_path):
    fields = {"intensity": [0.1, 0.2, 0.3], "classification": [300, 2, -1]}
    las = laspy.read(saved(tmp_path / "a.las", pk.Cloud(XYZ, fields)))
    assert np.array(las.classification).tolist() == [255, 2, 0]
    las.intensity[1], las.classification[0] = 65535, 6
    las.write(tmp_path / "a.las")
    back = pk.read(tmp_path / "a.las")
    assert_holds(back, back.xyz, {"intensity": [0.1, 1, 0.3], "classification": [6, 2, -1]})


def legacy_las(path, keys=(), extras=(), point_format=1, version="1.2"):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.add_extra_dims(list(extras))
    if keys:
        entries = [number for key, value in keys for number in (key, 0, 1, value)]
        data = struct.pack(f"<{4 + len(entries)}H", 1, 1, 0, len(keys), *entries)
        header.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", data))
    las = laspy.LasData(header)
    las.x, las.y, las.z = XYZ.T
    las.scan_angle_rank = [-90, 7, 30]
    las.write(path)
    return las


def test_a_las_file_moves_to_a_point_format_that_fits(tmp_path):
    legacy_las(tmp_path / "a.las", [(3072, 32612)])
    cloud = pk.read(tmp_path / "a.las")
    assert laspy.read(saved(tmp_path / "b.las", cloud.with_fields(**COLOURS["8 bits"]))).point_format.id == 3
    cloud = cloud.with_fields(classification=[64, 2, 2], number_of_returns=[15, 1, 1])
    las = laspy.read(saved(tmp_path / "b.las", cloud))
    assert (las.point_format.id, las.point_format.num_extra_bytes, las.header.global_encoding.wkt) == (
        6,
        0,
        1,
    )
    assert (las.classification.tolist(), las.scan_angle.tolist()) == ([64, 2, 2], [-15000, 1167, 5000])
    assert las.header.parse_crs().to_epsg() == 32612
    assert_holds(pk.read(tmp_path / "b.las"), cloud.xyz, cloud.fields)
    assert pk.read(tmp_path / "b.las").metadata["crs"] == "EPSG:32612"


def test_a_new_las_file_has_valid_returns_counts_and_ranges(tmp_path):
    cloud = pk.Cloud(XYZ, {"height": [5.0, np.nan, -2], "tree": np.int16([4, -3, 9])}, {"crs": "EPSG:3857"})
    las = laspy.read(saved(tmp_path / "a.las", cloud))
    assert np.array([las.return_number, las.number_of_returns]).tolist() == [[1, 1, 1]] * 2
    assert struct.unpack_from("<3I", (tmp_path / "a.las").read_bytes(), 107) == (3, 3, 0)
    ranges = [[*item.min, *item.max] for item in las.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs]
    assert ranges == [[-2, 5], [-3, 9]]
    keys = {key.id: key.value_offset for key in las.vlrs.get("GeoKeyDirectoryVlr")[0].geo_keys}
    assert keys == {1024: 1, 3072: 3857, 3076: 9001}


@pytest.mark.parametrize(
    ("keys", "expected", "units"),
    [
        ([(3072, 25832), (4096, 5783)], "EPSG:25832+5783", ["metre"] * 3),
        ([(3072, 2263), (3076, 9003)], "EPSG:2263", ["US survey foot"] * 2),
        ([(3072, 32104), (3076, 9003), (4096, 5703), (4099, 9003)], "COMPD_CS", ["US survey foot"] * 3),
        ([(2048, 4269), (3072, 32767), (3074, 16010), (3076, 9002)], "PROJCS", ["foot"] * 2),
    ],
)
def test_a_coordinate_system_keeps_its_units_and_heights(tmp_path, keys, expected, units):
    legacy_las(tmp_path / "a.las", keys)
    crs = pk.read(tmp_path / "a.las").metadata["crs"]
    assert crs.startswith(expected)
    assert [axis.unit_name for axis in pyproj.CRS(crs).axis_info] == units
    assert pk.read(saved(tmp_path / "b.laz", pk.Cloud(XYZ, {}, {"crs": crs}))).metadata["crs"] == crs


def test_the_datum_of_an_unnamed_projection_is_not_taken_for_the_system(tmp_path):
    legacy_las(tmp_path / "a.las", [(1024, 1), (2048, 4269)])
    assert "crs" not in pk.read(tmp_path / "a.las").metadata


@pytest.mark.parametrize(("scales", "expected"), [(None, [150, np.nan, -4]), ([0.01], [1.5, np.nan, -0.04])])
def test_no_data_is_nan_and_is_declared_again(tmp_path, scales, expected):
    extra = laspy.ExtraBytesParams("height", "i2", scales=scales, offsets=scales and [0], no_data=[-9999])
    las = legacy_las(tmp_path / "a.las", extras=[extra])
    las.points.array["height"] = [150, -9999, -4]
    las.write(tmp_path / "a.las")
    np.testing.assert_array_equal(pk.read(tmp_path / "a.las")["height"], expected)
    back = laspy.read(saved(tmp_path / "b.laz", pk.read(tmp_path / "a.las")))
    (declared,) = back.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs
    assert (back.points.array["height"].tolist(), declared.no_data[0]) == ([150, -9999, -4], -9999)
    assert [*declared.min, *declared.max] == [expected[2], expected[0]]


def test_a_scale_rounds_computed_coordinates_and_adds_no_dimension(rng, tmp_path):
    cloud = pk.Cloud(rng.normal(UTM, 20, (99, 3)))
    pk.write(tmp_path / "a.laz", cloud, scale=(0.01, 0.01, 0.001))
    las = laspy.read(tmp_path / "a.laz")
    assert (las.header.scales.tolist(), las.point_format.num_extra_bytes) == ([0.01, 0.01, 0.001], 0)
    assert (abs(las.xyz - cloud.xyz) <= [0.00501, 0.00501, 0.000501]).all()
    for name, scale, message in (
        ("a.laz", 1e-12, "cannot span"),
        ("a.laz", 0, "positive"),
        ("a.ply", 1, "las"),
    ):
        with pytest.raises(ValueError, match=message):
            pk.write(tmp_path / name, cloud, scale=scale)


def test_las_header_text_becomes_ascii_and_waveforms_stay_where_it_points(tmp_path):
    legacy_las(tmp_path / "a.las", point_format=4, version="1.3")
    data = bytearray((tmp_path / "a.las").read_bytes())
    data[58:90] = "Relevé".encode().ljust(32, b"\0")
    struct.pack_into("<Q", data, 227, len(data))
    record = struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, 8, b"") + b"WAVEFORM"
    (tmp_path / "a.las").write_bytes(data + record)
    written = saved(tmp_path / "b.laz", pk.read(tmp_path / "a.las")).read_bytes()
    assert written[struct.unpack_from("<Q", written, 227)[0] :] == record
    assert laspy.read(tmp_path / "b.laz").header.generating_software == "Releve"


@pytest.mark.parametrize("suffix", [".laz", ".pcd"])
def test_metadata_that_only_shares_a_name_is_passed_over(tmp_path, suffix):
    np.savez(tmp_path / "a.npz", coord=XYZ, offset=[1, 3], scale="m", width=[1, 2], viewpoint=np.eye(4))
    back = pk.read(saved(tmp_path / f"b{suffix}", pk.read(tmp_path / "a.npz")))
    np.testing.assert_allclose(back.xyz, XYZ, rtol=1e-15)
    assert suffix == ".laz" or back.metadata["viewpoint"] == [0, 0, 0, 1, 0, 0, 0]
