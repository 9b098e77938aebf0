"""What each point is coloured by, and the key that explains it."""

from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Patch

from .._dispatch import to_host
from .._types import HostArray
from ..io import Cloud

SHOWN_PERCENTILES = (1, 99)  # so that a few strays do not flatten the scale
GREY = (0.72, 0.72, 0.72, 1.0)
# Tab20 without its greys, the strong colours first, and two more.
_STRONG = [0, 2, 4, 6, 8, 10, 12, 16, 18]
PALETTE = np.vstack(
    [
        matplotlib.colormaps["tab20"](_STRONG + [i + 1 for i in _STRONG]),
        matplotlib.colormaps["tab20b"]([0, 4]),
    ]
)


class Colouring(NamedTuple):
    values: HostArray  # (N,) numbers or labels, or (N, 3) colours
    name: str
    are_labels: bool


def xyz_of(points: Any) -> HostArray:
    array = points.xyz if isinstance(points, Cloud) else to_host("points", points)
    if array.ndim != 2 or array.shape[1] < 3 or array.dtype.kind not in "iuf":
        raise ValueError(f"points must be a Cloud, or numbers of shape (N, 3 or more), not {array.shape}")
    return array[:, :3]


def choose(color: Any, labels: Any, cloud: Any, count: int, default: Colouring) -> Colouring:
    """The arguments `color` and `labels`, each an array or the name of one of a `Cloud`'s fields."""
    if color is not None and labels is not None:
        raise ValueError("color and labels cannot both be given")
    argument, given = ("color", color) if labels is None else ("labels", labels)
    fields = cloud.fields if isinstance(cloud, Cloud) else {}
    if not isinstance(given, str):
        if given is None:
            return default
        values, name = to_host(argument, given), ""
    elif given in fields:
        values, name = fields[given], given
    elif given == "rgb" and fields.keys() >= {"red", "green", "blue"}:
        values, name = np.column_stack([fields["red"], fields["green"], fields["blue"]]), ""
    elif given in ("height", "z"):
        return default
    else:
        raise ValueError(
            f"{argument} must be an array, or a field of a Cloud ({list(fields)}), not {given!r}"
        )
    shapes = [(count,)] if labels is not None else [(count,), (count, 3)]
    if values.dtype.kind not in "biuf" or values.shape not in shapes:
        raise ValueError(
            f"{argument} must be numbers of shape {' or '.join(map(str, shapes))}, not {values.shape}"
        )
    return Colouring(values, name, labels is not None or values.dtype == bool)


def paint(ax: Any, colouring: Colouring, rows: HostArray, cmap: Any) -> HostArray:
    """The RGBA of some rows. Their legend or colour bar is added to `ax`."""
    values = colouring.values[rows]
    if colouring.are_labels:
        return _paint_labels(ax, colouring, values)
    if values.ndim == 2:
        if np.nanmin(values, initial=0) < 0:  # unit vectors
            values = values / 2 + 0.5
        brightest = np.nanmax(values, initial=0)
        full = 1 if brightest <= 1.001 else 255 if brightest <= 255 else 65535
        return np.column_stack([np.nan_to_num(values / full).clip(0, 1), np.ones(len(values))])
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, SHOWN_PERCENTILES) if len(finite) else (0, 1)
    if low == high and len(finite):
        low, high = finite.min(), finite.max()
    scale = ScalarMappable(Normalize(low, high), matplotlib.colormaps.get_cmap(cmap).with_extremes(bad=GREY))
    bar = ax.inset_axes([1.13, 0.2, 0.025, 0.6] if ax.name == "3d" else [1.015, 0, 0.02, 1])
    ax.figure.colorbar(scale, cax=bar).set_label(colouring.name, parse_math=False)
    return scale.to_rgba(values)


def _paint_labels(ax: Any, colouring: Colouring, values: HostArray) -> HostArray:
    """Labels that the palette can number have fixed colours. Others take them in turn, shown or not."""
    distinct, places = np.unique(values, return_inverse=True)
    grey = ~distinct if values.dtype == bool else ~(distinct >= 0)
    if values.dtype.kind in "iu" and colouring.values.max(initial=0) < len(PALETTE):
        numbers = distinct.clip(min=0)
    else:
        every = np.unique(colouring.values)
        numbers = np.searchsorted(every[every > 0] if values.dtype == bool else every[every >= 0], distinct)
    colours = np.where(grey[:, None], GREY, PALETTE[numbers % len(PALETTE)])
    if 0 < len(distinct) <= len(PALETTE) + 1:
        patches = [
            Patch(color=colour, label=str(label)) for label, colour in zip(distinct, colours, strict=True)
        ]
        legend = ax.legend(
            handles=patches,
            title=colouring.name,
            ncols=1 + len(distinct) // 11,
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            frameon=False,
        )
        legend.get_title().set_parse_math(False)
    return colours[places]
