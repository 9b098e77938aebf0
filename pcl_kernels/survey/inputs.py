"""Find a survey's files, and name the output of each."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..dataset import Failure
from ..dataset.inputs import AnyPath, absolute_path, check_inputs
from ..dataset.loading import stamp_of
from ..dataset.walk import walk
from ..io.chunking import Chunking
from ..io.crs import same_system
from ..io.formats import is_las
from ..io.options import Options
from ..io.reading import clouds_of


@dataclass(frozen=True)
class Input:
    path: Path
    name: str  # its path below the folder that holds every input, without the suffix
    stamp: str  # changes when the file does


class Survey(NamedTuple):
    folder: Path  # of the outputs
    inputs: list[Input]  # in order of name
    gaps: list[Failure]  # folders that could not be searched


def find_survey(inputs: AnyPath | Iterable[AnyPath], out_dir: AnyPath) -> Survey:
    given, folder = check_inputs(inputs), absolute_path(out_dir, "out_dir")
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; the output must be a folder")
    homes = [path if path.is_dir() else path.parent for path in given]
    if folder.resolve() in {home.resolve() for home in homes}:
        raise ValueError(f"{folder} holds inputs, which are never overwritten; choose another output folder")
    gaps: dict[Path, str] = {}
    files = [file for path in given for file in (_files_in(path, folder, gaps) if path.is_dir() else [path])]
    root, named = Path(os.path.commonpath(homes)), dict[str, Input]()
    for path in {os.path.realpath(file): file for file in sorted(files, reverse=True)}.values():
        name = re.sub(r"(?i)(\.copc)?\.[^./]+$", "", path.relative_to(root).as_posix())
        if name in named:
            raise ValueError(f"{path} and {named[name].path} would both become {name}.laz; give one of them")
        named[name] = Input(path, name, stamp(path))
    unsearched = [Failure(path.name, str(path), f"{path}: {reason}") for path, reason in gaps.items()]
    return Survey(folder, [named[name] for name in sorted(named)], unsearched)


def _files_in(given: Path, out_dir: Path, gaps: dict[Path, str]) -> list[Path]:
    files = [file for file in walk(given, gaps, frozenset([out_dir.resolve()])) if is_las(file)]
    if not files:
        reason = f" that can be read ({gaps[given]})" if given in gaps else "; give other formats by name"
        raise ValueError(f"input folder {given} holds no .las or .laz files{reason}")
    return files


def stamp(path: Path) -> str:
    """Empty for a missing file."""
    return stamp_of(path, {}, Options())


def metadata_of(path: Path) -> dict[str, Any]:
    return next(clouds_of(path, Options(), Chunking(1))).metadata


def check_systems(survey: Survey) -> dict[Path, dict[str, Any]]:
    """The metadata of each input that can be read, if those that name a coordinate system agree on it."""
    found = {}
    for item in survey.inputs:
        with contextlib.suppress(OSError, ValueError):  # the run reports it
            found[item.path] = metadata_of(item.path)
    systems = [(path, metadata["crs"]) for path, metadata in found.items() if metadata.get("crs")]
    for (path, system), (other_path, other) in itertools.pairwise(systems):
        if not same_system(system, other):
            raise ValueError(f"{path} and {other_path} are in different coordinate systems; reproject one")
    return found
