"""Find each run's leader, and mark the leaders, whose order is that of the voxels.

One thread takes a small cloud's runs through a hash table. Those of a large cloud are first dealt into shares
by their hashes, which keeps them in order: a share's table then fits the cache, and needs no lock.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._types import Array, HostArray
from ..ragged.buckets import allot_places, cut_evenly
from ..runtime.compiler import helper, jit
from ..runtime.lanes import low_bits, mask_bits
from ..runtime.parallel import CHUNKS_PER_THREAD, kernel, threads_at_hand
from ..runtime.pointers import fetch_add, pointer_into, prefetch, row_of, unsigned
from ..runtime.vectors import convert, lane_numbers, load
from .keys import BLOCK_ROWS, KEYS, LOW_HALF, NON_FINITE, PADDING, STATES, Runs

FIBONACCI = 0x9E3779B97F4A7C15  # 2**64 / golden ratio: spreads lattice keys evenly
# A collision costs a mispredicted branch, so a table is kept nearly empty while that keeps it in the cache.
SLOTS_PER_RUN, CACHED_SLOTS = 6, 2**15
FREE = 2**32 - 1  # a slot that no run has held
CACHED_RUNS = 2**17  # beyond this many, dealing pays even on one thread
MIN_SHARED_RUNS = 2**15  # and beyond this many on several
SHARE_RUNS, MAX_SHARES = 2**12, 512
MARK_BITS = PADDING.bit_length() - 1  # a word of marks has a bit for each run of one vector
LOOK_AHEAD = 16
COUNT, DEAL, COLLECT = range(3)
_NO_MARKS = np.empty(0, np.int64)


class Table(NamedTuple):
    """An open-addressing hash table of each cell's leader. One from an earlier group marks a free slot."""

    slots: Array
    multiplier: Any
    shift: Any
    last_slot: Any


class Groups(NamedTuple):
    """Runs that share a table: each group is a range of stretches, and each of those a range of records."""

    firsts: Array
    ends: Array
    stretch_firsts: Array
    stretch_ends: Array


@helper
def _hash(key: int, multiplier: Any, shift: Any) -> Any:
    return unsigned(key - NON_FINITE) * multiplier >> shift


# Two loops, so that neither branches on whether a cell is new, or has a store that waits on a cache miss.
@helper
def _link(table: Table, keys: Any, base: int, first: int, end: int, links: Array) -> None:
    """Find where each run's leader is, in a group that starts at ``base``."""
    for run in range(first, end):
        key = keys[run]
        slot = _hash(key, table.multiplier, table.shift)
        while True:
            # A free slot's distance from the group's first run wraps around, and so loses to the run's own.
            link = unsigned(base) + min(np.uint32(table.slots[slot] - base), np.uint32(run - base))
            if keys[link] == key:
                break
            slot = (slot + unsigned(1)) & table.last_slot
        table.slots[slot] = links[unsigned(run - first)] = link


@helper
def _join(states: Any, first: int, end: int, links: Array) -> None:
    for run in range(first, end):
        length, link = states[run] & LOW_HALF, links[unsigned(run - first)]
        states[run] -= length  # so that a leader, which links to itself, finds none before it
        state = states[run] = states[link]
        states[link] = state + length


@helper
def _mark_leaders(records: Array, first: int, end: int, marks: Array) -> None:
    keys, states = row_of(records, KEYS), row_of(records, STATES)
    while first < end:
        word, place = first >> MARK_BITS, first & low_bits(MARK_BITS)
        leads = load(states, first, PADDING) >> 32 == convert(lane_numbers(PADDING), np.int64) + first
        count = min(PADDING - place, end - first)
        bits = mask_bits(leads & (load(keys, first, PADDING) >= 0)) & low_bits(count)
        fetch_add(pointer_into(marks, word), bits << place)  # blocks may share a word
        first += count


@helper
def _runs_in(firsts: Array, ends: Array, first: int, end: int) -> int:
    """The runs in a range of stretches, or of blocks."""
    count = 0
    for stretch in range(first, end):
        count += ends[stretch] - firsts[stretch]
    return count


@kernel
def _group(
    start: int, stop: int, groups: Groups, records: Array, key_bits: int, share_bits: int, marks: Array
) -> None:
    most, bits = 0, 2
    for group in range(start, stop):
        count = _runs_in(groups.stretch_firsts, groups.stretch_ends, groups.firsts[group], groups.ends[group])
        most = max(most, count)
    wanted = min(most * SLOTS_PER_RUN, max(2 * most, CACHED_SLOTS))
    while 1 << bits <= wanted and bits < min(key_bits + 1, 32):
        bits += 1
    multiplier, shift = unsigned(FIBONACCI) << unsigned(share_bits), unsigned(64 - bits)
    if key_bits <= bits:  # a slot for every cell, with no collisions
        bits, multiplier, shift = key_bits, unsigned(1), unsigned(0)
    table = Table(np.empty((1 << bits) - NON_FINITE, np.uint32), multiplier, shift, unsigned((1 << bits) - 1))
    for slot in range(len(table.slots)):
        table.slots[slot] = FREE
    links: Array = np.empty(BLOCK_ROWS, np.uint32)
    for group in range(start, stop):
        for stretch in range(groups.firsts[group], groups.ends[group]):
            base, last = groups.stretch_firsts[groups.firsts[group]], groups.stretch_ends[stretch]
            for first in range(groups.stretch_firsts[stretch], last, BLOCK_ROWS):
                end = min(first + BLOCK_ROWS, last)
                _link(table, row_of(records, KEYS), base, first, end, links)
                _join(row_of(records, STATES), first, end, links)
                _mark_leaders(records, first, end if len(marks) else first, marks)


