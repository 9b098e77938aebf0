"""Everything that is decided, or refused, before a run writes to its folder."""

import itertools
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..io.chunking import STREAMED_POINTS, Chunking
from ..io.formats import MODULES
from .inputs import Inputs
from .job import Job
from .loading import stamp_of
from .manifest import Failure, Manifest, PendingScan, StoredScan, by_input, root_id
from .resume import already_stored, recover
from .sampling import commonest
from .settings import refuse_differences
from .storage import TILES, checksum_of, load_arrays, scan_file

FAILURES_SHOWN = 10


class Plan(NamedTuple):
    job: Job
    manifest: Manifest  # to stand while the job runs: its scans pending, and all others kept
    unchanged: list[StoredScan]  # the items that need no work
    recovered: list[StoredScan]  # those of them that a stopped run stored
    gaps: list[Failure]  # what could not be searched or reached
    gone: list[StoredScan]  # the items whose input is no longer there


def plan_run(job: Job, inputs: Inputs, earlier: Manifest | None, prune: bool) -> Plan:
    folder, is_new = job.folder, earlier is None
    earlier = earlier or Manifest(job.settings, (), "float32")
    refuse_differences(folder, earlier.settings, job.settings)
    has_moved = earlier.root not in (None, root_id(job.root))
    if has_moved:
        _refuse_other_inputs(folder, earlier, inputs.scans, prune)

    stored = by_input(earlier.scans)
    scans = [
        PendingScan(name, name, stamp_of(job.root / name, job.settings, job.options)) for name in inputs.scans
    ]
    # A stored scan outlives a link that has stopped leading to its input.
    lost = {name for name in inputs.scans if name in stored and _is_gone(job, name)}
    scans = [scan for scan in scans if scan.origin not in lost]
    unchanged = [] if is_new else already_stored(job, earlier, scans)
    done = {scan.origin for scan in unchanged}
    pending = [
        replace(scan, replaces=checksum_of(folder / scan_file(scan.source)))
        for scan in scans
        if scan.origin not in done
    ]
    job = replace(job, earlier_columns=earlier.columns)
    kept = _carry_over(job, earlier, inputs, {scan.origin for scan in scans})
    if any(scan.points for scan in [*kept.scans, *unchanged]):
        job = replace(job, columns=earlier.columns)
    if pending and not (unchanged and job.columns):
        kept = replace(kept, **_settle_columns(job, [scan.origin for scan in pending]))
    job = replace(job, columns=kept.columns)

    _refuse_overwriting(job, pending, earlier, has_moved)
    manifest = replace(kept, scans=kept.scans + unchanged, pending=pending, root=root_id(job.root))
    gaps = [job.failure(name, ValueError(reason)) for name, reason in inputs.gaps.items()]
    gone = [scan for scan in kept.scans if _is_gone(job, scan.origin)]
    return Plan(
        job, manifest, unchanged, [scan for scan in unchanged if scan.origin not in stored], gaps, gone
    )


def _is_gone(job: Job, name: str) -> bool:
    return not os.path.exists(job.root / name)  # noqa: PTH110 (`Path.exists` raises on an unreadable folder)


def _refuse_other_inputs(folder: Path, earlier: Manifest, names: list[str], prune: bool) -> None:
    """All of a dataset's names start from one folder. That may move, if the stored scans move with it."""
    stored = {scan.origin for scan in (*earlier.scans, *earlier.pending)}
    if stored <= set(names) or (prune and not stored.isdisjoint(names)):
        return
    raise ValueError(
        f"{folder} names its scans by their paths below another folder, and these inputs lack "
        f"{min(stored - set(names))}. If they have moved, give them all, or pass prune (--prune) to drop the "
        "rest; otherwise choose another output folder"
    )


