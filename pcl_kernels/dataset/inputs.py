"""Find the scans under the given files and folders, and name each one."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..io.formats import READERS, is_readable_format
from .manifest import Scan

AnyPath = str | os.PathLike[str]


def find_scans(inputs: AnyPath | Iterable[AnyPath]) -> list[Scan]:
    """The scans in order, named by their paths below the deepest folder that holds every input."""
    given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    if not isinstance(given, Iterable):
        raise TypeError(f"inputs must be a path or a list of paths, got {inputs!r}")
    paths = [absolute_path(path, "inputs") for path in given]
    if not paths:
        raise ValueError("inputs is empty; give at least one file or folder")
    files = {file for path in paths for file in _files_of(path)}
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    scans = (Scan(file.relative_to(root).as_posix(), str(file)) for file in files)
    return sorted(scans, key=lambda scan: scan.source)


def absolute_path(path: AnyPath, argument: str) -> Path:
    """Links stay unresolved, so that a link to a file is a scan under its own name."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{argument} takes paths, got a {type(path).__name__}")
    if not os.fspath(path):
        raise ValueError(f"{argument} holds an empty path; write '.' for the current folder")
    return Path(os.path.abspath(path))  # noqa: PTH100


def _files_of(path: Path) -> list[Path]:
    if not os.path.lexists(path):
        raise FileNotFoundError(f"input {path} does not exist")
    files = list(_walk(path, frozenset())) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"input folder {path} holds no {', '.join(READERS)} files")
    return files


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Follow links to folders, except back up the way we came."""
    real_folder = folder.resolve()
    if real_folder in ancestors:
        return
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _walk(path, ancestors | {real_folder})
        elif is_readable_format(path):
            yield path
