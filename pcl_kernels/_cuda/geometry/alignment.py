"""The sums for one step of a registration."""

import cupy
import numpy as np

from ..._types import ALIGNMENT_RUN, ALIGNMENT_SUMS, Array, HostArray
from ..launch import Source, by_value, struct

_alignment_sums = Source("geometry/alignment.cu", fuses=False).kernel("alignment_sums", block=32)


def alignment_sums(pairs: tuple[Array, ...], centre: HostArray, method: int, scale: float) -> Array:
    count = len(pairs[0])
    out = cupy.empty((-(-count // ALIGNMENT_RUN), ALIGNMENT_SUMS))
    _alignment_sums(len(out), struct(*pairs, count, method), by_value(np.append(centre, scale)), out)
    return out
