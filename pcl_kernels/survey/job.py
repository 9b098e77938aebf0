"""The tasks of a run, each done by a thread or a cluster's worker. A task returns its failure, or None.

A bad input, function or result is a failure. A failed write raises, because the next would fail too.
A task may be asked for twice: Dask repeats a finished one whose worker dies before its outcome is fetched.
"""

import errno
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dispatch import worker_on
from ..dataset import Failure
from ..io import Cloud
from ..io.chunking import Chunking
from ..io.options import Options
from ..io.reading import clouds_of
from ..io.source import Source
from ..io.writing import replacing, write_source
from ..ops.terrain.rasters import Raster
from .boxes import around
from .buffers import with_buffer, without_buffer
from .inputs import Input, metadata_of
from .plan import Part, Tile, Tiling
from .records import ROW
from .results import Joined, Result, save_result
from .spool import CHUNK_POINTS, write_spool
from .store import CLOUD, RASTER, Store

Watcher = Callable[[Iterator[Cloud], Chunking], Iterator[Cloud]]


@dataclass(frozen=True)
class Join:
    tile: Tile
    parts: tuple[Part, ...]


def failure(task: Input | Part | Join, reason: str) -> Failure:
    name, path = (task.name, task.path) if isinstance(task, Input) else (task.tile.name, task.tile.own.path)
    where = str(path) if isinstance(task, Input) else f"{name}{CLOUD}"
    return Failure(name, str(path), reason if reason.startswith(where) else f"{where}: {reason}")


@dataclass(frozen=True)
class Job:
    """What every task of a run shares."""

    work: Callable[[Cloud], Result]
    store: Store
    tiling: Tiling
    watch: Watcher | None  # goes along with a long task on a local thread
    alone: bool = False  # whether other tasks fill the other cores

    def spool(self, item: Input) -> Failure | None:
        self._require_folder()
        try:
            blocks = write_spool(self._chunks(item), self.store.spool(item), self.tiling.tile_size)
        except (ValueError, MemoryError) as error:
            return failure(item, str(error) or "out of memory")
        self.store.save_blocks(item, blocks)
        return None

    def _chunks(self, item: Input) -> Iterator[Cloud]:
        chunking = Chunking(CHUNK_POINTS)
        try:
            yield from self._watched(clouds_of(item.path, Options(), chunking), chunking)
        except OSError as error:
            raise ValueError(error.strerror or str(error)) from error

    def compute(self, part: Part) -> Failure | None:
        """A part that is a whole tile is written at once."""
        self._require_folder()
        if self.store.points_done(part.tile) is not None or self.store.result(part).exists():
            return None
        try:
            result = self._result_of(part)
        except Exception as error:
            return failure(part, f"{type(error).__name__}: {error}")
        try:
            if result is None or part.box != part.tile.box:
                save_result(self.store.result(part), result)
            else:
                frames = [(*raster.bounds, raster.cell) for raster in result.rasters]
                source = Source.of(result.cloud.with_fields(**{ROW: None}))
                self._write(part.tile, source, result.rasters, frames)
        except (ValueError, MemoryError) as error:
            return failure(part, str(error) or "out of memory")
        return None

    def _result_of(self, part: Part) -> Result | None:
        given = with_buffer(part, self.tiling.buffer, self.store)
        if given is None:
            return None
        with worker_on(None, self.alone):
            cloud, rasters = self.work(Cloud(given.xyz, given.fields, dict(given.metadata)))
            return Result(without_buffer(cloud, given), rasters)

    def join(self, join: Join) -> Failure | None:
        self._require_folder()
        if self.store.points_done(join.tile) is not None:
            return None
        try:
            joined = Joined(list(map(self.store.result, join.parts)), metadata_of(join.tile.own.path))
            chunking = Chunking()
            chunking.total = joined.count
            source = Source.surveyed(lambda: self._watched(joined.clouds(), chunking))
            self._write(join.tile, source, joined.rasters(), joined.frames)
        except (ValueError, MemoryError) as error:
            return failure(join, str(error) or "out of memory")
        return None

    def _write(self, tile: Tile, source: Source, rasters: Iterable[Raster], frames: Sequence[Any]) -> None:
        """`frames` has the bounds and the cell of each raster."""
        path = self.store.output(tile.name, CLOUD)
        path.parent.mkdir(parents=True, exist_ok=True)
        if frames:
            from ..io.geotiff import write_mosaic

            bounds, cell = around(np.array(frames)[:, :4]), frames[0][4]
            with replacing(self.store.output(tile.name, RASTER)) as file:
                write_mosaic(file, rasters, bounds, cell, np.float32, source.metadata.get("crs"))
        write_source(path, source, {})
        self.store.mark_done(tile, source.count)

    def _watched(self, chunks: Iterator[Cloud], chunking: Chunking) -> Iterator[Cloud]:
        return self.watch(chunks, chunking) if self.watch else chunks

    def _require_folder(self) -> None:
        if not self.store.state.is_dir():
            message = "A worker cannot see the output folder; every worker needs it at this path"
            raise FileNotFoundError(errno.ENOENT, message, str(self.store.folder))
