"""New axes, and the limits, ticks and labels of a view from above."""

from typing import Any

import numpy as np

from .units import Units

MAP_SIZE = (8, 6)  # inches
MOST_ELONGATED = 4  # a view's longer side over its shorter


def axes_or_new(ax: Any, size: tuple[float, float] = MAP_SIZE, **options: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=size, layout="constrained").add_subplot(**options)
    return ax


def frame_map(ax: Any, extent: Any, units: Units) -> None:
    """Show west, east, south and north to scale, with coordinates written in full."""
    ends = np.reshape(extent, (2, 2)).astype(float)
    spans = np.ptp(ends, axis=1)
    ends += np.maximum(spans.max() / MOST_ELONGATED - spans, 0)[:, None] * (-0.5, 0.5)
    east, north, _ = units.metres(ends[1].mean())
    ax.set(xlim=ends[0], ylim=ends[1], xlabel=units.label("x"), ylabel=units.label("y"), aspect=north / east)
    ax.ticklabel_format(useOffset=False, style="plain")
    ax.locator_params(nbins=4 if units.are_angles or abs(ends).max() > 1e4 else 8)
