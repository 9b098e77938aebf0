"""Feather and Parquet files, on pyarrow."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.feather

from .._types import HostArray
from . import metadata
from .chunking import Chunking
from .cloud import Cloud
from .columns import Columns, from_columns
from .names import AXES, POINTS_KEYS
from .options import Options
from .source import Source

FEATHER_2 = b"ARROW1"
READ_BUFFER = 1 << 20  # bytes; without one, Parquet loads a column's whole row group


def chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Cloud]:
    tables = _feather_tables if path.suffix.lower() == ".feather" else _parquet_tables
    try:
        with pa.OSFile(str(path)) as file:
            yield from map(_as_cloud, tables(file, chunking))
    except pa.ArrowMemoryError as error:
        raise ValueError(f"the file is damaged, or too large for memory ({error})") from None


def _feather_tables(file: Any, chunking: Chunking) -> Iterable[Any]:
    if chunking.points and file.read_at(len(FEATHER_2), 0) == FEATHER_2:
        reader = pa.ipc.open_file(file)
        if reader.num_record_batches:
            return map(reader.get_batch, range(reader.num_record_batches))
    file.seek(0)
    return [pyarrow.feather.read_table(file)]


def _parquet_tables(file: Any, chunking: Chunking) -> Iterable[Any]:
    from pyarrow import parquet

    streaming = {"buffer_size": READ_BUFFER, "pre_buffer": False} if chunking.points else {}
    reader = parquet.ParquetFile(file, page_checksum_verification=True, **streaming)
    chunking.total = reader.metadata.num_rows
    return reader.iter_batches(chunking.points) if chunking.points and chunking.total else [reader.read()]


def _as_cloud(table: Any) -> Cloud:
    table.validate(full=True)  # a damaged offset would otherwise be followed
    stored = json.loads((table.schema.metadata or {}).get(metadata.KEY.encode(), "{}"))
    names, columns = list(table.column_names), list(table.columns)
    if not set(AXES) <= set(lowered := [name.lower() for name in names]):
        place = next((lowered.index(key) for key in (*POINTS_KEYS, "geometry") if key in lowered), None)
        if place is not None and (axes := _axes_in(columns[place])):
            del names[place], columns[place]
            return from_columns([*AXES, *names], [*axes, *map(to_numpy, columns)], stored)
    return from_columns(names, [to_numpy(column) for column in columns], stored)


def _axes_in(column: Any) -> list[HostArray]:
    """Of a column that holds whole points: lists of three numbers, as PDAL writes, or GeoArrow's structs."""
    if pa.types.is_struct(column.type):
        parts = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
        return [to_numpy(parts[axis]) for axis in AXES] if parts.keys() == set(AXES) else []
    points = to_numpy(column)
    return list(points.T) if points.shape[1:] == (3,) else []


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


def write(file: BinaryIO, source: Source, suffix: str) -> None:
    stored = {metadata.KEY: metadata.to_json(source.metadata)}

    def as_table(chunk: Columns) -> Any:
        return pa.table({name: from_numpy(values) for name, values in chunk.items()}, metadata=stored)

    # A column of objects has no type until a chunk holds a value in it.
    has_objects = any(values.dtype.hasobject for values in source.outline.values())
    schemas = [as_table(chunk).schema for chunk in (source if has_objects else [source.outline])]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    with _writer(file, schema, suffix) as writer:
        for chunk in source:
            writer.write_table(as_table(chunk).cast(schema))


def _writer(file: BinaryIO, schema: Any, suffix: str) -> Any:
    if suffix == ".feather":
        return pa.ipc.new_file(file, schema, options=pa.ipc.IpcWriteOptions(compression="lz4"))
    from pyarrow import parquet

    return parquet.ParquetWriter(file, schema, write_page_checksum=True)


def from_numpy(values: HostArray) -> Any:
    if values.ndim == 1:
        native = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        return pa.array(native, from_pandas=values.dtype.hasobject)  # among objects, NaN is a null
    items = values.reshape(math.prod(values.shape[:2]), *values.shape[2:])
    return pa.FixedSizeListArray.from_arrays(from_numpy(items), values.shape[1])
