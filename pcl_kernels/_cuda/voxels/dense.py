"""Write rows into the planes of a channels-first volume."""

import cupy

from ..._types import Array, HostArray
from ..ragged.rows import segment_ids


def scatter_to_planes(values: Array, cells: Array, splits: HostArray, size: int, fill: HostArray) -> Array:
    planes = cupy.zeros((len(splits) - 1, len(fill), size), values.dtype)
    if any(fill.tobytes()):
        planes[...] = cupy.asarray(fill)[:, None]
    planes.swapaxes(1, 2)[segment_ids(cupy.asarray(splits), len(values)), cells] = values
    return planes
