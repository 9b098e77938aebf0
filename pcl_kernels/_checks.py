"""Every check of an argument: each returns it in the form that the primitives trust, or raises."""

import math
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from ._dispatch import Backend, backend_for, to_host
from ._types import MAX_NORM, MAX_ROWS, Array, HostArray

_PYTHON_NUMBERS = frozenset((int, float))
_ALWAYS_FITS = 2**26  # bytes of output that are not worth asking the system about


def integer(name: str, value: Any, *, minimum: int = 1, maximum: int = MAX_ROWS) -> int:
    """A whole number from ``minimum`` to ``maximum``."""
    if type(value) is not int:
        given = to_host(name, value)
        if given.dtype.kind not in "iu" or given.ndim:
            raise TypeError(f"{name} must be an integer, not {value!r}")
        value = given.item()
    if not minimum <= value <= maximum:
        raise ValueError(f"{name} must be from {minimum} to {maximum}, not {value}")
    return value


def cap(name: str, value: Any) -> int:
    """A positive limit, where None is no limit."""
    return MAX_ROWS if value is None else integer(name, value)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    """One of some strings."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def clamps(outside: Any) -> bool:
    """Whether the argument ``outside`` asks for points to be clamped."""
    return choice("outside", outside, ("drop", "clamp")) == "clamp"


def plain_numbers(name: str, value: Any) -> tuple[float, ...]:
    """A number, or a vector of them from any device, as a tuple of Python's."""
    items = value if type(value) in (tuple, list) else (value,)
    if not _PYTHON_NUMBERS.issuperset(map(type, items)):
        array = to_host(name, value)
        if array.dtype.kind not in "iuf" or array.ndim > 1:
            raise TypeError(f"{name} must be a number or a vector of numbers, not {value!r}")
        items = array.reshape(-1).tolist()
    return tuple(items)


def numbers(name: str, value: Any, lengths: Collection[int], expected: str) -> tuple[float, ...]:
    """A few finite numbers, where a lone number has length 1."""
    items = plain_numbers(name, value)
    if len(items) not in lengths or not all(abs(item) <= sys.float_info.max for item in items):
        raise ValueError(f"{name} must be {expected}, all finite, not {value!r}")
    return items


def distance(name: str, value: Any) -> float:
    """A number from 0 to infinity."""
    if type(value) is float and value >= 0:
        return value
    items = plain_numbers(name, value)
    if len(items) != 1 or not items[0] >= 0:
        raise ValueError(f"{name} must be one number, 0 or more, not {value!r}")
    return math.inf if items[0] > sys.float_info.max else float(items[0])


def norm(name: str, value: Any) -> int:
    """1, 2, or MAX_NORM for infinity."""
    if type(value) is int and value in (1, 2):
        return value
    items = () if isinstance(value, str) else plain_numbers(name, value)
    if items not in ((1,), (2,), (math.inf,)):
        raise ValueError(f"{name} must be 1, 2 or np.inf, not {value!r}")
    return MAX_NORM if items[0] == math.inf else int(items[0])


