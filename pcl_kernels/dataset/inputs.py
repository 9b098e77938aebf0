"""Choose the scans among the given files and folders, and name each one."""

import collections
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .. import _checks as checks
from ..io.formats import MODULES
from ..io.options import Options
from .kinds import GENERAL_FORMATS, kinds_of, several_kinds, the_one_kind
from .layouts import LAYOUTS, PLAIN, Layout, layout_of
from .manifest import Manifest, root_id
from .settings import Settings
from .walk import walk

AnyPath = str | os.PathLike[str]


class Inputs(NamedTuple):
    """Each is named by its path below `root`."""

    root: Path
    folders: set[Path]  # those that were given
    scans: list[str]  # in order
    ignored: list[str]  # files that are not scans
    unlabelled: list[str]  # scans of sequences that have no labels
    gaps: dict[str, str]  # folders that could not be searched, and why


def find_inputs(
    inputs: AnyPath | Iterable[AnyPath],
    pattern: str | None,
    layout: str | None,
    options: Options,
    settings: Settings,
    earlier: Manifest | None,
) -> Inputs:
    paths = check_inputs(inputs)
    if pattern is not None and not (isinstance(pattern, str) and pattern.strip(".")):
        raise ValueError(f"pattern must be a glob such as '*.bin' or 'lidar/*', got {pattern!r}")
    named_layout = None if layout is None else LAYOUTS[checks.choice("layout", layout, tuple(LAYOUTS))]
    folders = {path for path in paths if path.is_dir()}
    common = Path(os.path.commonpath([path if path in folders else path.parent for path in paths]))
    root = next(
        (each for each in (common, *common.parents) if earlier and root_id(each) == earlier.root), common
    )

    gaps: dict[Path, str] = {}
    found = sorted({file for folder in sorted(folders) for file in _files_in(folder, pattern, gaps)}, key=str)
    known = {root / scan.origin for scan in (*earlier.scans, *earlier.pending)} if earlier else set()
    if named_layout:
        chosen = _scans_of(named_layout, found) if found else []
    else:
        chosen = found if pattern else _recognise(found, known, options, settings)
    scans = {*chosen, *(path for path in paths if path not in folders)}
    unlabelled = _without_labels(scans, settings.get("labels"))

    def names(files: Iterable[Path]) -> list[str]:
        return sorted(map(name, files))

    def name(file: Path) -> str:
        return "/".join(file.parts[len(root.parts) :])

    named_gaps = {name(path): reason for path, reason in gaps.items()}
    ignored = names(set(found) - scans)
    return Inputs(root, folders, names(scans - unlabelled), ignored, names(unlabelled), named_gaps)


def absolute_path(path: AnyPath, argument: str) -> Path:
    """Links stay unresolved, so that a link to a file is a scan under its own name."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{argument} takes paths, got a {type(path).__name__}")
    if not os.fspath(path):
        raise ValueError(f"{argument} holds an empty path; write '.' for the current folder")
    return Path(os.path.abspath(path))  # noqa: PTH100


def check_inputs(inputs: AnyPath | Iterable[AnyPath]) -> list[Path]:
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    if not isinstance(given, Iterable):
        raise TypeError(f"inputs must be a path or a list of paths, got {inputs!r}")
    paths = [absolute_path(path, "inputs") for path in given]
    if not paths:
        raise ValueError("inputs is empty; give at least one file or folder")
    for path in paths:
        if not os.path.lexists(path):
            raise FileNotFoundError(f"input {path} does not exist")
    return paths


def _files_in(folder: Path, pattern: str | None, gaps: dict[Path, str]) -> list[Path]:
    files = [file for file in walk(folder, gaps) if not pattern or file.match(pattern)]
    if not files:
        matching = f" that match {pattern}" if pattern else ""
        raise ValueError(f"input folder {folder} holds no {', '.join(MODULES)} files{matching}")
    return files


def _scans_of(layout: Layout, files: list[Path]) -> list[Path]:
    if scans := list(filter(layout.is_scan, files)):
        return scans
    raise ValueError(f"no input lies where {layout.title} keeps its scans; check layout (--layout)")


def _recognise(files: list[Path], known: set[Path], options: Options, settings: Settings) -> list[Path]:
    """The scans of the one layout that explains the files, or else of the one kind of cloud among them."""
    by_layout = collections.defaultdict(list)
    for file in files:
        by_layout[layout_of(file)].append(file)
    others = by_layout.pop(PLAIN, [])
    if not by_layout:
        return the_one_kind(kinds_of(files, options, settings.get("fields")), known) if files else []
    if settled := [scans for scans in by_layout.values() if not known.isdisjoint(scans)]:
        return [*(scan for scans in settled for scan in scans), *known.intersection(others)]
    kinds = {f"{layout.title}'s scans": scans for layout, scans in by_layout.items()}
    for layout, scans in by_layout.items():
        kinds |= {f"other {suffix} files": files for suffix, files in _rivals(layout, scans, others).items()}
    if len(kinds) > 1:
        raise several_kinds(kinds, ", or name a layout (--layout)")
    return next(iter(kinds.values()))


def _rivals(layout: Layout, scans: list[Path], others: list[Path]) -> dict[str, list[Path]]:
    """By suffix, the files that are foreign to the layout, and too like its scans or too many to ignore."""
    by_suffix = collections.defaultdict(list)
    for file in others:
        suffix = file.suffix.lower()
        if (suffix == scans[0].suffix or suffix not in GENERAL_FORMATS) and not layout.is_side_file(file):
            by_suffix[suffix].append(file)
    return {
        suffix: files
        for suffix, files in by_suffix.items()
        if suffix == scans[0].suffix or len(files) > len(scans)
    }


def _without_labels(scans: set[Path], labels: str | None) -> set[Path]:
    """If none has a label file, all are tried, since the labels may be among their fields."""
    sequences = collections.defaultdict(list)
    for scan in scans if labels else ():
        if (layout := layout_of(scan)) is not PLAIN:
            sequences[layout, layout.sequence(scan)].append(scan)
    unlabelled = {
        scan
        for (layout, _), members in sequences.items()
        if not any(layout.label_file(member, labels or "") for member in members)
        for scan in members
    }
    return set() if len(unlabelled) == sum(map(len, sequences.values())) else unlabelled
