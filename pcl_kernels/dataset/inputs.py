"""Find the scans under the given files and folders, and name each one."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..io.formats import MODULES
from .manifest import Scan
from .storage import is_stored_scan

AnyPath = str | os.PathLike[str]

# Datasets keep their poses, calibration, boxes and notes in such files too.
SIDE_SUFFIXES = (".txt", ".csv")


class Inputs(NamedTuple):
    scans: list[Scan]  # in order, named by their paths below the deepest folder that holds every input
    ignored: list[str]  # text files that lie among scans of another format, and hold no points


def find_inputs(inputs: AnyPath | Iterable[AnyPath], pattern: str | None) -> Inputs:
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
        if path.is_dir() if entry.is_symlink() else entry.is_dir():
            yield from _walk(path, ancestors | {real_folder})
        elif path.suffix.lower() in MODULES and not is_stored_scan(path):
            yield path


def _without_side_files(files: list[Path]) -> list[Path]:
    suffixes = {file.suffix.lower() for file in files}
    if len(suffixes) == 1 or suffixes.isdisjoint(SIDE_SUFFIXES):
        return files
    from ..io.text_layout import looks_like_points

    return [
        file for file in files if file.suffix.lower() not in SIDE_SUFFIXES or looks_like_points(file)
    ] or files
