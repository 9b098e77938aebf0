"""Which scans an earlier run, finished or not, has already stored."""

import collections
from pathlib import Path

import numpy as np

from ..io.chunking import Chunking
from ..io.columns import as_cloud
from ..io.reading import contents_of
from .job import Job, describe
from .layouts import layout_of
from .manifest import Manifest, PendingScan, StoredScan, by_input
from .storage import MANIFEST, checksum_of, listed_tiles, load_arrays, scan_file


def already_stored(job: Job, earlier: Manifest, scans: list[PendingScan]) -> list[StoredScan]:
    """The items of those `scans` whose input is as it was, and whose files are whole."""
    wanted = {(scan.origin, scan.stamp) for scan in scans}
    listed_at = (job.folder / MANIFEST).stat().st_mtime_ns
    stored = {
        name: items
        for name, items in by_input(earlier.scans).items()
        if all((name, item.stamp) in wanted and _is_intact(job.folder, item, listed_at) for item in items)
    }
    for scan in earlier.pending:
        if (scan.origin, scan.stamp) in wanted and (items := recover(job, scan)):
            stored[scan.origin] = items
    misread = _read_with_other_columns(job, stored)
    return [item for name, items in stored.items() if name not in misread for item in items]


def _is_intact(folder: Path, scan: StoredScan, listed_at: int) -> bool:
    """Only a file that was touched after the manifest listed it is read."""
    path = folder / scan.file
    try:
        status = path.stat()
        untouched = status.st_ctime_ns < listed_at and status.st_mtime_ns < listed_at
        return status.st_size == scan.size and (
            untouched or (checksum_of(path) == scan.checksum and bool(load_arrays(path)))
        )
    except (OSError, ValueError):
        return False


def recover(job: Job, scan: PendingScan) -> list[StoredScan]:
    """A file appears whole, so one that is new since the run began is that run's result."""
    path = job.folder / scan_file(scan.source)
    if checksum_of(path) in (None, "", scan.replaces):
        return []
    try:
        is_tiled = "tile_size" in job.settings
        sources = listed_tiles(job.folder, scan.source) if is_tiled else [scan.source]
        paths = {source: job.folder / scan_file(source) for source in sources}
        return [
            describe(source, scan, load_arrays(path), path.stat().st_size, checksum_of(path) or "")
            for source, path in paths.items()
        ]
    except (KeyError, OSError, TypeError, ValueError):
        return []


def _read_with_other_columns(job: Job, stored: dict[str, list[StoredScan]]) -> set[str]:
    """The `.bin` files that would now be cut into other rows. One is tried for each width of row."""
    by_row_bytes = collections.defaultdict(list)
    for name, items in stored.items():
        rows = sum(item.points + sum(vars(item.dropped).values()) for item in items)
        if rows and name.lower().endswith(".bin"):
            by_row_bytes[int((items[0].stamp or "0").split()[0]) // rows].append(name)
    return {
        name
        for size, names in by_row_bytes.items()
        if not _has_rows_of(job, names[0], size)
        for name in names
    }


def _has_rows_of(job: Job, name: str, size: int) -> bool:
    path = job.root / name
    try:
        cloud = as_cloud(next(contents_of(path, layout_of(path).options(job.options, ()), Chunking(1))))
    except (OSError, ValueError):
        return job.options.columns is None  # nothing then contradicts the count that it was read with
    return (3 + len(cloud.fields)) * np.dtype(job.options.dtype or np.float32).itemsize == size
