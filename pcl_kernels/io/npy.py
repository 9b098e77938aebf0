"""NumPy's `.npy` and `.npz` files. Nothing is unpickled."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._types import HostArray
from . import metadata, records
from .chunking import Chunking
from .cloud import Cloud
from .columns import (
    Columns,
    Table,
    as_cloud,
    from_columns,
    from_records,
    from_unnamed_rows,
    named_fields,
    starts_with_ids,
    to_records,
)
from .names import AXES, POINTS_KEYS, default_names
from .options import Options
from .source import Source

MAX_DEFLATE_RATIO = 1032
ARCHIVE_STEP = 1 << 18  # bytes; zipfile copies what it reads, so the copy should fit in the cache
MAX_PLAIN_COLUMNS = 16


def chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Table | Cloud]:
    if path.suffix.lower() == ".npz":
        yield _from_arrays(_load_archive(path), options)
        return
    with path.open("rb") as file:
        shape, order, dtype = _read_header(file, path.stat().st_size)
        _check_shape(shape, dtype, options)
        if order == "F" or not shape:
            yield _from_array(_read_values(file, shape, order, dtype), options)
            return
        for number, size in enumerate(chunking.sizes(shape[0])):
            yield _from_array(_read_values(file, (size, *shape[1:]), order, dtype), options, not number)


def load_array(path: Path) -> HostArray:
    with path.open("rb") as file:
        return _read_values(file, *_read_header(file, path.stat().st_size))


def _load_archive(path: Path) -> Columns:
    if not zipfile.is_zipfile(path):
        raise ValueError("the archive has no end. It is truncated, or this is no .npz file")
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                room = min(member.file_size, MAX_DEFLATE_RATIO * path.stat().st_size)
                arrays[member.filename.removesuffix(".npy")] = _read_values(
                    stream, *_read_header(stream, room)
                )
    return arrays


def _read_header(file: Any, size: int) -> tuple[tuple[int, ...], Any, np.dtype[Any]]:
    """The array's shape, order and dtype."""
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(file)
    if version == (3, 0):  # which differs only in that its names are UTF-8
        dtype = np.dtype([(name.encode("latin-1").decode(), *rest) for name, *rest in dtype.descr])
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code when read; save plain arrays")
    claimed = math.prod(shape) * dtype.itemsize
    records.require("bytes", claimed, size - file.tell())
    if size - file.tell() - claimed > len(np.lib.format.MAGIC_PREFIX):
        raise ValueError(
            f"the file is longer than its first array, of shape {shape}; save one array to a file"
        )
    return shape, "F" if fortran else "C", dtype


def _read_values(file: Any, shape: tuple[int, ...], order: Any, dtype: np.dtype[Any]) -> HostArray:
    array = np.empty(math.prod(shape), dtype)
    data = array.view(np.uint8)
    step = len(data) if isinstance(file, io.BufferedReader) else ARCHIVE_STEP
    found = sum(file.readinto(data[start : start + step]) for start in range(0, len(data), max(step, 1)))
    records.require("bytes", len(data), found)
    return array.reshape(shape, order=order)


def _check_shape(shape: tuple[int, ...], dtype: np.dtype[Any], options: Options) -> None:
    if dtype.names:
        return
    if len(shape) != 2 or shape[1] < 3:
        raise ValueError(f"the points must have shape (N, 3 or more), not {shape}")
    if options.columns is None and shape[0] >= 3 and shape[1] > max(shape[0], MAX_PLAIN_COLUMNS):
        raise ValueError(
            f"the shape {shape} looks like a column for each point. Save it transposed or, if it is "
            f"{shape[0]} points, set columns (--columns)"
        )


def _from_array(array: HostArray, options: Options, is_first: bool = True) -> Table | Cloud:
    if array.dtype.names:
        return from_records(array)
    are_guessed = is_first and not options.columns and array.dtype.kind == "f"
    return from_unnamed_rows(array, options.names_for(array.shape[1]), are_guessed)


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
        options = Options() if chosen[0] == "xyz" and array.shape[1:] == (3,) else options
        _check_shape(array.shape, array.dtype, options)
        points = _from_array(array, options)
    if not arrays and not stored:
        return points
    cloud = as_cloud(points)
    fields = {key: array for key, array in arrays.items() if array.shape[:1] == (len(cloud),)}
    stored |= {key: array for key, array in arrays.items() if key not in fields}
    return Cloud(
        cloud.xyz, named_fields([*cloud.fields, *fields], [*cloud.fields.values(), *fields.values()]), stored
    )


def write(file: BinaryIO, source: Source, suffix: str) -> None:
    """A `.npy` file is plain rows if they read back the same, and otherwise a structured array."""
    if suffix == ".npz":
        _write_archive(file, _whole(source), source.metadata)
    elif any(values.dtype.hasobject for values in source.outline.values()):  # text, whose width is not known
        np.save(file, to_records(_whole(source)), allow_pickle=False)
    else:
        first = next(iter(source))
        as_array = _as_rows if _reads_back_as_rows(first) else to_records
        with io.BytesIO() as header:
            np.save(header, as_array(source.outline))
            file.write(_with_rows(header.getvalue(), source.count))
        file.writelines(as_array(chunk).view(np.uint8).data for chunk in source)


def _with_rows(header: bytes, count: int) -> bytes:
    """The header of an empty array, given `count` rows. NumPy leaves spaces at its end for that."""
    start, shape, end = header.rpartition(b"'shape': (0")
    digits = b"%d" % count
    return start + shape[:-1] + digits + end[: -len(digits)] + b"\n"


def _as_rows(columns: Columns) -> HostArray:
    return np.ascontiguousarray(np.stack(list(columns.values()), axis=1))


def _reads_back_as_rows(columns: Columns) -> bool:
    alike = all(values.dtype == columns["x"].dtype and values.ndim == 1 for values in columns.values())
    implied = len(columns) <= MAX_PLAIN_COLUMNS and tuple(columns) == default_names(len(columns))
    return alike and implied and not (len(columns) > 3 and starts_with_ids(columns["x"], columns["y"]))


def _whole(source: Source) -> Columns:
    parts = list(source)
    return {name: _without_objects(name, np.concatenate([part[name] for part in parts])) for name in parts[0]}


def _write_archive(file: BinaryIO, arrays: Columns, stored: dict[str, Any]) -> None:
    if "xyz" not in arrays:
        arrays = {"xyz": _as_rows({axis: arrays.pop(axis) for axis in AXES})} | arrays
    if metadata.portable(stored):
        arrays[metadata.KEY] = np.array(metadata.to_json(stored))
    with zipfile.ZipFile(file, "w") as archive:  # np.savez would take a field named "file" for its own
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _without_objects(name: str, values: HostArray) -> HostArray:
    if not values.dtype.hasobject:
        return values
    if not all(isinstance(value, str) for value in values.flat):
        raise ValueError(
            f"the field {name!r} holds Python objects; leave it out (--fields), or write .parquet"
        )
    return values.astype(str)
