"""Everything that is decided, or refused, before a run writes to its folder."""

import collections
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .job import Job
from .loading import stamp_of
from .manifest import Failure, Manifest, PendingScan, Scan, StoredScan
from .resume import already_stored
from .settings import refuse_differences
from .storage import MANIFEST, checksum_of, load_arrays, scan_file

FAILURES_SHOWN = 10


class Plan(NamedTuple):
    job: Job
    manifest: Manifest  # to stand while the job runs: its scans pending, and all others kept
    unchanged: list[StoredScan]  # the inputs that need no work


def plan_run(job: Job, scans: list[Scan]) -> Plan:
    folder = job.folder
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; the output must be a folder")
    is_new = not (folder / MANIFEST).exists()
    earlier = Manifest(job.settings, (), "float32") if is_new else Manifest.load(folder)
    refuse_differences(folder, earlier.settings, job.settings)

    stamped = [
        PendingScan(scan.source, scan.origin, stamp_of(Path(scan.origin), job.settings, job.options))
        for scan in _name_like(folder, earlier, scans)
    ]
    unchanged = [] if is_new else already_stored(folder, earlier, stamped)
    done = {scan.source for scan in unchanged}
    pending = [
        replace(scan, replaces=checksum_of(folder / scan_file(scan.source)))
        for scan in stamped
        if scan.source not in done
    ]
    if any(scan.points for scan in [*earlier.scans, *unchanged]):
        job = replace(job, columns=earlier.columns)
    if not unchanged or (pending and not job.columns):
        earlier = replace(earlier, **_settle_columns(job, stamped))
    job = replace(job, columns=earlier.columns)

    _refuse_overwriting(job, pending, earlier)
    kept = _carry_over(folder, earlier, {scan.source for scan in stamped})
    return Plan(job, replace(kept, scans=kept.scans + unchanged, pending=pending), unchanged)


def _name_like(folder: Path, earlier: Manifest, scans: list[Scan]) -> list[Scan]:
    """All of a dataset's names start from one folder. That may move, if every stored scan moves with it."""
    known = earlier.inputs
    if not known:
        return scans
    root = Path(known[0].origin).parents[known[0].source.count("/")]
    if all(Path(scan.origin).is_relative_to(root) for scan in scans):
        return [Scan(Path(scan.origin).relative_to(root).as_posix(), scan.origin) for scan in scans]
    if not {scan.source for scan in earlier.scans} <= {scan.source for scan in scans}:
        raise ValueError(
            f"{folder} names its scans by their paths below {root}, and these inputs are not all there; "
            "choose another output folder, and give it all the inputs at once"
        )
    return scans


def _settle_columns(job: Job, scans: list[PendingScan]) -> dict[str, Any]:
    """The first scan with points of the commonest format decides. Raises if no scan can be used."""
    errors, found = [], {}
    formats = collections.Counter(Path(scan.source).suffix for scan in scans)
    for scan in sorted(scans, key=lambda scan: -formats[Path(scan.source).suffix]):
        loaded = job.load(scan)
        if isinstance(loaded, Failure):
            errors.append(loaded.error)
            continue
        found = {"columns": loaded.columns, "dtype": loaded.rows.dtype.name}
        if len(loaded.rows):
            return found
    if not errors:
        return found
    more = [f"and {len(errors) - FAILURES_SHOWN:,} more"] if len(errors) > FAILURES_SHOWN else []
    raise ValueError(
        "\n  ".join(["no points could be read, so nothing was written", *errors[:FAILURES_SHOWN], *more])
    )


def _refuse_overwriting(job: Job, scans: list[PendingScan], earlier: Manifest) -> None:
    """A scan may replace its own earlier result, or an equal one, as when the inputs have moved."""
    owners = {(scan.source, scan.origin) for scan in [*earlier.scans, *earlier.pending]}
    failed = {(scan.source, scan.origin) for scan in earlier.failed}
    for scan in scans:
        if scan.replaces is None or (scan.source, scan.origin) in owners:
            continue
        path = job.folder / scan_file(scan.source)
        if not _is_replaceable(job, scan, path, failed_before=(scan.source, scan.origin) in failed):
            raise FileExistsError(
                f"{scan.origin} would overwrite {path}, which was not made from it; choose another output "
                "folder"
            )


def _is_replaceable(job: Job, scan: Scan, path: Path, failed_before: bool) -> bool:
    try:
        found = load_arrays(path)
    except ValueError:
        return False
    if not found.keys() >= {"coords", "counts"}:
        return False
    if failed_before:  # this is what it gave before it became unreadable
        return True
    arrays = job.compute(scan)
    return not isinstance(arrays, Failure) and all(
        name in arrays and np.array_equal(array, arrays[name], equal_nan=True)
        for name, array in found.items()
    )


def _carry_over(folder: Path, earlier: Manifest, given: set[str]) -> Manifest:
    """What earlier runs recorded about the scans that this run was not given."""
    failed = [scan for scan in earlier.failed if scan.source not in given]
    for scan in earlier.pending:
        if scan.source in given:
            continue
        if Path(scan.origin).exists():
            raise ValueError(
                f"{folder} holds an unfinished run that includes {scan.origin}; run that command again "
                "first, or choose another folder"
            )
        failed.append(Failure(scan.source, scan.origin, f"{scan.origin}: removed during an unfinished run"))
    return replace(
        earlier,
        scans=[scan for scan in earlier.scans if scan.source not in given],
        failed=[scan for scan in failed if _has_left_a_trace(folder, scan)],
    )


def _has_left_a_trace(folder: Path, scan: Scan) -> bool:
    """A bad input that was deleted, and was never stored, is no longer a gap in the dataset."""
    return Path(scan.origin).exists() or (folder / scan_file(scan.source)).exists()
