"""Write rows into the planes of a channels-first volume."""

import numpy as np

from ..._types import Array, HostArray
from ..runtime.parallel import kernel
from ..runtime.pointers import row_of, unsigned


@kernel
def _fill_planes(
    start: int, stop: int, values: Array, cells: Array, splits: HostArray, fill: HostArray, planes: Array
) -> None:
    """A plane at a time, so that it is still in the cache when its sites are written."""
    for number in range(start, stop):
        cloud, channel = divmod(number, len(fill))
        plane, blank = row_of(planes, number), fill[channel]
        for cell in range(planes.shape[1]):
            plane[cell] = blank
        for row in range(splits[cloud], splits[cloud + 1]):
            plane[cells[unsigned(row)]] = values[unsigned(row), channel]


def scatter_to_planes(values: Array, cells: Array, splits: HostArray, size: int, fill: HostArray) -> Array:
    words, clouds = f"u{values.itemsize}", len(splits) - 1
    planes = np.empty((clouds * len(fill), size), words)
    cost = 5 + size * values.itemsize / 32 + 2 * len(values) / max(clouds, 1)
    _fill_planes(len(planes), values.view(words), cells, splits, fill.view(words), planes, cost=cost)
    return planes.view(values.dtype)
