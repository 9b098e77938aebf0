"""`pcl-kernels ground`, with laspy and rasterio as the readers."""

import json
import struct

import laspy
import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels.cli import main
from pcl_kernels.survey import ground
from pcl_kernels.survey.units import units_of
from tests.support import REAL_DATA
from tests.survey.surveys import ORIGIN, ground_at, hillside, quarters, read_all, write_all

CLOUD = hillside()
FOOT = 1200 / 3937


@pytest.fixture
def run(tmp_path):
    def run(clouds, *options, name="out", status=0):
        inputs = write_all(tmp_path / f"{name}-in", **clouds)
        assert main(["ground", str(inputs), "--out", str(tmp_path / name), *options]) == status
        return tmp_path / name

    return run


def test_only_the_classes_change(run, tmp_path):
    found, given = laspy.read(run({"a": CLOUD}) / "a.laz"), laspy.read(tmp_path / "out-in" / "a.laz")
    assert np.mean(found.classification == 2 - CLOUD["user_data"]) > 0.995
    given.classification = found.classification
    assert found.points == given.points
    assert found.header.parse_crs().to_epsg() == 25832


@pytest.mark.parametrize("name", ["simulated", "lidr_topography.laz", "laspy_1_4.las"])
def test_quarters_agree_with_the_whole(name, run):
    if name != "simulated" and not (REAL_DATA / name).exists():
        pytest.skip(f"the real tiles are not in {REAL_DATA}")
    cloud = CLOUD if name == "simulated" else pk.read(REAL_DATA / name)
    cloud = cloud.with_fields(gps_time=np.arange(len(cloud), dtype=float), classification=0)
    whole, cut = read_all(run({"a": cloud})), read_all(run(quarters(cloud), name="cut"))
    assert np.mean(whole["classification"] == cut["classification"]) >= 0.999


def test_other_classes_stay_and_noise_and_withheld_points_are_not_ground(run):
    classes = np.resize(np.uint8([0, 1, 2, 6, 7, 9, 18, 1]), len(CLOUD))
    withheld = np.arange(len(CLOUD)) % 8 == 7
    is_left_out = withheld | np.isin(classes, (7, 18))
    cloud = CLOUD.with_fields(classification=classes, withheld=withheld, z=CLOUD["z"] - is_left_out)
    found, is_open = read_all(run({"a": cloud}))["classification"], (classes <= 2) & ~withheld
    np.testing.assert_array_equal(found[~is_open], classes[~is_open])
    assert np.mean(found[is_open] == 2 - CLOUD["user_data"][is_open]) > 0.99


def test_normalised_heights_keep_the_elevation_and_the_scale(run, tmp_path, capsys):
    out = run({"a": CLOUD}, "--normalize")
    found = laspy.read(out / "a.laz")
    np.testing.assert_array_equal(found.elevation, read_all(tmp_path / "out-in")["z"])
    assert np.percentile(abs(found.z - 8 * CLOUD["user_data"]), 99) < 0.1
    assert found.header.scales.tolist() == [0.01] * 3
    assert list(found.point_format.extra_dimension_names) == ["elevation"]
    run({"a": read_all(out)}, "--normalize", name="twice", status=1)
    assert "normalised already" in capsys.readouterr().err


@pytest.mark.parametrize("options", [(), ("--tile-size", "100")])
def test_terrain_models_lie_on_the_ground_and_cover_it(options, run, monkeypatch):
    rasterio = pytest.importorskip("rasterio")
    monkeypatch.setattr(ground, "RASTER_CELLS", 40)
    cloud, cells = CLOUD[(CLOUD.xyz < ORIGIN + np.array([200, 200, 1000])).all(axis=1)], 0
    for path in run({"a": cloud}, "--dtm", "2", *options).glob("*.tif"):
        with rasterio.open(path) as image:
            x, y = np.reshape(image.xy(*np.indices(image.shape).reshape(2, -1)), (2, *image.shape))
            assert abs(image.read(1) - ground_at(x - ORIGIN[0], y - ORIGIN[1])).max() < 0.3
            assert image.crs.to_epsg() == 25832
            cells += x.size
    assert cells == 100 * 100


