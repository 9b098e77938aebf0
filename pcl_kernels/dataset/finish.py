"""Carry out a plan: mark the dataset unfinished, collect the results, and mark it whole."""

import collections
import contextlib
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from .job import Result
from .manifest import Failure, Manifest, StoredScan, by_input, without_paths
from .plan import Plan
from .storage import SCANS, checksum_of, listed_tiles, remove_partial_files, scan_file, tile_sources


class Outcome(NamedTuple):
    stored: list[StoredScan]  # from this run's inputs
    failed: list[Failure]
    missing: list[StoredScan]  # kept, though their input is gone
    removed: list[StoredScan]


def carry_out(plan: Plan, results: Iterable[Result], prune: bool) -> Outcome:
    folder, root, manifest = plan.job.folder, plan.job.root, plan.manifest
    sources = [scan.source for scan in manifest.pending]
    if "tile_size" in manifest.settings:
        sources += [name for source in sources for name in tile_sources(source, [(0, 0)])]
    remove_partial_files(folder, [*sources, *(scan.source for scan in (*manifest.scans, *manifest.failed))])
    # Once this manifest stands, nothing shows that the recovered scans are new.
    removed = _renamed(folder, plan.gone, plan.recovered)
    if sources:
        manifest = _save_without(folder, manifest, removed)
    outcomes = list(results)
    stored = [scan for outcome in outcomes if isinstance(outcome, list) for scan in outcome]
    failed = [outcome for outcome in outcomes if isinstance(outcome, Failure)] + plan.gaps

    removed |= _renamed(folder, [scan for scan in plan.gone if scan.origin not in removed], stored)
    if prune:
        names = {scan.origin for scan in (*plan.gone, *manifest.failed)}
        removed |= {name for name in names if _is_deleted(root / name)}
    failures = manifest.failed + [without_paths(failure, root) for failure in failed]
    finished = replace(manifest, scans=manifest.scans + stored, failed=failures, pending=[])
    _save_without(folder, finished, removed)
    remove_partial_files(folder, sources)  # a cluster's worker may have been killed on the way
    return Outcome(
        stored=plan.unchanged + stored,
        failed=failed,
        missing=[scan for scan in plan.gone if scan.origin not in removed],
        removed=[scan for scan in plan.gone if scan.origin in removed],
    )


def _save_without(folder: Path, manifest: Manifest, inputs: set[str]) -> Manifest:
    """Their files are deleted only when no manifest lists them."""
    scans = [scan for scan in manifest.scans if scan.origin not in inputs]
    failed = [scan for scan in manifest.failed if scan.origin not in inputs]
    widest = max((scan.dtype for scan in scans if scan.points and scan.dtype), default=manifest.dtype)
    kept = replace(manifest, dtype=widest, scans=scans, failed=failed)
    kept.save(folder)
    sources = [scan.source for scan in (*manifest.scans, *manifest.failed) if scan.origin in inputs]
    if "tile_size" in manifest.settings:  # a failed input may have tiles from when it could be read
        sources += [source for name in inputs for source in (*listed_tiles(folder, name), name)]
    _delete(folder, sources)
    return kept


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


def _is_deleted(path: Path) -> bool:
    """Not if it is, or lies behind, a broken link or an unreadable folder: it may then come back."""
    nearest = next(filter(os.path.lexists, (path, *path.parents)))
    return nearest != path and (os.path.isfile(nearest) or os.access(nearest, os.X_OK))  # noqa: PTH113


def _delete(folder: Path, sources: list[str]) -> None:
    scans = (folder / SCANS).resolve()
    for source in sources:
        path = folder / scan_file(source)
        # Nothing outside the dataset, whatever the manifest says.
        if os.path.isfile(path) and path.parent.resolve().is_relative_to(scans):  # noqa: PTH113
            path.unlink()
            with contextlib.suppress(OSError):
                path.parent.rmdir()
