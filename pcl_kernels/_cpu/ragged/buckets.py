"""Share out a sort: deal keys into buckets that follow one another, which threads then sort apart."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..._types import Array, HostArray
from ..runtime.compiler import helper, jit
from ..runtime.lanes import low_bits, mask_bits
from ..runtime.native import call_c
from ..runtime.parallel import CHUNKS_PER_THREAD, kernel, threads_at_hand
from ..runtime.pointers import address_for_c, pointer_into, row_of, unsigned, widened
from ..runtime.vectors import load, store

LANES = 8
MIN_SHARED_SORT = 2**15  # keys
SMALL_BUCKET, CACHED_BUCKET = 2**11, 2**15  # keys that are worth a bucket, and that should not be many more
MAX_BUCKETS = 1024
SAMPLES_PER_BUCKET = 16
SORT_COST = 10  # of a key
# Where to sample, from 0 to 1: multiples of the golden ratio, which keep in step with no scanner's pattern.
_PICKS = np.modf(np.arange(MAX_BUCKETS * SAMPLES_PER_BUCKET + 1) * (1 + 5**0.5) / 2)[0]


def most_for_one_thread(total: int) -> int:
    """The longest of some sorts, of so many keys in all, that is not worth sharing out."""
    if total <= MIN_SHARED_SORT:
        return total
    return max(MIN_SHARED_SORT, min(total // (2 * threads_at_hand() - 1), 8 * CACHED_BUCKET))


def cut_evenly(first: int, end: int, count: int) -> HostArray:
    """The bounds of so many parts of a range."""
    return np.arange(count + 1) * (end - first) // count + first


def chunk_bounds(first: int, end: int) -> HostArray:
    """Bounds that cut a range into enough chunks for the threads, and into more for Ctrl-C's sake."""
    size = end - first
    count = max(min(threads_at_hand() * CHUNKS_PER_THREAD, size // SMALL_BUCKET), size >> 20, 1)
    return cut_evenly(first, end, count)


@helper
def sort_range(sorter: int, keys: Array, first: int, end: int) -> None:
    """``sorter`` is SORT_INT64, which cached code cannot hold as a constant."""
    call_c(sorter, (address_for_c(keys, first, end - first), end - first, 0))


@helper
def _bucket_of(floors: Any, depth: int, key: int) -> int:
    bucket = 0
    while depth:  # by the sign bit, since LLVM would make a branch of a comparison
        depth -= 1
        bucket += widened(unsigned(floors[bucket + (1 << depth)] - 1 - key) >> unsigned(63)) << depth
    return bucket


@kernel
def _deal(
    start: int, stop: int, cuts: HostArray, keys: Array, floors: Array, places: Array, out: Array
) -> None:
    """Move each chunk's keys to their buckets' next places. With no ``out``, that only counts them."""
    source, target, floor = pointer_into(keys, 0), pointer_into(out, 0), pointer_into(floors, 0)
    depth = trailing_zeros(len(floors) - 1)
    for chunk in range(start, stop):
        own, bucket, end = row_of(places, chunk), 0, cuts[chunk + 1]
        for first in range(cuts[chunk], end, LANES):
            if first + LANES <= end:  # a scan's next few keys are mostly in the same bucket
                group = load(source, first, LANES)
                if mask_bits((group >= floor[bucket]) & (group < floor[bucket + 1])) == low_bits(LANES):
                    if len(out):
                        store(target, own[bucket], group)
                    own[bucket] += LANES
                    continue
            for index in range(first, min(first + LANES, end)):
                bucket = _bucket_of(floor, depth, source[index])
                if len(out):
                    target[own[bucket]] = source[index]
                own[bucket] += 1


@jit
def allot_places(counts: Array, first: int, bounds: HostArray) -> None:
    """Turn each chunk's count for each bucket into the place of its first item, and bound the buckets."""
    bounds[0] = first
    for bucket in range(len(bounds) - 1):
        for chunk in range(len(counts)):
            counts[chunk, bucket], first = first, first + counts[chunk, bucket]
        bounds[bucket + 1] = first


def deal_keys(keys: Array, first: int, end: int, kept_bits: int, out: Array) -> HostArray:
    """Put a range of non-negative keys in the same range of ``out``, and return the bounds of the buckets.

    Keys that differ only in their lowest ``kept_bits`` stay together.
    """
    size = end - first
    wanted = max(min(threads_at_hand() * CHUNKS_PER_THREAD, size // SMALL_BUCKET), size // CACHED_BUCKET, 2)
    buckets = min(1 << (wanted - 1).bit_length(), MAX_BUCKETS)
    sample = keys[first:end].take((_PICKS[: buckets * SAMPLES_PER_BUCKET + 1] * size).astype(np.int64))
    sample.sort()
    floors = sample[::SAMPLES_PER_BUCKET] & -1 << kept_bits
    floors[0], floors[-1] = 0, 2**63 - 1
    cuts = chunk_bounds(first, end)
    chunks, places = len(cuts) - 1, np.zeros((len(cuts) - 1, buckets + 2 * LANES), np.int64)  # a row apart
    _deal(chunks, cuts, keys, floors, places, out[:0], cost=size / chunks)
    bounds = np.empty(buckets + 1, np.int64)
    allot_places(places, first, bounds)
    _deal(chunks, cuts, keys, floors, places, out, cost=2 * size / chunks)
    return bounds
