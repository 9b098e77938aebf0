"""Pictures of rasters, with shaded relief."""

from typing import Any

import numpy as np

from .._dispatch import to_host
from .._types import HostArray
from ..ops.terrain.rasters import Raster
from .axes import axes_or_new, frame_map
from .colours import Scale, paint_numbers
from .units import units_of

MOST_CELLS = 1500  # along a side, beyond which cells are skipped
SUN = (-0.5, 0.5, 0.5**0.5)  # east, north and up: in the north-west, 45 degrees high, as on maps
AMBIENT = 0.3  # the brightness of a slope in shadow


def raster(
    raster: Raster,
    *,
    hillshade: bool = True,
    name: str | None = None,
    cmap: Any = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    crs: Any = None,
    ax: Any = None,
) -> Any:
    """A raster as a map. Empty cells are left blank.

    Parameters
    ----------
    raster : Raster
    hillshade : bool
        Take the values for heights, and light them from the north-west. Turn it off for other values.
    name : str, optional
        Of the colour bar. By default that of z, with `hillshade`.
    cmap : str, Colormap or None
        None shows the hillshade alone, in grey.
    vmin, vmax, crs, ax
        As in `bev`. A raster does not know its system: pass ``crs=cloud.metadata.get("crs")``.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> pk.plot.raster(pk.rasterize(pk.sample_tile().xyz, 1), crs="EPSG:32633").get_xlabel()
    'x (m)'
    """
    if not isinstance(raster, Raster):
        raise TypeError(f"raster must be a Raster, such as rasterize returns, not {type(raster).__name__}")
    if cmap is None and not hillshade:
        raise ValueError("cmap must be given if hillshade is off")
    values, units, scale = to_host("raster", raster.values), units_of(crs), Scale.checked(cmap, vmin, vmax)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise ValueError(f"raster must have numbers of shape (rows, columns), not {values.shape}")
    step = max(-(-max(values.shape) // MOST_CELLS), 1)
    values = values[::step, ::step].astype(float) if values.size else np.full((1, 1), np.nan)
    values[np.isinf(values)] = np.nan
    (west, _, _, north), cell, ax = raster.bounds, raster.cell * step, axes_or_new(ax)
    extent = west, west + cell * values.shape[1], north - cell * len(values), north

    if cmap is None:
        image = np.ones((*values.shape, 4))
    else:
        image = paint_numbers(ax, values, units.label("z") * hillshade if name is None else name, scale)
    if hillshade:
        east_metres, north_metres, up_metres = units.metres(north)
        light = _light(values * up_metres, cell * east_metres, cell * north_metres)
        # Level ground keeps the colour that the bar shows.
        shade = light if cmap is None else AMBIENT + (1 - AMBIENT) * light / SUN[2]
        image[..., :3] = (image[..., :3] * shade[..., None]).clip(0, 1)
    image[..., 3] = ~np.isnan(values)
    ax.imshow((image * 255).astype(np.uint8), extent=extent, origin="upper")
    frame_map(ax, extent, units)
    return ax


def _light(heights: HostArray, width: float, depth: float) -> HostArray:
    """The cosine between the sun and the surface's normal, or 0 in shadow, for cells of that size."""
    to_east, to_north = _rises(heights) / width, -_rises(heights.T).T / depth
    facing = SUN[2] - SUN[0] * to_east - SUN[1] * to_north
    return (facing / np.hypot(1, np.hypot(to_east, to_north))).clip(min=0)


def _rises(heights: HostArray) -> HostArray:
    """From column to column: the mean of the steps on both sides, of those that an empty cell leaves."""
    steps = np.diff(heights, prepend=np.nan, append=np.nan)
    known = ~np.isnan(steps)
    steps[~known] = 0
    return (steps[:, :-1] + steps[:, 1:]) / (1 + (known[:, :-1] & known[:, 1:]))
