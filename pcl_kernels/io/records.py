"""The rows that follow a header, checked against the file's size before they are allocated."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from .._types import HostArray
from .chunking import Chunking

PADDING = b"\0 \t\r\n\x1a"  # what writers leave after the last row
SURPLUS_SAMPLE = 1 << 16  # bytes


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def require(what: str, claimed: int, found: int) -> None:
    """Refuse a file that has fewer of `what` than its header claims."""
    if not 0 <= claimed <= found:
        raise ValueError(
            f"the header calls for {claimed:,} {what}, but the file holds at most {max(found, 0):,}. "
            "It is truncated or damaged"
        )


def surplus_error(claimed: int) -> ValueError:
    return ValueError(
        f"the file is longer than the {claimed:,} points that its header says. The count is wrong, or the "
        "writer did not finish"
    )


def refuse_surplus(file: BinaryIO, claimed: int) -> None:
    """Anything but padding after the last row would be points that the header leaves out."""
    while rest := file.read(SURPLUS_SAMPLE):
        if rest.strip(PADDING):
            raise surplus_error(claimed)


def binary_rows(file: BinaryIO, dtype: np.dtype[Any], count: int, chunking: Chunking) -> Iterator[HostArray]:
    require("points", count, bytes_left(file) // dtype.itemsize)
    for size in chunking.sizes(count):
        yield np.fromfile(file, dtype, size)


def ascii_rows(file: BinaryIO, dtype: np.dtype[Any], count: int, chunking: Chunking) -> Iterator[HostArray]:
    for lines in lines_of(file, "points", count, chunking.sizes(count)):
        yield parse_lines(lines, dtype)


def lines_of(file: BinaryIO, what: str, count: int, sizes: Iterable[int]) -> Iterator[list[bytes]]:
    """The next `count` lines that are not blank, in lists of the given sizes."""
    require(what, count, bytes_left(file))
    found = 0
    for size in sizes:
        lines = list(itertools.islice(filter(bytes.strip, file), size))
        found += len(lines)
        if len(lines) < size:
            require(what, count, found)
        yield lines


def parse_lines(lines: list[bytes], dtype: np.dtype[Any]) -> HostArray:
    if not lines:
        return np.empty(0, dtype)
    try:
        return np.loadtxt(lines, dtype, comments=None, ndmin=1)
    except ValueError as error:
        fault = str(error).partition(";")[0]
    # Some writers print integers as 255.0.
    with contextlib.suppress(ValueError), np.errstate(all="ignore"):
        numbers = np.loadtxt(lines, comments=None, ndmin=2)
        rows = unstructured_to_structured(numbers, dtype)
        if np.allclose(structured_to_unstructured(rows, np.float64), numbers, 1e-6, 0, equal_nan=True):
            return rows
    raise ValueError(f"the file is truncated or damaged: {fault}")
