"""Write LAS and LAZ with no value lost."""

import copy
import math
from typing import Any, BinaryIO

import laspy
import numpy as np

from ..._types import HostArray
from ..cloud import Cloud
from ..columns import Columns, flattened, holds_exactly, plain_numbers
from ..metadata import LAS_HEADER
from ..names import AXES, COLOURS, standard_names
from .common import STAND_IN, STANDARD_TIME, crs_of, drop_records, laz_backend, set_crs

MAX_STEPS = 2**31 - 1
MAX_NAME_BYTES = 32
DECIMALS = range(2, 10)  # the scales tried: from a centimetre to a nanometre
# Scaling an integer gives a decimal coordinate only to within this many roundings of float64.
SCALING_ERROR = 2 * np.finfo(np.float64).eps


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    if not np.isfinite(cloud.xyz).all():
        raise ValueError("LAS cannot hold NaN or infinite coordinates; leave those points out (--finite)")
    fields = _storable(cloud.fields)
    header = _header_for(cloud, fields)
    xyz = cloud.xyz.astype(np.float64)
    if (crs := cloud.metadata.get("crs")) and crs != crs_of(header):
        set_crs(header, str(crs), in_degrees=bool((abs(xyz[:, :2]) <= (360, 90)).all()))
    header.scales, header.offsets = _choose_grid(xyz, cloud.metadata)
    steps = np.rint((xyz - header.offsets) / header.scales)

    dimensions = {dimension.name: dimension for dimension in header.point_format.dimensions}
    own_spelling = dict(zip(standard_names(list(dimensions)[3:]), list(dimensions)[3:], strict=True))
    fields = {own_spelling.get(name, name): values for name, values in fields.items()}
    stored = {name: values for name, values in fields.items() if _fits(values, dimensions.get(name))}
    header.remove_extra_dims(
        [name for name in header.point_format.extra_dimension_names if name not in stored]
    )
    extras = {name: values for name, values in fields.items() if name not in stored}
    if not _on_grid(xyz, header.scales, header.offsets):
        extras |= dict(zip(AXES, cloud.xyz.T, strict=True))
    standard = {*AXES, *header.point_format.standard_dimension_names, *header.point_format.dtype().names}
    for name, values in extras.items():
        key, description = (f"{name}_exact", STAND_IN + name) if name in standard else (name, "")
        header.add_extra_dim(
            laspy.ExtraBytesParams(key, np.dtype((values.dtype, values.shape[1:])), description)
        )
        stored[key] = values

    las = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(cloud), header=header))
    las.X, las.Y, las.Z = steps.T
    for name, values in stored.items():
        is_bits = name in dimensions and dimensions[name].kind == laspy.DimensionKind.BitField
        las[name] = values.astype(np.uint8) if is_bits else values
    compress = suffix == ".laz"
    las.write(file, do_compress=compress, laz_backend=laz_backend() if compress else None)


def _storable(fields: Columns) -> Columns:
    """An extra dimension has up to three numbers, or any number of bytes."""
    result: Columns = {}
    for name, values in zip(standard_names(list(fields)), fields.values(), strict=True):
        values = plain_numbers(name, values)
        whole = values.ndim == 2 and (
            2 <= values.shape[1] <= 3 or (values.dtype == np.uint8 and 3 < values.shape[1] < 256)
        )
        result |= {name: values} if whole else flattened({name: values})
    for name in result:
        if len(name.encode()) > MAX_NAME_BYTES:
            raise ValueError(f"LAS allows a name {MAX_NAME_BYTES} bytes, and {name!r} is longer; rename it")
    return result


def _header_for(cloud: Cloud, fields: Columns) -> Any:
    """The header that the cloud was read with, or the smallest point format that has its standard fields."""
    if LAS_HEADER in cloud.metadata:
        header = copy.deepcopy(cloud.metadata[LAS_HEADER])
        drop_records(header, "copc")  # the octree is not rewritten
        if header.version.minor == 0:
            header.version = laspy.header.Version(1, 1)  # laspy's oldest, and of the same layout
    else:
        coloured = fields.keys() >= set(COLOURS)
        # The formats from 6 on allow only WKT.
        if "scan_angle_rank" in fields or str(cloud.metadata.get("crs")).upper().startswith("EPSG:"):
            point_format = 3 if coloured else 1
        else:
            point_format = 8 if "nir" in fields else 7 if coloured else 6
        header = laspy.LasHeader(version="1.4", point_format=point_format)
        header.global_encoding.wkt = point_format >= 6
    if STANDARD_TIME in cloud.metadata:
        header.global_encoding.gps_time_type = laspy.header.GpsTimeType(bool(cloud.metadata[STANDARD_TIME]))
    return header


def _fits(values: HostArray, dimension: Any) -> bool:
    if dimension is None or values.shape[1:] != (
        (dimension.num_elements,) if dimension.num_elements > 1 else ()
    ):
        return False
    if dimension.kind == laspy.DimensionKind.BitField:
        return holds_exactly(np.uint8, values) and bool(values.max(initial=0) <= dimension.max)
    if dimension.scales is None:
        return holds_exactly(dimension.dtype.base, values)
    steps = np.rint((values - dimension.offsets) / dimension.scales)
    restored = steps * dimension.scales + dimension.offsets
    return holds_exactly(dimension.dtype.base, steps) and np.array_equal(restored, values)


def _choose_grid(xyz: HostArray, metadata: dict[str, Any]) -> tuple[HostArray, HostArray]:
    """The cloud's own scale and offset, or else the coarsest that is exact, or else the finest that fits."""
    ends = np.array([xyz.min(axis=0), xyz.max(axis=0)]) if len(xyz) else np.zeros((2, 3))
    centre = np.rint(ends[0] / 2 + ends[1] / 2)
    if "scale" in metadata and "offset" in metadata:
        scales, offsets = (np.broadcast_to(metadata[key], 3).astype(float) for key in ("scale", "offset"))
        if (abs(ends - offsets) < MAX_STEPS * scales).all() and _on_grid(xyz, scales, offsets):
            return scales, offsets
    finest = math.floor(math.log10(MAX_STEPS / max(abs(ends - centre).max(), 1)))
    exact = (digits for digits in DECIMALS if digits < finest and _on_grid(xyz, 10.0**-digits, centre))
    return np.full(3, 10.0 ** -next(exact, finest)), centre


def _on_grid(xyz: HostArray, scales: Any, offsets: HostArray) -> bool:
    restored = np.rint((xyz - offsets) / scales) * scales + offsets
    return bool((abs(restored - xyz) <= SCALING_ERROR * (abs(xyz) + abs(offsets))).all())