def test_the_parts_of_a_large_file_make_one_model(run, monkeypatch):
    rasterio = pytest.importorskip("rasterio")
    clouds = {"a": hillside(40_000, 400)}
    whole = run(clouds, "--dtm", "2")
    monkeypatch.setattr("pcl_kernels.cli.ground.PART_POINTS", 20_000)
    with (
        rasterio.open(whole / "a.tif") as a,
        rasterio.open(run(clouds, "--dtm", "2", name="b") / "a.tif") as b,
    ):
        assert a.bounds == b.bounds
        np.testing.assert_allclose(a.read(1), b.read(1), atol=0.1, equal_nan=False)


def test_a_far_point_leaves_the_way_to_it_empty(run):
    rasterio = pytest.importorskip("rasterio")
    cloud = pk.Cloud.concatenate([CLOUD, CLOUD[:1].with_fields(x=510_000.0, y=5_410_000.0, classification=7)])
    out = run({"a": cloud}, "--dtm", "2", "--normalize")
    with rasterio.open(out / "a.tif") as image:
        near, between = image.sample([ORIGIN[:2] + 20, ORIGIN[:2] + 5000])
    assert (np.isfinite(near), np.isnan(between), len(read_all(out))) == (True, True, len(cloud))


@pytest.mark.parametrize(
    ("crs", "units", "options"),
    [
        ("EPSG:2263", [FOOT] * 3, ()),
        ("EPSG:6339+6360", [1, 1, FOOT], ()),
        ("EPSG:2263+5703", [FOOT, FOOT, 1], ()),
        (None, [FOOT, FOOT, 1], ("--unit", "us-ft", "--z-unit", "m")),
    ],
)
def test_feet_give_what_metres_give(crs, units, options, run):
    bumps = 0.3 * (CLOUD["intensity"] < 400)  # within the tolerance in metres, and beyond it in feet
    rough = CLOUD.with_fields(z=CLOUD["z"] + bumps)
    in_feet = pk.Cloud((rough.xyz / units).round(4), rough.fields, {"crs": crs})
    metres = read_all(run({"a": rough}, "--normalize"))
    feet = read_all(run({"a": in_feet}, "--normalize", *options, name="feet"))
    assert np.mean(metres["classification"] == feet["classification"]) > 0.999
    assert np.percentile(abs(feet["z"] * units[2] - metres["z"]), 95) < 0.02


def write_with_z_unit(path, code):
    las = laspy.create(point_format=1, file_version="1.2")
    keys = struct.pack("<16H", 1, 1, 0, 3, 1024, 0, 1, 1, 3072, 0, 1, 26912, 4099, 0, 1, code)
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", keys))
    las.write(path)
    return str(path)


def test_units_that_las_keys_give_without_a_system_count(tmp_path):
    assert units_of(pk.read(write_with_z_unit(tmp_path / "a.las", 9002)).metadata) == (1, 0.3048, False)


def test_inputs_in_one_system_and_different_units_are_refused(tmp_path, capsys):
    inputs = [write_with_z_unit(tmp_path / f"{code}.las", code) for code in (9001, 9002)]
    command = ["ground", *inputs, "--out", str(tmp_path / "out")]
    assert main(command) == 1
    assert "different units" in capsys.readouterr().err
    assert main([*command, "--z-unit", "m"]) == 0


@pytest.mark.parametrize(
    ("crs", "options", "words"),
    [
        ("EPSG:4326", (), "degrees"),
        ("EPSG:4269+5703", ("--unit", "m"), "degrees"),
        ("EPSG:4978", (), "geocentric"),
        ("EPSG:25832", ("--dtm", "0"), "--dtm"),
        ("EPSG:25832", ("--cell", "-1"), "cell"),
    ],
)
def test_refusals_create_nothing(crs, options, words, run, capsys):
    assert not run({"a": hillside(9, crs=crs)}, *options, status=1).exists()
    assert words in capsys.readouterr().err


def test_degrees_are_refused_even_with_no_coordinate_system(run, capsys):
    run({"a": pk.Cloud([[7.1234567, 51.5, 80]], {}, {"scale": [1e-7, 1e-7, 0.01], "offset": 0})}, status=1)
    assert "degrees" in capsys.readouterr().err


def test_a_rerun_keeps_its_tiles_and_refuses_other_options(run, capsys):
    run({"a": hillside(500, crs=None)})
    assert "taking metres" in capsys.readouterr().err
    run({}, "--json")
    assert json.loads(capsys.readouterr().out)["unchanged"] == 1
    for options in (["--normalize"], ["--slope", "0.3"], ["--unit", "ft"]):
        run({}, *options, status=1)
        assert "other settings" in capsys.readouterr().err
