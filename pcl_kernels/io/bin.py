"""`.bin` files: rows of floats with no header."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .bin_layout import coordinates_look_misread, likely_column_counts, looks_like_round_float64
from .cloud import AXES, Table

DTYPE_HINT = "set dtype (--dtype) to float16, float32 or float64"


class BinOptions(NamedTuple):
    """What the caller says about a file's layout."""

    columns: tuple[str, ...] | None
    dtype: np.dtype[Any]

    @classmethod
    def check(cls, columns: int | Sequence[str] | None, dtype: DTypeLike | None) -> Self:
        return cls(None if columns is None else _check_columns(columns), _check_dtype(dtype))


def read_bin(path: Path, options: BinOptions) -> Table:
    data = np.fromfile(path, np.uint8)
    values = data[: data.size - data.size % options.dtype.itemsize].view(options.dtype)
    try:
        columns = _choose_columns(values, options.columns)
        rows = _whole_rows(values, len(columns), data.size)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return Table(rows.astype(np.promote_types(options.dtype, np.float32), copy=False), columns)


def _choose_columns(values: NDArray[Any], given: tuple[str, ...] | None) -> tuple[str, ...]:
    # The size plays no part in the choice: a truncated file often divides by some other count.
    likely = likely_column_counts(values)
    if given is None and values.size and (len(likely) != 1 or looks_like_round_float64(values)):
        could_be = f" (it could be {_either(likely)})" if len(likely) > 1 else ""
        raise ValueError(
            f"cannot tell the number of columns from the contents{could_be}. Set columns (--columns), and if "
            f"the values are not {values.dtype}, {DTYPE_HINT}"
        )
    columns = given or _default_names(likely[0] if likely else 3)
    if coordinates_look_misread(values, likely[0] if likely else len(columns)):
        raise ValueError(
            f"the contents are not coordinates when read as {values.dtype}. If this is a point cloud, "
            f"{DTYPE_HINT}, and check columns (--columns)"
        )
    if likely and len(columns) not in likely:
        raise ValueError(
            f"columns (--columns) is {len(columns)}, but read as {values.dtype} the contents have "
            f"{_either(likely)} columns. Correct columns, or {DTYPE_HINT}"
        )
    return columns


def _whole_rows(values: NDArray[Any], count: int, file_bytes: int) -> NDArray[Any]:
    row_bytes = count * values.itemsize
    if file_bytes % row_bytes:
        raise ValueError(
            f"{file_bytes:,} bytes is not a whole number of rows of {count} {values.dtype} columns "
            f"({row_bytes} bytes each). The file is truncated, or columns or dtype is wrong"
        )
    return values.reshape(-1, count)


def _either(counts: list[int]) -> str:
    return " or ".join(map(str, counts))


def _default_names(count: int) -> tuple[str, ...]:
    # From six columns on, the fourth is as likely to be red (ScanNet) as intensity (Waymo).
    known = (*AXES, "intensity") if count in (4, 5) else AXES
    return (*known, *(f"column_{index}" for index in range(len(known), count)))


def _check_columns(columns: int | Sequence[str]) -> tuple[str, ...]:
    if isinstance(columns, int | np.integer):
        if not 3 <= columns < 2**16:
            raise ValueError(f"columns must be from 3 (x, y and z) to 65535, got {columns}")
        return _default_names(int(columns))
    names = tuple(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns must be a count or a sequence of names, got {columns!r}")
    if names[:3] != AXES or len(set(names)) < len(names) or not all(names):
        raise ValueError(f"columns must be distinct names that start with x, y, z, got {list(names)}")
    return names


def _check_dtype(dtype: DTypeLike | None) -> np.dtype[Any]:
    message = f"dtype must be float16, float32 or float64, got {dtype!r}"
    try:
        checked = np.dtype("<f4" if dtype is None else dtype)
    except TypeError:
        raise TypeError(message) from None
    if checked.char not in "efd":
        raise ValueError(message)
    return checked
