"""Cut a scan of any size into tiles of whole voxels, by way of a temporary file."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .._types import HostArray
from ..ops.voxels.maps import Dropped
from ..ops.voxels.voxelize import voxel_map
from .loading import Loaded
from .settings import Settings

Place = tuple[int, int]  # a tile's number along x and y


class Tile(NamedTuple):
    place: Place
    loaded: Loaded
    point_rows: HostArray  # each point's row in the input
    dropped: Dropped  # the input's points that are in no tile are counted with the first


class _Spool:
    """Each tile's runs of rows, in the order in which they came."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.runs: dict[Place, list[tuple[int, int]]] = collections.defaultdict(list)  # starts and lengths

    def add(self, place: Place, arrays: list[HostArray]) -> None:
        self.runs[place].append((self._file.tell(), len(arrays[0])))
        self._file.writelines(array.data for array in arrays)

    def gather(self, place: Place, likes: list[HostArray]) -> list[HostArray]:
        count = sum(length for _, length in self.runs[place])
        arrays, row = [np.empty((count, *like.shape[1:]), like.dtype) for like in likes], 0
        for start, length in self.runs[place]:
            self._file.seek(start)
            for array in arrays:
                self._file.readinto(array[row : row + length].data)  # type: ignore[attr-defined]
            row += length
        return arrays


def tiles_of(chunks: Iterable[Loaded], settings: Settings, scratch: BinaryIO) -> Iterator[Tile]:
    """At least one. Within a tile the points keep their order, so its voxels are those of the whole scan."""
    spool, dropped, rows_before = _Spool(scratch), Dropped(), 0
    likes: list[HostArray] = []
    for chunk in chunks:
        arrays = [chunk.rows, np.arange(rows_before, rows_before + len(chunk.rows), dtype=np.int64)]
        arrays += [] if chunk.labels is None else [chunk.labels]
        likes = likes or [array[:0].copy() for array in arrays]
        if not np.can_cast(chunk.rows.dtype, likes[0].dtype):
            raise ValueError(
                "its first points are float32, and later ones need float64; convert it to .parquet"
            )
        arrays[0] = chunk.rows.astype(likes[0].dtype, copy=False)
        cells = voxel_map(
            arrays[0], settings["voxel_size"], settings["bounds"], outside=settings.get("outside", "drop")
        )
        for place, rows in _rows_by_tile(cells, settings):
            spool.add(place, [array.take(rows, axis=0) for array in arrays])
        dropped += cells.dropped + Dropped(non_finite=-chunk.withheld, withheld=chunk.withheld)
        rows_before += len(chunk.rows)
    columns, crs = chunk.columns, chunk.crs
    for place in sorted(spool.runs) or [(0, 0)]:
        rows, point_rows, *labels = spool.gather(place, likes)
        yield Tile(place, Loaded(rows, columns, next(iter(labels), None), 0, crs), point_rows, dropped)
        dropped = Dropped()
        del rows, point_rows, labels


def _rows_by_tile(cells: Any, settings: Settings) -> Iterator[tuple[Place, HostArray]]:
    """A tile's side is the nearest whole number of voxels, and tile 0 starts at cell 0."""
    sides = [min(max(round(settings["tile_size"] / size), 1), 2**31) for size in settings["voxel_size"][:2]]
    x, y = (cells.coords[:, axis].astype(np.int64) // sides[axis] for axis in (0, 1))
    _, first_voxel, tile_of_voxel = np.unique((x << 32) + y, return_index=True, return_inverse=True)
    # A point in no voxel has the index -1, which picks the number after the last tile's.
    count = len(first_voxel)
    tile_of_point = np.append(tile_of_voxel, count).astype(np.min_scalar_type(count))[cells.point_to_voxel]
    ends = np.cumsum(np.bincount(tile_of_point, minlength=count))
    parts = np.split(np.argsort(tile_of_point, kind="stable"), ends[:count])
    return zip(zip(x[first_voxel].tolist(), y[first_voxel].tolist(), strict=True), parts, strict=False)
