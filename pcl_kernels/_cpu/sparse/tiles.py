"""The register tile that does a convolution's arithmetic, and the pairs that feed it."""

from typing import Any, NamedTuple

from ..runtime.compiler import has_feature, helper
from ..runtime.lanes import count_bits, low_bits, mask_bits, store_chosen
from ..runtime.vectors import lane_numbers, load, load_some, multiply_add, store

# Six rows of two registers make twelve sums, which hide a multiply-add's latency and still fit in sixteen.
TILE_ROWS = 6
PANEL_BYTES = 128 if has_feature("avx512f") else 64
LANES = 8


class Operand(NamedTuple):
    """A pointer, and how far it moves at each step of the sum."""

    first: Any
    step: int


@helper
def add_products(
    left: Operand, rows: Any, right: Operand, steps: int, sums: Any, places: Any, like: Any
) -> None:
    """For six ``r``, add ``Σ_s left[rows[r] + s * step] * right[s * step:]`` to ``sums[places[r]:]``."""
    a, b, c = load(sums, places[0], like), load(sums, places[1], like), load(sums, places[2], like)
    d, e, f = load(sums, places[3], like), load(sums, places[4], like), load(sums, places[5], like)
    for step in range(steps):
        vector, at = load(right.first, step * right.step, like), step * left.step
        a = multiply_add(vector, left.first[rows[0] + at], a)
        b = multiply_add(vector, left.first[rows[1] + at], b)
        c = multiply_add(vector, left.first[rows[2] + at], c)
        d = multiply_add(vector, left.first[rows[3] + at], d)
        e = multiply_add(vector, left.first[rows[4] + at], e)
        f = multiply_add(vector, left.first[rows[5] + at], f)
    store(sums, places[0], a)
    store(sums, places[1], b)
    store(sums, places[2], c)
    store(sums, places[3], d)
    store(sums, places[4], e)
    store(sums, places[5], f)


@helper
def six(numbers: Any, first: int, factor: int) -> tuple[int, ...]:
    """Six numbers from ``first`` on, each times ``factor``."""
    return (
        numbers[first] * factor,
        numbers[first + 1] * factor,
        numbers[first + 2] * factor,
        numbers[first + 3] * factor,
        numbers[first + 4] * factor,
        numbers[first + 5] * factor,
    )


@helper
def list_pairs(rows: Any, count: int, inputs: Any, outputs: Any) -> int:
    """Pack those of ``count`` entries that are not -1, and their positions. Returns their number."""
    found = 0
    for first in range(0, count, LANES):
        entries = (
            load(rows, first, LANES)
            if first + LANES <= count
            else load_some(rows, first, count - first, LANES)
        )
        present = mask_bits(entries >= 0) & low_bits(min(count - first, LANES))
        store_chosen(inputs, found, entries, present)
        store_chosen(outputs, found, lane_numbers(LANES) + first, present)
        found += count_bits(present)
    return found
