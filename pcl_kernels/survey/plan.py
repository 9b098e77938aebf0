"""Cut a survey into tiles, each of which is one output, and those into parts that fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._types import HostArray
from .boxes import Box, around, as_box, common, grown, meets, square
from .fingerprint import digest
from .inputs import Input
from .spool import Blocks


@dataclass(frozen=True)
class Tiling:
    buffer: float
    tile_size: float | None
    part_points: int


@dataclass(frozen=True)
class Tile:
    name: str  # of its outputs, without the suffix
    own: Input
    box: Box  # its points are those of `own` in here
    sources: tuple[Input, ...]  # `own`, and the others that have points within the buffer
    key: str  # changes with anything that could change its outputs


@dataclass(frozen=True)
class Part:
    tile: Tile
    box: Box

    @property
    def key(self) -> str:
        return digest((self.tile.key, self.box))


def plan_tiles(tables: dict[Input, Blocks], tiling: Tiling, recipe: str) -> Iterator[Tile]:
    """`recipe` stands for what is done to each tile."""
    inputs = [item for item, blocks in tables.items() if len(blocks.boxes)]
    extents = np.array([around(tables[item].boxes) for item in inputs])
    for own, extent in zip(inputs, extents, strict=True):
        boxes = {own.name: as_box(extent)}
        if side := tiling.tile_size:
            boxes = {
                f"{own.name}_{column}_{row}": as_box(common(extent, square(column, row, side)))
                for column, row in tables[own].squares.tolist()
            }
        for name, box in boxes.items():
            sources = tuple(inputs[n] for n in np.flatnonzero(meets(extents, grown(box, tiling.buffer))))
            states = [(str(item.path), item.stamp) for item in sources]
            yield Tile(name, own, box, sources, digest((recipe, repr(tiling), name, box, states)))


def plan_parts(tile: Tile, tables: dict[Input, Blocks], tiling: Tiling) -> list[Part]:
    """Halve a tile until each part has few enough points with its buffer, or is no wider than that."""
    boxes = np.concatenate([tables[item].boxes for item in tile.sources])
    sizes = np.concatenate([np.diff(tables[item].splits) for item in tile.sources])
    is_own = np.concatenate([np.full(len(tables[item].boxes), item == tile.own) for item in tile.sources])
    parts, waiting = [], [(tile.box, np.arange(len(boxes)))]
    while waiting:
        box, near = waiting.pop()
        reach = grown(box, tiling.buffer)
        near = near[meets(boxes[near], reach)]
        if not meets(boxes[near[is_own[near]]], box).any():
            continue
        is_full = sizes[near] @ _shares_within(boxes[near], reach) > tiling.part_points
        if halves := is_full and _halves(box, tiling.buffer):
            waiting += [(half, near) for half in halves]
        else:
            parts.append(Part(tile, box))
    return parts


def _shares_within(boxes: HostArray, box: Box) -> HostArray:
    inside = common(boxes, box)
    return ((inside[:, 2:] - inside[:, :2]) / (boxes[:, 2:] - boxes[:, :2])).prod(axis=1)


def _halves(box: Box, shortest: float) -> list[Box]:
    axis = int(box[3] - box[1] > box[2] - box[0])
    low, high = box[axis], box[axis + 2]
    middle = low / 2 + high / 2
    if high - low <= shortest or not low < middle < high:
        return []
    upper, lower = np.array(box), np.array(box)
    upper[axis] = lower[axis + 2] = middle
    return [as_box(upper), as_box(lower)]
