"""Find the files under a folder that could be scans."""

import os
from pathlib import Path

from ..io.formats import MODULES
from ..io.labels import is_label_file
from .storage import is_stored_scan


def walk(folder: Path, gaps: dict[Path, str], ancestors: frozenset[Path] = frozenset()) -> list[Path]:
    """Follow links to folders, except back up the way we came. What cannot be searched is put in `gaps`."""
    real_folder = folder.resolve()
    if real_folder in ancestors:
        return []
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError as error:
        if not ancestors:
            raise
        gaps[folder] = str(error.strerror)
        return []
    files = []
    for entry in entries:
        path = folder / entry.name
        # An entry knows its kind with no system call, but raises on a link to itself.
        if os.path.isdir(path) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112
            files += walk(path, gaps, ancestors | {real_folder})
        elif path.suffix.lower() in MODULES:
            files += [] if is_stored_scan(path) or is_label_file(path) else [path]
        elif entry.is_symlink() and not path.suffix[1:].isalpha() and not os.path.exists(path):  # noqa: PTH110
            gaps[path] = "it is a link that leads nowhere, perhaps to a folder that is not mounted"
    return files
