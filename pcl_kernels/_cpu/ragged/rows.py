"""Move whole rows about. Rows are copied as bytes, so one compiled kernel serves every dtype."""

import math
from typing import Any

import numpy as np

from ..._types import Array, HostArray
from ..runtime.parallel import kernel
from ..runtime.pointers import copy_bytes, is_index, move_bytes, part_of, prefetch, unsigned
from ..runtime.recycling import LARGEST

LOOK_AHEAD = 16  # rows between asking for a source row and copying it
RECYCLED_BYTES = range(2**20, LARGEST + 1)  # larger blocks come from the system, already cleared
PAGE_BYTES = 4096
VECTOR_BYTES, LONG_ROW = 32, 1024  # only a longer row repays a call to memcpy
_BYTE = np.dtype(np.uint8)


def as_bytes(array: Array) -> Array:
    """A contiguous array's memory, as a vector of bytes."""
    return np.frombuffer(array, _BYTE)


def copy_cost(size: float) -> float:
    """The rough nanoseconds that copying ``size`` bytes takes."""
    return 1 + size / 16


@kernel
def _clear(start: int, stop: int, memory: Array) -> None:
    for byte in range(unsigned(start), unsigned(stop)):
        memory[byte] = 0


def zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros for a kernel to write among. Each thread clears its own share, and so has it in its cache."""
    size = math.prod(shape) * dtype.itemsize
    if size not in RECYCLED_BYTES:
        return np.zeros(shape, dtype)
    out = np.empty(shape, dtype)
    _clear(size, as_bytes(out), cost=1 / 32)
    return out


@kernel
def _touch_pages(start: int, stop: int, memory: Array) -> None:
    for page in range(start, stop):
        memory[page * PAGE_BYTES] = 0


def empty_for_scatter(count: int, dtype: Any) -> Array:
    """A vector for threads to write all over. Fresh pages are mapped first, each by one thread."""
    out = np.empty(count, dtype)
    if out.nbytes >= RECYCLED_BYTES.stop:
        _touch_pages(out.nbytes // PAGE_BYTES, as_bytes(out), cost=PAGE_BYTES / 8)
    return out


@kernel
def _gather_rows(
    start: int, stop: int, values: Array, rows: int, indices: Array, fill: Array, out: Array
) -> None:
    size = len(fill)
    for row in range(start, stop):
        prefetch(values, indices[unsigned(min(row + LOOK_AHEAD, stop - 1))] * size)
        index = indices[unsigned(row)]
        source = part_of(values, index * size, size) if is_index(index, rows) else part_of(fill, 0, size)
        if VECTOR_BYTES < size <= LONG_ROW:
            for at in range(0, size, VECTOR_BYTES):
                place = min(at, size - VECTOR_BYTES)
                move_bytes(out, row * size + place, source, place, VECTOR_BYTES)
        else:
            copy_bytes(out, row * size, source, 0, size)


def gather_rows(values: Array, indices: Array, fill: HostArray) -> Array:
    out = np.empty(indices.shape + values.shape[1:], values.dtype)
    arguments = as_bytes(values), len(values), indices.reshape(-1), as_bytes(fill), as_bytes(out)
    _gather_rows(indices.size, *arguments, cost=copy_cost(fill.nbytes))
    return out


@kernel
def _pad_rows(
    start: int, stop: int, values: Array, row_splits: Array, width: int, fill: Array, out: Array
) -> None:
    size = len(fill)
    for segment in range(start, stop):
        length = min(row_splits[segment + 1] - row_splits[segment], width)
        move_bytes(out, segment * width * size, values, row_splits[segment] * size, length * size)
        for slot in range(segment * width + length, (segment + 1) * width):
            copy_bytes(out, slot * size, fill, 0, size)


def pad_rows(values: Array, row_splits: Array, width: int, fill: HostArray) -> Array:
    segments = len(row_splits) - 1
    out = np.empty((segments, width, *values.shape[1:]), values.dtype)
    arguments = as_bytes(values), row_splits, width, as_bytes(fill), as_bytes(out)
    _pad_rows(segments, *arguments, cost=copy_cost(width * fill.nbytes))
    return out


@kernel
def _take_segments(
    start: int, stop: int, values: Array, size: int, starts: Array, row_splits: Array, out: Array
) -> None:
    for segment in range(start, stop):
        length = row_splits[segment + 1] - row_splits[segment]
        move_bytes(out, row_splits[segment] * size, values, starts[segment] * size, length * size)


def take_segments(values: Array, starts: Array, row_splits: Array, total: int) -> Array:
    out = np.empty((total, *values.shape[1:]), values.dtype)
    if out.size:
        arguments = as_bytes(values), out.nbytes // total, starts, row_splits, as_bytes(out)
        _take_segments(len(starts), *arguments, cost=copy_cost(out.nbytes / len(starts)))
    return out


@kernel
def _segment_ids(start: int, stop: int, row_splits: Array, out: Array) -> None:
    for segment in range(start, stop):
        for row in range(row_splits[segment], row_splits[segment + 1]):
            out[unsigned(row)] = segment


def segment_ids(row_splits: Array, total: int) -> Array:
    out = np.empty(total, np.int32)
    segments = len(row_splits) - 1
    _segment_ids(segments, row_splits, out, cost=copy_cost(out.nbytes / max(segments, 1)))
    return out
