"""Move whole rows about."""

import math
from typing import Any

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import Kernel, Source

_WORDS = {1: "unsigned char", 2: "unsigned short", 4: "u32", 8: "u64", 16: "uint4"}

_source = Source("ragged/rows.cu")
_gather_rows = _source.template("gather_rows", _WORDS.values())
_pad_rows = _source.template("pad_rows", _WORDS.values())
_take_segments = _source.template("take_segments", _WORDS.values())
_segment_ids = _source.kernel("segment_ids")


def _copy_rows(kernels: dict[Any, Kernel], shape: tuple[int, ...], values: Array, *arguments: Any) -> Array:
    """Make ``shape`` rows from those of ``values``, with the kernel for the widest word that they allow."""
    out = cupy.empty(shape + values.shape[1:], values.dtype)
    if out.size:
        row_size = out.nbytes // math.prod(shape)
        word = math.gcd(max(_WORDS), row_size, values.data.ptr)
        kernels[_WORDS[word]](
            out.nbytes // word, values, *arguments, row_size // word, out.nbytes // word, out
        )
    return out


def _upload(fill: HostArray) -> Array | None:
    """Never as a single number, which CuPy would store by a memset if it is -0.0."""
    return cupy.asarray(fill.reshape(-1)) if any(fill.tobytes()) else None


def gather_rows(values: Array, indices: Array, fill: HostArray) -> Array:
    return _copy_rows(_gather_rows, indices.shape, values, len(values), indices, _upload(fill))


def pad_rows(values: Array, row_splits: Array, width: int, fill: HostArray) -> Array:
    return _copy_rows(_pad_rows, (len(row_splits) - 1, width), values, row_splits, width, _upload(fill))


def take_segments(values: Array, starts: Array, row_splits: Array, total: int) -> Array:
    return _copy_rows(_take_segments, (total,), values, starts, row_splits, len(starts))


def segment_ids(row_splits: Array, total: int) -> Array:
    out = cupy.empty(total, np.int32)
    _segment_ids(total, row_splits, len(row_splits) - 1, total, out)
    return out
