"""Neighbour tables: look up the site at each offset from each centre.

Most neighbours are absent, which a bit per hash shows with no branch. Only the rest go to the hash table.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._types import Array, HostArray
from ..runtime.compiler import helper
from ..runtime.lanes import count_bits, gather, low_bits, mask_bits, store_chosen
from ..runtime.parallel import kernel
from ..runtime.pointers import (
    fetch_max,
    fetch_or,
    part_of,
    pointer_into,
    prefetch,
    replace_if,
    row_of,
    unsigned,
    widened,
)
from ..runtime.vectors import convert, lane_numbers, load, store
from .site_table import (
    AXES,
    EMPTY,
    FILTER_SHIFT,
    as_sites,
    cloud_from,
    empty_table,
    first_slot,
    hash_of,
    probe,
    site_at,
)
from .tiles import list_pairs

BLOCK = 512  # rows whose hashes are kept while the offsets go by
LANES = 8
SLOTS_PER_SITE = 4
CACHED_COORDS = 2**17  # more are prefetched
FILTER_BITS_PER_SITE = 16  # at least


class Sites(NamedTuple):
    """A batch of sites, ready for look-ups."""

    coords: Array
    splits: HostArray
    slots: Array
    present: Array  # int32: a bit for each value of some of a hash's bits
    repeated: int  # a row that has the site of an earlier one, or -1


@helper
def _filter_bits(sites: Sites, codes: Any) -> Any:
    return codes >> FILTER_SHIFT & 32 * len(sites.present) - 1


@helper
def _insert_site(sites: Sites, row: int, code: int, cloud: int, repeated: Array) -> None:
    """Of two rows with one site, whichever is in first stays, and the later is ``repeated``."""
    slots, bounds, bit = sites.slots, pointer_into(sites.splits, cloud), _filter_bits(sites, code)
    fetch_or(pointer_into(sites.present, bit >> 5), 1 << (bit & 31))
    slot = first_slot(slots, code)
    while not replace_if(pointer_into(slots, slot), EMPTY, row):
        slot, other = probe(slots, slot, sites.coords, site_at(sites.coords, row), bounds[0], bounds[1])
        if other != EMPTY:
            fetch_max(pointer_into(repeated, 0), max(row, other))
            return


@kernel
def _insert(start: int, stop: int, sites: Sites, repeated: Array) -> None:
    codes, clouds, cloud = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.int64), 0
    for first in range(start, stop, BLOCK):
        for index in range(min(BLOCK, stop - first)):
            cloud = clouds[index] = cloud_from(sites.splits, cloud, first + index)
            code = codes[index] = hash_of(site_at(sites.coords, first + index), cloud)
            prefetch(sites.present, _filter_bits(sites, code) >> 5)
            prefetch(sites.slots, first_slot(sites.slots, code))
        for index in range(min(BLOCK, stop - first)):
            _insert_site(sites, first + index, codes[index], clouds[index], repeated)


def index_sites(coords: Array, splits: HostArray) -> Sites:
    bits = min(max((len(coords) * FILTER_BITS_PER_SITE).bit_length(), 5), 64 - FILTER_SHIFT)
    tables = empty_table(len(coords) * SLOTS_PER_SITE), np.zeros(1 << bits - 5, np.int32)
    sites, repeated = Sites(coords, splits, *tables, -1), np.array([-1])
    _insert(len(coords), sites, repeated, cost=20)
    return sites._replace(repeated=repeated.item())


class Request(NamedTuple):
    """The centres to look around."""

    coords: Array
    splits: HostArray
    footprint: HostArray  # as sites: the stride, and then the offsets


class Centres(NamedTuple):
    """Pointers to what is kept of a block of centres."""

    origins: Any  # sites: each centre times the stride
    clouds: Any
    codes: Any
    candidates: Any  # int32: those that may have a neighbour at the offset in hand
    slots: Any  # and where to look for each


@helper
def _find_candidates(sites: Sites, centres: Centres, count: int, step: int) -> int:
    found = 0
    for first in range(0, count, LANES):
        bits = convert(_filter_bits(sites, load(centres.codes, first, LANES) + step), np.int32)
        words, places = gather(sites.present, bits >> 5), bits & 31
        chosen = mask_bits((words >> places) & 1 != 0)
        chosen &= low_bits(min(count - first, LANES))
        store_chosen(centres.candidates, found, lane_numbers(LANES) + first, chosen)
        found += count_bits(chosen)
    return found


@helper
def _look_up_offset(sites: Sites, centres: Centres, count: int, offset: Any, rows: Any) -> None:
    step = hash_of(offset, 0)
    for index in range(count):
        rows[index] = EMPTY
    found = _find_candidates(sites, centres, count, step)
    for candidate in range(found):
        slot = centres.slots[candidate] = first_slot(
            sites.slots, centres.codes[centres.candidates[candidate]] + step
        )
        prefetch(sites.slots, slot)
    for candidate in range(found if sites.coords.size > CACHED_COORDS else 0):
        prefetch(sites.coords, sites.slots[unsigned(centres.slots[candidate])] * sites.coords.shape[1])
    for candidate in range(found):
        index = widened(centres.candidates[candidate])
        site = load(centres.origins, index * AXES, AXES) + offset
        bounds = pointer_into(sites.splits, centres.clouds[index])
        _, row = probe(sites.slots, centres.slots[candidate], sites.coords, site, bounds[0], bounds[1])
        rows[index] = row


@helper
def _look_up_block(
    sites: Sites, first: int, count: int, request: Request, wide: Array, narrow: Array, table: Array
) -> None:
    coords, splits, footprint, cloud = request.coords, request.splits, request.footprint, 0
    origins, clouds, codes = (
        part_of(wide, 3 * BLOCK, AXES * BLOCK),
        part_of(wide, 0, BLOCK),
        part_of(wide, BLOCK, BLOCK),
    )
    centres = Centres(origins, clouds, codes, pointer_into(narrow, 0), part_of(wide, 2 * BLOCK, BLOCK))
    for index in range(count):
        origin = site_at(coords, first + index) * load(footprint, 0, AXES)
        store(origins, index * AXES, origin)
        cloud = clouds[index] = cloud_from(splits, cloud, first + index)
        centres.codes[index] = hash_of(origin, cloud)
    for k in range(len(table)):
        rows = part_of(table, k * table.shape[1] + first, count)
        _look_up_offset(sites, centres, count, load(footprint, (k + 1) * AXES, AXES), rows)


@kernel
def _look_up(start: int, stop: int, sites: Sites, request: Request, table: Array) -> None:
    wide, narrow = np.zeros((3 + AXES) * BLOCK, np.int64), np.empty(BLOCK, np.int32)
    for first in range(start, stop, BLOCK):
        _look_up_block(sites, first, min(BLOCK, stop - first), request, wide, narrow, table)


def kernel_map_table(
    sites: Sites, centres: Array, splits: HostArray, stride: HostArray, offsets: HostArray
) -> Array:
    table, half = np.empty((len(offsets), len(centres)), np.int32), len(offsets) // 2
    # Among a cloud's own sites, opposite offsets have the same pairs the other way round.
    mirrored = (
        centres is sites.coords
        and splits is sites.splits
        and stride.max() == 1
        and not (offsets + offsets[::-1]).any()
    )
    looked_up = table[:half] if mirrored else table
    request = Request(centres, splits, as_sites(np.vstack([stride, offsets])))
    _look_up(len(centres), sites, request, looked_up, cost=5 + 2 * len(looked_up))
    if mirrored:
        table[half : len(table) - half] = np.arange(len(centres), dtype=np.int32)
        _invert_table(half, looked_up, table, len(table) - 1, -1, cost=len(centres))
    return table


@kernel
def _invert_table(start: int, stop: int, table: Array, inverse: Array, first_k: int, k_step: int) -> None:
    pairs: Array = np.empty((2, BLOCK), np.int32)
    for k in range(start, stop):
        own = row_of(inverse, first_k + k * k_step)
        for row in range(inverse.shape[1]):
            own[row] = EMPTY
        for first in range(0, table.shape[1], BLOCK):
            entries = pointer_into(table, k * table.shape[1] + first)
            count = min(BLOCK, table.shape[1] - first)
            for pair in range(list_pairs(entries, count, row_of(pairs, 0), row_of(pairs, 1))):
                own[pairs[0, pair]] = first + pairs[1, pair]


def invert_table(table: Array, count: int) -> Array:
    inverse = np.empty((len(table), count), np.int32)
    _invert_table(len(table), table, inverse, 0, 1, cost=(table.shape[1] + count) / 2)
    return inverse
