"""Sparse convolution and its weights' gradient, multiplied straight from the rows into register tiles.

Each sum takes its terms in an order that the table alone fixes, so threads change no bit.
"""

import functools
from typing import Any

import numpy as np

from ..._types import SUM, Array
from ..ragged.reduce import segment_reduce
from ..runtime.compiler import Compiled, helper
from ..runtime.parallel import SLICE_WORK, kernel, thread_count
from ..runtime.pointers import move_bytes, pointer_into, prefetch, row_of
from ..runtime.vectors import load, load_some, splat, store
from .tiles import LANES, PANEL_BYTES, TILE_ROWS, Operand, add_products, list_pairs, six

BLOCK_BYTES = 2**18  # a block of output rows stays in the second-level cache while the offsets go by
MIN_BLOCK, MAX_BLOCK = 96, 1024  # rows
CHUNK = 64  # pairs that the weights' gradient packs at a time
PART_ROWS, MAX_PARTS, MAX_PARTS_BYTES = 8192, 16, 2**25  # how that gradient's sum is shared out
BIAS_ROWS = 4096  # the bias's gradient is summed in parts of this many rows, which threads can share
_FLOPS_PER_NANOSECOND = 60


def plan_sparse_conv(table: Array) -> Any:
    return None


plan_weight_grad = plan_sparse_conv


@helper
def _add_offset(
    features: Array, panels: Array, k: int, pairs: Array, count: int, sums: Array, like: Any
) -> None:
    """Add the products of one offset's ``count`` pairs to a block's ``sums``, whose last row is spare."""
    _, panel_count, channels, lanes = panels.shape
    inputs = row_of(pairs, 0)
    outputs = row_of(pairs, 1)
    rows = Operand(pointer_into(features, 0), 1)
    store(inputs, count, splat(inputs[0], LANES))
    store(outputs, count, splat(np.int32(len(sums) - 1), LANES))
    for panel in range(panel_count):
        weights = Operand(pointer_into(panels, (k * panel_count + panel) * channels * lanes), lanes)
        columns = pointer_into(sums, panel * lanes)
        for first in range(0, count, TILE_ROWS):
            if panel == 0:
                for at in range(0, channels, 16):
                    for ahead in six(inputs, first + TILE_ROWS, channels):
                        prefetch(features, ahead + at)
            add_products(
                rows,
                six(inputs, first, channels),
                weights,
                channels,
                columns,
                six(outputs, first, sums.shape[1]),
                like,
            )


@functools.cache
def _convolver(lanes: int) -> Compiled:
    def convolve_rows(
        start: int,
        stop: int,
        block: int,
        features: Array,
        panels: Array,
        bias: Array,
        table: Array,
        out: Array,
    ) -> None:
        like, size = splat(bias[0], lanes), out.strides[0]
        sums, pairs = np.empty((block + 1, len(bias)), bias.dtype), np.empty((2, block + 3 * LANES), np.int32)
        for first in range(start * block, min(stop * block, len(out)), block):
            rows = min(block, len(out) - first)
            for row in range(block + 1):
                for column in range(0, len(bias), lanes):
                    store(sums, row * len(bias) + column, load(bias, column, lanes))
            for k in range(len(table)):
                entries = pointer_into(table, k * table.shape[1] + first)
                count = list_pairs(entries, rows, row_of(pairs, 0), row_of(pairs, 1))
                _add_offset(features, panels, k, pairs, count, sums, like)
            whole = len(bias) == out.shape[1]
            for row in range(1 if whole else rows):
                move_bytes(
                    out, (first + row) * out.shape[1], sums, row * len(bias), size * rows if whole else size
                )

    return kernel(convolve_rows)


