"""`.bin` files: rows of floats with no header."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .bin_layout import coordinates_look_misread, likely_column_counts, looks_like_round_float64
from .cloud import Cloud
from .columns import Table, flattened, from_rows, holds_exactly, plain_numbers, to_columns
from .names import default_names
from .options import Options

DTYPE_HINT = "set dtype (--dtype) to float16, float32 or float64"


def read(path: Path, options: Options) -> Table | Cloud:
    dtype = options.dtype or np.dtype("<f4")
    data = np.fromfile(path, np.uint8)
    values = data[: data.size - data.size % dtype.itemsize].view(dtype)
    columns = _choose_columns(values, options.columns)
    return from_rows(_whole_rows(values, len(columns), data.size), columns)


def write(file: BinaryIO, cloud: Cloud, suffix: str, dtype: np.dtype[Any] | None = None) -> None:
    """Float32, which other readers assume, unless the caller names a type."""
    columns = {name: plain_numbers(name, values) for name, values in flattened(to_columns(cloud)).items()}
    for name, values in columns.items():
        if dtype is None and not holds_exactly(np.float32, values):
            raise ValueError(
                f"a .bin file holds float32, which would round {name}. Set dtype (--out-dtype) to float64, "
                "or to float32 to accept that"
            )
    with np.errstate(over="ignore"):
        file.write(np.stack(list(columns.values()), axis=1, dtype=dtype or "<f4").data)


def _choose_columns(values: NDArray[Any], given: tuple[str, ...] | None) -> tuple[str, ...]:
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
