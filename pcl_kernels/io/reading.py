"""Read a file, whole or in chunks, in the format that its suffix names."""

import stat
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._types import HostArray
from . import labels as label_files
from .chunking import STREAMED_POINTS, Chunking, evenly, joined
from .cloud import Cloud
from .columns import Table, as_cloud
from .formats import module_for, naming
from .options import Options

Labels = bool | str | PathLike[str]


def read(
    path: str | PathLike[str],
    *,
    columns: int | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    labels: Labels = False,
    bounds: ArrayLike | None = None,
) -> Cloud:
    """Read a point cloud, with every field that the file has.

    The suffix gives the format: ``.bin``, ``.las``, ``.laz``, ``.pcd``, ``.ply``, ``.e57``, ``.feather``,
    ``.parquet``, ``.npy``, ``.npz``, ``.xyz``, ``.csv``, ``.txt`` or ``.pts``.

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
        Add the fields ``label`` and ``instance`` from a SemanticKITTI ``.label`` file, or ``label`` from a
        nuScenes ``_lidarseg.bin`` file. True looks for it where those datasets keep it.
    bounds : (x0, y0, z0, x1, y1, z1) or (x0, y0, x1, y1), optional
        Keep only the points with ``lower <= p < upper``. Memory follows those, and of a COPC file only the
        parts that hold them are read.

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
    chunking = Chunking(None if bounds is None else STREAMED_POINTS)
    return joined(clouds_of(Path(path), Options.check(columns, dtype, bounds), chunking, labels))


def read_chunks(
    path: str | PathLike[str],
    points: int = 1_000_000,
    *,
    columns: int | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    labels: Labels = False,
    bounds: ArrayLike | None = None,
) -> Iterator[Cloud]:
    """Read a point cloud of any size, a chunk at a time.

    Only ``.npz`` and compressed PCD files, and a ``.npy`` array in Fortran order, are loaded whole first.

    Parameters
    ----------
    path : str or path
    points : int
        The points in each chunk but the last.
    columns, dtype, labels, bounds
        As for `read`.

    Returns
    -------
    iterator of Cloud
        In the file's order, each with its metadata. A file with no points gives one empty chunk. Damage
        raises when it is reached.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.write(f"{folder}/scan.laz", pk.sample_scan()[:5000])
    ...     [len(chunk) for chunk in pk.read_chunks(f"{folder}/scan.laz", 2000)]
    [2000, 2000, 1000]
    """
    if not isinstance(points, int | np.integer) or isinstance(points, bool):
        raise TypeError(f"points must be an integer, not {points!r}")
    if points < 1:
        raise ValueError(f"points must be at least 1, not {points}")
    options = Options.check(columns, dtype, bounds)
    return evenly(clouds_of(Path(path), options, Chunking(int(points)), labels), int(points))


def clouds_of(path: Path, options: Options, chunking: Chunking, labels: Labels = False) -> Iterator[Cloud]:
    """A file's chunks, which may be uneven."""
    # Labels go by position, so no point may be skipped before it has them.
    chunks = contents_of(path, options._replace(bounds=None) if labels else options, chunking)
    if labels:
        chunks = label_files.with_labels(chunks, path, None if labels is True else Path(labels))
    clouds = map(as_cloud, chunks)
    return clouds if options.bounds is None else _within(clouds, options.bounds)


def contents_of(path: Path, options: Options, chunking: Chunking) -> Iterator[Table | Cloud]:
    """A file of float rows comes back as they are, so that a dataset need not split and rejoin them."""
    kind = path.stat().st_mode  # this also makes a missing file one error in every format
    if stat.S_ISDIR(kind):
        raise IsADirectoryError(f"{path} is a folder, not a point-cloud file")
    if not stat.S_ISREG(kind):
        raise ValueError(f"{path}: it is a pipe or a device, not a file")
    if label_files.is_label_file(path):
        raise ValueError(f"{path}: a label file has no points; read its scan with labels=True (--labels)")
    return _named_chunks(path, options, chunking)


def _named_chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Table | Cloud]:
    with naming(path, "read"):
        yield from module_for(path).chunks(path, options, chunking)


def _within(clouds: Iterable[Cloud], bounds: HostArray) -> Iterator[Cloud]:
    for cloud in clouds:
        with np.errstate(over="ignore"):
            box = bounds.astype(cloud.xyz.dtype)
        inside = np.ones(len(cloud), bool)
        for axis, lower, upper in zip(cloud.xyz.T, *box, strict=True):
            inside &= (axis >= max(lower, np.finfo(axis.dtype).min)) & (axis < upper)
        yield cloud[inside]
