"""What the LAS reader and writer agree on."""

import multiprocessing
import os
import struct
from typing import Any

import laspy

# Values that a standard dimension cannot hold, such as float32 coordinates or an intensity from 0 to 1, are
# stored in an extra one. Its description is this, followed by the name that it stands in for.
STAND_IN = "exact "
STANDARD_TIME = "standard_gps_time"  # in metadata: whether gps_time is that, or seconds of a week

PROJECTION, WKT_RECORD, GEO_KEYS_RECORD = "LASF_Projection", 2112, 34735
MODEL_KEY, GEOGRAPHIC_KEY, PROJECTED_KEY = 1024, 2048, 3072
EPSG_CODES = range(1024, 32767)

_FIRST_PROCESS = os.getpid()


def laz_backend() -> Any:
    """The parallel codec's threads do not survive a fork, and a child would wait for them for ever."""
    alone = os.getpid() == _FIRST_PROCESS and multiprocessing.parent_process() is None
    return laspy.LazBackend.LazrsParallel if alone else laspy.LazBackend.Lazrs


def crs_of(header: Any) -> str | None:
    """The coordinate system, as WKT or as ``EPSG:code``."""
    found = {vlr.record_id: vlr for vlr in [*header.vlrs, *(header.evlrs or ())] if vlr.user_id == PROJECTION}
    if wkt := getattr(found.get(WKT_RECORD), "string", None):
        return wkt
    keys = {key.id: key.value_offset for key in getattr(found.get(GEO_KEYS_RECORD), "geo_keys", ())}
    code = keys.get(PROJECTED_KEY, keys.get(GEOGRAPHIC_KEY))
    return f"EPSG:{code}" if code in EPSG_CODES else None


def drop_records(header: Any, user_id: str) -> None:
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [vlr for vlr in records if vlr.user_id != user_id]


def set_crs(header: Any, crs: str, in_degrees: bool) -> None:
    drop_records(header, PROJECTION)
    authority, _, number = crs.partition(":")
    header.global_encoding.wkt = is_wkt = authority.upper() != "EPSG"
    if is_wkt:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(crs))
        return
    if not number.isdecimal() or int(number) not in EPSG_CODES:
        raise ValueError(f"metadata['crs'] must be WKT or one EPSG code below 32767, not {crs!r}")
    model, key = (2, GEOGRAPHIC_KEY) if in_degrees else (1, PROJECTED_KEY)
    directory = struct.pack("<12H", 1, 1, 0, 2, MODEL_KEY, 0, 1, model, key, 0, 1, int(number))
    header.vlrs.append(laspy.VLR(PROJECTION, GEO_KEYS_RECORD, "GeoTIFF GeoKeyDirectoryTag", directory))
