"""Whole clouds, from above, from the sensor and in 3D. The flat views are images, so they draw quickly."""

from typing import Any

import numpy as np

from .._dispatch import to_host
from .._types import HostArray
from ..ops.geometry.filters import in_bounds
from ..ops.geometry.projection import RangeImage
from ..ops.voxels._cells import sizes_of
from ..ops.voxels.grid import voxel_centers
from .axes import axes_or_new, frame_map
from .colours import Colouring, Scale, by_height, choose, finite_rows, paint, thinned, xyz_of
from .pixels import pixel_size_for
from .units import Units, units_of

MOST_COLUMNS = 500  # of voxels along a side, beyond which several share a pixel


def _show(ax: Any, shape: tuple[int, int], pixels: HostArray, colours: HostArray, **options: Any) -> None:
    image = np.zeros((shape[0] * shape[1], 4), np.uint8)
    image[pixels] = colours * 255
    ax.imshow(image.reshape(*shape, 4), interpolation="nearest", **options)


def _from_above(
    ax: Any, cells: HostArray, heights: HostArray, corner: Any, sizes: Any, units: Units, colour: Any
) -> None:
    """Draw the highest row of each of the (2, N) cells. `colour(rows, their counts)` gives their RGBA."""
    width, height = (cells.max(axis=1, initial=0) + 1).tolist()
    pixel_of = cells[1] * width + cells[0]
    tops, highest = np.full(width * height, -np.inf), np.full(width * height, -1)
    np.maximum.at(tops, pixel_of, heights)
    on_top = np.flatnonzero(heights == tops[pixel_of])[::-1]
    highest[pixel_of[on_top]] = on_top
    pixels = np.flatnonzero(highest >= 0)
    extent = corner[0], corner[0] + width * sizes[0], corner[1], corner[1] + height * sizes[1]
    colours = colour(highest[pixels], np.bincount(pixel_of)[pixels])
    _show(ax, (height, width), pixels, colours, origin="lower", extent=extent)
    frame_map(ax, extent, units)


def bev(
    points: Any,
    color: Any = None,
    *,
    labels: Any = None,
    classes: Any = None,
    bounds: Any = None,
    pixel_size: float | None = None,
    cmap: Any = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    crs: Any = None,
    ax: Any = None,
) -> Any:
    """A bird's-eye view, in which each pixel shows its highest point.

    Parameters
    ----------
    points : Cloud or (N, 3 or more)
    color : str, (N,) or (N, 3), optional
        Numbers, colours, the name of a field of the `Cloud`, or ``"rgb"``. Height by default.
    labels : str or (N,), optional
        In place of `color`: classes, clusters or a mask. Negative labels and False are grey.
    classes : "las" or dict, optional
        Names for the labels. ``"las"`` gives the standard classes their names and customary colours, and is
        the default for the field ``classification``.
    bounds : (x0, y0, z0, x1, y1, z1), optional
        Show only this box.
    pixel_size : float, optional
        In the unit of x and y. By default it suits the cloud's density.
    cmap : str or Colormap
    vmin, vmax : float, optional
        The numbers at the ends of `cmap`. By default the 1st and 99th percentiles of what is shown.
    crs : optional
        The coordinate system, whose units the axes take. By default a `Cloud`'s own; without one, metres.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> pk.plot.bev(pk.sample_scan(), labels="label").get_xlabel()
    'x (m)'
    """
    xyz, units, scale = xyz_of(points), units_of(crs, points), Scale.checked(cmap, vmin, vmax)
    colouring = by_height(points, xyz, color, labels, classes, units)
    rows = finite_rows(xyz) if bounds is None else np.flatnonzero(in_bounds(xyz, bounds))
    x, y, z = (xyz[:, axis][rows].astype(float) for axis in range(3))
    corner = np.array([x.min(), y.min()]) if len(rows) else np.zeros(2)
    offsets = np.stack([x - corner[0], y - corner[1]])
    size, ax = pixel_size_for(offsets, pixel_size), axes_or_new(ax)
    cells = (offsets / size).astype(np.intp)
    _from_above(
        ax, cells, z, corner, (size, size), units, lambda top, _: paint(ax, colouring, rows[top], scale)
    )
    for axis, set_limits in enumerate((ax.set_xlim, ax.set_ylim) if bounds is not None else ()):
        set_limits(*(end if np.isfinite(end) else None for end in to_host("bounds", bounds)[axis::3]))
    return ax


