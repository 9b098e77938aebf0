"""Which points are shown, and in what colours."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.patches import Patch

from .. import _checks as checks
from .._dispatch import to_host
from .._types import HostArray
from ..io import Cloud
from .classes import Style, styles_of
from .keys import add_colour_bar, add_legend
from .units import Units

SHOWN_PERCENTILES = (1, 99)  # so that a few outliers do not flatten the scale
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
    styles: Mapping[Any, Style] = {}  # of the labels that have names


class Scale(NamedTuple):
    """From numbers to colours. An end that is None follows the numbers."""

    cmap: Any
    vmin: float | None
    vmax: float | None

    @classmethod
    def checked(cls, cmap: Any, vmin: Any, vmax: Any) -> "Scale":
        low, high = (
            None if end is None else float(checks.numbers(name, end, (1,), "one number")[0])
            for name, end in (("vmin", vmin), ("vmax", vmax))
        )
        given = [end for end in (low, high) if end is not None]
        if not np.isfinite(given).all() or (np.diff(given) <= 0).any():
            raise ValueError(f"vmin and vmax must be finite, and vmin the less, not {vmin} and {vmax}")
        return cls(cmap, low, high)

    def ends(self, values: HostArray) -> tuple[float, float]:
        finite = values[np.isfinite(values)].astype(float)
        low, high = np.percentile(finite, SHOWN_PERCENTILES) if len(finite) else (0, 1)
        if low == high:
            low, high = finite.min(), finite.max()
        low, high = low if self.vmin is None else self.vmin, high if self.vmax is None else self.vmax
        if low < high:
            return low, high
        margin = max(abs(low), abs(high), 1) / 10
        return (high - margin, high) if self.vmax is not None else (low, low + margin)


def xyz_of(points: Any) -> HostArray:
    array = points.xyz if isinstance(points, Cloud) else to_host("points", points)
    if array.ndim != 2 or array.shape[1] < 3 or array.dtype.kind not in "iuf":
        raise ValueError(f"points must be a Cloud, or numbers of shape (N, 3 or more), not {array.shape}")
    return array[:, :3]


def finite_rows(xyz: HostArray) -> HostArray:
    return np.flatnonzero(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2]))


def thinned(rows: HostArray, max_points: Any) -> HostArray:
    most = checks.integer("max_points", max_points)
    return np.random.default_rng(0).choice(rows, most, replace=False) if len(rows) > most else rows


def by_height(points: Any, xyz: HostArray, color: Any, labels: Any, classes: Any, units: Units) -> Colouring:
    return choose(color, labels, classes, points, len(xyz), Colouring(xyz[:, 2], units.label("z"), False))


def choose(color: Any, labels: Any, classes: Any, cloud: Any, count: int, default: Colouring) -> Colouring:
    """The arguments `color` and `labels`, each an array or the name of one of a `Cloud`'s fields."""
    if color is not None and labels is not None:
        raise ValueError("color and labels cannot both be given")
    if classes is not None and labels is None:
        raise ValueError("classes names labels, so labels must be given too")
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
    return Colouring(values, name, labels is not None or values.dtype == bool, styles_of(classes, name))


def paint(ax: Any, colouring: Colouring, rows: HostArray, scale: Scale) -> HostArray:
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
    return paint_numbers(ax, values, colouring.name, scale)


def paint_numbers(ax: Any, values: HostArray, name: str, scale: Scale) -> HostArray:
    """The RGBA of numbers of any shape. Their colour bar is added to `ax`."""
    cmap = matplotlib.colormaps.get_cmap(scale.cmap).with_extremes(bad=GREY)
    mappable = ScalarMappable(Normalize(*scale.ends(values)), cmap)
    add_colour_bar(ax, mappable, name)
    return mappable.to_rgba(values)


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
    names = [str(label) for label in distinct]
    for place, label in enumerate(distinct.tolist() if colouring.styles else ()):
        if style := colouring.styles.get(label):
            names[place] = style.name if values.dtype == bool else f"{label:g} {style.name}"
            colours[place] = to_rgba(style.colour) if style.colour else colours[place]
    if 0 < len(distinct) <= max(len(PALETTE), len(colouring.styles)) + 1:
        patches = [Patch(color=colour, label=name) for name, colour in zip(names, colours, strict=True)]
        add_legend(ax, patches, colouring.name)
    return colours[places]
