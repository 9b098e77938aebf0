"""Prefix sums and a stable radix sort, neither of which waits for the device."""

import cupy
import numpy as np

from ..._types import Array
from ..launch import BLOCK, Source

SCAN_ITEMS = 4  # per thread and round
MAX_SCAN_TILES = 1024
DIGIT_BITS = 9  # two passes sort the voxels of a scan
SORT_ITEMS = 8
MAX_SORT_TILES = 256  # every block reads every tile's counts, so that work grows with their square
DIGITS = 1 << DIGIT_BITS

_source = Source("ragged/sorting.cu", SCAN_ITEMS=SCAN_ITEMS, DIGIT_BITS=DIGIT_BITS, SORT_ITEMS=SORT_ITEMS)
_sum_tiles = _source.kernel("sum_tiles")
_scan_tiles = _source.kernel("scan_tiles")
_count_digits = _source.kernel("count_digits", block=DIGITS)
_scatter_by_digit = _source.kernel("scatter_by_digit", block=DIGITS)
_find_group_starts = _source.kernel("find_group_starts")


def _cut(count: int, per_round: int, max_tiles: int) -> tuple[int, int]:
    """The number of tiles for ``count`` items, and their size, which is a whole number of rounds."""
    tile_size = max(-(-count // (per_round * max_tiles)), 1) * per_round
    return -(-count // tile_size), tile_size


def running_total(counts: Array) -> Array:
    """The int64 row splits of segments that have these int32 lengths."""
    count = len(counts)
    tiles, tile_size = _cut(count + 1, BLOCK * SCAN_ITEMS, MAX_SCAN_TILES)
    tile_totals, offsets = cupy.empty(tiles, np.uint32), cupy.empty(count + 1, np.int64)
    _sum_tiles((tiles - 1) * BLOCK, counts, count, tile_size, tile_totals)  # nothing follows the last tile
    _scan_tiles(tiles * BLOCK, counts, count, tile_size, tile_totals, offsets)
    return offsets


def sort_rows(keys: Array, limit: int) -> tuple[Array, Array]:
    """The int32 keys in stable order, and their rows. Those above ``limit``, or negative, count as it."""
    count, order = len(keys), None
    tiles, tile_size = _cut(count, DIGITS * SORT_ITEMS, MAX_SORT_TILES)
    tile_counts = cupy.empty(tiles * DIGITS, np.uint32)
    for shift in range(0, limit.bit_length() or 1, DIGIT_BITS):
        sorted_keys, sorted_order = cupy.empty(count, np.int32), cupy.empty(count, np.int32)
        digit = count, limit, shift, tile_size, tile_counts
        _count_digits(tiles * DIGITS, keys, *digit)
        _scatter_by_digit(tiles * DIGITS, keys, order, *digit, sorted_keys, sorted_order)
        keys, order = sorted_keys, sorted_order
    return keys, order


def group_rows(groups: Array, num_groups: int) -> tuple[Array, Array]:
    keys, order = sort_rows(groups, num_groups)
    row_splits = cupy.empty(num_groups + 1, np.int64)
    _find_group_starts(num_groups + 1, keys, len(keys), num_groups, row_splits)
    return order, row_splits


def order_by(keys: Array, lowest: int) -> Array:
    row_bits = (len(keys) - 1).bit_length()
    packed = (keys - lowest) << row_bits
    packed |= cupy.arange(len(keys), dtype=np.int64)
    packed.sort()
    order = packed.astype(np.int32)
    order &= (1 << row_bits) - 1
    return order
