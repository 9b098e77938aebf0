"""What the kernels that find the nearest points are asked."""

from typing import NamedTuple

from ..._types import Array, Search
from ..runtime.compiler import helper
from .tree import TreeArrays, View, points_from


class Request(NamedTuple):
    """Whose neighbours to find, and how many."""

    points: TreeArrays
    roots: Array
    depth: int
    queries: TreeArrays
    leaves: Array  # of the queries
    search: Search
    k: int  # which is no more than there are points
    width: int  # of a row of the results
    row_splits: Array  # each query's range of the results; or empty, for rows of `width`


@helper
def repeats_last(queries: View, position: int) -> bool:
    point, same = points_from(queries, position), True
    for axis in range(queries.dimensions):
        same &= point.low[axis * point.stride] == point.low[axis * point.stride - 1]
    return same


@helper
def place_of(request: Request, row: int) -> tuple[int, int]:
    """A query's range of the results."""
    if len(request.row_splits):
        return request.row_splits[row], request.row_splits[row + 1]
    return row * request.width, (row + 1) * request.width
