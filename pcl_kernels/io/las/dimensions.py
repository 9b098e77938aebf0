"""Which point format a cloud needs, and which dimension takes each field."""

import copy
from typing import Any

import laspy
import numpy as np

from ..._types import HostArray
from .. import conventions
from ..columns import Columns, flattened, plain_numbers
from ..crs import as_text
from ..metadata import LAS_HEADER, STANDARD_TIME
from ..names import COLOURS, standard_names
from ..recoding import MARK, Recoding, recode
from ..source import Source
from .common import drop_records
from .crs import crs_of, geo_keys, set_crs
from .reader import measured

MAX_NAME_BYTES = 32
LEGACY_FORMATS, NEW_FORMATS = range(6), range(6, 11)
DEGREES_A_STEP = 0.006  # of scan_angle, which takes the place of scan_angle_rank in the new formats
# The greatest value that the legacy formats hold, where the new ones hold more.
LEGACY_LIMITS = {"classification": 31, "return_number": 7, "number_of_returns": 7}


def _dimensions(point_format: int) -> dict[str, Any]:
    return {dimension.name: dimension for dimension in laspy.PointFormat(point_format).dimensions[3:]}


def plan_dimensions(source: Source) -> tuple[Any, list[Recoding]]:
    """A header, with the extra dimensions of the file that the cloud came from, and the standard fields."""
    earlier = source.metadata.get(LAS_HEADER)
    old_extras = set(earlier.point_format.extra_dimension_names) if earlier else set()
    fields = conventions.numeric_fields(source.outline)
    fields = {name: field for name, field in fields.items() if field not in old_extras}
    recodings = conventions.intensity(source)
    if not earlier or any(source.outline[fields.get(name, "x")].dtype != np.uint16 for name in COLOURS):
        recodings += conventions.colours(source, np.uint16)  # those of a LAS file stay, however dark
    crs = as_text(source.metadata["crs"]) if source.metadata.get("crs") else None
    wanted = {*fields, *(item.column for item in recodings)}
    header = _header(earlier, _choose_format(source, fields, wanted, earlier, crs), crs)
    if STANDARD_TIME in source.metadata:
        header.global_encoding.gps_time_type = laspy.header.GpsTimeType(bool(source.metadata[STANDARD_TIME]))
    dimensions = _dimensions(header.point_format.id)
    if "scan_angle" in dimensions and "scan_angle" not in fields and "scan_angle_rank" in fields:
        rank = fields["scan_angle_rank"]
        recodings.append(recode(source, rank, "scan_angle", np.int16, factor=1 / DEGREES_A_STEP))
    for name in sorted((dimensions.keys() & fields.keys()) - {item.column for item in recodings}):
        is_bits = dimensions[name].kind == laspy.DimensionKind.BitField
        stored, top = (np.uint8, dimensions[name].max) if is_bits else (dimensions[name].dtype, None)
        recodings.append(recode(source, fields[name], name, stored, top=top))
    return header, recodings


def _choose_format(
    source: Source, fields: dict[str, str], wanted: set[str], earlier: Any, crs: str | None
) -> int:
    """The format that the cloud was read with, if that will do, or else the smallest that will."""
    summaries = {name: source.summary(fields[name]) for name in LEGACY_LIMITS if name in fields}
    is_wide = any((summary.high or 0) > LEGACY_LIMITS[name] for name, summary in summaries.items())
    if earlier:
        prefers_legacy = earlier.point_format.id in LEGACY_FORMATS
        wanted |= _dimensions(earlier.point_format.id).keys()
    else:
        prefers_legacy = "scan_angle_rank" in fields or bool(crs and geo_keys(crs))
        wanted.add("gps_time")
    if not wanted >= set(COLOURS):
        wanted -= set(COLOURS)
    formats = [*(LEGACY_FORMATS if prefers_legacy and not is_wide else ()), *NEW_FORMATS]
    wanted &= _dimensions(NEW_FORMATS[-1]).keys()
    return next(number for number in formats if wanted <= _dimensions(number).keys())


def _header(earlier: Any, number: int, crs: str | None) -> Any:
    header = copy.deepcopy(earlier) if earlier else laspy.LasHeader(version="1.4", point_format=number)
    drop_records(header, MARK)
    was_legacy = header.point_format.id in LEGACY_FORMATS
    if number != header.point_format.id:
        point_format = laspy.PointFormat(number)
        point_format.dimensions += header.point_format.extra_dimensions
        least = laspy.header.Version.from_str(
            laspy.point.dims.preferred_file_version_for_point_format(number)
        )
        header.set_version_and_point_format(max(header.version, least), point_format)
    own_crs = crs_of(header)
    if (crs := crs or own_crs) and (crs != own_crs or (was_legacy and number in NEW_FORMATS)):
        set_crs(header, crs)
    elif not earlier:
        header.global_encoding.wkt = number in NEW_FORMATS
    return header


def as_extras(columns: Columns) -> Columns:
    """An extra dimension has up to three numbers, or any number of bytes."""
    result: Columns = {}
    for name, values in columns.items():
        values = plain_numbers(name, values)
        most = 255 if values.dtype == np.uint8 else 3
        is_whole = values.ndim == 2 and 2 <= values.shape[1] <= most
        result |= {name: values} if is_whole else flattened({name: values})
    for name in result:
        if len(name.encode()) > MAX_NAME_BYTES:
            raise ValueError(f"LAS allows a name {MAX_NAME_BYTES} bytes, and {name!r} is longer; rename it")
    return result


def kept_extras(source: Source, header: Any) -> dict[str, Any]:
    """By field, the header's extra dimensions that still hold it, with their scale and their `no_data`."""
    extras = list(header.point_format.extra_dimensions)
    fields = standard_names([dimension.name for dimension in extras])
    return {
        field: dimension
        for field, dimension in zip(fields, extras, strict=True)
        if field in source.outline
        and source.outline[field].dtype.kind in "biuf"
        and source.outline[field].shape[1:] == dimension.dtype.shape
        and all(_is_held(columns[field], dimension) for columns in source)
    }


@np.errstate(all="ignore")
def stored_in(dimension: Any, values: HostArray) -> HostArray:
    if dimension.scales is not None:
        values = (values - dimension.offsets) / dimension.scales
        values = values if dimension.dtype.base.kind == "f" else np.rint(values)
    stored = values.astype(dimension.dtype.base)
    return stored if dimension.no_data is None else np.where(values != values, dimension.no_data, stored)


def _is_held(values: HostArray, dimension: Any) -> bool:
    back = measured(stored_in(dimension, values), dimension)
    return back.dtype.kind != "O" and np.array_equal(back, values, equal_nan=True)
