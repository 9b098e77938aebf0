"""Choose a file's reader by its suffix."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from numpy.typing import DTypeLike

from .bin import BinOptions, read_bin
from .cloud import Cloud, Table

READERS = {".bin": read_bin}


def read(
    path: str | PathLike[str], *, columns: int | Sequence[str] | None = None, dtype: DTypeLike | None = None
) -> Cloud:
    """Read a point cloud from a ``.bin`` file, as KITTI, nuScenes, Waymo and ScanNet store them.

    Such a file is rows of floats with no header. The number of columns is found from the contents, and a
    `columns` or `dtype` that the contents contradict is refused.

    Parameters
    ----------
    path : str or path
        The file.
    columns : int or sequence of str, optional
        The number of columns, or their names starting with ``"x", "y", "z"``. It is needed where the
        contents do not tell, as in a very short file. Unless named, the fourth of four or five columns is
        ``intensity``, and any other is ``column_3``, ``column_4`` and so on, counting from 0.
    dtype : {"float32", "float16", "float64"}, optional
        The type of the stored values, float32 by default. float16 widens to float32.

    Returns
    -------
    Cloud

    Raises
    ------
    ValueError
        If the file is not a whole number of rows, or its layout is unclear or not the one given.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.sample_scan().array("intensity")[:5000].tofile(f"{folder}/scan.bin")
    ...     pk.read(f"{folder}/scan.bin")
    Cloud(5,000 points, float32, fields=['intensity'])
    """
    return read_table(Path(path), BinOptions.check(columns, dtype)).to_cloud()


def read_table(path: Path, options: BinOptions) -> Table:
    """Read a file's rows without splitting them into fields, which would copy them."""
    if not is_readable_format(path):
        raise ValueError(f"{path}: only {', '.join(READERS)} files can be read")
    return READERS[path.suffix.lower()](path, options)


def is_readable_format(path: Path) -> bool:
    return path.suffix.lower() in READERS
