"""Rasters of points, terrain models, and heights above them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._repr import summarised
from ..._types import Array, Frame
from ..geometry.filters import finite_within
from ..ragged._groups import Groups, reduce_groups
from ..ragged._reduce import take_rows
from ..ragged._sorting import sort_keys, stable_order
from ..search._search import Batch, check_search, nearest
from ._frames import aligned, blocks, bounds_of, check_cell, frame_for
from ._surface import CELL_BYTES, surface_through

REDUCTIONS = ("max", "min", "mean", "sum", "count", "median", "mode")
MARGIN = 64  # cells beyond a raster's edge whose ground shapes it


@summarised
@dataclass(frozen=True, eq=False)
class Raster:
    """Values on a grid of square cells, seen from above.

    Attributes
    ----------
    values : (rows, columns)
        Row 0 is the northmost, as GIS programs expect. An empty cell is NaN.
    bounds : four floats
        The outer edges: west, south, east and north. A cell includes its west and south edges.
    cell : float
        The side of a cell.
    """

    values: Array
    bounds: tuple[float, float, float, float]
    cell: float

    def sample(self, points: Array) -> Array:
        """The value at each point's x and y: bilinear between the cells' centres, and on to the outer edges.

        Beside an empty cell it is the value of the point's own. Outside, and for a missing point, it is NaN.

        Parameters
        ----------
        points : (N, 2 or more)

        Returns
        -------
        (N,), in the points' precision

        Examples
        --------
        >>> Raster([[1.0, 3.0]], (0, 0, 2, 1), 1).sample([[1, 0.5], [9, 9]]).tolist()
        [2.0, nan]
        """
        with backend_for(raster=self.values, points=points) as backend:
            points = checks.rows(backend, "points", points)
            if points.shape[1:] == (2,):
                points = backend.xp.concatenate([points, points[:, :1]], axis=1)
            return backend.give(
                _sample(backend, "the raster", self, checks.points(backend, "points", points))
            )


def _sample(backend: Backend, name: str, raster: Raster, points: Array) -> Array:
    values, cell = checks.rows(backend, f"the values of {name}", raster.values), check_cell(raster.cell)
    west, south, east, north = checks.numbers(f"the bounds of {name}", raster.bounds, (4,), "four edges")
    if values.ndim != 2 or not np.allclose(
        values.shape, np.divide((north - south, east - west), cell), 0, 0.01
    ):
        raise ValueError(f"{name} has values of shape {values.shape}, which do not fit its bounds and cell")
    if not values.size:
        return backend.xp.full(len(points), np.nan, points.dtype)
    frame = Frame(float(west), float(south), cell, *values.shape)
    return backend.kernels.sample_raster(values.astype(np.float64, copy=False), points, frame)


def _percentile(groups: Groups, values: Array, share: float) -> Array:
    """Linear between the two nearest ranks, as NumPy's is."""
    backend, xp = groups.backend, groups.backend.xp
    by_value = stable_order(backend, sort_keys(xp, values))
    by_cell, row_splits = backend.kernels.group_rows(
        take_rows(backend, groups.of_row, by_value), groups.count
    )
    ordered = take_rows(backend, values, take_rows(backend, by_value, by_cell)).astype(np.float64)
    last = row_splits[1:] - row_splits[:-1] - 1
    rank = last * share
    below = rank.astype(np.int64)
    low, high = (
        take_rows(backend, ordered, xp.where(last < 0, -1, row_splits[:-1] + place), np.nan)
        for place in (below, below + (rank > below))
    )
    return xp.where(low == high, low, low + (high - low) * (rank - below)).astype(values.dtype)


def _check_reduce(reduce: Any) -> str | float:
    if isinstance(reduce, str):
        return 50.0 if checks.choice("reduce", reduce, REDUCTIONS) == "median" else reduce
    (percentile,) = checks.numbers("reduce", reduce, (1,), "a name or a percentile")
    if not 0 <= percentile <= 100:
        raise ValueError(f"reduce must be a name or a percentile from 0 to 100, not {reduce!r}")
    return percentile


@np.errstate(invalid="ignore", over="ignore")
def rasterize(
    points: Array,
    cell: float,
    *,
    values: Array | None = None,
    reduce: str | float = "max",
    bounds: Any = None,
) -> Raster:
    """Reduce the points in each cell, as seen from above, to one value.

    Parameters
    ----------
    points : (N, 3 or more)
    cell : float
    values : (N,), optional
        By default z. A point whose value is NaN is left out. Integers become float64.
    reduce : {"max", "min", "mean", "sum", "count", "median", "mode"}, or a percentile from 0 to 100
        Counts are int32, and 0 in an empty cell. Anything else is NaN there.
    bounds : four floats, optional
        West, south, east and north. The last two move out to whole cells, and points outside are left out.
        By default the cells lie at multiples of their size, and hold every point.

    Returns
    -------
    Raster

    Examples
    --------
    >>> raster = rasterize([[0.5, 0.5, 1], [0.6, 0.5, 3], [1.5, 1.5, 7]], 1)
    >>> raster.values.tolist(), raster.bounds
    ([[nan, 7.0], [3.0, nan]], (0.0, 0.0, 2.0, 2.0))
    """
    reduce = _check_reduce(reduce)
    with backend_for(points=points, values=values) as backend:
        xp, points = backend.xp, checks.points(backend, "points", points)
        frame = frame_for(backend, points, cell, bounds, 20 if reduce in ("min", "max") else 64)
        cells, table, column = backend.kernels.raster_cells(points, frame), points, 2
        if values is not None:
            values = checks.floats(
                backend, "values", _without_booleans(backend, values), (len(points),), None
            )
            cells, table, column = xp.where(values == values, cells, np.int32(-1)), values.reshape(-1, 1), 0
        groups = Groups(backend, cells, frame.rows * frame.columns)
        if reduce in ("min", "max"):
            reduced = backend.kernels.scatter_extremes(table, column, cells, groups.count, reduce == "max")
        elif reduce == "count":
            reduced = groups.sizes.astype(np.int32)
        elif isinstance(reduce, str):
            reduced = reduce_groups(backend.kernels.contiguous(table[:, column]), groups, reduce)
            reduced = xp.where(groups.sizes > 0, reduced, reduced.dtype.type(np.nan))
        else:
            reduced = _percentile(groups, backend.kernels.contiguous(table[:, column]), reduce / 100)
        return Raster(backend.give(reduced.reshape(frame.rows, frame.columns)), bounds_of(frame), frame.cell)