@kernel
def _move(
    start: int,
    stop: int,
    step: int,
    cuts: HostArray,
    runs: Runs,
    share_bits: int,
    places: Array,
    dealt: Array,
    marks: Array,
) -> None:
    """Go through chunks of blocks, each with its next place in each share."""
    keys, states = row_of(runs.records, KEYS), row_of(runs.records, STATES)
    dealt_keys, dealt_states = row_of(dealt, KEYS), row_of(dealt, STATES)
    multiplier, shift = unsigned(FIBONACCI), unsigned(64 - share_bits)
    for chunk in range(start, stop):
        own = row_of(places, chunk)
        for block in range(cuts[chunk], cuts[chunk + 1]):
            first, end = runs.row_splits[block], runs.ends[block]
            for run in range(first, end):
                share = _hash(keys[run], multiplier, shift)
                place = own[share]
                own[share] = place + 1
                if step == DEAL:
                    prefetch(dealt_keys, place + LOOK_AHEAD)
                    prefetch(dealt_states, place + LOOK_AHEAD)
                    dealt_keys[place], dealt_states[place] = keys[run], states[run]
                elif step == COLLECT:
                    prefetch(dealt_states, place + LOOK_AHEAD)
                    states[run] = dealt_states[place]
            if step == COLLECT:
                _mark_leaders(runs.records, first, end, marks)


def _group_in_shares(runs: Runs, first: int, end: int, count: int, key_bits: int, marks: Array) -> None:
    """Group the ``count`` runs in a range of blocks, with all the threads."""
    chunks = min(max(threads_at_hand() * CHUNKS_PER_THREAD // 2, count >> 20), end - first) or 1
    shares = min(max(count // SHARE_RUNS, 2 * threads_at_hand()), MAX_SHARES)
    share_bits, cuts = (shares - 1).bit_length(), cut_evenly(first, end, chunks)
    shares, dealt = 1 << share_bits, np.empty((2, count), np.int64)
    places, bounds = np.zeros((chunks, shares + 16), np.int64), np.empty(shares + 1, np.int64)  # a line apart

    def move(step: int, places: Array) -> None:
        _move(chunks, step, cuts, runs, share_bits, places, dealt, marks, cost=(1 + step) * count / chunks)

    move(COUNT, places)
    allot_places(places, 0, bounds)
    move(DEAL, places.copy())
    numbers = np.arange(shares + 1)
    groups = Groups(numbers[:-1], numbers[1:], bounds[:-1], bounds[1:])
    _group(shares, groups, dealt, key_bits, share_bits, _NO_MARKS, cost=6 * count / shares)
    move(COLLECT, places)


@jit
def _list_clouds(runs: Runs, most: int, small: Array, large: Array) -> tuple[int, int, int]:
    """Sort the clouds' ranges of blocks by whether they have over ``most`` runs; a large one's third is that
    number. Returns how many are small and large, and the runs of the small."""
    smalls = larges = total = 0
    for cloud in range(len(runs.block_splits) - 1):
        first, end = runs.block_splits[cloud], runs.block_splits[cloud + 1]
        count = _runs_in(runs.row_splits, runs.ends, first, end)
        if count > most:
            large[larges, 0], large[larges, 1], large[larges, 2] = first, end, count
            larges += 1
        else:
            small[0, smalls], small[1, smalls] = first, end
            smalls, total = smalls + 1, total + count
    return smalls, larges, total


def group_runs(runs: Runs, key_bits: int) -> Array:
    """Returns the marks: a word for each 32 runs, with a bit for each that leads a cell."""
    rows, firsts, ends = len(runs.starts) - PADDING, runs.block_splits[:-1], runs.block_splits[1:]
    marks, most_runs = np.zeros((rows >> MARK_BITS) + 1, np.int64), rows
    if rows > MIN_SHARED_RUNS:
        threads = threads_at_hand()
        most = CACHED_RUNS if threads == 1 else max(MIN_SHARED_RUNS, rows // (4 * threads))
        most = min(most, CACHED_RUNS)
        small, large = np.empty((2, len(firsts)), np.int64), np.empty((rows // most, 3), np.int64)
        smalls, larges, most_runs = _list_clouds(runs, most, small, large)
        for first, end, count in large[:larges].tolist():
            _group_in_shares(runs, first, end, count, key_bits, marks)
        firsts, ends = small[:, :smalls]
    if len(firsts):
        groups = Groups(firsts, ends, runs.row_splits, runs.ends)
        _group(len(firsts), groups, runs.records, key_bits, 0, marks, cost=20 + 6 * most_runs / len(firsts))
    return marks
