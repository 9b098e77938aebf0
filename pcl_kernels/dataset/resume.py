"""Which scans an earlier run, finished or not, has already stored."""

from pathlib import Path

from .job import describe
from .manifest import Manifest, PendingScan, StoredScan
from .storage import MANIFEST, checksum_of, load_arrays, scan_file


def already_stored(folder: Path, earlier: Manifest, scans: list[PendingScan]) -> list[StoredScan]:
    """Those of `scans` whose input is as it was, and whose file is whole."""
    wanted = {(scan.source, scan.origin, scan.stamp) for scan in scans}
    listed_at = (folder / MANIFEST).stat().st_mtime_ns
    stored = [
        scan
        for scan in earlier.scans
        if (scan.source, scan.origin, scan.stamp) in wanted and _is_intact(folder, scan, listed_at)
    ]
    stopped = (scan for scan in earlier.pending if (scan.source, scan.origin, scan.stamp) in wanted)
    return stored + [found for scan in stopped if (found := _recover(folder, scan))]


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


def _recover(folder: Path, scan: PendingScan) -> StoredScan | None:
    """A file appears whole, so one that is new since the run began is that run's result."""
    path = folder / scan_file(scan.source)
    checksum = checksum_of(path)
    if not checksum or checksum == scan.replaces:
        return None
    try:
        return describe(scan, load_arrays(path), path.stat().st_size, checksum)
    except (KeyError, TypeError, ValueError):
        return None
