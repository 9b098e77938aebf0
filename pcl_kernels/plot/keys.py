"""Legends and colour bars. Each lies beside its picture, within the room of the subplot."""

import math
from typing import Any

from matplotlib.cm import ScalarMappable
from matplotlib.transforms import Bbox, ScaledTranslation

WIDEST_LEGEND = 0.45  # of its subplot
FONT_SIZES = (9, 8, 7, 6, 5)  # points. The first that fits is taken
ROW_HEIGHT = 1.45  # of a legend, in font sizes
SPARE = 0.12  # inches, for a further digit: a colour bar's ticks change when it is drawn to its final height
GAP, GAP_3D = 0.08, 0.7  # inches from the axes to the key. 3D axes have their z labels there


def add_colour_bar(ax: Any, scale: ScalarMappable, name: str) -> None:
    bar = ax.inset_axes([1, 0.2, 0.025, 0.6] if ax.name == "3d" else [1, 0, 0.02, 1], transform=_beside(ax))
    ax.figure.colorbar(scale, cax=bar).set_label(name, parse_math=False)
    bar.ticklabel_format(axis="y", useOffset=False)
    if not ax.figure.get_layout_engine():
        _make_room(ax, bar.get_tightbbox().width + SPARE * ax.figure.dpi)


def add_legend(ax: Any, handles: list[Any], title: str) -> None:
    room = _subplot(ax).transformed(ax.figure.transSubfigure)
    for size in FONT_SIZES:
        rows = max(int(room.height / ax.figure.dpi * 72 / (ROW_HEIGHT * size)) - 2, 1)
        legend = ax.legend(
            handles=handles,
            title=title,
            ncols=math.ceil(len(handles) / rows),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            bbox_transform=_beside(ax),
            frameon=False,
            fontsize=size,
            title_fontsize=size,
            handlelength=1,
            handletextpad=0.5,
            labelspacing=0.35,
            columnspacing=1,
            borderaxespad=0,
        )
        for text in (legend.get_title(), *legend.get_texts()):
            text.set_parse_math(False)
        extent = legend.get_window_extent()
        if extent.width <= WIDEST_LEGEND * room.width and extent.height <= room.height:
            break
    if not ax.figure.get_layout_engine():
        _make_room(ax, extent.width)


def _gap(ax: Any) -> float:
    return GAP_3D if ax.name == "3d" else GAP


def _beside(ax: Any) -> Any:
    return ax.transAxes + ScaledTranslation(_gap(ax), 0, ax.figure.dpi_scale_trans)


def _subplot(ax: Any) -> Bbox:
    spec = ax.get_subplotspec()
    return spec.get_position(ax.figure) if spec else ax.get_position(original=True)


def _make_room(ax: Any, pixels: float) -> None:
    """Narrow a subplot for a key of that width, as a layout engine would. Axes placed by hand stay put."""
    if not ax.get_subplotspec() or not ax.get_in_layout():
        return
    room, taken = _subplot(ax), (pixels + _gap(ax) * ax.figure.dpi) / ax.figure.bbox.width
    width = max(room.width - taken, room.width / 4)
    ax.set_position([room.x0, room.y0, width, room.height])
    ax.set_in_layout(True)  # so that a later tight_layout still places it
