"""An uncompressed copy of an input, in small blocks of nearby points, from which any box can be read.

So an input is decompressed once, however many tiles need it and in whatever order its points come.
"""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._types import HostArray
from ..io import Cloud
from ..io.atomic import atomic_write
from ..io.writing import check_cloud
from .boxes import Box, holds, meets, squares_of
from .records import POSITION, ROW, as_cloud, as_records, read_records

CHUNK_POINTS = 1 << 19  # sorted into blocks together
BLOCK_POINTS = 1 << 10
BLOCKS_A_READ = 64  # if they are adjacent


class Blocks(NamedTuple):
    """A spool's table of contents, which outlives it so that a rerun can be planned without the points."""

    boxes: HostArray  # (B, 4)
    splits: HostArray  # (B + 1,): where each block's records start
    squares: HostArray  # (S, 2): the squares of the tiles' grid that have points
    outline: HostArray  # no records, of the spool's dtype


def write_spool(chunks: Iterable[Cloud], path: Path, tile_size: float | None) -> Blocks:
    boxes, sizes, squares = [np.empty((0, 4))], [np.zeros(1, np.int64)], [np.empty((0, 2), np.int64)]
    outline, count = None, 0
    with atomic_write(path) as file:
        for chunk in map(_checked, chunks):
            records = as_records(chunk.with_fields(**{ROW: np.arange(count, count + len(chunk))}))
            outline = records[:0].copy() if outline is None else outline
            if not np.can_cast(records.dtype, outline.dtype):
                raise ValueError("its later points need wider types than its first; convert it to .laz")
            if not len(chunk):
                continue
            order, starts = _blocks(chunk.xyz)
            records = records.astype(outline.dtype, copy=False).take(order)
            file.write(records.view(np.uint8).data)
            xy = records[POSITION][:, :2].astype(np.float64)
            lower, upper = np.minimum.reduceat(xy, starts), np.maximum.reduceat(xy, starts)
            boxes.append(np.hstack([lower, np.nextafter(upper, np.inf)]))
            sizes.append(np.diff(starts, append=len(chunk)))
            squares += [squares_of(chunk.xyz, tile_size)] if tile_size else []
            count += len(chunk)
    assert outline is not None  # even an empty file has a chunk
    places = np.unique(np.concatenate(squares), axis=0)
    return Blocks(np.concatenate(boxes), np.concatenate(sizes).cumsum(), places, outline)


def _checked(chunk: Cloud) -> Cloud:
    if ROW in chunk:
        raise ValueError(f"its field {ROW!r} has the name that tiles need; rename it")
    if not np.isfinite(chunk.xyz).all():
        raise ValueError("it has NaN or infinite coordinates; 'pcl-kernels convert --finite' leaves them out")
    return check_cloud(chunk)


def _blocks(xyz: HostArray) -> tuple[HostArray, HostArray]:
    """An order of the points, by strips along x and then along y, and where each block starts in it."""
    strip_points = BLOCK_POINTS * math.ceil(math.sqrt(len(xyz) / BLOCK_POINTS))
    order, y = np.argsort(xyz[:, 0]), np.ascontiguousarray(xyz[:, 1])
    for start in range(0, len(xyz), strip_points):
        strip = order[start : start + strip_points]
        strip[:] = strip[np.argsort(y[strip])]
    return order, np.arange(0, len(xyz), BLOCK_POINTS)


def read_box(path: Path, blocks: Blocks, box: Box) -> Cloud:
    """The points in a box, in the input's order."""
    wanted = np.flatnonzero(meets(blocks.boxes, box))
    is_first = (np.diff(wanted) > 1) | (wanted[1:] % BLOCKS_A_READ == 0)
    # One array, whose unused end takes no memory. Many small ones would linger on the heap.
    found, count = np.empty(np.diff(blocks.splits)[wanted].sum(), blocks.outline.dtype), 0
    with path.open("rb") as file:
        for run in filter(len, np.split(wanted, np.flatnonzero(is_first) + 1)):
            records = read_records(file, found.dtype, *blocks.splits[[run[0], run[-1] + 1]])
            inside = np.flatnonzero(holds(box, records[POSITION]))
            records.take(inside, out=found[count : count + len(inside)], mode="clip")
            count += len(inside)
    return as_cloud(found[:count], np.argsort(found[ROW][:count]))
