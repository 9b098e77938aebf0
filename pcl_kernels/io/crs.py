"""Coordinate systems, which a cloud holds as text. Pyproj is imported only to look inside one."""

import functools
import re
from typing import Any


def is_wkt(crs: str) -> bool:
    return re.match(r"\s*[A-Za-z_]+\s*[\[(]", crs) is not None


def as_text(crs: Any) -> str:
    """WKT, or a code such as ``EPSG:25832+5783``, from anything that pyproj takes."""
    if isinstance(crs, str) and (is_wkt(crs) or re.fullmatch(r"EPSG:\d+(\+\d+)?", crs)):
        return crs
    return f"EPSG:{crs}" if isinstance(crs, int) else wkt_of(parsed(str(crs)))


@functools.lru_cache(maxsize=64)
def parsed(crs: str) -> Any:
    import pyproj

    try:
        return pyproj.CRS(crs)
    except pyproj.exceptions.CRSError:
        raise ValueError(f"the coordinate system {crs[:80]!r} is unknown; give WKT or 'EPSG:code'") from None


def wkt_of(system: Any) -> str:
    """In the dialect that LAS prescribes, where that can express it."""
    import pyproj

    try:
        return system.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError:
        return system.to_wkt()


def same_system(first: Any, second: Any) -> bool:
    """An unknown system is taken to be the other."""
    if not first or not second or first == second:
        return True
    return bool(parsed(as_text(first)).equals(parsed(as_text(second)), ignore_axis_order=True))
