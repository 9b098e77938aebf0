"""The units of a picture's axes, from a coordinate system."""

import math
from typing import Any, NamedTuple

from ..io import Cloud
from ..io.crs import as_text, parsed

SYMBOLS = {"metre": "m", "meter": "m", "kilometre": "km", "foot": "ft", "us survey foot": "US ft"}
EARTH_RADIUS = 6_371_000.0


class Units(NamedTuple):
    plan: str = "m"  # of x and y
    height: str = "m"
    plan_metres: float = 1.0  # in one unit. For an angle, along a meridian
    height_metres: float = 1.0
    are_angles: bool = False

    def label(self, axis: str) -> str:
        name = {"x": "longitude", "y": "latitude"}.get(axis, axis) if self.are_angles else axis
        unit = self.height if axis == "z" else self.plan
        return f"{name} ({unit})" if unit else name

    def metres(self, y: float) -> tuple[float, float, float]:
        """The length of one unit of x, y and z, at some y."""
        parallel = abs(math.cos(y * self.plan_metres / EARTH_RADIUS)) if self.are_angles else 1
        return self.plan_metres * max(parallel, 1e-3), self.plan_metres, self.height_metres


def units_of(crs: Any, points: Any = None) -> Units:
    """Those of the argument `crs`, or else of a `Cloud`'s own, or else metres."""
    if crs is not None:
        return _read(crs)
    if not isinstance(points, Cloud) or not points.metadata.get("crs"):
        return Units()
    try:
        return _read(points.metadata["crs"])
    except ValueError:  # a file with a damaged system can still be looked at
        return Units("", "")


def _read(crs: Any) -> Units:
    """A system that says nothing of heights has them in its own unit, or in metres if that is an angle."""
    system = parsed(as_text(crs))
    plan = [axis for axis in system.axis_info if axis.direction not in ("up", "down")]
    height = [axis for axis in system.axis_info if axis.direction in ("up", "down")]
    if system.is_geographic:
        name, size = _unit(plan)
        height_name, height_size = _unit(height)
        return Units(
            "°" if name.lower() == "degree" else name, height_name, size * EARTH_RADIUS, height_size, True
        )
    (name, size), (height_name, height_size) = _unit(plan or height), _unit(height or plan)
    return Units(name, height_name, size, height_size)


def _unit(axes: list[Any]) -> tuple[str, float]:
    """The symbol of the first one's unit, and its size in metres or radians."""
    if not axes:
        return "m", 1.0
    return SYMBOLS.get(axes[0].unit_name.lower(), axes[0].unit_name), axes[0].unit_conversion_factor
