"""The work done on one scan, by a thread or a cluster's worker: read, voxelize, store."""

import errno
from dataclasses import dataclass
from pathlib import Path

from .._dispatch import to_host, worker_on
from ..io.atomic import atomic_write
from ..io.options import Options
from ..ops.voxels.voxelize import Dropped
from .contents import scan_arrays
from .loading import Loaded, load_scan
from .manifest import Failure, PendingScan, Scan, StoredScan
from .settings import Settings
from .storage import MANIFEST, Arrays, save_arrays, scan_file


@dataclass(frozen=True)
class Job:
    """What every scan of a run shares."""

    folder: Path
    settings: Settings
    options: Options
    gpu: int | None
    columns: tuple[str, ...] | None = None  # until the first scan has settled them

    def store(self, scan: PendingScan, alone: bool = False) -> StoredScan | Failure:
        """A bad input is a `Failure`. A failed write raises, because the next would fail too."""
        if not (self.folder / MANIFEST).exists():
            message = "A worker cannot see the dataset; every worker needs it at this path"
            raise FileNotFoundError(errno.ENOENT, message, str(self.folder))
        arrays = self.compute(scan, alone)
        if isinstance(arrays, Failure):
            return arrays
        path = self.folder / scan_file(scan.source)
        with atomic_write(path) as file:
            checksum, size = save_arrays(file, arrays), file.tell()
        return describe(scan, arrays, size, checksum)

    def load(self, scan: Scan) -> Loaded | Failure:
        try:
            return load_scan(Path(scan.origin), self.settings, self.options, self.columns)
        except (OSError, ValueError, MemoryError) as error:
            return failure(scan, error)

    def compute(self, scan: Scan, alone: bool = False) -> Arrays | Failure:
        loaded = self.load(scan)
        if isinstance(loaded, Failure):
            return loaded
        try:
            return self.voxelize(loaded, alone)
        except (ValueError, MemoryError) as error:
            return failure(scan, error)

    def voxelize(self, loaded: Loaded, alone: bool = False) -> Arrays:
        with worker_on(self.gpu, alone) as xp:
            labels = None if loaded.labels is None else xp.asarray(loaded.labels)
            arrays = scan_arrays(xp.asarray(loaded.rows), labels, self.settings)
            return {name: to_host(name, array) for name, array in arrays.items()}


def describe(scan: PendingScan, arrays: Arrays, size: int, checksum: str) -> StoredScan:
    """The manifest's entry for a scan's file."""
    values = arrays["points"] if "points" in arrays else arrays["features"]
    counts = len(arrays["counts"]), int(arrays["counts"].sum()), Dropped(*arrays["dropped"].tolist())
    file = scan_file(scan.source)
    return StoredScan(scan.source, scan.origin, file, *counts, values.dtype.name, scan.stamp, size, checksum)


def failure(scan: Scan, error: BaseException) -> Failure:
    reason = (error.strerror if isinstance(error, OSError) else None) or str(error) or "out of memory"
    named = reason if reason.startswith(scan.origin) else f"{scan.origin}: {reason}"
    return Failure(scan.source, scan.origin, named)
