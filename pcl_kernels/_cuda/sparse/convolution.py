"""Sparse convolution and its weights' gradient."""

import itertools
from typing import Any

import cupy
import numpy as np

from ..._types import Array
from ..launch import REALS, Source, struct
from ..ragged.arrays import contiguous

THREADS = 128
BLOCK_ROWS = 64  # of float32 or float64; a block of float16 has a row for each thread
TILE_WIDTHS = (16, 32, 64)
HALVES_PER_LOAD = 8
MIN_PART_ROWS, ENOUGH_BLOCKS = 512, 2048  # how the weights' gradient is shared out

_source = Source("sparse/convolution.cu", "sparse/tiles.cuh", THREADS=THREADS, BLOCK_ROWS=BLOCK_ROWS)
_find_masks = _source.kernel("find_masks")
_convolve = _source.template("sparse_conv", itertools.product(REALS, TILE_WIDTHS), block=THREADS)
_convolve_halves = _source.template("convolve_halves", TILE_WIDTHS, block=THREADS)

_SQUARE_TILES = {
    (size, side): f"{kind}{side}, {side}>"
    for size, kind in ((2, "MmaTile<"), (4, "FmaTile<float, "), (8, "FmaTile<double, "))
    for side in TILE_WIDTHS[1:]
}
_correlate = Source("sparse/convolution_backward.cu", "sparse/tiles.cuh", THREADS=THREADS).template(
    "sparse_conv_weight_grad", _SQUARE_TILES.values(), block=THREADS
)


def plan_sparse_conv(table: Array) -> Any:
    masks = cupy.empty(table.shape[1], np.uint64)
    _find_masks(len(masks), table, *table.shape, masks)
    order = cupy.argsort(masks.astype(np.uint32) if len(table) <= 32 else masks).astype(np.int32)
    return contiguous(cupy.take(table, order, axis=1)), order


def _as_bits(array: Array | None) -> Array | None:
    """The kernels know float16 by its bits."""
    return array.view(np.uint16) if array is not None and array.itemsize == 2 else array


def _in_whole_loads(halves: Array) -> Array:
    """Contiguous and aligned, with zeros that fill the last axis up to whole loads."""
    *leading, channels = halves.shape
    if channels % HALVES_PER_LOAD == 0:
        return halves.copy() if halves.data.ptr % (2 * HALVES_PER_LOAD) else contiguous(halves)
    padded = cupy.zeros((*leading, channels + -channels % HALVES_PER_LOAD), halves.dtype)
    padded[..., :channels] = halves
    return padded


def _tile_width(size: int, widths: tuple[int, ...]) -> int:
    return next((width for width in widths if width >= size), widths[-1])


def sparse_conv(features: Array, weights: Array, bias: Array | None, table: Array, plan: Any) -> Array:
    (offsets, rows), width = table.shape, weights.shape[2]
    out, columns = cupy.empty((rows, width), features.dtype), _tile_width(width, TILE_WIDTHS)
    if features.itemsize == 2:
        kernel, block_rows = _convolve_halves[columns], THREADS
        features, weights = _in_whole_loads(features), _in_whole_loads(weights.swapaxes(1, 2))
    else:
        kernel, block_rows, weights = _convolve[features.dtype, columns], BLOCK_ROWS, contiguous(weights)
    blocks = -(-rows // block_rows) * -(-width // columns)
    layer = struct(offsets, rows, features.shape[1], width)
    kernel(blocks * THREADS, layer, features, weights, _as_bits(bias), *plan, _as_bits(out))
    return out


def sparse_conv_weight_grad(features: Array, grad: Array, table: Array) -> Array:
    (offsets, rows), channels, width = table.shape, features.shape[1], grad.shape[1]
    side = _tile_width(min(channels, width), TILE_WIDTHS[1:])
    tiles = offsets * -(-channels // side) * -(-width // side)
    part_rows = max(MIN_PART_ROWS, -(-rows // -(-ENOUGH_BLOCKS // tiles)))
    parts = cupy.empty((-(-rows // part_rows), offsets, channels, width), f"f{max(features.itemsize, 4)}")
    arguments = _as_bits(features), _as_bits(grad), table, offsets, rows, channels, width, part_rows, parts
    _correlate[_SQUARE_TILES[features.itemsize, side]](len(parts) * tiles * THREADS, *arguments)
    return parts.sum(axis=0).astype(features.dtype, copy=False)


def multiplied_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype
