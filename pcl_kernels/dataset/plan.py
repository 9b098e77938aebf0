"""Everything that is decided, or refused, before a run writes to its folder."""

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
    required = earlier.layout if earlier and any(scan.points for scan in earlier.scans) else None
    layout = _settle_layout(scans, options, required)
    earlier = replace(earlier, layout=layout) if earlier else Manifest(settings, layout)
    job = Job(folder, settings, options, layout)

    known = [*earlier.scans, *earlier.pending, *earlier.failed]
    if known:
        scans = _name_like(folder, earlier, known[0], scans)
    _refuse_overwriting(job, scans, {Scan(scan.source, scan.origin) for scan in known})
    return job, _carry_over(folder, earlier, scans)


def _name_like(folder: Path, earlier: Manifest, example: Scan, scans: list[Scan]) -> list[Scan]:
    """All of a dataset's names start from one folder. That may move, if every stored scan moves with it."""
    root = Path(example.origin).parents[example.source.count("/")]
    if all(Path(scan.origin).is_relative_to(root) for scan in scans):
        return [Scan(Path(scan.origin).relative_to(root).as_posix(), scan.origin) for scan in scans]
    if not {scan.source for scan in earlier.scans} <= {scan.source for scan in scans}:
        raise ValueError(
            f"{folder} names its scans by their paths below {root}, and these inputs are not all there; "
            "choose another output folder, and give it all the inputs at once"
        )
    return scans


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
    """The first scan with points decides, unless the dataset has points. Raises if no scan can be used."""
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


def _refuse_overwriting(job: Job, scans: list[Scan], known: set[Scan]) -> None:
    """A scan may replace its own earlier result, or identical bytes, as when the inputs have moved."""
    for scan in scans:
        if scan not in known and job.would_change_a_file(scan):
            raise FileExistsError(
                f"{scan.origin} would overwrite {job.folder / scan_file(scan.source)}, which was not made "
                "from it; choose another output folder"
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
