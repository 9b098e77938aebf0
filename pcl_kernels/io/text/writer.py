"""Write delimited text that reads back the same."""

import re
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..._types import HostArray
from ..arrow import from_numpy
from ..cloud import Cloud
from ..columns import flattened, holds_exactly, plain_numbers, to_columns
from ..names import header_names
from .header import implied_names
from .lines import BLANKS, is_number

_UNSAFE_TEXT = re.compile(r"^\s*[-=+@]|[\r\n]")


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    """Other readers of `.xyz` and `.pts` expect no header, so they have none if the names are implied."""
    delimiter = "," if suffix == ".csv" else " "
    columns = flattened(to_columns(cloud))
    names = header_names(name.lower() for name in columns)
    if suffix == ".pts":
        file.write(f"{len(cloud)}\n".encode())
    implied = tuple(names) == implied_names(len(names), suffix) and not _could_mislead(cloud)
    if suffix in (".csv", ".txt") or not implied:
        file.write(f"{delimiter.join(names)}\n".encode())
    table = pa.table([from_numpy(_printable(*column, suffix)) for column in columns.items()], names)
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter))


def _could_mislead(cloud: Cloud) -> bool:
    """Whether the reader would need a header: for no points, or for what may be row or column numbers."""
    return not len(cloud) or (cloud.xyz[0] == (0, 1, 2)).all() or (np.diff(cloud.xyz[:3, 0]) == 1).all()


def _printable(name: str, values: HostArray, suffix: str) -> HostArray:
    remedy = "leave it out (--fields), or write .parquet"
    if suffix == ".csv" and values.dtype.kind in "OUT" and all(isinstance(value, str) for value in values):
        distinct = set(values.tolist())
        if any(map(_UNSAFE_TEXT.search, distinct)):
            raise ValueError(
                f"the field {name!r} has a line break, or text that a spreadsheet would run; {remedy}"
            )
        if any(is_number(value.strip()) for value in distinct) or (distinct and distinct <= set(BLANKS)):
            raise ValueError(f"the field {name!r} has text that would be read back as numbers; {remedy}")
        return values.astype(object)
    values = plain_numbers(name, values)
    if values.dtype == np.uint64 and not holds_exactly(np.int64, values):
        raise ValueError(f"the field {name!r} has integers that would be read back rounded; {remedy}")
    # Text is read as float64, in which float32's shortest digits would be another number.
    return values.astype(np.float64) if values.dtype.kind == "f" else values
