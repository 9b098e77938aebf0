"""`manifest.json`: what a dataset holds and how it was made. docs/datasets.md describes the format."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ..io.atomic import atomic_write
from ..ops.voxels.voxelize import Dropped
from .storage import MANIFEST

FORMAT = "pcl-kernels-voxels"
VERSION = 1


@dataclass(frozen=True)
class Scan:
    """An input file: its name in the dataset, and the absolute path that it is read from."""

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

    @property
    def inputs(self) -> list[Scan]:
        return [*self.scans, *self.pending, *self.failed]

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
            return cls(
                dict(stored["settings"]),
                tuple(stored["columns"]),
                stored["dtype"],
                [_stored_scan({"dtype": stored["dtype"], **entry}) for entry in stored["scans"]],
                [_record(Failure, entry) for entry in stored["failed"]],
                [_record(PendingScan, entry) for entry in stored["pending"]],
            )
        except (KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error!r}") from None

    def save(self, folder: Path) -> None:
        lists: dict[str, Sequence[Scan]] = {
            "scans": self.scans,
            "failed": self.failed,
            "pending": self.pending,
        }
        stored = {"format": FORMAT, "version": VERSION, **vars(self)}
        stored |= {name: sorted(scans, key=lambda scan: scan.source) for name, scans in lists.items()}
        with atomic_write(folder / MANIFEST, sync=True) as file:
            file.write(json.dumps(stored, default=vars).encode() + b"\n")


def _record(kind: Any, entry: dict[str, Any]) -> Any:
    """Build a dataclass from the keys that it knows: the format lets later writers add others."""
    return kind(**{name: entry[name] for name in kind.__dataclass_fields__ if name in entry})


def _stored_scan(entry: dict[str, Any]) -> StoredScan:
    dropped = Dropped(*(entry["dropped"][name] for name in Dropped.__dataclass_fields__))
    return _record(StoredScan, {**entry, "dropped": dropped})
