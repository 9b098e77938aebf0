"""A slice of a cloud, seen from the side."""

from typing import Any

import numpy as np

from .. import _checks as checks
from .._dispatch import to_host
from .._types import HostArray
from ..ops.terrain.rasters import Raster
from .axes import axes_or_new
from .colours import Scale, by_height, finite_rows, paint, thinned, xyz_of
from .units import units_of

WIDTHS_IN_LENGTH = 50  # of a slice, by default
MOST_ELONGATED = 8  # the picture's width over its height
SURFACE_STEPS = 1000


def cross_section(
    points: Any,
    start: Any,
    end: Any,
    color: Any = None,
    *,
    labels: Any = None,
    classes: Any = None,
    width: float | None = None,
    surface: Raster | None = None,
    exaggeration: float = 1.0,
    max_points: int = 100_000,
    cmap: Any = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    crs: Any = None,
    ax: Any = None,
) -> Any:
    """The points near a line on the map, by their distance along it and their height.

    Parameters
    ----------
    points, color, labels, classes, cmap, vmin, vmax, crs, ax
        As in `bev`.
    start, end : (x, y)
        The ends of the line. A z is ignored.
    width : float, optional
        Of the whole slice, in the unit of x and y; or in metres if that is an angle, as the distances are
        then. By default a fiftieth of its length.
    surface : Raster, optional
        A terrain model, to draw as a line.
    exaggeration : float
        How many times heights are stretched.
    max_points : int
        As in `cloud3d`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> pk.plot.cross_section(pk.sample_scan(), (10, -20), (10, 20), labels="label").get_xlabel()
    'distance (m)'
    """
    xyz, units, scale = xyz_of(points), units_of(crs, points), Scale.checked(cmap, vmin, vmax)
    colouring = by_height(points, xyz, color, labels, classes, units)
    start, end = _place("start", start), _place("end", end)
    metres = np.array(units.metres((start[1] + end[1]) / 2))
    unit, unit_metres = ("m", 1.0) if units.are_angles else (units.plan, units.plan_metres)
    to_unit = metres[:2] / unit_metres
    length = float(np.hypot(*(end - start) * to_unit))
    if not length:
        raise ValueError(f"start and end must be different places, but both are {start.tolist()}")
    width = length / WIDTHS_IN_LENGTH if width is None else checks.distance("width", width)
    if not 0 < checks.distance("exaggeration", exaggeration) < np.inf:
        raise ValueError(f"exaggeration must be above 0, not {exaggeration!r}")
    if surface is not None and not isinstance(surface, Raster):
        raise TypeError(f"surface must be a Raster, not {type(surface).__name__}")

    rows, (east, north) = finite_rows(xyz), (end - start) * to_unit / length
    x, y = ((xyz[:, axis][rows].astype(float) - start[axis]) * to_unit[axis] for axis in range(2))
    along = x * east + y * north
    inside = np.flatnonzero((along >= 0) & (along <= length) & (abs(y * east - x * north) <= width / 2))
    inside = thinned(inside, max_points)
    ax, size = axes_or_new(ax, (12, 3.5)), np.clip(20_000 / max(len(inside), 1), 1, 8)
    colours = paint(ax, colouring, rows[inside], scale)
    ax.scatter(along[inside], xyz[rows[inside], 2], c=colours, s=size, linewidths=0)
    if surface is not None:
        on_host = Raster(to_host("surface", surface.values), surface.bounds, surface.cell)
        heights = on_host.sample(np.linspace(start, end, SURFACE_STEPS))
        ax.plot(np.linspace(0, length, SURFACE_STEPS), heights, color="black", linewidth=0.7)

    aspect, (low, high) = exaggeration * metres[2] / unit_metres, ax.get_ylim()
    spare = max(length / MOST_ELONGATED / aspect - (high - low), 0) / 2
    ax.set(xlim=(0, length), ylim=(low - spare, high + spare), aspect=aspect)
    ax.set_xlabel(f"distance ({unit})" if unit else "distance")
    ax.set_ylabel(units.label("z") + (f", stretched {exaggeration:g} times" if exaggeration != 1 else ""))
    ax.ticklabel_format(useOffset=False, style="plain")
    return ax


def _place(name: str, value: Any) -> HostArray:
    place = to_host(name, value)
    if place.shape not in ((2,), (3,)) or place.dtype.kind not in "iuf" or not np.isfinite(place[:2]).all():
        raise ValueError(f"{name} must be a finite x and y, not {value!r}")
    return place[:2].astype(float)
