"""The rows that follow a PCD or PLY header, checked against the file's size before they are allocated."""

import os
import warnings
from typing import Any, BinaryIO

import numpy as np

from .._types import HostArray


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def require(what: str, claimed: int, found: int) -> None:
    """Refuse a file that has fewer of `what` than its header claims."""
    if not 0 <= claimed <= found:
        raise ValueError(
            f"the header calls for {claimed:,} {what}, but the file holds at most {max(found, 0):,}. "
            "It is truncated or damaged"
        )


def read_binary(file: BinaryIO, dtype: np.dtype[Any], count: int) -> HostArray:
    require("points", count, bytes_left(file) // dtype.itemsize)
    return np.fromfile(file, dtype, count)


def read_ascii(file: BinaryIO, dtype: np.dtype[Any], count: int) -> HostArray:
    require("points", count, (bytes_left(file) + 1) // (2 * len(dtype.names or ())))  # a digit and a space
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of blank lines, and of no lines
        try:
            records = np.loadtxt(file, dtype, max_rows=count, ndmin=1)
        except ValueError as error:
            raise ValueError(f"the file is truncated or damaged: {str(error).partition(';')[0]}") from None
    require("points", count, len(records))
    return records
