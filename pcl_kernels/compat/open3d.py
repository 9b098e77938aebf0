"""Open3D's machine-learning operators."""

from typing import NamedTuple

from .._types import Array
from ..ops.edges import invert_neighbors


class InvertedList(NamedTuple):
    """What Open3D's ``invert_neighbors_list`` returns."""

    neighbors_index: Array
    neighbors_row_splits: Array
    neighbors_attributes: Array


def invert_neighbors_list(
    num_points: int,
    inp_neighbors_index: Array,
    inp_neighbors_row_splits: Array,
    inp_neighbors_attributes: Array,
) -> InvertedList:
    """`pcl_kernels.invert_neighbors`, where attributes of length 0 stand for none and come back so.

    Examples
    --------
    >>> invert_neighbors_list(3, [1, 2, 1], [0, 2, 3], []).neighbors_index
    array([0, 1, 0], dtype=int32)
    """
    absent = inp_neighbors_attributes is None or len(inp_neighbors_attributes) == 0
    attributes = None if absent else inp_neighbors_attributes
    found = invert_neighbors(inp_neighbors_index, inp_neighbors_row_splits, num_points, attributes)
    return InvertedList(
        found.indices, found.row_splits, inp_neighbors_attributes if absent else found.attributes
    )
