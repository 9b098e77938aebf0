"""SemanticKITTI's `.label` files: a class and an instance number for each point of a scan."""

import errno
from pathlib import Path

import numpy as np

from .columns import Columns

SUFFIX = ".label"
FIELDS = ("label", "instance")


def find_label_file(scan: Path) -> Path | None:
    """Beside the scan, or in ``labels/`` beside its folder."""
    name = scan.stem + SUFFIX
    places = scan.with_name(name), scan.absolute().parent.parent / "labels" / name
    return next((place for place in places if place.exists()), None)


def read_labels(scan: Path, count: int, path: Path | None = None) -> Columns:
    path = path or find_label_file(scan)
    if path is None:
        message = f"there is no {scan.stem}{SUFFIX} beside it or in ../labels"
        raise FileNotFoundError(errno.ENOENT, message, str(scan))
    if (size := path.stat().st_size) != 4 * count:
        raise ValueError(
            f"{path}: {size:,} bytes are not 4 for each of the {count:,} points of {scan.name}. One of them "
            "is truncated, or they do not belong together"
        )
    halves = np.fromfile(path, "<u2").reshape(-1, 2)
    return dict(zip(FIELDS, halves.T.copy(), strict=True))
