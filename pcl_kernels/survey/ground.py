"""Classify the ground of one tile, model its terrain and normalise its heights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._types import HostArray
from ..io import Cloud
from ..io.metadata import numbers
from ..ops.terrain.ground import terrain_ground
from ..ops.terrain.rasters import Raster, height_above_ground, terrain_model
from .boxes import as_box, common, square, squares_of
from .buffers import BOUNDS
from .records import ROW
from .results import Result
from .units import Units

NEVER_CLASSIFIED, UNCLASSIFIED, GROUND = 0, 1, 2
NOISE = (7, 18)
# Model key points, water, rail, road and overlap keep their class, and shape the terrain if they lie on it.
ON_THE_GROUND = (GROUND, 8, 9, 10, 11, 12)
ELEVATION = "elevation"
RASTER_CELLS = 1024  # a side of the most that is modelled at once
HEIGHT_STEP = 0.001  # for an input that has no scale


@dataclass(frozen=True)
class GroundWork:
    units: Units
    options: dict[str, float]  # for `terrain_ground`, in metres
    dtm: float | None  # the model's cell, in the coordinates' unit
    normalize: bool

    def __call__(self, tile: Cloud) -> Result:
        if self.normalize and ELEVATION in tile:
            raise ValueError(f"it has a field {ELEVATION!r}, so its heights seem to be normalised already")
        metres = tile.xyz * np.array([self.units.across, self.units.across, self.units.up])
        classes, is_terrain = self._classify(tile, metres)
        cloud = tile.with_fields(classification=classes)
        if self.normalize:
            heights = height_above_ground(metres, is_terrain) / self.units.up
            cloud = cloud.with_fields(z=_on_steps(heights, tile), **{ELEVATION: tile["z"]})
        del metres
        return Result(cloud, list(_models(tile, is_terrain, self.dtm)) if self.dtm else ())

    def _classify(self, tile: Cloud, metres: HostArray) -> tuple[HostArray, HostArray]:
        """The new classes, and which points shape the terrain."""
        classes = tile.fields.get("classification", np.zeros(len(tile), np.uint8)).copy()
        is_valid = ~np.isin(classes, NOISE) & (tile.fields.get("withheld", 0) == 0)
        is_ground = np.zeros(len(tile), bool)
        is_ground[is_valid] = terrain_ground(metres if is_valid.all() else metres[is_valid], **self.options)
        is_open = is_valid & np.isin(classes, (NEVER_CLASSIFIED, UNCLASSIFIED, GROUND))
        classes[is_open] = np.where(is_ground[is_open], GROUND, UNCLASSIFIED)
        is_terrain = is_ground & np.isin(classes, ON_THE_GROUND)
        return classes, is_terrain if is_terrain.any() else is_ground


def _on_steps(heights: HostArray, tile: Cloud) -> HostArray:
    """Rounded so that the file keeps its scale. A tile of nothing but noise has no ground, and gets 0."""
    step = numbers(tile.metadata, "scale", [HEIGHT_STEP] * 3)[2]
    offset = numbers(tile.metadata, "offset", [0] * 3)[2]
    return np.rint((np.nan_to_num(heights) - offset) / step) * step + offset


def _models(tile: Cloud, is_terrain: HostArray, cell: float) -> Iterator[Raster]:
    """The tile's bounds in pieces, but for those pieces that lie empty on the way to far points."""
    ground, bounds = tile.xyz[is_terrain], np.array(tile.metadata[BOUNDS])
    cells = np.concatenate([np.floor(bounds[:2] / cell), np.ceil(bounds[2:] / cell)])
    cells[2:] = np.maximum(cells[2:], cells[:2] + 1)
    places = (tile.xyz[tile[ROW] >= 0, :2] / cell).clip(cells[:2], cells[2:] - 1) - cells[:2]
    shape = cells[2:] - cells[:2]
    counts = np.ceil(shape / RASTER_CELLS)
    side = int(np.ceil(shape / counts).max())  # even pieces, since a sliver could well have no point
    for column, row in squares_of(places, side).tolist():
        piece = common(np.add(square(column, row, side), np.tile(cells[:2], 2)), as_box(cells))
        model = terrain_model(ground, cell, bounds=as_box(piece * cell))
        yield Raster(model.values.astype(np.float32), model.bounds, cell)
