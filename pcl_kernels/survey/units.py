"""The units of a survey's coordinates."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..io.crs import as_text, parsed
from ..io.metadata import LAS_HEADER

NAMED = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}


class Units(NamedTuple):
    """In metres."""

    across: float
    up: float
    is_assumed: bool = False


def shared_units(inputs: dict[Path, dict[str, Any]], unit: str | None, z_unit: str | None) -> Units:
    """Of the inputs with this metadata. One that names no unit is taken to be in the others'."""
    found = {path: units_of(metadata, unit, z_unit) for path, metadata in inputs.items()}
    named = [(path, units) for path, units in found.items() if not units.is_assumed]
    for (path, units), (other_path, other) in itertools.pairwise(named):
        if not np.allclose(units[:2], other[:2], rtol=1e-9):
            raise ValueError(
                f"{path} and {other_path} are in different units; convert one, or pass --unit and --z-unit "
                "if a file is wrong about them"
            )
    return named[0][1] if named else next(iter(found.values()), units_of({}, unit, z_unit))


def units_of(metadata: dict[str, Any], unit: str | None = None, z_unit: str | None = None) -> Units:
    """Those named, or else the coordinate system's, or else a LAS file's keys'. By default z has x's unit."""
    across = up = None
    if LAS_HEADER in metadata:
        from ..io.las.crs import declared_units

        across, up = declared_units(metadata[LAS_HEADER])
    if metadata.get("crs"):
        system = parsed(as_text(metadata["crs"]))
        if system.is_geographic:
            raise ValueError(
                f"the coordinates are in degrees ({system.name}); reproject them to a system in metres or "
                "feet, such as UTM"
            )
        if system.is_geocentric and not unit:
            raise ValueError(
                "the coordinate system is geocentric, so z is not up; reproject the points, or pass --unit "
                "if the file is wrong about that"
            )
        for axis in system.axis_info:
            if axis.direction == "down":
                raise ValueError(f"z is a depth in {system.name}; the ground is found with z up")
            if axis.direction == "up":
                up = axis.unit_conversion_factor
            else:
                across = axis.unit_conversion_factor
    across, up = NAMED.get(unit or "", across), NAMED.get(z_unit or "", up)
    if across is None and LAS_HEADER in metadata and _looks_like_degrees(metadata[LAS_HEADER]):
        raise ValueError(
            "the coordinates name no system, and seem to be in degrees; reproject them, or else pass --unit"
        )
    return Units(across or 1.0, up or across or 1.0, is_assumed=across is None)


def _looks_like_degrees(header: Any) -> bool:
    """Longitudes and latitudes need a far finer scale than the heights beside them."""
    is_finer = header.scales[0] < header.scales[2] / 500
    return bool(is_finer and all(abs(x) <= 360 and abs(y) <= 90 for x, y, _ in (header.mins, header.maxs)))
