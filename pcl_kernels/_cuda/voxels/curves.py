"""Z-order and Hilbert codes."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import Source, dtypes

_curve_codes = Source("voxels/curves.cu").template("curve_codes", dtypes("int32", "int64"))


def curve_codes(coords: Array, swaps: bool, steps: HostArray | None, bits: int) -> Array:
    codes = cupy.empty(len(coords), np.int64)
    table = None if steps is None else cupy.asarray(steps)
    _curve_codes[coords.dtype](len(coords), coords, len(coords), int(swaps), table, bits, codes)
    return codes