def _without_booleans(backend: Backend, values: Array) -> Array:
    array = checks.rows(backend, "values", values)
    return array.astype(np.float32) if array.dtype.kind == "b" else array


def terrain_model(ground_points: Array, cell: float, *, bounds: Any = None) -> Raster:
    """A smooth surface through the ground, with no holes: its height at the centre of each cell.

    It follows the mean of each cell's points, and carries slopes on across gaps. With no point within 64
    cells of the bounds, every cell is NaN.

    Parameters
    ----------
    ground_points : (N, 3 or more)
    cell, bounds
        As in `rasterize`. Points a little outside the bounds still shape the edges, so that tiles meet.

    Returns
    -------
    Raster

    Examples
    --------
    >>> terrain_model([[0.5, 0.5, 4], [2.5, 0.5, 4]], 1).values.round(6).tolist()
    [[4.0, 4.0, 4.0]]
    """
    with backend_for(ground_points=ground_points) as backend:
        points = checks.points(backend, "ground_points", ground_points)
        frame = frame_for(backend, points, cell, bounds, CELL_BYTES)
        grown, window = aligned(frame, 1 if bounds is None else MARGIN)
        checks.output_fits(
            backend, grown.rows * grown.columns * CELL_BYTES, "raise cell, or narrow the bounds"
        )
        heights = surface_through(backend, points, backend.kernels.raster_cells(points, grown), grown)
        with np.errstate(over="ignore"):
            return Raster(
                backend.give(heights[window].astype(points.dtype, order="C")), bounds_of(frame), frame.cell
            )


def _nearest_ground(backend: Backend, points: Array, ground: Array) -> Array:
    """The height of the ground point that is nearest to each, as seen from above."""
    plans = (
        Batch(backend.kernels, cloud[:, :2].copy(), np.array([0, len(cloud)])) for cloud in (ground, points)
    )
    rows, _ = nearest(backend, next(plans), next(plans), check_search(2, True), 1, "auto")
    return take_rows(backend, ground, rows.reshape(-1), np.nan)[:, 2]


@np.errstate(invalid="ignore", over="ignore")
def height_above_ground(points: Array, ground: Array | Raster, *, cell: float = 1.0) -> Array:
    """Each point's z less the ground's beneath it.

    Parameters
    ----------
    points : (N, 3 or more)
    ground : (N,) bool, or a Raster
        The ground points, through which a `terrain_model` is laid; or such a model. The result is NaN for a
        missing point, outside a raster, and if no point is ground.
    cell : float
        Of the model, for a mask. The ground points' own heights are near 0, and nearer with smaller cells.

    Returns
    -------
    (N,), in the points' precision

    Examples
    --------
    >>> height_above_ground([[0, 0, 5], [2, 0, 5], [1, 0, 8]], [True, True, False]).round(6).tolist()
    [0.0, 0.0, 3.0]
    """
    cell = check_cell(cell)
    with backend_for(
        points=points, ground=ground.values if isinstance(ground, Raster) else ground
    ) as backend:
        xp, kernels, points = backend.xp, backend.kernels, checks.points(backend, "points", points)
        if isinstance(ground, Raster):
            return backend.give(points[:, 2] - _sample(backend, "ground", ground, points))
        mask = checks.rows(backend, "ground", ground, count=len(points), per="point")
        if mask.ndim != 1 or (len(mask) and mask.dtype.kind != "b"):
            raise TypeError("ground must be a Raster or a mask of booleans, such as classification == 2")
        mask, levels = mask.astype(np.bool_, copy=False), xp.full(len(points), np.nan, points.dtype)
        for frame, part, rows, own in blocks(backend, points, cell, MARGIN):
            samples = take_rows(backend, part, xp.flatnonzero(mask if rows is None else mask[rows]))
            heights = surface_through(backend, samples, kernels.raster_cells(samples, frame), frame)
            found = kernels.sample_raster(heights, part, frame)
            if rows is None:
                return backend.give(points[:, 2] - found)
            levels[rows[own]] = found[own]
        is_finite = finite_within(backend, points)
        if len(far := xp.flatnonzero(is_finite & (levels != levels))):
            levels[far] = _nearest_ground(backend, points[far], points[mask & is_finite])
        return backend.give(points[:, 2] - levels)
