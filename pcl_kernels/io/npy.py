"""NumPy's `.npy` and `.npz` files. Nothing is unpickled."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._types import HostArray
from . import metadata, records
from .cloud import Cloud
from .columns import (
    Columns,
    Table,
    as_cloud,
    from_columns,
    from_records,
    from_rows,
    named_fields,
    to_columns,
    to_records,
)
from .names import AXES, default_names
from .options import Options

# The first of these that an archive has holds its points.
POINTS_KEYS = ("xyz", "points", "coord", "coords", "pos", "positions", "pc", "vertices")
MAX_DEFLATE_RATIO = 1032
ARCHIVE_STEP = 1 << 18  # bytes; zipfile copies what it reads, so the copy should fit in the cache


def read(path: Path, options: Options) -> Table | Cloud:
    size = path.stat().st_size
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            return _from_array(_load(file, size), options)
    if not zipfile.is_zipfile(path):
        raise ValueError("the archive has no end. It is truncated, or this is no .npz file")
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                room = min(member.file_size, MAX_DEFLATE_RATIO * size)
                arrays[member.filename.removesuffix(".npy")] = _load(stream, room)
    return _from_arrays(arrays, options)


def _load(file: Any, size: int) -> HostArray:
    first = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code when read; save plain arrays")
    records.require("bytes", math.prod(shape) * dtype.itemsize, size - file.tell())
    array = np.empty(math.prod(shape), dtype)
    data = array.view(np.uint8)
    step = len(data) if isinstance(file, io.BufferedReader) else ARCHIVE_STEP
    found = sum(file.readinto(data[start : start + step]) for start in range(0, len(data), max(step, 1)))
    records.require("bytes", len(data), found)
    return array.reshape(shape, order="F" if fortran else "C")


def _from_array(array: HostArray, options: Options) -> Table | Cloud:
    if array.dtype.names:
        return from_records(array)
    if array.ndim != 2 or array.shape[1] < 3:
        raise ValueError(f"the points must have shape (N, 3 or more), not {array.shape}")
    rows, width = array.shape
    if options.columns is None and rows >= 3 and width > max(rows, 16):
        raise ValueError(
            f"the shape {array.shape} looks like a column for each point. Save it transposed or, if it is "
            f"{rows} points, set columns (--columns)"
        )
    return from_rows(array, options.names_for(width))


def _from_arrays(arrays: Columns, options: Options) -> Table | Cloud:
    """Arrays with a row for each point are fields, and the others are metadata."""
    stored = json.loads(arrays.pop(metadata.KEY).item()) if metadata.KEY in arrays else {}
    keys = {key.lower(): key for key in arrays}
    if keys.keys() >= set(AXES) and all(arrays[keys[axis]].ndim == 1 for axis in AXES):
        points: Table | Cloud = from_columns(AXES, [arrays.pop(keys[axis]) for axis in AXES])
    else:
        tables = [key for key, array in arrays.items() if array.dtype.names or array.ndim == 2]
        chosen = [keys[key] for key in POINTS_KEYS if key in keys][:1] or tables
        if len(chosen) != 1:
            raise ValueError(f"cannot tell which of {list(arrays)} holds the points; name that one xyz")
        array = arrays.pop(chosen[0])
        points = _from_array(array, Options() if chosen[0] == "xyz" and array.shape[1:] == (3,) else options)
    if not arrays and not stored:
        return points
    cloud = as_cloud(points)
    fields = {key: array for key, array in arrays.items() if array.shape[:1] == (len(cloud),)}
    stored |= {key: array for key, array in arrays.items() if key not in fields}
    return Cloud(
        cloud.xyz, named_fields([*cloud.fields, *fields], [*cloud.fields.values(), *fields.values()]), stored
    )


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    """A `.npy` file is plain rows if they read back the same, and otherwise a structured array."""
    columns = {name: _without_objects(name, values) for name, values in to_columns(cloud).items()}
    if suffix == ".npz":
        arrays = {"xyz": cloud.xyz} | {name: columns[name] for name in cloud.fields}
        if "xyz" in cloud.fields:
            arrays = columns
        if metadata.portable(cloud.metadata):
            arrays[metadata.KEY] = np.array(metadata.to_json(cloud.metadata))
        with zipfile.ZipFile(file, "w") as archive:  # np.savez would take a field named "file" for its own
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        return
    alike = all(values.dtype == cloud.xyz.dtype and values.ndim == 1 for values in columns.values())
    plain = alike and tuple(columns) == default_names(len(columns)) and len(columns) <= 16
    np.save(file, cloud.array(*cloud.fields) if plain else to_records(columns), allow_pickle=False)


def _without_objects(name: str, values: HostArray) -> HostArray:
    if not values.dtype.hasobject:
        return values
    if not all(isinstance(value, str) for value in values.flat):
        raise ValueError(
            f"the field {name!r} holds Python objects; leave it out (--fields), or write .parquet"
        )
    return values.astype(str)
