"""E57 files, on pye57's binding of libE57Format."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._types import HostArray
from .chunking import Chunking
from .cloud import Cloud
from .columns import Columns, named_fields
from .crs import is_wkt
from .options import Options

try:
    from pye57 import libe57
    from pye57.utils import get_node
except ImportError as error:
    raise ImportError("E57 files need pye57: install pcl-kernels with its e57 extra") from error

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
NORMALS = ("nor:normalX", "nor:normalY", "nor:normalZ")
NAMES = {
    "colorRed": "red",
    "colorGreen": "green",
    "colorBlue": "blue",
    "rowIndex": "row",
    "columnIndex": "column",
    "returnIndex": "return_index",
    "returnCount": "number_of_returns",
    "timeStamp": "time",
    **dict(zip(NORMALS, ("nx", "ny", "nz"), strict=True)),
}
# Each flag, and the values that it marks as no measurement.
INVALID = {
    "cartesianInvalidState": CARTESIAN,
    "sphericalInvalidState": SPHERICAL,
    "isIntensityInvalid": ("intensity",),
    "isTimeStampInvalid": ("timeStamp",),
    "isColorInvalid": ("colorRed", "colorGreen", "colorBlue"),
}


def chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Cloud]:
    try:
        file = libe57.ImageFile(str(path), "r")
        try:
            yield from _clouds(file, chunking)
        finally:
            file.close()
    except libe57.E57Exception as error:
        raise ValueError(f"the E57 file is truncated or damaged ({str(error).splitlines()[0]})") from None


def _clouds(file: Any, chunking: Chunking) -> Iterator[Cloud]:
    root = file.root()
    scans = list(root["data3D"]) if root.isDefined("data3D") else []
    poses = [_pose(scan) for scan in scans]
    metadata: dict[str, Any] = {"poses": [pose.tolist() for pose in poses]}
    metadata["scan_names"] = [_text(scan, "name") for scan in scans]
    if is_wkt(crs := _text(root, "coordinateMetadata")) or crs.startswith("EPSG:"):
        metadata["crs"] = crs
    stored = [_dtypes(scan) for scan in scans]
    fields = _shared_fields(stored)
    chunking.total = sum(scan["points"].childCount() for scan in scans)
    if not chunking.total:
        yield Cloud(np.empty((0, 3)), {}, metadata)
    for number, (scan, pose, dtypes) in enumerate(zip(scans, poses, stored, strict=True)):
        for columns in _read_points(file, scan["points"], dtypes, chunking.points):
            xyz = _place(columns, pose)
            values = [
                columns[name].astype(dtype) if name in columns else np.full(len(xyz), np.nan, dtype)
                for name, dtype in fields.items()
            ]
            named = named_fields([NAMES.get(name, name.rpartition(":")[2]) for name in fields], values)
            if len(scans) > 1:
                named["scan"] = np.full(len(xyz), number, np.min_scalar_type(len(scans)))
            yield Cloud(xyz, named, dict(metadata))


def _text(node: Any, name: str) -> str:
    return node[name].value().strip() if node.isDefined(name) else ""


def _pose(scan: Any) -> HostArray:
    """From the scan's frame to the file's."""
    pose = np.eye(4)
    if scan.isDefined("pose/rotation"):
        quaternion = np.array([scan["pose"]["rotation"][name].value() for name in "wxyz"], np.float64)
        w, x, y, z = quaternion / (np.linalg.norm(quaternion) or 1)
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        pose[:3, :3] += 2 * (w * cross + cross @ cross)
    if scan.isDefined("pose/translation"):
        pose[:3, 3] = [scan["pose"]["translation"][name].value() for name in "xyz"]
    return pose


def _dtypes(scan: Any) -> dict[str, np.dtype[Any]]:
    """The narrowest that holds each numeric value of a scan's points."""
    prototype, found = libe57.StructureNode(scan["points"].prototype()), {}
    dtype: np.dtype[Any]
    for place in range(prototype.childCount()):
        node = get_node(prototype, place)
        if isinstance(node, libe57.IntegerNode):
            limits = (np.iinfo(code) for code in ("u1", "i1", "u2", "i2", "u4", "i4", "i8"))
            dtype = next(
                each.dtype for each in limits if each.min <= node.minimum() <= node.maximum() <= each.max
            )
        elif isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
            is_single = isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE
            dtype = np.dtype(np.float32 if is_single else np.float64)
        else:
            continue
        found[node.elementName()] = dtype
    if not (found.keys() >= set(CARTESIAN) or found.keys() >= set(SPHERICAL)):
        raise ValueError(f"a scan has neither cartesian nor spherical coordinates, only {list(found)}")
    return found


def _shared_fields(scans: list[dict[str, np.dtype[Any]]]) -> dict[str, np.dtype[Any]]:
    """Every scan's, as floats where some points may lack them."""
    fields = {}
    for name in dict.fromkeys(name for scan in scans for name in scan):
        if name not in (*CARTESIAN, *SPHERICAL, *INVALID):
            flags = [flag for flag, marked in INVALID.items() if name in marked]
            has_gaps = any(name not in scan or any(flag in scan for flag in flags) for scan in scans)
            dtypes = [scan[name] for scan in scans if name in scan]
            fields[name] = np.result_type(*dtypes, *[np.float32] * has_gaps)
    return fields


def _read_points(
    file: Any, points: Any, dtypes: dict[str, np.dtype[Any]], size: int | None
) -> Iterator[Columns]:
    """As int64 and float64, with NaN for what is marked invalid. The next chunk overwrites the arrays."""
    if not (count := points.childCount()):
        return
    size, found = min(size or count, count, 1 << 22), 0
    arrays = {name: np.empty(size, "d" if dtype.kind == "f" else "q") for name, dtype in dtypes.items()}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file, name, array, size, True, True))
    reader = points.reader(buffers)
    try:
        while filled := reader.read():
            found += filled
            columns = {name: array[:filled] for name, array in arrays.items()}
            for flag in columns.keys() & INVALID.keys():
                for name in columns.keys() & set(INVALID[flag]):
                    columns[name] = np.where(columns[flag] == 0, columns[name], np.nan)
            yield columns
    finally:
        reader.close()
    if found != count:
        raise ValueError(f"a scan calls for {count:,} points, but holds {found:,}. The file is damaged")


def _place(columns: Columns, pose: HostArray) -> HostArray:
    """The points in the file's frame, to which their normals are turned too."""

    def rotated(vectors: list[HostArray]) -> list[HostArray]:
        return [row[0] * vectors[0] + row[1] * vectors[1] + row[2] * vectors[2] for row in pose[:3]]

    if columns.keys() >= set(CARTESIAN):
        axes = [columns[name] for name in CARTESIAN]
    else:
        distance, azimuth, elevation = (columns[name] for name in SPHERICAL)
        flat = distance * np.cos(elevation)
        axes = [flat * np.cos(azimuth), flat * np.sin(azimuth), distance * np.sin(elevation)]
    if columns.keys() >= set(NORMALS):
        columns.update(zip(NORMALS, rotated([columns[name] for name in NORMALS]), strict=True))
    return np.stack(rotated(axes), axis=1) + pose[:3, 3]