def per_axis(name: str, value: Any, dimensions: int, lowest: int, highest: int = MAX_ROWS) -> tuple[int, ...]:
    """An integer for each axis, from one for all or one for each."""
    if type(value) is int and lowest <= value <= highest:
        return (value,) * dimensions
    items = numbers(name, value, (1, dimensions), f"an integer or {dimensions} of them")
    if not all(type(item) is int and lowest <= item <= highest for item in items):
        raise ValueError(f"{name} must hold integers from {lowest} to {highest}, not {value!r}")
    return tuple(map(int, items * (dimensions // len(items))))


def per_cloud(name: str, value: Any, clouds: int) -> HostArray:
    """A count or a row number for each cloud, on the host, from one for all or one for each."""
    if type(value) is int or to_host(name, value).ndim == 0:
        return np.array([integer(name, value, minimum=0)], np.int64).repeat(clouds)
    array = integers(backend_for(), name, to_host(name, value))
    if array.shape != (clouds,):
        raise ValueError(
            f"{name} must be an integer or have shape ({clouds},), one per cloud, not {array.shape}"
        )
    in_range(backend_for(), name, array, 0, MAX_ROWS)
    return array.astype(np.int64)


def shape(name: str, value: Any, *lengths: int) -> tuple[int, ...]:
    """A grid's size along each axis, of which there may be any of ``lengths``."""
    sizes = numbers(name, value, lengths, f"{' or '.join(map(str, lengths))} positive integers")
    return tuple(integer(name, size) for size in sizes)


def rows(backend: Backend, name: str, value: Array, *, count: int | None = None, per: str = "") -> Array:
    """A contiguous array of real numbers or booleans, one row ``per`` item, and ``count`` rows if given."""
    array = backend.take(name, value)
    if array.dtype.kind == "O" and array.ndim == 0:
        raise TypeError(f"{name} must be an array, not {type(value).__name__}")
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise TypeError(f"{name} must hold booleans, integers or floats of up to 64 bits, not {array.dtype}")
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array with a row per item, not a single number")
    if len(array) > MAX_ROWS:
        raise ValueError(f"{name} has {len(array):,} rows; the limit is {MAX_ROWS:,}")
    if count is not None and len(array) != count:
        reason = f", one per {per}" if per else ""
        raise ValueError(f"{name} must have {count} rows{reason}, not {len(array)}")
    return backend.kernels.contiguous(array)


def points(backend: Backend, name: str, value: Array) -> Array:
    """Contiguous float32 or float64 rows that start with x, y and z."""
    array = rows(backend, name, value)
    if array.shape == (0,):
        array = array.reshape(0, 3)
    if array.ndim != 2 or array.shape[1] < 3:
        hint = "; for a batch, pass pack(clouds) as points and splits" if array.ndim == 3 else ""
        raise ValueError(f"{name} must have shape (N, 3 or more), not {array.shape}{hint}")
    return _as_floats(name, array)


def _as_floats(name: str, array: Array) -> Array:
    if array.dtype.kind == "f":
        return array if array.itemsize > 2 else array.astype(np.float32)
    if array.dtype.kind == "b":
        raise TypeError(f"{name} must hold floats or integers, not booleans")
    return array.astype(np.float64)


def coordinates(backend: Backend, name: str, value: Array, all_columns: bool, *, like: Array = None) -> Array:
    """Contiguous float32 or float64 rows whose every column is an axis: as many as ``like`` has, if given."""
    array = rows(backend, name, value)
    if array.shape == (0,):
        array = array.reshape(0, 3) if like is None else like[:0]
    if array.ndim != 2 or not array.shape[1]:
        hint = "; for a batch, pass pack(clouds) as points and splits" if array.ndim == 3 else ""
        raise ValueError(f"{name} must have shape (N, D), with a row per point, not {array.shape}{hint}")
    columns = array.shape[1]
    if like is not None and columns != like.shape[1]:
        hint = f": pass {name}[:, :{like.shape[1]}]" if columns > like.shape[1] else ""
        raise ValueError(f"{name} has {columns} columns, but the points have {like.shape[1]}{hint}")
    if columns > 3 and not all_columns:
        raise ValueError(
            f"{name} has {columns} columns, and each would count as a coordinate, even intensity: "
            f"pass {name}[:, :3], or all_columns=True to work in {columns} dimensions"
        )
    return _as_floats(name, array)


def floats(backend: Backend, name: str, value: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """A contiguous array of this shape, converted to a float ``dtype``, or for None as points are."""
    array = rows(backend, name, value)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    with np.errstate(over="ignore"):
        return _as_floats(name, array) if dtype is None else array.astype(dtype, copy=False)


def attributes(backend: Backend, name: str, value: Array, shape: tuple[int, ...]) -> Array:
    """A contiguous array of any plain dtype whose shape starts with ``shape``, with those axes made one."""
    array = backend.take(name, value)
    if array.dtype.hasobject or not array.itemsize:
        raise TypeError(f"{name} must be an array of fixed-size values, not of {array.dtype}")
    if array.shape[: len(shape)] != shape:
        raise ValueError(
            f"{name} must have a row per index, in a shape that starts {shape}, not {array.shape}"
        )
    return backend.kernels.contiguous(array).reshape(math.prod(shape), *array.shape[len(shape) :])


def _whole(name: str, array: Array) -> Array:
    """Integers as int32 or int64."""
    if array.dtype.kind not in "iu" and array.size:
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    if array.dtype == np.uint64:
        array = array.clip(0, 2**63 - 1)  # or the largest would wrap to -1, which is a valid index
    return array if array.dtype in (np.int32, np.int64) else array.astype(np.int64)


def integers(backend: Backend, name: str, value: Array) -> Array:
    """A contiguous int32 or int64 array."""
    return _whole(name, rows(backend, name, value))


def cells(backend: Backend, name: str, value: Array) -> Array:
    """Integer (x, y, z) rows."""
    array = integers(backend, name, value)
    if array.shape == (0,):
        array = array.reshape(0, 3)
    if array.ndim != 2 or array.shape[1] != 3:
        raise ValueError(f"{name} must have shape (V, 3), not {array.shape}")
    return array


def sites(backend: Backend, name: str, value: Array, dimensions: int | None = None) -> Array:
    """Int32 rows of coordinates along 1 to 4 axes, or along as many as given."""
    array = integers(backend, name, value)
    if array.shape == (0,):
        array = array.reshape(0, dimensions or 3)
    if array.ndim != 2 or array.shape[1] not in ((dimensions,) if dimensions else (1, 2, 3, 4)):
        expected = f"(N, {dimensions})" if dimensions else "(N, D), with D from 1 to 4 and no batch column"
        raise ValueError(f"{name} must have shape {expected}, not {array.shape}")
    if array.dtype != np.int32:
        in_range(backend, name, array, -MAX_ROWS - 1, MAX_ROWS)
    return array.astype(np.int32, copy=False)


def features(backend: Backend, name: str, value: Array, count: int | None = None) -> Array:
    """Contiguous float rows, ``count`` of them if given. Integers and booleans become float64."""
    array = rows(backend, name, value, count=count)
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def boxes(backend: Backend, name: str, value: Array) -> Array:
    """Contiguous float32 or float64 rows that start with a box's seven numbers."""
    array = rows(backend, name, value)
    if array.shape == (0,):
        array = array.reshape(0, 7)
    if array.ndim != 2 or array.shape[1] < 7:
        raise ValueError(
            f"{name} must have shape (M, 7 or more): x, y, z, dx, dy, dz, heading; not {array.shape}"
        )
    return _as_floats(name, array)


def in_range(backend: Backend, name: str, array: Array, lowest: int, highest: int) -> None:
    """Refuse int32 or int64 values outside ``lowest`` to ``highest``."""
    if array.size:
        found = backend.kernels.survey(array.reshape(-1))
        if found.lowest < lowest or found.highest > highest:
            culprit = found.lowest if found.lowest < lowest else found.highest
            raise ValueError(f"{name} must be from {lowest} to {highest}, but holds {culprit}")


def indices(backend: Backend, name: str, value: Array, count: int) -> Array:
    """Int32 indices into ``count`` rows, where -1 is a missing row."""
    array = integers(backend, name, value)
    in_range(backend, name, array, -1, count - 1)
    return array.astype(np.int32, copy=False)


def edge_count(indices: Array) -> None:
    """Refuse more edges than int32 can number."""
    if indices.size > MAX_ROWS:
        raise ValueError(f"indices has {indices.size:,} elements; the limit is {MAX_ROWS:,}")


def map_field(backend: Backend, name: str, value: Array) -> Array:
    """An index vector of a map that we made. It is not checked again: primitives skip any out of range."""
    return integers(backend, name, value).reshape(-1).astype(np.int32, copy=False)


def row_splits(backend: Backend, name: str, value: Array, count: int | None) -> tuple[Array, int]:
    """Int64 offsets from any device that rise from 0 to ``count``, if given, and the last of them."""
    if not backend.holds(name, value):
        array, last = row_splits(backend_for(), name, to_host(name, value), count)
        return backend.xp.asarray(array), last
    array = integers(backend, name, value).astype(np.int64, copy=False)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a vector of offsets that starts at 0, not of shape {array.shape}")
    first, last, ascending = backend.kernels.survey(array)
    if not ascending:
        raise ValueError(f"{name} must never go down: it holds offsets, such as [0, 3, 3, 7], not lengths")
    if first != 0 or (count is not None and last != count):
        end = "" if count is None else f" and end at {count}, the number of rows"
        raise ValueError(f"{name} must start at 0{end}, but runs from {first} to {last}")
    if last > MAX_ROWS:
        raise ValueError(f"{name} describes {last:,} rows; the limit is {MAX_ROWS:,}")
    return array, last


def splits(name: str, value: Array | None, count: int) -> HostArray:
    """Batch splits over ``count`` rows, on the host, where None is one cloud."""
    if value is None:
        return np.array((0, count), np.int64)
    return row_splits(backend_for(), name, value, count)[0]


def matching_splits(name: str, value: Array | None, count: int, other: HostArray) -> HostArray:
    """Batch splits that have as many clouds as some ``other`` splits."""
    array = splits(name, value, count)
    if len(array) != len(other):
        given = "none was given" if value is None else f"it has {len(array) - 1}"
        raise ValueError(f"{name} must have as many clouds as the batch, {len(other) - 1}, but {given}")
    return array


def lengths(name: str, value: Array, sizes: HostArray) -> HostArray:
    """How many rows to use of clouds that have these ``sizes``, on the host."""
    array = integers(backend_for(), name, to_host(name, value))
    if array.shape != sizes.shape:
        raise ValueError(f"{name} must have shape {sizes.shape}, one per cloud, not {array.shape}")
    if (is_wrong := (array < 0) | (array > sizes)).any():
        cloud = is_wrong.argmax()
        raise ValueError(f"{name} must be from 0 to {sizes[cloud]} for cloud {cloud}, not {array[cloud]}")
    return array


def fill(name: str, value: Any, values: Array, row_shape: tuple[int, ...]) -> HostArray:
    """The row that stands for a missing row of ``values``. None is 0 for floats, and refused otherwise."""
    dtype = values.dtype
    if value is None and dtype.kind != "f":
        example = False if dtype.kind == "b" else -1 if dtype.kind == "i" else np.iinfo(dtype).max
        raise ValueError(f"{name} must be given for {dtype} values, where 0 is valid: try {name}={example}")
    if value is None or (type(value) is int and value == 0):
        return np.zeros(row_shape, dtype)
    given = to_host(name, value)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be a number or a row of numbers, not {value!r}")
    with np.errstate(invalid="ignore", over="ignore"):
        cast = given.astype(dtype)
    if ((np.isfinite(cast) != np.isfinite(given)) if dtype.kind == "f" else (cast != given)).any():
        raise ValueError(f"{name} must be a value that {dtype} can hold, not {value!r}")
    row = np.empty(row_shape, dtype)
    try:
        row[...] = cast
    except ValueError:
        raise ValueError(
            f"{name} must be a number or have a row's shape, {row_shape}, not {given.shape}"
        ) from None
    return row


def output_fits(backend: Backend, size: int, remedy: str) -> None:
    """Refuse an output of ``size`` bytes that the device has no room for."""
    if size > _ALWAYS_FITS and size > (free := backend.free_memory()):
        raise ValueError(
            f"the result would take {size / 2**30:,.1f} GiB, but {free / 2**30:,.1f} GiB is free: {remedy}"
        )
