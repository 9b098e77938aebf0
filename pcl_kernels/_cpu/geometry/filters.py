"""Which points are inside a box."""

import numpy as np

from ..._types import Array, HostArray
from ..runtime.lanes import mask_bits
from ..runtime.parallel import kernel
from ..runtime.pointers import unsigned
from ..runtime.vectors import load_xyz

LANES = 8


@kernel
def _in_bounds(start: int, stop: int, points: Array, box: HostArray, octets: Array) -> None:
    for octet in range(start, stop):
        x, y, z = load_xyz(points, octet * LANES)
        above = (x >= box[0]) & (y >= box[1]) & (z >= box[2])
        octets[unsigned(octet)] = mask_bits(above & (x < box[3]) & (y < box[4]) & (z < box[5]))


def in_bounds(points: Array, box: HostArray) -> Array:
    octets = np.empty(-(-len(points) // LANES), np.uint8)
    _in_bounds(len(octets), points, box, octets, cost=LANES / 2)
    return np.unpackbits(octets, count=len(points), bitorder="little").view(bool)
