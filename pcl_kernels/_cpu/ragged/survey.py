"""The range and order of some integers, which the checks of indices and splits need."""

from ..._types import Array, Survey
from ..runtime.compiler import jit
from ..runtime.pointers import unsigned


@jit
def _survey(values: Array) -> tuple[int, int, bool]:
    lowest = highest = values[0]
    descends = False
    for index in range(len(values) - 1):
        value = values[unsigned(index + 1)]
        lowest = min(lowest, value)
        highest = max(highest, value)
        descends |= value < values[index]
    return lowest, highest, not descends


def survey(values: Array) -> Survey:
    return Survey(*_survey(values))


@jit
def longest_segment(row_splits: Array) -> int:
    longest = 0
    for segment in range(len(row_splits) - 1):
        longest = max(longest, row_splits[unsigned(segment + 1)] - row_splits[unsigned(segment)])
    return longest
