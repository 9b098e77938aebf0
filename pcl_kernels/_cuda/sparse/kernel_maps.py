"""Integer sites: hash them, look up their neighbours, and number new ones by first appearance."""

from typing import NamedTuple

import cupy
import numpy as np

from ..._types import Array, HostArray, Spread
from ..launch import Source, struct, upload_splits
from ..ragged.arrays import all_ones
from ..ragged.sorting import running_total

SLOTS_PER_SITE = 4  # most look-ups are for absent sites, and end at the first empty slot

_source = Source("sparse/kernel_maps.cu")
_insert_sites = _source.kernel("insert_sites")
_kernel_map_table = _source.kernel("kernel_map_table")
_invert_table = _source.kernel("invert_table")
_insert_items = _source.kernel("insert_items")
_write_sites = _source.kernel("write_sites")


class Sites(NamedTuple):
    """A batch of sites, ready for look-ups."""

    coords: Array
    splits: Array | None
    slots: Array
    repeated: int


def index_sites(coords: Array, splits: HostArray) -> Sites:
    slots, device_splits = SLOTS_PER_SITE * len(coords) + 1, upload_splits(splits)
    table = all_ones(slots + 1, np.uint32)
    _insert_sites(len(coords), coords, *coords.shape, device_splits, len(splits) - 1, table, slots)
    return Sites(coords, device_splits, table[:-1], table[-1:].get().view(np.int32).item())


def kernel_map_table(
    sites: Sites, centres: Array, splits: HostArray, stride: HostArray, offsets: HostArray
) -> Array:
    table = cupy.empty((len(offsets), len(centres)), np.int32)
    footprint = cupy.asarray(np.vstack([stride, offsets]))
    indexed = sites.coords, len(stride), sites.splits, sites.slots, len(sites.slots)
    asked = centres, len(centres), upload_splits(splits), len(splits) - 1, footprint, len(offsets)
    _kernel_map_table(table.size, *indexed, *asked, table)
    return table


def create_sites(coords: Array, splits: HostArray, spread: Spread) -> tuple[Array, HostArray, Array]:
    (rows, dimensions), device_splits = coords.shape, upload_splits(splits)
    rule = cupy.asarray(np.concatenate([part.ravel() for part in spread[:5]]))
    sizes = len(splits) - 1, dimensions, len(spread.classes), spread.most_shifts
    items, packed = rows * spread.most_shifts, struct(coords, device_splits, rule, *sizes)
    slots, is_first = all_ones(2 * items, np.uint32), cupy.zeros(items, np.int32)
    _insert_items(items, packed, items, slots, len(slots), is_first)
    sites_before = running_total(is_first)
    new_splits = sites_before[cupy.asarray(splits * spread.most_shifts)].get()
    sites = cupy.empty((int(new_splits[-1]), dimensions), np.int32)
    table = all_ones((len(spread.shifts), rows), np.int32)
    _write_sites(items, packed, rows, slots, len(slots), sites_before, sites, table)
    return sites, new_splits, table


def invert_table(table: Array, count: int) -> Array:
    inverse = all_ones((len(table), count), np.int32)
    _invert_table(table.size, table, *table.shape, count, inverse)
    return inverse
