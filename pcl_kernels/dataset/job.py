"""The work done on one input, by a thread or a cluster's worker: read, voxelize, store."""

import contextlib
import errno
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from .._dispatch import to_host, worker_on
from ..io.atomic import PARTIAL_SUFFIX, atomic_write
from ..io.chunking import STREAMED_POINTS, Chunking
from ..io.options import Options
from ..ops.voxels.maps import Dropped
from .contents import scan_arrays
from .loading import Loaded, load_chunks
from .manifest import Failure, PendingScan, StoredScan
from .settings import Settings
from .storage import MANIFEST, TILES, Arrays, listed_tiles, save_arrays, scan_file, tile_sources
from .tiles import Tile, tiles_of

Result = list[StoredScan] | Failure
Watcher = Callable[[Iterator[Loaded], Chunking], Iterator[Loaded]]

# What a file system says of one name that it cannot have, where the other scans can still be written.
BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.EISDIR, errno.ENOTDIR, errno.EEXIST)


class _UnreadableError(Exception):
    """An input's fault, as against the output's."""


@contextlib.contextmanager
def _blaming_the_input(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise _UnreadableError from error


@dataclass(frozen=True)
class Job:
    """What every scan of a run shares."""

    folder: Path
    root: Path  # of the inputs' names
    settings: Settings
    options: Options
    gpu: int | None
    columns: tuple[str, ...] | None = None  # until a sample of the scans has settled them
    earlier_columns: tuple[str, ...] = ()  # the dataset's before this run

    def store(self, scan: PendingScan, alone: bool = False, watch: Watcher | None = None) -> Result:
        """A bad input is a `Failure`. A failed write raises, because the next would fail too."""
        if not (self.folder / MANIFEST).exists():
            message = "A worker cannot see the dataset; every worker needs it at this path"
            raise FileNotFoundError(errno.ENOENT, message, str(self.folder))
        try:
            if "tile_size" in self.settings:
                with _blaming_the_input(ValueError, MemoryError):
                    return self._store_tiles(scan, alone, watch)
            arrays = self.compute(scan.origin, alone)
            return arrays if isinstance(arrays, Failure) else [self._save(scan.source, scan, arrays)]
        except _UnreadableError as error:
            return self.failure(scan.origin, error.__cause__)
        except OSError as error:
            if error.errno not in BAD_NAME:
                raise
            reason = f"the dataset cannot have a file of its name: {error.strerror}"
            return self.failure(scan.origin, ValueError(reason))

    def chunks(self, name: str, chunking: Chunking) -> Iterator[Loaded]:
        path, in_use = self.root / name, self.columns or self.earlier_columns
        return load_chunks(path, self.settings, self.options, self.columns, in_use, chunking)

    def compute(self, name: str, alone: bool = False) -> Arrays | Failure:
        try:
            return self.voxelize(_joined(list(self.chunks(name, Chunking()))), alone)
        except (OSError, ValueError, MemoryError) as error:
            return self.failure(name, error)

    def voxelize(self, loaded: Loaded, alone: bool = False) -> Arrays:
        with worker_on(self.gpu, alone) as xp:
            labels = None if loaded.labels is None else xp.asarray(loaded.labels)
            on_device = scan_arrays(xp.asarray(loaded.rows), labels, self.settings)
            arrays = {name: to_host(name, array) for name, array in on_device.items()}
        if self.settings.get("point_labels") and loaded.labels is not None:
            arrays["point_labels"] = loaded.labels
        if loaded.crs:
            arrays["crs"] = np.frombuffer(loaded.crs.encode(), np.uint8)
        return _also_dropping(arrays, Dropped(non_finite=-loaded.withheld, withheld=loaded.withheld))

    def compile_kernels(self, dtype: str) -> None:
        """Ctrl-C can interrupt a compilation only on the main thread. An unusable GPU shows here too."""
        rows = np.zeros((2, len(self.columns or "xyz")), dtype)
        if self.settings["bounds"]:
            rows[:, :3] = np.add(self.settings["bounds"][:3], np.divide(self.settings["voxel_size"], 4))
        labels = np.zeros(2, np.int64) if "labels" in self.settings else None
        try:
            self.voxelize(Loaded(rows, (), labels), alone=True)
        except RuntimeError as error:  # the base of CUDA's errors
            if self.gpu is None:
                raise
            raise OSError(f"GPU {self.gpu} is not usable ({error}); run pcl-kernels doctor") from error

    def failure(self, name: str, error: BaseException | None) -> Failure:
        path = str(self.root / name)
        reason = (error.strerror if isinstance(error, OSError) else None) or str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename not in (None, path):
            reason = f"{reason}: {error.filename}"
        return Failure(name, name, reason if reason.startswith(path) else f"{path}: {reason}")

    def _save(self, source: str, scan: PendingScan, arrays: Arrays) -> StoredScan:
        return describe(source, scan, arrays, *self._write(source, arrays))

    def _write(self, source: str, arrays: Arrays) -> tuple[int, str]:
        path = self.folder / scan_file(source)
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            checksum = save_arrays(file, arrays)
            return file.tell(), checksum

    def _store_tiles(self, scan: PendingScan, alone: bool, watch: Watcher | None) -> list[StoredScan]:
        """The list of the tiles is written last, and so shows that they are whole."""
        chunking = Chunking(STREAMED_POINTS)
        chunks = self._streamed(scan.origin, chunking)
        stored, places = [], []
        with (
            tempfile.TemporaryFile(suffix=PARTIAL_SUFFIX, dir=self.folder) as scratch,
            worker_on(None, alone),
        ):
            for tile in tiles_of(watch(chunks, chunking) if watch else chunks, self.settings, scratch):
                places.append(tile.place)
                (source,) = tile_sources(scan.source, [tile.place])
                stored.append(self._save(source, scan, self._tile_arrays(tile, alone)))
                del tile  # or two would be in memory at once
        for source in set(listed_tiles(self.folder, scan.source)) - {item.source for item in stored}:
            (self.folder / scan_file(source)).unlink(missing_ok=True)
        self._write(scan.source, {TILES: np.array(places, np.int64)})
        return stored

    def _tile_arrays(self, tile: Tile, alone: bool) -> Arrays:
        arrays = _also_dropping(self.voxelize(tile.loaded, alone), tile.dropped)
        return arrays | ({"point_rows": tile.point_rows} if self.settings.get("point_to_voxel") else {})

    def _streamed(self, name: str, chunking: Chunking) -> Iterator[Loaded]:
        with _blaming_the_input(OSError):
            yield from self.chunks(name, chunking)


def _joined(parts: list[Loaded]) -> Loaded:
    """Even when asked for the whole, a reader may give several chunks, such as the scans of an E57 file."""
    if len(parts) == 1:
        return parts[0]
    labels = None if parts[0].labels is None else np.concatenate([part.labels for part in parts])
    rows, withheld = np.concatenate([part.rows for part in parts]), sum(part.withheld for part in parts)
    return parts[0]._replace(rows=rows, labels=labels, withheld=withheld)


def _also_dropping(arrays: Arrays, more: Dropped) -> Arrays:
    if more == Dropped():
        return arrays
    counts = astuple(Dropped(*arrays["dropped"].tolist()) + more)
    return arrays | {"dropped": np.array(counts if counts[-1] else counts[:-1], np.int64)}


def describe(source: str, scan: PendingScan, arrays: Arrays, size: int, checksum: str) -> StoredScan:
    """The manifest's entry for a file that was made from `scan`."""
    values = arrays["points"] if "points" in arrays else arrays["features"]
    counts = len(arrays["counts"]), int(arrays["counts"].sum()), Dropped(*arrays["dropped"].tolist())
    crs = arrays["crs"].tobytes().decode() if "crs" in arrays else None
    return StoredScan(
        source, scan.origin, scan_file(source), *counts, values.dtype.name, scan.stamp, size, checksum, crs
    )
