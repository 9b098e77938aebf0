"""Clouds as rows of bytes, for the scratch files of a run."""

from typing import Any, BinaryIO

import numpy as np

from .._types import HostArray
from ..io import Cloud

ROW = "tile_row"  # the field of each point's row in its input. It is -1 in a tile's buffer
POSITION = "x"  # the member that holds xyz, under a name that no field can have


def as_records(cloud: Cloud) -> HostArray:
    columns = {POSITION: cloud.xyz} | cloud.fields
    for name, values in columns.items():
        if values.dtype.hasobject:
            raise ValueError(f"the field {name!r} does not hold plain numbers, so LAZ has no place for it")
    records = np.empty(len(cloud), [(name, each.dtype, each.shape[1:]) for name, each in columns.items()])
    for name, values in columns.items():
        records[name] = values
    return records


def as_cloud(records: HostArray, order: HostArray | slice = slice(None)) -> Cloud:
    columns = {name: np.ascontiguousarray(records[name][order]) for name in records.dtype.names or ()}
    return Cloud(columns.pop(POSITION), columns)


def read_records(file: BinaryIO, dtype: np.dtype[Any], start: int, stop: int) -> HostArray:
    file.seek(int(start) * dtype.itemsize)
    records = np.fromfile(file, dtype, stop - start)
    if len(records) != stop - start:
        raise ValueError(f"the scratch file {file.name} is cut short; delete its folder")
    return records
