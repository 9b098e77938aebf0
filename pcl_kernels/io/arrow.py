"""Feather and Parquet files, on pyarrow."""

import json
import math
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.feather

from .._types import HostArray
from . import metadata
from .cloud import Cloud
from .columns import from_columns, to_columns
from .options import Options


def read(path: Path, options: Options) -> Cloud:
    try:
        with pa.OSFile(str(path)) as file:
            table = (
                pyarrow.feather.read_table(file) if path.suffix.lower() == ".feather" else _read_parquet(file)
            )
    except pa.ArrowMemoryError as error:
        raise ValueError(f"the file is damaged, or too large for memory ({error})") from None
    table.validate(full=True)  # a damaged offset would otherwise be followed
    stored = json.loads((table.schema.metadata or {}).get(metadata.KEY.encode(), "{}"))
    return from_columns(table.column_names, [to_numpy(column) for column in table.columns], stored)


def _read_parquet(file: Any) -> Any:
    from pyarrow import parquet

    return parquet.ParquetFile(file, page_checksum_verification=True).read()


def to_numpy(column: Any) -> HostArray:
    """Nulls become NaN, and lists of one length a second axis."""
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type) and hasattr(column.type, "value_type") and not column.null_count:
        lists = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        widths = (
            [lists.type.list_size] if hasattr(lists.type, "list_size") else lists.value_lengths().unique()
        )
        if len(widths) == 1:
            items = to_numpy(lists.flatten())
            return items.reshape(len(lists), int(widths[0]), *items.shape[1:])
    values = column.to_numpy(zero_copy_only=False)
    if pa.types.is_integer(column.type) and column.null_count and (abs(values) >= 2**53).any():
        return np.array(column.to_pylist(), object)  # as floats they would be rounded
    return values


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    columns = {name: from_numpy(values) for name, values in to_columns(cloud).items()}
    table = pa.table(columns, metadata={metadata.KEY: metadata.to_json(cloud.metadata)})
    if suffix == ".feather":
        pyarrow.feather.write_feather(table, file)
    else:
        from pyarrow import parquet

        parquet.write_table(table, file, write_page_checksum=True)


def from_numpy(values: HostArray) -> Any:
    if values.ndim == 1:
        return pa.array(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
    items = values.reshape(math.prod(values.shape[:2]), *values.shape[2:])
    return pa.FixedSizeListArray.from_arrays(from_numpy(items), values.shape[1])