def _settle_columns(job: Job, names: list[str]) -> dict[str, Any]:
    """Those of most scans in a sample. Raises if no scan can be used."""
    errors: list[str] = []
    found: dict[frozenset[str] | None, dict[str, Any]] = {}

    def columns_of(name: str) -> frozenset[str] | None:
        try:
            loaded, *_ = itertools.islice(job.chunks(name, Chunking(STREAMED_POINTS)), 2)
        except (OSError, ValueError, MemoryError) as error:
            errors.append(job.failure(name, error).error)
            return None
        key = frozenset(loaded.columns) if len(loaded.rows) else None
        found.setdefault(key, {"columns": loaded.columns, "dtype": loaded.rows.dtype.name})
        return key

    if (columns := commonest(names, columns_of)) or not errors:
        return found[columns]
    more = [f"and {len(errors) - FAILURES_SHOWN:,} more"] if len(errors) > FAILURES_SHOWN else []
    heading = "no points could be read, so nothing was written"
    raise ValueError("\n  ".join([heading, *sorted(errors)[:FAILURES_SHOWN], *more]))


def _refuse_overwriting(job: Job, scans: list[PendingScan], earlier: Manifest, has_moved: bool) -> None:
    """A scan may replace its own earlier result, or an equal one, as when the inputs have moved."""
    stamps = {scan.origin: scan.stamp for scan in earlier.scans}
    stamps |= {scan.origin: scan.stamp for scan in earlier.pending}
    failed = set() if has_moved else {scan.origin for scan in earlier.failed}
    for scan in scans:
        if scan.replaces is None or (scan.origin in stamps and not has_moved):
            continue
        path = job.folder / scan_file(scan.source)
        if not path.is_dir() and not _is_replaceable(
            job, scan, path, scan.origin in failed, stamps.get(scan.origin)
        ):
            raise FileExistsError(
                f"{job.root / scan.origin} would overwrite {path}, which was not made from it; choose "
                "another output folder"
            )


def _is_replaceable(job: Job, scan: PendingScan, path: Path, failed_before: bool, stamp: str | None) -> bool:
    try:
        found = load_arrays(path)
    except ValueError:
        return False
    if "tile_size" in job.settings:  # too large to compare, so the input's size must do
        return TILES in found and (
            failed_before or (stamp or "").split()[:1] == (scan.stamp or "").split()[:1]
        )
    if not found.keys() >= {"coords", "counts"}:
        return False
    if failed_before:  # this is what it gave before it became unreadable
        return True
    arrays = job.compute(scan.origin)
    return not isinstance(arrays, Failure) and all(
        name in arrays and np.array_equal(array, arrays[name], equal_nan=True)
        for name, array in found.items()
    )


def _carry_over(job: Job, earlier: Manifest, inputs: Inputs, given: set[str]) -> Manifest:
    """What earlier runs recorded about the scans that this run was not given."""
    settled = {*given, *inputs.ignored, *inputs.unlabelled, *inputs.gaps}
    scans = [scan for scan in earlier.scans if scan.origin not in given]
    failed = [
        scan for scan in earlier.failed if scan.origin not in settled and not _is_searched_gap(inputs, scan)
    ]
    for scan in earlier.pending:
        if scan.origin in settled:
            continue
        if (job.root / scan.origin).exists():
            raise ValueError(
                f"{job.folder} holds an unfinished run that includes {job.root / scan.origin}; run that "
                "command again first, or choose another folder"
            )
        if items := recover(job, scan):
            scans += items
        else:
            reason = "removed during an unfinished run"
            failed.append(Failure(scan.source, scan.origin, f"{scan.origin}: {reason}"))
    return replace(earlier, scans=scans, failed=[scan for scan in failed if _has_left_a_trace(job, scan)])


def _is_searched_gap(inputs: Inputs, scan: Failure) -> bool:
    """A link or folder that could not be searched, and that this run has tried again."""
    path = inputs.root / scan.origin
    return path.suffix.lower() not in MODULES and not inputs.folders.isdisjoint([path, *path.parents])


def _has_left_a_trace(job: Job, scan: Failure) -> bool:
    """A bad input that was deleted, and was never stored, is no longer a gap in the dataset."""
    return any(map(os.path.lexists, (job.root / scan.origin, job.folder / scan_file(scan.source))))
