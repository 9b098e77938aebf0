"""A LAS file's coordinate system, as a WKT record or as GeoTIFF keys."""

import functools
import itertools
import re
import struct
from typing import Any

import laspy

from ..crs import is_wkt, parsed, wkt_of
from .common import drop_records, records_of

PROJECTION, WKT_RECORD, KEYS_RECORD = "LASF_Projection", 2112, 34735
MODEL_KEY, GEOGRAPHIC_KEY, PROJECTED_KEY, CONVERSION_KEY, UNIT_KEY = 1024, 2048, 3072, 3074, 3076
VERTICAL_KEY, VERTICAL_UNIT_KEY = 4096, 4099
PROJECTED_MODEL, GEOGRAPHIC_MODEL = 1, 2
EPSG_CODES = range(1024, 32767)


def crs_of(header: Any) -> str | None:
    """As WKT, or as ``EPSG:code`` or ``EPSG:horizontal+vertical``."""
    found = records_of(header, PROJECTION)
    if is_wkt(wkt := getattr(found.get(WKT_RECORD), "string", "")):
        code = str(found[WKT_RECORD].description)  # if the record was made from one
        return code if re.fullmatch(r"EPSG:\d+(\+\d+)?", code) else wkt
    return _from_keys(frozenset(_keys_of(header).items()))


def declared_units(header: Any) -> tuple[float | None, float | None]:
    """The metres in a unit of x and y, and of z, by the keys. Those may give a unit without a system."""
    keys = _keys_of(header)
    across, up = (_linear_unit(keys.get(key)) for key in (UNIT_KEY, VERTICAL_UNIT_KEY))
    return across and across.conv_factor, up and up.conv_factor


def _keys_of(header: Any) -> dict[int, int]:
    keys = getattr(records_of(header, PROJECTION).get(KEYS_RECORD), "geo_keys", ())
    return {key.id: key.value_offset for key in keys if not key.tiff_tag_location}


def _linear_unit(code: int | None) -> Any:
    import pyproj

    units = pyproj.database.get_units_map("EPSG", "linear").values()
    return next((unit for unit in units if unit.code == str(code)), None)


@functools.lru_cache(maxsize=64)
def _from_keys(pairs: frozenset[tuple[int, int]]) -> str | None:
    keys = {key: value for key, value in pairs if value in EPSG_CODES}
    is_projected = (MODEL_KEY, PROJECTED_MODEL) in pairs or any(k == PROJECTED_KEY and v for k, v in pairs)
    code = keys.get(PROJECTED_KEY if is_projected else GEOGRAPHIC_KEY)
    if keys.keys().isdisjoint((CONVERSION_KEY, UNIT_KEY, VERTICAL_KEY)):
        return f"EPSG:{code}" if code else None
    plane = _known(code) or (_from_conversion(keys) if is_projected else None)
    if plane is None:
        return f"EPSG:{code}" if code else None
    parts = [_in_unit(plane, keys.get(UNIT_KEY) if is_projected else None)]
    if (height := _known(keys.get(VERTICAL_KEY))) and height.is_vertical:
        parts.append(_in_unit(height, keys.get(VERTICAL_UNIT_KEY)))
    codes = [part.to_json_dict().get("id", {}).get("code") for part in parts]
    if all(codes):
        return f"EPSG:{'+'.join(map(str, codes))}"
    from pyproj.crs import CompoundCRS

    return wkt_of(CompoundCRS(" + ".join(part.name for part in parts), parts) if parts[1:] else parts[0])


def _known(code: int | None) -> Any:
    try:
        return parsed(f"EPSG:{code}") if code else None
    except ValueError:
        return None


def _from_conversion(keys: dict[int, int]) -> Any:
    """A projected system that is given as a datum and, say, a UTM zone."""
    import pyproj

    try:
        conversion = pyproj.crs.CoordinateOperation.from_epsg(keys[CONVERSION_KEY])
        return pyproj.crs.ProjectedCRS(conversion, conversion.name, geodetic_crs=_known(keys[GEOGRAPHIC_KEY]))
    except (KeyError, pyproj.exceptions.CRSError):
        return None


def _in_unit(system: Any, unit_code: int | None) -> Any:
    """Surveys in feet often name a system that EPSG defines in metres, and give the unit apart."""
    import pyproj

    unit = _linear_unit(unit_code)
    if unit is None or abs(unit.conv_factor - system.axis_info[0].unit_conversion_factor) < 1e-12:
        return system
    described = {key: value for key, value in system.to_json_dict().items() if key != "id"}
    for axis in described["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.conv_factor}
    return pyproj.CRS.from_json_dict(described | {"name": f"{system.name} ({unit.name})"})


def geo_keys(crs: str) -> dict[int, int] | None:
    """None unless GeoTIFF keys can name the system."""
    if is_wkt(crs):
        return None
    parsed(crs)
    codes = [int(code) for code in crs.removeprefix("EPSG:").split("+")]
    plane, *height = (parsed(f"EPSG:{code}") for code in codes)
    if len(plane.axis_info) != 2 or not all(code in EPSG_CODES for code in codes):
        return None
    keys = {MODEL_KEY: GEOGRAPHIC_MODEL, GEOGRAPHIC_KEY: codes[0]}
    if plane.is_projected:
        keys = {
            MODEL_KEY: PROJECTED_MODEL,
            PROJECTED_KEY: codes[0],
            UNIT_KEY: int(plane.axis_info[0].unit_code),
        }
    if height:
        keys |= {VERTICAL_KEY: codes[1], VERTICAL_UNIT_KEY: int(height[0].axis_info[0].unit_code)}
    return keys


def set_crs(header: Any, crs: str) -> None:
    """Keys where the point format allows them, since more programs read those."""
    drop_records(header, PROJECTION)
    keys = geo_keys(crs) if header.point_format.id < 6 else None
    header.global_encoding.wkt = keys is None
    if keys:
        entries = itertools.chain.from_iterable((key, 0, 1, value) for key, value in keys.items())
        data = struct.pack(f"<{4 + 4 * len(keys)}H", 1, 1, 0, len(keys), *entries)
        header.vlrs.append(laspy.VLR(PROJECTION, KEYS_RECORD, "GeoTIFF GeoKeyDirectoryTag", data))
        return
    text, description = (crs, "OGC WKT") if is_wkt(crs) else (wkt_of(parsed(crs)), crs)
    header.vlrs.append(laspy.VLR(PROJECTION, WKT_RECORD, description, f"{text}\0".encode()))
    header.version = max(header.version, laspy.header.Version(1, 4))
