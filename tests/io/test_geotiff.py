"""Rasters as GeoTIFF, read back by rasterio."""

import numpy as np
import pyproj
import pytest

import pcl_kernels as pk
from tests.support import run_python

rasterio = pytest.importorskip("rasterio")

POINTS = np.array([[500_000.5, 5_400_000.5, 1], [500_004.5, 5_400_002.5, 7]])


def test_cells_are_where_their_points_are(backend, tmp_path):
    raster = pk.rasterize(POINTS, 2)
    pk.write(tmp_path / "a.tif", pk.Raster(backend.put(raster.values), raster.bounds, 2), crs=25832)
    with rasterio.open(tmp_path / "a.tif") as image:
        assert tuple(image.bounds) == (500_000, 5_400_000, 500_006, 5_400_004)
        assert [value.item() for value in image.sample(POINTS[:, :2])] == [1, 7]
        assert image.read(1, masked=True).count() == 2
        assert np.isnan(image.nodata)
        assert image.compression.name == "deflate"
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]


@pytest.mark.parametrize(
    "crs",
    [
        2949,
        np.int32(2949),
        "EPSG:2263",
        "EPSG:25832+5783",
        pyproj.CRS(26912),
        pyproj.CRS("EPSG:6339+6360"),
        pyproj.CRS(25832).to_wkt(),
        rasterio.CRS.from_epsg(32633),
    ],
    ids=lambda crs: str(crs)[:20],
)
def test_a_coordinate_system_is_kept_however_it_is_given(crs, tmp_path):
    pk.write(tmp_path / "a.TIFF", pk.rasterize(POINTS, 2), crs=crs)
    with rasterio.open(tmp_path / "a.TIFF") as image:
        assert pyproj.CRS(image.crs.to_wkt()).equals(pyproj.CRS(str(crs)), ignore_axis_order=True)


@pytest.mark.parametrize(("given", "stored"), [("?", "u1"), ("i4", "i4"), ("f2", "f4"), (">f8", "f8")])
def test_values_keep_their_type_where_geotiff_has_it(given, stored, tmp_path):
    values = np.eye(2, 3, dtype=given)
    pk.write(tmp_path / "a.tif", pk.Raster(values, (10, 10, 13, 12), 1))
    with rasterio.open(tmp_path / "a.tif") as image:
        np.testing.assert_array_equal(image.read(1), values.astype(stored), strict=True)
        assert image.crs is None


@pytest.mark.parametrize(
    ("name", "item", "options", "words"),
    [
        ("a.tif", pk.Raster([[1.0]], (0, 0, 1, 1), 1), {"crs": "nowhere"}, "unknown"),
        ("a.tif", pk.Raster([[1.0]], (0, 0, 1, 1), 1), {"scale": 0.1}, "for point clouds"),
        ("a.tif", pk.Raster([[1.0]], (0, 0, 5, 1), 1), {}, "do not fit"),
        ("a.tif", pk.Raster(np.empty((0, 0)), (0, 0, 0, 0), 1), {}, "no cells"),
        ("a.tif", pk.Cloud(POINTS), {}, "takes a Raster"),
        ("a.laz", pk.Raster([[1.0]], (0, 0, 1, 1), 1), {}, r"\.tif"),
        ("a.laz", pk.Cloud(POINTS), {"crs": 25832}, "for rasters"),
    ],
)
def test_a_refusal_leaves_the_old_file(name, item, options, words, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises((ValueError, TypeError), match=words):
        pk.write(tmp_path / name, item, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_without_rasterio_the_extra_is_named():
    program = """
import sys, pcl_kernels as pk
sys.modules["rasterio"] = None
try:
    pk.write("a.tif", pk.Raster([[1.0]], (0, 0, 1, 1), 1))
except ImportError as error:
    print(error)
"""
    assert "geotiff extra" in run_python(program)