def voxels(
    coords: Any,
    voxel_size: Any,
    bounds: Any = None,
    *,
    color: Any = None,
    labels: Any = None,
    classes: Any = None,
    cmap: Any = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    crs: Any = None,
    ax: Any = None,
) -> Any:
    """Voxel occupancy seen from above: how many voxels each column has, or a value of its highest.

    Parameters
    ----------
    coords : Voxels, VoxelMap or (V, 3) integers
    voxel_size, bounds
        Those that the voxels were made with.
    color : (V,), (V, 3) or "height", optional
    labels : (V,), optional
    classes, cmap, vmin, vmax, crs, ax
        As in `bev`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> pk.plot.voxels(pk.voxel_map(pk.sample_scan().xyz, 0.4), 0.4).get_ylabel()
    'y (m)'
    """
    cells = to_host("coords", getattr(coords, "coords", coords))
    centres = voxel_centers(cells, voxel_size, bounds)
    units, scale = units_of(crs), Scale.checked(cmap, vmin, vmax)
    colouring = by_height(None, centres, color, labels, classes, units)
    flat = cells[:, :2].T.astype(np.intp)
    flat -= flat.min(axis=1, keepdims=True) if len(cells) else 0
    merged, sizes = flat.max(initial=0) // MOST_COLUMNS + 1, np.array(sizes_of(voxel_size)[:2])
    corner, ax = centres[:, :2].min(axis=0) - sizes / 2 if len(cells) else (0, 0), axes_or_new(ax)

    def colour(top: HostArray, counts: HostArray) -> HostArray:
        if color is None and labels is None:
            name = "voxels in a column" if merged == 1 else f"voxels in {merged} x {merged} columns"
            return paint(ax, Colouring(counts, name, False), np.arange(len(counts)), scale)
        return paint(ax, colouring, top, scale)

    _from_above(ax, flat // merged, centres[:, 2], corner, sizes * merged, units, colour)
    return ax


def range_image(
    image: RangeImage,
    color: Any = None,
    *,
    labels: Any = None,
    classes: Any = None,
    cmap: Any = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    ax: Any = None,
) -> Any:
    """A scan as its sensor sees it.

    Parameters
    ----------
    image : RangeImage
        What `pcl_kernels.range_image` returns.
    color : (N,) or (N, 3), optional
        A value for each point of the scan. Range by default.
    labels : (N,), optional
    classes, cmap, vmin, vmax, ax
        As in `bev`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> image = pk.range_image(pk.sample_scan().xyz, 64, 1024, fov_up_deg=3, fov_down_deg=-25)
    >>> pk.plot.range_image(image).get_xlabel()
    'azimuth (degrees)'
    """
    if not isinstance(image, RangeImage):
        raise TypeError(f"image must be what pcl_kernels.range_image returns, not {type(image).__name__}")
    ranges, indices = to_host("image", image.ranges), to_host("image", image.indices).reshape(-1)
    pixels = np.flatnonzero(indices >= 0)
    by_point = np.zeros(len(image.pixels))
    by_point[indices[pixels]] = ranges.reshape(-1)[pixels]
    if isinstance(color, str) or isinstance(labels, str):
        raise TypeError("color and labels must be arrays here, as an image has no fields")
    colouring = choose(color, labels, classes, None, len(by_point), Colouring(by_point, "range (m)", False))
    scale, ax = Scale.checked(cmap, vmin, vmax), axes_or_new(ax, (12, 2.4))
    colours = paint(ax, colouring, indices[pixels], scale)
    _show(ax, ranges.shape, pixels, colours, extent=(180, -180, len(ranges), 0), aspect="auto")
    ax.set(xlabel="azimuth (degrees)", ylabel="row", xticks=range(-180, 181, 45))
    return ax


def cloud3d(
    points: Any,
    color: Any = None,
    *,
    labels: Any = None,
    classes: Any = None,
    max_points: int = 40_000,
    cmap: Any = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    crs: Any = None,
    ax: Any = None,
) -> Any:
    """A 3D view, to scale.

    Parameters
    ----------
    points, color, labels, classes, cmap, vmin, vmax, crs
        As in `bev`.
    max_points : int
        A larger cloud is shown by a random sample of this size, as matplotlib draws points one by one.
    ax : Axes3D, optional

    Returns
    -------
    Axes3D

    Examples
    --------
    >>> import pcl_kernels as pk
    >>> pk.plot.cloud3d(pk.sample_scan(), "intensity").get_zlabel()
    'z (m)'
    """
    xyz, units, scale = xyz_of(points), units_of(crs, points), Scale.checked(cmap, vmin, vmax)
    colouring = by_height(points, xyz, color, labels, classes, units)
    rows = thinned(finite_rows(xyz), max_points)
    ax = axes_or_new(ax, (9, 6), projection="3d")
    if ax.name != "3d":
        raise ValueError('ax must be made with projection="3d"')
    shown, size = xyz[rows].astype(float), np.clip(40_000 / max(len(rows), 1), 1, 12)
    ax.scatter(*shown.T, c=paint(ax, colouring, rows, scale), s=size, linewidths=0, depthshade=False)
    middle = shown.min(axis=0) / 2 + shown.max(axis=0) / 2 if len(rows) else np.zeros(3)
    metres = np.array(units.metres(middle[1]))
    spans = np.ptp(shown, axis=0) * metres if len(rows) else np.zeros(3)
    spans = np.maximum(spans, (spans.max() or 1) / 8)  # a flat cloud still gets room for its axis
    for axis, low, high in zip("xyz", middle - spans / metres / 2, middle + spans / metres / 2, strict=True):
        ax.set(**{f"{axis}lim": (low, high), f"{axis}label": units.label(axis)})
        ax.locator_params(axis, nbins=3 if axis == "z" or abs(high) > 1e4 else 6)
    ax.set_box_aspect(spans)
    ax.ticklabel_format(useOffset=False, style="plain")
    return ax
