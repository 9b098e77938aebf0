"""Everything that is decided, or refused, before a run writes to its folder."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..io.bin import BinOptions
from .job import Job, layout_of, read_scan
from .manifest import FILE_NAME, Failure, Layout, Manifest, Scan
from .storage import scan_file

FAILURES_SHOWN = 10


def plan_run(
    folder: Path, scans: list[Scan], settings: dict[str, Any], options: BinOptions
) -> tuple[Job, Manifest]:
    """The job, and the manifest to stand while it runs: this run's scans pending, earlier ones kept."""
    earlier = _earlier_manifest(folder, settings)
    layout = _settle_layout(scans, options, earlier.layout if earlier else None)
    earlier = earlier or Manifest(settings, layout)
    job = Job(folder, settings, options, layout)

    known = {scan.origin: scan.source for scan in (*earlier.scans, *earlier.failed, *earlier.pending)}
    scans = [Scan(known.get(scan.origin, scan.source), scan.origin) for scan in scans]
    _refuse_overwriting(job, scans, known)
    return job, _carry_over(folder, earlier, scans)


def _earlier_manifest(folder: Path, settings: dict[str, Any]) -> Manifest | None:
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; the output must be a folder")
    if not (folder / FILE_NAME).exists():
        return None
    earlier = Manifest.load(folder)
    differences = [
        f"{name} is {earlier.settings.get(name)}, not {settings.get(name)}"
        for name in earlier.settings | settings
        if earlier.settings.get(name) != settings.get(name)
    ]
    if differences:
        raise ValueError(
            f"{folder} was made with other settings ({'; '.join(differences)}); choose another folder"
        )
    return earlier


def _settle_layout(scans: list[Scan], options: BinOptions, required: Layout | None) -> Layout:
    """The first scan with points decides, unless the dataset exists. Raises if no scan can be used."""
    errors, empty_layout = [], None
    for scan in scans:
        table = read_scan(scan, options, required)
        if isinstance(table, Failure):
            errors.append(table.error)
        elif len(table.rows):
            return layout_of(table)
        else:
            empty_layout = required or layout_of(table)
    if empty_layout and not errors:
        return empty_layout
    more = [f"and {len(errors) - FAILURES_SHOWN:,} more"] if len(errors) > FAILURES_SHOWN else []
    raise ValueError(
        "\n  ".join(["no points could be read, so nothing was written", *errors[:FAILURES_SHOWN], *more])
    )


def _refuse_overwriting(job: Job, scans: list[Scan], known: dict[str, str]) -> None:
    """A scan may replace its own earlier result, or identical bytes, as when the inputs have moved."""
    uses = Counter(scan.source for scan in scans)
    for scan in scans:
        if uses[scan.source] > 1 or (scan.origin not in known and job.would_change_a_file(scan)):
            raise FileExistsError(
                f"{scan.origin} would overwrite {job.folder / scan_file(scan.source)}, which belongs to "
                "another input. Choose another folder, or give the inputs' common parent folder, so that "
                "their names differ"
            )


def _carry_over(folder: Path, earlier: Manifest, scans: list[Scan]) -> Manifest:
    """Keep what earlier runs recorded about the scans that this run leaves alone."""
    redone = {scan.source for scan in scans}
    failed = [scan for scan in earlier.failed if scan.source not in redone]
    for scan in earlier.pending:
        if scan.source in redone:
            continue
        if Path(scan.origin).exists():
            raise ValueError(
                f"{folder} holds an unfinished run that includes {scan.origin}; run that command again "
                "first, or choose another folder"
            )
        failed.append(Failure(scan.source, scan.origin, f"{scan.origin}: removed during an unfinished run"))
    return replace(
        earlier,
        scans=[scan for scan in earlier.scans if scan.source not in redone],
        failed=[scan for scan in failed if _has_left_a_trace(folder, scan)],
        pending=scans,
    )


def _has_left_a_trace(folder: Path, scan: Scan) -> bool:
    """A bad input that was deleted, and was never stored, is no longer a gap in the dataset."""
    return Path(scan.origin).exists() or (folder / scan_file(scan.source)).exists()
