"""Carry out a plan: mark the dataset unfinished, collect the results, and mark it whole."""

import collections
import contextlib
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from .job import Result
from .manifest import Failure, StoredScan, by_input, without_paths
from .plan import Plan
from .storage import SCANS, checksum_of, remove_partial_files, scan_file, tile_sources


class Outcome(NamedTuple):
    stored: list[StoredScan]  # from this run's inputs
    failed: list[Failure]
    missing: list[StoredScan]  # kept, though their input is gone
    removed: list[StoredScan]


def carry_out(plan: Plan, results: Iterable[Result], prune: bool) -> Outcome:
    folder, manifest = plan.job.folder, plan.manifest
    sources = [scan.source for scan in manifest.pending]
    if "tile_size" in manifest.settings:
        sources += [name for source in sources for name in tile_sources(source, [(0, 0)])]
    remove_partial_files(folder, [*sources, *(scan.source for scan in (*manifest.scans, *manifest.failed))])
    if sources:
        manifest.save(folder)
    outcomes = list(results)
    stored = [scan for outcome in outcomes if isinstance(outcome, list) for scan in outcome]
    failed = [outcome for outcome in outcomes if isinstance(outcome, Failure)] + plan.gaps

    removed = _renamed(folder, plan.gone, stored + plan.recovered) | (_prunable(plan) if prune else set())
    scans = [scan for scan in manifest.scans if scan.origin not in removed] + stored
    widest = max((scan.dtype for scan in scans if scan.points and scan.dtype), default=manifest.dtype)
    earlier_failures = [
        scan for scan in manifest.failed if not prune or os.path.lexists(plan.job.root / scan.origin)
    ]
    failures = earlier_failures + [without_paths(failure, plan.job.root) for failure in failed]
    replace(manifest, dtype=widest, scans=scans, failed=failures, pending=[]).save(folder)

    gone = [scan for scan in plan.gone if scan.origin in removed]
    _delete(folder, {*removed, *(scan.source for scan in gone)})
    remove_partial_files(folder, sources)  # a cluster's worker may have been killed on the way
    return Outcome(
        plan.unchanged + stored, failed, [scan for scan in plan.gone if scan.origin not in removed], gone
    )


def _renamed(folder: Path, gone: list[StoredScan], new: list[StoredScan]) -> set[str]:
    """The inputs that are gone, and whose very voxels another input has just given."""

    def contents(items: list[StoredScan]) -> list[str]:
        """The CRCs of the first three arrays, which every version of the format has."""
        return sorted((item.checksum or checksum_of(folder / item.file) or "")[:24] for item in items)

    arrivals = [tuple(contents(items)) for items in by_input(new).values()] if gone else []
    unmatched, renamed = collections.Counter(arrivals), set()
    for name, items in by_input(gone).items():
        if unmatched[key := tuple(contents(items))]:
            unmatched[key] -= 1
            renamed.add(name)
    return renamed


def _prunable(plan: Plan) -> set[str]:
    """Not what lies behind a broken link or an unreadable folder, which may come back."""
    hidden = tuple(f"{gap.origin}/" for gap in plan.gaps)
    names = {scan.origin for scan in plan.gone if not scan.origin.startswith(hidden)}
    return {name for name in names if not os.path.lexists(plan.job.root / name)}


def _delete(folder: Path, sources: set[str]) -> None:
    scans = (folder / SCANS).resolve()
    for source in sources:
        path = folder / scan_file(source)
        if path.parent.resolve().is_relative_to(scans):  # whatever the manifest says
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                path.parent.rmdir()
