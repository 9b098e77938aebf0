"""Files that hold a label for each point of a scan: SemanticKITTI's `.label`, and nuScenes' lidarseg."""

import errno
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from . import nuscenes
from .cloud import Cloud
from .columns import Columns, Table, as_cloud

SUFFIX = ".label"
FIELDS = ("label", "instance")


def is_label_file(path: Path) -> bool:
    return path.name.lower().endswith((SUFFIX, "_lidarseg.bin"))


def find_label_file(scan: Path) -> Path | None:
    """Beside the scan, in ``labels/`` beside its folder, or where nuScenes' tables say."""
    name = scan.stem + SUFFIX
    places = scan.with_name(name), scan.absolute().parent.parent / "labels" / name
    return next((place for place in places if _exists(place)), None) or nuscenes.label_file_of(scan)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # the longer suffix can make too long a name
        return False


def require_label_file(scan: Path) -> Path:
    if path := find_label_file(scan):
        return path
    missing = (
        "nuScenes' lidarseg.json lists no labels for it"
        if nuscenes.is_lidar_scan(scan)
        else f"there is no {scan.stem}{SUFFIX} beside it or in ../labels"
    )
    raise FileNotFoundError(errno.ENOENT, missing, str(scan))


def labelled(
    chunks: Iterable[Table | Cloud], scan: Path, path: Path
) -> Iterator[tuple[Table | Cloud, Columns]]:
    """Each chunk of the scan with its fields from the label file at `path`."""
    is_lidarseg = path.suffix.lower() == ".bin"
    layout = np.dtype([("label", "u1")] if is_lidarseg else [(name, "<u2") for name in FIELDS])
    size, count = path.stat().st_size, 0
    with path.open("rb") as file:
        for chunk in chunks:
            points = len(as_cloud(chunk))
            count += points
            if len(rows := np.fromfile(file, layout, points)) == points:
                yield chunk, {name: rows[name].copy() for name in layout.names or ()}
    if size != layout.itemsize * count:
        raise ValueError(
            f"{path}: {size:,} bytes are not {layout.itemsize} for each of the {count:,} points of "
            f"{scan.name}. One of them is truncated, or they do not belong together"
        )


def with_labels(chunks: Iterable[Table | Cloud], scan: Path, path: Path | None) -> Iterator[Cloud]:
    pairs = labelled(chunks, scan, path or require_label_file(scan))
    return (as_cloud(chunk).with_fields(**labels) for chunk, labels in pairs)
