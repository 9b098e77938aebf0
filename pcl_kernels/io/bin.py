"""`.bin` files: rows of floats with no header."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .bin_layout import (
    coordinates_look_misread,
    likely_column_counts,
    looks_like_integers,
    looks_like_round_float64,
)
from .chunking import Chunking
from .cloud import Cloud
from .columns import Table, flattened, from_unnamed_rows, holds_exactly, plain_numbers
from .names import default_names
from .options import Options
from .source import Source

DTYPE_HINT = "set dtype (--dtype) to float16, float32 or float64"


def chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Table | Cloud]:
    dtype = options.dtype or np.dtype("<f4")
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        count = size // dtype.itemsize
        # The layout comes from a small sample, so a file that is streamed is only mapped for it.
        is_whole = chunking.points is None or count <= 3 * chunking.points
        values = np.fromfile(file, dtype, count) if is_whole else np.memmap(path, dtype, "r", shape=count)
        columns = _choose_columns(np.asarray(values), options.columns)
        _require_whole_rows(size, len(columns), dtype)
        for number, rows in enumerate(chunking.sizes(count // len(columns))):
            part = values if is_whole else np.fromfile(file, dtype, rows * len(columns))
            yield from_unnamed_rows(
                part.reshape(-1, len(columns)), columns, not options.columns and not number
            )


def write(file: BinaryIO, source: Source, suffix: str, dtype: np.dtype[Any] | None = None) -> None:
    """Float32, which other readers assume, unless the caller names a type."""
    for chunk in source:
        columns = {name: plain_numbers(name, values) for name, values in flattened(chunk).items()}
        for name, values in columns.items():
            if dtype is None and not holds_exactly(np.float32, values):
                raise ValueError(
                    f"a .bin file holds float32, which would round {name}. Set dtype (--out-dtype) to "
                    "float64, or to float32 to accept that"
                )
        with np.errstate(over="ignore"):
            file.write(np.stack(list(columns.values()), axis=1, dtype=dtype or "<f4").data)


def _choose_columns(values: NDArray[Any], given: tuple[str, ...] | None) -> tuple[str, ...]:
    if looks_like_integers(values):
        raise ValueError(
            f"read as {values.dtype}, the contents look like integers. If they are, load them with "
            f"np.fromfile and scale them; if not, {DTYPE_HINT}, and check columns (--columns)"
        )
    # The size plays no part in the choice: a truncated file often divides by some other count.
    likely = likely_column_counts(values)
    if given is None and values.size and (len(likely) != 1 or looks_like_round_float64(values)):
        could_be = f" (it could be {_either(likely)})" if len(likely) > 1 else ""
        raise ValueError(
            f"cannot tell the number of columns from the contents{could_be}. Set columns (--columns), and if "
            f"the values are not {values.dtype}, {DTYPE_HINT}"
        )
    columns = given or default_names(likely[0] if likely else 3)
    if coordinates_look_misread(values, likely[0] if likely else len(columns)):
        raise ValueError(
            f"the contents are not coordinates when read as {values.dtype}. If this is a point cloud, "
            f"{DTYPE_HINT}, and check columns (--columns)"
        )
    # Rows that are cut in parts, or joined, can look like any such count, so the caller's stands.
    if likely and all(count % len(columns) and len(columns) % count for count in likely):
        raise ValueError(
            f"columns (--columns) is {len(columns)}, but read as {values.dtype} the contents have "
            f"{_either(likely)} columns. Correct columns, or {DTYPE_HINT}"
        )
    return columns


def _require_whole_rows(size: int, count: int, dtype: np.dtype[Any]) -> None:
    if size % (count * dtype.itemsize):
        raise ValueError(
            f"{size:,} bytes is not a whole number of rows of {count} {dtype} columns "
            f"({count * dtype.itemsize} bytes each). The file is truncated, or columns or dtype is wrong"
        )


def _either(counts: list[int]) -> str:
    return " or ".join(map(str, counts))
