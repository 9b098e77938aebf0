"""Write a file in the format that its suffix names."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .atomic import atomic_write
from .cloud import Cloud
from .formats import is_las, module_for, naming
from .names import AXES
from .options import Options
from .source import Source

if TYPE_CHECKING:
    from ..ops.terrain.rasters import Raster

GEOTIFF = (".tif", ".tiff")


def write(
    path: str | PathLike[str],
    cloud: "Cloud | Raster",
    *,
    dtype: DTypeLike | None = None,
    scale: ArrayLike | None = None,
    crs: Any = None,
) -> None:
    """Write a point cloud in any format that `read` takes, except E57 and COPC; or a raster as GeoTIFF.

    Other programs find colours, normals, intensity and classes where the format has them, and `read` gives
    back the values that were written. A file at `path` is replaced, but only once the new one is whole.

    Parameters
    ----------
    path : str or path
    cloud : Cloud or Raster
        A `Raster`, from any device, goes to ``.tif`` or ``.tiff``, compressed and with NaN as no data. That
        needs the ``geotiff`` extra.
    dtype : {"float32", "float16", "float64"}, optional
        For ``.bin`` only: the type to store, rounding to it if need be. The default is float32, unrounded.
    scale : float or three floats, optional
        For LAS and LAZ only: round the coordinates to this step, such as 0.001. Without it, computed
        coordinates are also stored exactly, which can triple the file.
    crs : int, str or pyproj.CRS, optional
        For a raster only: its coordinate system, as an EPSG code, WKT or ``cloud.metadata.get("crs")``.

    Raises
    ------
    ValueError
        If the format cannot hold one of the cloud's values.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.write(f"{folder}/tree.ply", pk.Cloud([[515384.825, 4918360.7, 2330.1]], {"label": [4]}))
    ...     pk.read(f"{folder}/tree.ply").xyz.tolist()
    [[515384.825, 4918360.7, 2330.1]]
    """
    if Path(path).suffix.lower() in GEOTIFF:
        if dtype is not None or scale is not None:
            raise ValueError(f"dtype and scale are for point clouds; {path} keeps the raster's own values")
        return _write_raster(Path(path), cloud, crs)
    source = Source.of(check_cloud(cloud))
    if crs is not None:
        raise ValueError('crs is for rasters; a cloud is written with its own, cloud.metadata["crs"]')
    write_source(Path(path), source, check_target(Path(path), dtype, scale))


def _write_raster(path: Path, raster: Any, crs: Any) -> None:
    from ..ops.terrain.rasters import Raster
    from . import geotiff

    if not isinstance(raster, Raster):
        raise TypeError(f"{path} takes a Raster, such as rasterize gives, not a {type(raster).__name__}")
    with naming(path, "written"), replacing(path) as file:
        geotiff.write(file, raster, crs)


def check_target(path: Path, dtype: DTypeLike | None, scale: ArrayLike | None) -> dict[str, Any]:
    """The arguments that only this file's format takes."""
    with naming(path, "written"):
        if path.name.lower().endswith((".copc.laz", ".e57")):
            raise ValueError("COPC and E57 can be read but not written; use a name that ends in plain .laz")
        module_for(path)
    if dtype is not None and path.suffix.lower() != ".bin":
        raise ValueError(f"dtype (--out-dtype) is for .bin files; {path} keeps each field's own")
    if scale is not None and not is_las(path):
        raise ValueError(f"scale (--scale) is for .las and .laz files; {path} keeps coordinates as they are")
    if scale is not None:
        return {"scales": _check_scale(scale)}
    return {} if dtype is None else {"dtype": Options.check(None, dtype).dtype}


def write_source(path: Path, source: Source, arguments: dict[str, Any]) -> None:
    with naming(path, "written"), replacing(path) as file:
        module_for(path).write(file, source, path.suffix.lower(), **arguments)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of the one at `path`, or of its link's target, with its permissions."""
    with atomic_write(path.resolve()) as file:
        yield file
        with suppress(FileNotFoundError):
            shutil.copymode(path, file.name)


def _check_scale(scale: ArrayLike) -> Any:
    steps = np.asarray(scale)
    if steps.dtype.kind not in "iuf" or steps.shape not in ((), (1,), (3,)):
        raise TypeError(f"scale must be a number or three numbers, not {scale!r}")
    if not (np.isfinite(steps) & (steps > 0)).all():
        raise ValueError(f"scale must be positive, such as 0.001 for millimetres, not {scale!r}")
    return np.broadcast_to(steps, 3).astype(np.float64)


def check_cloud(cloud: Any) -> Cloud:
    if not isinstance(cloud, Cloud):
        remedy = "write it to a .tif file" if hasattr(cloud, "cell") else "pass Cloud(xyz, fields)"
        raise TypeError(f"cloud must be a Cloud, not {type(cloud).__name__}; {remedy}")
    cloud = Cloud(cloud.xyz, cloud.fields, cloud.metadata)  # its fields may have been set since
    if cloud.xyz.dtype.kind not in "iuf":
        raise TypeError(f"cloud.xyz must hold numbers, not {cloud.xyz.dtype}")
    for name in cloud.fields:
        if not isinstance(name, str) or name.lower() in ("", *AXES):
            raise ValueError(f"cloud.fields must have names other than x, y and z, not {name!r}")
    precision = np.promote_types(cloud.xyz.dtype, np.float32) if cloud.xyz.dtype.kind == "f" else np.float64
    return Cloud(cloud.xyz.astype(precision, copy=False), cloud.fields, cloud.metadata)
