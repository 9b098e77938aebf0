"""Sparse convolution, and the gradients of its weights and bias."""

from typing import Any

import cupy
import numpy as np

from ..._types import Array
from ..launch import BLOCK, Source, struct
from ..ragged.arrays import contiguous
from ..ragged.sorting import DIGIT_BITS, running_total, sort_rows
from .tiles import KINDS, PIECE_BYTES, tiling_for

KEY_BITS = 3 * DIGIT_BITS  # one for each offset of the usual kernel
ROWS_PER_THREAD = 4
MIN_SHARE_ROWS, ENOUGH_BLOCKS = 128, 512  # how the weights' gradient is shared out
FOLDED_ROWS = 64  # that one thread adds up for the bias's

_source = Source("sparse/plans.cu", KEY_BITS=KEY_BITS, ROWS_PER_THREAD=ROWS_PER_THREAD)
_describe_rows = _source.kernel("describe_rows")
_list_pairs = _source.kernel("list_pairs")


def multiplied_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype


def multiplies(kind: str) -> bool:
    return int(cupy.cuda.Device().compute_capability) >= (KINDS[kind].oldest_gpu or 0)


def plan_sparse_conv(table: Array) -> Any:
    offsets, rows = table.shape
    masks, keys = cupy.empty(rows, np.uint64), cupy.empty(rows, np.int32)
    _describe_rows(rows, table, offsets, rows, masks, keys)
    return sort_rows(keys, 2 ** min(offsets, KEY_BITS) - 1)[1], masks


def plan_weight_grad(table: Array) -> Any:
    """The pairs, and where those of each run of each offset start. Room for all spares a wait."""
    offsets, rows = table.shape
    runs = -(-rows // (BLOCK * ROWS_PER_THREAD))
    counts, pairs = cupy.empty(offsets * runs, np.int32), cupy.empty((table.size, 2), np.int32)
    _list_pairs(len(counts) * BLOCK, table, rows, runs, counts, None, None)
    starts = running_total(counts)
    _list_pairs(len(counts) * BLOCK, table, rows, runs, None, starts, pairs)
    return pairs, starts, runs


def _in_whole_pieces(array: Array, axes: int = 1) -> Array:
    """Contiguous and aligned, with zeros that fill the last axes up to whole pieces."""
    piece, sizes = PIECE_BYTES // array.itemsize, array.shape[-axes:]
    if not (sizes[0] % piece or sizes[-1] % piece):
        return array.copy() if array.data.ptr % PIECE_BYTES else contiguous(array)
    padded = cupy.zeros((*array.shape[:-axes], *(size + -size % piece for size in sizes)), array.dtype)
    padded[(..., *map(slice, sizes))] = array
    return padded


def sparse_conv(
    features: Array, weights: Array, bias: Array | None, table: Array, plan: Any, kind: str
) -> Array:
    (offsets, rows), wanted = table.shape, weights.shape[2]
    features, weights = _in_whole_pieces(features), _in_whole_pieces(weights, 2)
    _, channels, width = weights.shape
    bias = bias if bias is None or width == wanted else _in_whole_pieces(bias)
    out, tiling = cupy.empty((rows, width), features.dtype), tiling_for(kind, width, False)
    blocks = -(-rows // tiling.shape.rows) * -(-width // tiling.shape.columns)
    layer = struct(features, weights, bias, table, *plan, out, offsets, rows, channels, width)
    tiling.multiply(blocks * tiling.threads, layer)
    return out if width == wanted else out[:, :wanted].copy()


def sparse_conv_weight_grad(features: Array, grad: Array, table: Array, plan: Any, kind: str) -> Array:
    (offsets, rows), (pairs, starts, runs), wanted = table.shape, plan, (features.shape[1], grad.shape[1])
    features, grad = _in_whole_pieces(features), _in_whole_pieces(grad)
    _, channels, width = shape = offsets, features.shape[1], grad.shape[1]
    tiling = tiling_for(kind, min(channels, width), True)
    tiles = -(-channels // tiling.shape.rows) * -(-width // tiling.shape.columns)
    shares = max(min(ENOUGH_BLOCKS // tiles, rows // MIN_SHARE_ROWS), 1)
    parts = struct(starts, runs, offsets, shares)
    sums, out = cupy.empty((shares + offsets, *shape[1:]), _sum_dtype(grad)), cupy.empty(shape, grad.dtype)
    tiling.multiply(len(sums) * tiles * tiling.threads, parts, pairs, features, channels, grad, width, sums)
    tiling.add_parts(out.size, parts, sums, channels * width, out)
    return out if shape[1:] == wanted else out[:, : wanted[0], : wanted[1]].copy()


def _sum_dtype(values: Array) -> type[np.floating]:
    return np.float64 if values.itemsize == 8 else np.float32


def sparse_conv_bias_grad(grad: Array, kind: str) -> Array:
    (rows, width), sums = grad.shape, None
    fold_rows, out = tiling_for(kind, width, True).fold_rows, cupy.empty(width, grad.dtype)
    while True:
        out_rows = -(-rows // FOLDED_ROWS)
        new_sums = cupy.empty((out_rows, width), _sum_dtype(grad)) if out_rows > 1 else None
        fold_rows(out_rows * width, grad, sums, rows, width, out_rows, new_sums, out)
        if out_rows == 1:
            return out
        rows, sums = out_rows, new_sums
