"""Read and write a file in the format that its suffix names."""

import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from . import labels as label_files
from .atomic import atomic_write
from .cloud import Cloud
from .columns import Table, as_cloud
from .names import AXES
from .options import Options

# Each suffix's module, which is imported with its library on first use. A module has `read(path, options)`
# and `write(file, cloud, suffix)`.
MODULES = {
    ".bin": "bin",
    ".las": "las",
    ".laz": "las",
    ".pcd": "pcd",
    ".ply": "ply",
    ".feather": "arrow",
    ".parquet": "arrow",
    ".npy": "npy",
    ".npz": "npy",
    ".xyz": "text",
    ".csv": "text",
    ".txt": "text",
    ".pts": "text",
}
KEEP_METADATA = (".las", ".laz", ".feather", ".parquet", ".npz")


def read(
    path: str | PathLike[str],
    *,
    columns: int | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    labels: bool | str | PathLike[str] = False,
) -> Cloud:
    """Read a point cloud, with every field that the file has.

    The suffix gives the format: ``.bin``, ``.las``, ``.laz``, ``.pcd``, ``.ply``, ``.feather``, ``.parquet``,
    ``.npy``, ``.npz``, ``.xyz``, ``.csv``, ``.txt`` or ``.pts``.

    Parameters
    ----------
    path : str or path
        The file.
    columns : int or sequence of str, optional
        For a file that does not name its own x, y and z: the number of columns, or their names. A ``.bin``
        file needs it only where its contents do not tell, and refuses a number that they contradict. Unless
        named, the fourth of four or five columns is ``intensity``, and any other is ``column_3``,
        ``column_4`` and so on, counting from 0.
    dtype : {"float32", "float16", "float64"}, optional
        The type of a ``.bin`` file's values, float32 by default.
    labels : bool or path
        Add the fields ``label`` and ``instance`` from a SemanticKITTI ``.label`` file. True looks for it
        beside the scan and in ``../labels``.

    Returns
    -------
    Cloud
        ``xyz`` is float32 if the file holds float16 or float32, and otherwise float64.

    Raises
    ------
    ValueError
        Naming the file, if it is truncated or damaged, or its layout is unclear or not the one given.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.sample_scan().array("intensity")[:5000].tofile(f"{folder}/scan.bin")
    ...     pk.read(f"{folder}/scan.bin")
    Cloud(5,000 points, float32, fields=['intensity'])
    """
    path = Path(path)
    cloud = as_cloud(read_contents(path, Options.check(columns, dtype)))
    if labels:
        cloud.fields.update(
            label_files.read_labels(path, len(cloud), None if labels is True else Path(labels))
        )
    return cloud


def write(path: str | PathLike[str], cloud: Cloud, *, dtype: DTypeLike | None = None) -> None:
    """Write a point cloud in any format that `read` takes, with no value rounded.

    A file at `path` is replaced, but only once the new one is whole.

    Parameters
    ----------
    path : str or path
    cloud : Cloud
    dtype : {"float32", "float16", "float64"}, optional
        For ``.bin`` only: the type to store, rounding to it if need be. The default is float32, unrounded.

    Raises
    ------
    ValueError
        If the format cannot hold one of the cloud's values.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.write(f"{folder}/tree.ply", pk.Cloud([[515384.825, 4918360.7, 2330.1]], {"label": [4]}))
    ...     pk.read(f"{folder}/tree.ply").xyz.tolist()
    [[515384.825, 4918360.7, 2330.1]]
    """
    path = Path(path)
    suffix = path.suffix.lower()
    cloud = _check_cloud(cloud)
    if dtype is not None and suffix != ".bin":
        raise ValueError(f"dtype (--out-dtype) is for .bin files; {path} keeps each field's own")
    only_bin = {} if dtype is None else {"dtype": Options.check(None, dtype).dtype}
    with _naming(path, "written"):
        if path.name.lower().endswith(".copc.laz"):
            raise ValueError("COPC can be read but not written; use a name that ends in plain .laz")
        module = _module_for(path)
        with atomic_write(path.resolve()) as file:
            module.write(file, cloud, suffix, **only_bin)
            with suppress(FileNotFoundError):
                shutil.copymode(path, file.name)


def read_contents(path: Path, options: Options) -> Table | Cloud:
    """A file of float rows comes back as they are, so that a dataset need not split and rejoin them."""
    if stat.S_ISDIR(path.stat().st_mode):  # this also makes a missing file one error in every format
        raise IsADirectoryError(f"{path} is a folder, not a point-cloud file")
    if path.suffix.lower() == label_files.SUFFIX:
        raise ValueError(f"{path}: a .label file has no points; read its scan with labels=True (--labels)")
    with _naming(path, "read"):
        return _module_for(path).read(path, options)


def _module_for(path: Path) -> ModuleType:
    if path.suffix.lower() not in MODULES:
        raise ValueError(f"the name must end in one of {', '.join(MODULES)}")
    return import_module(f"{__package__}.{MODULES[path.suffix.lower()]}")


@contextmanager
def _naming(path: Path, action: str) -> Iterator[None]:
    """Put the file's name on an error. The libraries raise dozens of types, by where the damage lies."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise ValueError(f"{path}: cannot be {action} as {path.suffix} ({error!r})") from error


def _check_cloud(cloud: Cloud) -> Cloud:
    if not isinstance(cloud, Cloud):
        raise TypeError(f"cloud must be a Cloud, not {type(cloud).__name__}; pass Cloud(xyz, fields)")
    cloud = Cloud(cloud.xyz, cloud.fields, cloud.metadata)  # its fields may have been set since
    if cloud.xyz.dtype.kind not in "iuf":
        raise TypeError(f"cloud.xyz must hold numbers, not {cloud.xyz.dtype}")
    for name in cloud.fields:
        if not isinstance(name, str) or name.lower() in ("", *AXES):
            raise ValueError(f"cloud.fields must have names other than x, y and z, not {name!r}")
    precision = np.promote_types(cloud.xyz.dtype, np.float32) if cloud.xyz.dtype.kind == "f" else np.float64
    return Cloud(cloud.xyz.astype(precision, copy=False), cloud.fields, cloud.metadata)
