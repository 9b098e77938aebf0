"""What is drawn over a picture."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from .._dispatch import to_host
from .._types import HostArray
from ..ops.boxes.shapes import box_corners
from .axes import axes_or_new, frame_map
from .units import Units

# Paths through a box's corners, the middle of its top's front edge (8) and the middle of its top (9).
FROM_ABOVE = [9, 8, 5, 6, 7, 4, 8]
IN_SPACE = [*FROM_ABOVE, 4, 0, 1, 5, 1, 2, 6, 2, 3, 7, 3, 0]


def boxes(boxes: Any, color: Any = "red", *, linewidth: float = 1.0, ax: Any = None) -> Any:
    """Outline boxes, each with a line from its middle to its front. Missing boxes are left out.

    Parameters
    ----------
    boxes : (M, 7 or more)
        As in `points_in_boxes`.
    color : a matplotlib colour, or one for each box
    linewidth : float
        In points.
    ax : Axes or Axes3D, optional
        What `bev`, `voxels`, `raster` or `cloud3d` returned, whose view is kept. By default a new view from
        above.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> ax = pk.plot.bev(pk.sample_scan())
    >>> pk.plot.boxes([[10, 0, -1, 4, 2, 1.5, 0]], ax=ax) is ax
    True
    """
    table = to_host("boxes", boxes)
    corners = box_corners(table).astype(float)
    colours = _colours(color, len(corners))
    present = np.isfinite(corners).all(axis=(1, 2))
    corners, style = corners[present], {"colors": colours[present], "linewidths": linewidth}
    middles = (corners[:, 4:stop].mean(axis=1, keepdims=True) for stop in (6, 8))
    places, ax = np.concatenate([corners, *middles], axis=1), axes_or_new(ax)
    if not len(places):
        return ax
    is_blank, low, high = not ax.has_data(), corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    if ax.name == "3d":
        ax.computed_zorder = False  # or the cloud, which is sorted as a whole, may hide every box
        ax.add_collection(Line3DCollection(places[:, IN_SPACE], **style), autolim=False)
        if is_blank:
            ax.auto_scale_xyz(*zip(low, high, strict=True))
            ax.set_aspect("equal")
    else:
        ax.add_collection(LineCollection(list(places[:, FROM_ABOVE, :2]), **style), autolim=False)
        if is_blank:
            margin = (high - low)[:2].max() / 20 or 1
            frame_map(ax, np.column_stack([low - margin, high + margin])[:2], Units())
    return ax


def _colours(color: Any, count: int) -> HostArray:
    expected = f"color must be a matplotlib colour, or one for each of the {count} boxes"
    try:
        colours = to_rgba_array(to_host("color", color) if hasattr(color, "shape") else color)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{expected}: {error}") from None
    if len(colours) not in (1, count):
        raise ValueError(f"{expected}, not {len(colours)}")
    return np.broadcast_to(colours, (count, 4))
