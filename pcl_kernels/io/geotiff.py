"""Write rasters as GeoTIFF, on rasterio."""

import shutil
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np

from .._types import HostArray
from ..ops.terrain.rasters import Raster
from .crs import as_text, parsed

try:
    import rasterio
    from rasterio.windows import Window
except ImportError as error:
    raise ImportError("GeoTIFF files need rasterio: install pcl-kernels with its geotiff extra") from error

MOST_CELLS = 2**36  # the table of a file's blocks grows with its area, even if they are empty
CACHE_BYTES = 64 << 20  # of blocks not yet compressed. GDAL's default is a twentieth of the machine's memory
INTEGER_PREDICTOR, FLOAT_PREDICTOR = 2, 3


def write(file: BinaryIO, raster: Raster, crs: Any) -> None:
    raster = _checked(raster)
    write_mosaic(file, [raster], raster.bounds, raster.cell, raster.values.dtype, crs)


def write_mosaic(
    file: BinaryIO, rasters: Iterable[Raster], bounds: Sequence[float], cell: float, dtype: Any, crs: Any
) -> None:
    """Rasters that lie on one grid within `bounds`, one at a time. A cell in none of them has no data."""
    west, south, east, north = bounds
    rows, columns = round((north - south) / cell), round((east - west) / cell)
    if rows * columns > MOST_CELLS:
        raise ValueError(f"the raster would have {rows:,} by {columns:,} cells; cut it into tiles")
    is_float = np.dtype(dtype).kind == "f"
    profile = {
        "driver": "GTiff",
        "count": 1,
        "height": rows,
        "width": columns,
        "dtype": np.dtype(dtype).name,
        "nodata": np.nan if is_float else None,
        "transform": rasterio.Affine(cell, 0, west, 0, -cell, north),
        "crs": None if crs is None else rasterio.CRS.from_wkt(parsed(as_text(crs)).to_wkt()),
        "tiled": True,
        "compress": "deflate",
        "predictor": FLOAT_PREDICTOR if is_float else INTEGER_PREDICTOR,
        "bigtiff": "if_safer",
    }
    # In memory first, because GDAL only logs a write that fails while it closes a file.
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), rasterio.MemoryFile() as memory:
        with memory.open(**profile) as image:
            for raster in rasters:
                left, top = round((raster.bounds[0] - west) / cell), round((north - raster.bounds[3]) / cell)
                image.write(raster.values, 1, window=Window(left, top, *raster.values.shape[::-1]))
        shutil.copyfileobj(memory, file)


def _checked(raster: Raster) -> Raster:
    """With its values on the host, in a type that GeoTIFF has."""
    from .. import _checks as checks
    from .._dispatch import to_host

    values = _storable(to_host("raster.values", raster.values))
    (cell,) = checks.numbers("raster.cell", raster.cell, (1,), "one number")
    west, south, east, north = checks.numbers("raster.bounds", raster.bounds, (4,), "four edges")
    if not values.size:
        raise ValueError("the raster has no cells, and a GeoTIFF needs at least one")
    if (
        values.ndim != 2
        or cell <= 0
        or not np.allclose(values.shape, ((north - south) / cell, (east - west) / cell), 0, 0.01)
    ):
        raise ValueError(
            f"the raster has values of shape {values.shape}, which do not fit its bounds and cell"
        )
    return Raster(values, (west, south, east, north), cell)


def _storable(values: HostArray) -> HostArray:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"the raster must hold real numbers, not {values.dtype}")
    least = np.float32 if values.dtype.kind == "f" else np.int8 if values.dtype.kind == "i" else np.uint8
    return values.astype(np.promote_types(values.dtype, least), copy=False)
