"""Tell whether files that no known layout explains are one kind of cloud."""

import collections
import glob
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..io.chunking import Chunking
from ..io.columns import as_cloud
from ..io.options import Options
from ..io.reading import contents_of
from .sampling import commonest

# A file of these formats may hold anything: notes, poses, boxes, or a cloud's colours.
GENERAL_FORMATS = {".txt", ".csv", ".npy", ".npz", ".feather", ".parquet"}
PROBED_POINTS = 1000
KINDS_SHOWN = 12


class Kind(NamedTuple):
    format: str
    ending: str  # of the name, where a general format's files come in sets such as 7_points and 7_colors
    columns: frozenset[str] | None  # None if the files cannot be read as clouds


def _format_of(path: Path) -> str:
    return path.suffix.lower().replace(".laz", ".las")


def _ending_of(path: Path) -> str:
    return re.split(r"\d", path.stem)[-1]


def kinds_of(files: list[Path], options: Options, fields: list[str] | None) -> dict[Kind, list[Path]]:
    """Files of one format and ending, in folders whose names differ only in digits, share a verdict."""
    endings = collections.Counter((_format_of(file), _ending_of(file)) for file in files)
    groups = collections.defaultdict(list)
    for file in sorted(files):
        suffix, ending = _format_of(file), _ending_of(file)
        is_telling = suffix in GENERAL_FORMATS and endings[suffix, ending] > 1 and len(ending) > 1
        groups[suffix, ending * is_telling, re.sub(r"\d+", "0", file.parent.name)].append(file)
    if len(groups) == 1:
        return {Kind(*next(iter(groups))[:2], frozenset()): files}
    kinds: dict[Kind, list[Path]] = collections.defaultdict(list)
    for (suffix, ending, _), group in groups.items():
        kinds[Kind(suffix, ending, commonest(group, lambda file: _columns_of(file, options, fields)))] += (
            group
        )
    return kinds


def _columns_of(path: Path, options: Options, fields: list[str] | None) -> frozenset[str] | None:
    try:
        cloud = as_cloud(next(contents_of(path, options, Chunking(PROBED_POINTS))))
    except (OSError, ValueError):
        return None
    names = fields if fields is not None and all(name in cloud for name in fields) else cloud.fields
    return frozenset(["x", "y", "z", *names]) if len(cloud) else None


def the_one_kind(kinds: dict[Kind, list[Path]], known: set[Path]) -> list[Path]:
    """The scans among the files. A dataset that has some of them, which are `known`, has made the choice."""
    clouds = [kind for kind in kinds if kind.columns is not None]
    chosen = [kind for kind in clouds if not known.isdisjoint(kinds[kind])]
    if not chosen and len(clouds) > 1:
        raise several_kinds({_describe(kind): kinds[kind] for kind in clouds})
    # A file that cannot be read must fail, and not be passed over, unless it could as well be notes.
    formats = {kind.format for kind in chosen or clouds or kinds}
    damaged = [
        kind for kind in kinds if kind.columns is None and kind.format not in GENERAL_FORMATS - formats
    ]
    return [file for kind in [*(chosen or clouds), *damaged] for file in kinds[kind]]


def _describe(kind: Kind) -> str:
    fields = sorted((kind.columns or set()) - {"x", "y", "z"})
    listed = ", ".join(["x, y, z", *fields]) if len(fields) < 5 else f"{len(fields) + 3} columns"
    return f"{'*' * bool(kind.ending)}{kind.ending}{kind.format} with {listed}"


def several_kinds(kinds: dict[str, list[Path]], remedy: str = "") -> ValueError:
    every = list(itertools.chain(*kinds.values()))
    lines = [
        f"{len(files):,} of {name}, such as {Path(*files[0].parts[-2:])}: {_choice(files, every)}"
        for name, files in sorted(kinds.items(), key=lambda kind: -len(kind[1]))[:KINDS_SHOWN]
    ]
    heading = f"the inputs hold {len(kinds)} kinds of cloud, so nothing was written. Choose one{remedy}:"
    return ValueError("\n  ".join([heading, *lines]))


def _choice(files: list[Path], every: list[Path]) -> str:
    wanted = set(files)
    for pattern in _patterns_for(files):
        if all(file.match(pattern) == (file in wanted) for file in every):
            return "--pattern '{}'".format(pattern.replace("'", "'\\''"))
    return "give their folders as the inputs"


def _patterns_for(files: list[Path]) -> Iterator[str]:
    """Those that all the files match, from the shortest."""
    parts = [
        _glob_for({file.parts[-depth] for file in files}) for depth in (1, 2) if len(files[0].parts) > depth
    ]
    suffix = f"*{_glob_for({file.suffix for file in files})}"
    for name in (suffix, parts[0]):
        yield name
        yield "/".join([*parts[1:], name])


def _glob_for(names: set[str]) -> str:
    """Their common start and end, about a star."""
    if len(names) == 1:
        return glob.escape(*names)
    start = _common_start(names).rstrip("0123456789")
    end = _common_start({name[len(start) :][::-1] for name in names})[::-1]
    return f"{glob.escape(start)}*{glob.escape(end)}"


def _common_start(names: set[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(first for first, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
