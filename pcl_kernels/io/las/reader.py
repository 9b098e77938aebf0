"""Read LAS, LAZ and COPC."""

from pathlib import Path
from typing import Any

import laspy
import numpy as np

from ..cloud import Cloud
from ..columns import Columns, from_columns, named_fields
from ..metadata import LAS_HEADER
from ..names import AXES
from ..options import Options
from .common import STAND_IN, STANDARD_TIME, crs_of, laz_backend
from .sizes import check_points, check_records


def read(path: Path, options: Options) -> Cloud:
    size = path.stat().st_size
    with path.open("rb") as file:
        check_records(file, size)
        reader = laspy.LasReader(file, laz_backend=laz_backend())
        check_points(file, size, reader.header)
        points = _read_points(reader)
    header = reader.header
    xyz = np.empty((len(points), 3))
    for axis, name in enumerate("XYZ"):
        np.add(points.array[name] * header.scales[axis], header.offsets[axis], out=xyz[:, axis])
    scaled = dict(zip(AXES, xyz.T, strict=True))
    columns = scaled | _unpack(points, header)
    _restore_exact_values(columns, header)
    metadata = {"scale": header.scales.tolist(), "offset": header.offsets.tolist(), LAS_HEADER: header}
    metadata[STANDARD_TIME] = bool(header.global_encoding.gps_time_type)
    if crs := crs_of(header):
        metadata["crs"] = crs
    if any(columns[axis] is not scaled[axis] for axis in AXES):
        return from_columns(list(columns), list(columns.values()), metadata)
    return Cloud(xyz, named_fields(list(columns)[3:], list(columns.values())[3:]), metadata)


def _read_points(reader: Any) -> Any:
    try:
        return reader.read_points(-1)
    except BaseException as error:
        if type(error).__name__ not in ("LazrsError", "PanicException"):  # the second cannot be imported
            raise
        raise ValueError(f"the compressed points are truncated or damaged ({error})") from None


def _unpack(points: Any, header: Any) -> Columns:
    """The values that ``points[name]`` gives. Each byte of flags is gathered once, for all its fields."""
    columns = {}
    packed = {
        name: np.ascontiguousarray(points.array[name]) for name in dict(points.sub_fields_dict.values())
    }
    for name in list(header.point_format.dimension_names)[3:]:
        if name in points.sub_fields_dict:
            byte, field = points.sub_fields_dict[name]
            columns[name] = (packed[byte] & field.mask) // (field.mask & -field.mask)
        else:
            columns[name] = np.asarray(points[name])
    return columns


def _restore_exact_values(columns: Columns, header: Any) -> None:
    """A stand-in that disagrees with its dimension, which another program has changed, stays a field."""
    for extra in header.point_format.extra_dimensions:
        name = extra.description.removeprefix(STAND_IN)
        if name == extra.description or name not in columns or name == extra.name:
            continue
        if name in AXES:
            agrees = (abs(columns[extra.name] - columns[name]) <= header.scales[AXES.index(name)]).all()
        else:
            agrees = not columns[name].any()
        if agrees:
            columns[name] = columns.pop(extra.name)
