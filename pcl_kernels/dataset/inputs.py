"""Find the scans under the given files and folders, and name each one."""

import collections
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..io.formats import MODULES
from .manifest import Scan
from .storage import is_stored_scan

AnyPath = str | os.PathLike[str]

# Datasets keep their poses, calibration, boxes and notes in files of these formats too.
TEXT_SUFFIXES = {".txt", ".csv"}
GENERAL_SUFFIXES = {*TEXT_SUFFIXES, ".npy", ".npz", ".feather", ".parquet"}
MATRIX_BYTES = 256  # a 4 x 4 array of float64 in a .npy file


class Inputs(NamedTuple):
    scans: list[Scan]  # in order, named by their paths below the deepest folder that holds every input
    ignored: list[str]  # files that were taken for something other than scans


def find_inputs(inputs: AnyPath | Iterable[AnyPath], pattern: str | None, known: set[str]) -> Inputs:
    """A file that the dataset already has among its `known` origins is never ignored."""
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    if not isinstance(given, Iterable):
        raise TypeError(f"inputs must be a path or a list of paths, got {inputs!r}")
    if pattern is not None and not (isinstance(pattern, str) and pattern.strip(".")):
        raise ValueError(f"pattern must be a glob such as '*.bin' or 'lidar/*', got {pattern!r}")
    paths = [absolute_path(path, "inputs") for path in given]
    if not paths:
        raise ValueError("inputs is empty; give at least one file or folder")
    found: set[Path] = set()
    chosen: set[Path] = set()
    for path in paths:
        files = _files_of(path, pattern)
        found.update(files)
        chosen.update(files if pattern else _without_side_files(files))
    chosen.update(file for file in found if str(file) in known)
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    scans = (Scan(file.relative_to(root).as_posix(), str(file)) for file in chosen)
    return Inputs(sorted(scans, key=lambda scan: scan.source), sorted(map(str, found - chosen)))


def absolute_path(path: AnyPath, argument: str) -> Path:
    """Links stay unresolved, so that a link to a file is a scan under its own name."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{argument} takes paths, got a {type(path).__name__}")
    if not os.fspath(path):
        raise ValueError(f"{argument} holds an empty path; write '.' for the current folder")
    return Path(os.path.abspath(path))  # noqa: PTH100


def _files_of(path: Path, pattern: str | None) -> list[Path]:
    if not os.path.lexists(path):
        raise FileNotFoundError(f"input {path} does not exist")
    if not path.is_dir():
        return [path]
    files = [file for file in _walk(path, frozenset()) if not pattern or file.match(pattern)]
    if not files:
        matching = f" that match {pattern}" if pattern else ""
        raise ValueError(f"input folder {path} holds no {', '.join(MODULES)} files{matching}")
    return files


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Follow links to folders, except back up the way we came."""
    real_folder = folder.resolve()
    if real_folder in ancestors:
        return
    for entry in list(os.scandir(folder)):
        path = folder / entry.name
        if entry.name.startswith("."):
            continue
        # An entry knows its kind with no system call, but raises on a link to itself.
        if path.is_dir() if entry.is_symlink() else entry.is_dir():
            yield from _walk(path, ancestors | {real_folder})
        elif path.suffix.lower() in MODULES and not is_stored_scan(path):
            yield path


def _without_side_files(files: list[Path]) -> list[Path]:
    """Files of one suffix in one folder share a verdict, so that a damaged scan is not passed over."""
    groups = collections.defaultdict(list)
    for file in files:
        groups[file.parent, file.suffix.lower()].append(file)
    if len({suffix for _, suffix in groups}) == 1:
        return files
    scan_folders = {folder for folder, suffix in groups if suffix not in GENERAL_SUFFIXES}

    def are_scans(folder: Path, suffix: str) -> bool:
        if suffix not in GENERAL_SUFFIXES:
            return True
        return (not scan_folders or folder in scan_folders) and any(
            map(_could_be_a_scan, groups[folder, suffix])
        )

    return [file for key, group in groups.items() if are_scans(*key) for file in group] or files


def _could_be_a_scan(file: Path) -> bool:
    if file.suffix.lower() not in TEXT_SUFFIXES:
        return not file.exists() or file.stat().st_size > MATRIX_BYTES
    from ..io.text.layout import looks_like_points

    return looks_like_points(file)
