"""The files of a dataset: each appears whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..ops.voxels import Voxels

# A fixed name, so that the next run replaces what a killed one left.
PARTIAL_SUFFIX = ".pcl-kernels-partial"
ARRAYS = ("coords", "counts", "points")


def scan_file(source: str) -> str:
    """Where a scan is stored, relative to the dataset. The source's suffix stays, to keep names distinct."""
    return f"scans/{source}.npz"


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is written in full."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # a failed write names no file
    finally:
        partial.unlink(missing_ok=True)


def save_voxels(file: BinaryIO, voxels: Voxels) -> None:
    np.savez(file, **{name: getattr(voxels, name) for name in ARRAYS})


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Read a stored scan. The archive's checksums catch a changed byte."""
    with path.open("rb") as file:
        try:
            with np.load(file) as archive:
                return {name: archive[name] for name in ARRAYS}
        except Exception as error:  # zipfile and NumPy raise a dozen types, by where the damage lies
            raise ValueError(f"{path} is damaged ({error}); voxelize its scan again") from error
