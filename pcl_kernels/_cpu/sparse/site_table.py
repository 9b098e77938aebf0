"""A hash table of integer sites.

A site's hash is linear in its coordinates, so a neighbour's is one addition away. The table holds rows, and
their coordinates decide a match: no spread of coordinates can give a false one.
"""

from typing import Any

import numpy as np

from ..._types import Array, HostArray
from ..runtime.compiler import helper
from ..runtime.lanes import integer_sum, mask_bits
from ..runtime.pointers import is_index, pointer_into, unsigned, widened
from ..runtime.vectors import convert, load, load_some

AXES = 4  # a site is a vector of int64, with zeros for the axes that it lacks
EMPTY = -1
# 2**64 times the powers of 1 / x, where x**6 = x + 1, which together spread a lattice evenly.
MULTIPLIERS = np.array([int(2**64 / 1.1347241384015194**power) | 1 for power in range(1, 6)], np.uint64).view(
    np.int64
)
# A step along the first axis adds 1 to a hash's upper bits, so that a filter has neighbours side by side.
FILTER_SHIFT = 33
MIXER, MULTIPLIERS[0] = MULTIPLIERS.item(0), (1 << FILTER_SHIFT) + 1


def empty_table(count: float) -> Array:
    """A table of about so many slots."""
    return np.full(min(int(count) + 1, 2**32 - 1), EMPTY, np.int32)


def as_sites(rows: HostArray) -> HostArray:
    """Rows of up to four integers, as the int64 rows of four that kernels load whole."""
    sites = np.zeros((len(rows), AXES), np.int64)
    sites[:, : rows.shape[1]] = rows
    return sites


@helper
def site_at(coords: Array, row: int) -> Any:
    return convert(load_some(coords, row * coords.shape[1], coords.shape[1], AXES), np.int64)


@helper
def hash_of(site: Any, cloud: int) -> int:
    return integer_sum(site * load(MULTIPLIERS, 0, AXES)) + cloud * MULTIPLIERS[AXES]


@helper
def first_slot(slots: Array, code: int) -> int:
    mixed = unsigned((code ^ code >> 31) * MIXER) >> unsigned(32)
    return widened(mixed * unsigned(len(slots)) >> unsigned(32))


@helper
def probe(slots: Array, slot: int, coords: Array, site: Any, first: int, end: int) -> tuple[int, int]:
    """From ``slot`` on, the slot and row of a site among the rows ``first`` to ``end``; or an empty slot."""
    rows = pointer_into(slots, 0)
    while True:
        row = widened(rows[slot])  # read once, since another thread may be filling it
        if row == EMPTY or is_index(row - first, end - first) & (
            mask_bits(site_at(coords, row) != site) == 0
        ):
            return slot, row
        slot = slot + 1 if slot + 1 < len(slots) else 0


@helper
def cloud_from(splits: HostArray, cloud: int, row: int) -> int:
    """The cloud of a row, which is no earlier than ``cloud``."""
    bounds, end = pointer_into(splits, 0), len(splits) - 1
    while bounds[cloud + 1] <= row:
        middle = (cloud + 1 + end) // 2
        cloud, end = (middle, end) if bounds[middle] <= row else (cloud, middle)
    return cloud