def sparse_conv(
    features: Array, weights: Array, bias: Array | None, table: Array, plan: Any, kind: str
) -> Array:
    (offsets, channels, width), count = weights.shape, table.shape[1]
    lanes = PANEL_BYTES // features.itemsize
    padded = np.zeros((offsets, channels, -(-width // lanes) * lanes), features.dtype)
    start, out = np.zeros(padded.shape[2], features.dtype), np.empty((count, width), features.dtype)
    padded[..., :width], start[:width] = weights, 0 if bias is None else bias
    panels = np.ascontiguousarray(padded.reshape(offsets, channels, -1, lanes).swapaxes(1, 2))

    block = max(min(BLOCK_BYTES // start.nbytes, MAX_BLOCK, count // (4 * thread_count())), MIN_BLOCK)
    cost = block * (offsets / 4 + 2 * padded[0].size * (1 + offsets / 4) / _FLOPS_PER_NANOSECOND)
    _convolver(lanes)(-(-count // block), block, features, panels, start, table, out, cost=cost)
    return out


@helper
def _pack_rows(values: Array, rows: Any, base: int, count: int, packed: Array, like: Any, lanes: int) -> None:
    channels = values.shape[1]
    for index in range(count):
        first, ahead = (base + rows[index]) * channels, (base + rows[index + LANES]) * channels
        for column in range(0, channels, lanes):
            prefetch(values, ahead + column)
            store(
                packed,
                index * packed.shape[1] + column,
                load_some(values, first + column, channels - column, like),
            )


@helper
def _add_outer_products(
    left: Array, right: Array, count: int, sums: Any, shape: Any, like: Any, lanes: int
) -> None:
    height, width = shape
    for column in range(0, width, lanes):
        vectors = Operand(pointer_into(right, column), right.shape[1])
        for row in range(0, height, TILE_ROWS):
            scalars = Operand(pointer_into(left, row), left.shape[1])
            places = 0, width, 2 * width, 3 * width, 4 * width, 5 * width
            add_products(
                scalars,
                (0, 1, 2, 3, 4, 5),
                vectors,
                count,
                pointer_into(sums, row * width + column),
                places,
                like,
            )


@functools.cache
def _correlator(lanes: int) -> Compiled:
    def correlate_parts(
        start: int,
        stop: int,
        features: Array,
        grad: Array,
        table: Array,
        begin: int,
        finish: int,
        parts: Array,
    ) -> None:
        """Add each part's rows from ``begin`` to ``finish``, counted within the part."""
        part_count, offsets, height, width = parts.shape
        like, pairs = splat(parts.dtype.type(0), lanes), np.empty((2, MAX_BLOCK + 2 * LANES), np.int32)
        # An odd number of cache lines to a row keeps a column from landing in a few of the cache's sets.
        left = np.zeros((CHUNK, (height // lanes + 1 | 1) * lanes), parts.dtype)
        right = np.zeros((CHUNK, (width // lanes | 1) * lanes), parts.dtype)
        for item in range(start, stop):
            part, k, sums = item // offsets, item % offsets, pointer_into(parts, item * height * width)
            origin = len(grad) * part // part_count
            end = min(origin + finish, len(grad) * (part + 1) // part_count)
            for first in range(origin + begin, end, MAX_BLOCK):
                entries = pointer_into(table, k * len(grad) + first)
                count = list_pairs(
                    entries,
                    min(MAX_BLOCK, end - first),
                    row_of(pairs, 0),
                    row_of(pairs, 1),
                )
                for pair in range(0, count, CHUNK):
                    size = min(CHUNK, count - pair)
                    _pack_rows(features, pointer_into(row_of(pairs, 0), pair), 0, size, left, like, lanes)
                    _pack_rows(grad, pointer_into(row_of(pairs, 1), pair), first, size, right, like, lanes)
                    _add_outer_products(left, right, size, sums, (height, width), like, lanes)

    return kernel(correlate_parts)


def sparse_conv_weight_grad(features: Array, grad: Array, table: Array, plan: Any, kind: str) -> Array:
    channels, width = features.shape[1], grad.shape[1]
    lanes = PANEL_BYTES // features.itemsize
    shape = len(table), -(-channels // TILE_ROWS) * TILE_ROWS, -(-width // lanes) * lanes
    size = shape[0] * shape[1] * shape[2]
    part_count = max(min(len(grad) // PART_ROWS, MAX_PARTS, MAX_PARTS_BYTES // (size * features.itemsize)), 1)
    parts = np.zeros((part_count, *shape), features.dtype)
    part_rows = -(-len(grad) // part_count)
    row_cost = 1 + 2 * size / len(table) / _FLOPS_PER_NANOSECOND
    step = min(int(SLICE_WORK / row_cost) + 1, part_rows)  # so that Ctrl-C lands within a long part
    for first in range(0, part_rows, step):
        _correlator(lanes)(
            part_count * len(table),
            features,
            grad,
            table,
            first,
            first + step,
            parts,
            cost=step * row_cost / 4,
        )
    with np.errstate(all="ignore"):
        return parts[:, :, :channels, :width].sum(axis=0)


def sparse_conv_bias_grad(grad: Array, kind: str) -> Array:
    parts = np.append(np.arange(0, len(grad), BIAS_ROWS), len(grad))
    with np.errstate(all="ignore"):
        return segment_reduce(grad, None, parts, SUM).sum(axis=0)


def multiplies(kind: str) -> bool:
    return False


def multiplied_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(dtype, np.float32)
