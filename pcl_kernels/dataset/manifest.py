"""`manifest.json`: what a dataset holds and how it was made. docs/datasets.md describes the format."""

import collections
import hashlib
import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ..io.atomic import atomic_write
from ..ops.voxels.maps import Dropped
from .storage import MANIFEST

FORMAT = "pcl-kernels-voxels"
VERSION = 1


@dataclass(frozen=True)
class Scan:
    """An item's name, and that of the input which it comes from. They differ only for a tile."""

    source: str
    origin: str


@dataclass(frozen=True)
class PendingScan(Scan):
    stamp: str | None = None  # changes when the input does
    replaces: str | None = None  # the checksum of the file that lay in its place when the run began


@dataclass(frozen=True)
class StoredScan(Scan):
    file: str
    voxels: int
    points: int
    dropped: Dropped
    dtype: str | None = None
    stamp: str | None = None
    size: int | None = None
    checksum: str | None = None
    crs: str | None = None


@dataclass(frozen=True)
class Failure(Scan):
    """An input that is not in the dataset: its ``source`` name, its ``origin`` path and the ``error``."""

    error: str


@dataclass(frozen=True)
class Manifest:
    """A dataset's contents. It is unfinished while any scan is `pending`."""

    settings: dict[str, Any]
    columns: tuple[str, ...]
    dtype: str
    scans: list[StoredScan] = field(default_factory=list)
    failed: list[Failure] = field(default_factory=list)
    pending: list[PendingScan] = field(default_factory=list)
    root: str | None = None  # the `root_id` of the folder that the inputs are named from

    @property
    def crs(self) -> str | None:
        """That of every scan, if they have the same."""
        systems = {scan.crs for scan in self.scans if scan.points}
        return systems.pop() if len(systems) == 1 else None

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        try:
            stored = json.loads(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path} is damaged, or was not written by pcl-kernels: {error}") from None
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise ValueError(f"{path} was not written by pcl-kernels, so {folder} is not one of its datasets")
        try:
            if stored["version"] > VERSION:
                raise ValueError(
                    f"{folder} has format version {stored['version']}, and this pcl-kernels reads up to "
                    f"version {VERSION}; upgrade pcl-kernels"
                )
            shared = {"dtype": stored["dtype"], "crs": stored.get("crs")}
            manifest = cls(
                dict(stored["settings"]),
                tuple(stored["columns"]),
                stored["dtype"],
                [_stored_scan(shared | entry) for entry in stored["scans"]],
                [_record(Failure, entry) for entry in stored["failed"]],
                [_record(PendingScan, entry) for entry in stored["pending"]],
                stored.get("root"),
            )
            return manifest._without_absolute_origins()
        except (AttributeError, IndexError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from None

    def _without_absolute_origins(self) -> Self:
        """A manifest with no `root` holds the path that each input was read from."""
        known = [*self.scans, *self.pending, *self.failed]
        if self.root or not known or known[0].origin == known[0].source:
            return self
        root = Path(known[0].origin).parents[known[0].source.count("/")]
        return replace(
            self,
            scans=[replace(scan, origin=scan.source) for scan in self.scans],
            failed=[without_paths(replace(scan, origin=scan.source), root) for scan in self.failed],
            pending=[replace(scan, origin=scan.source) for scan in self.pending],
            root=root_id(root),
        )

    def save(self, folder: Path) -> None:
        crs = self.crs
        stored = {"format": FORMAT, "version": VERSION, **vars(self), "crs": crs}
        for name in ("scans", "failed", "pending"):
            entries = (dict(vars(scan)) for scan in getattr(self, name))
            stored[name] = sorted(entries, key=lambda entry: entry["source"])
        for entry in stored["scans"]:
            if entry["crs"] == crs:  # a WKT can be longer than all the rest of an entry
                del entry["crs"]
        with atomic_write(folder / MANIFEST, sync=True) as file:
            file.write(json.dumps(stored, default=vars).encode() + b"\n")


def root_id(root: Path) -> str:
    """By which a later run knows the folder, though the manifest does not give its path away."""
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def without_paths(failure: Failure, root: Path) -> Failure:
    """With the paths in its message relative to `root`."""
    error = failure.error
    for depth, folder in enumerate([root, *root.parents][:-1]):
        error = re.sub(rf"(?<![\w./]){re.escape(f'{folder}{os.sep}')}", "../" * depth, error)
    return replace(failure, error=error)


def by_input(scans: list[StoredScan]) -> dict[str, list[StoredScan]]:
    found = collections.defaultdict(list)
    for scan in scans:
        found[scan.origin].append(scan)
    return dict(found)


def _record(kind: Any, entry: dict[str, Any]) -> Any:
    """Build a dataclass from the keys that it knows: the format lets later writers add others."""
    return kind(**{name: entry[name] for name in kind.__dataclass_fields__ if name in entry})


def _stored_scan(entry: dict[str, Any]) -> StoredScan:
    return _record(StoredScan, {**entry, "dropped": _record(Dropped, entry["dropped"])})
