"""Z-order codes, and Hilbert codes from them."""

import numpy as np

from ..._types import CURVE_STEP_BITS, Array, HostArray
from ..runtime.compiler import helper
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into, unsigned, widened

BLOCK = 256  # rows
STEP_MASK = (1 << CURVE_STEP_BITS) - 1


@helper
def _every_third(bits: int) -> int:
    """21 bits, with two zeros between each."""
    bits = (bits | bits << 32) & 0x1F00000000FFFF
    bits = (bits | bits << 16) & 0x1F0000FF0000FF
    bits = (bits | bits << 8) & 0x100F00F00F00F00F
    bits = (bits | bits << 4) & 0x10C30C30C30C30C3
    return (bits | bits << 2) & 0x1249249249249249


@kernel
def _z_codes(start: int, stop: int, coords: Array, swaps: int, codes: Array) -> None:
    cells, out = pointer_into(coords, 3 * start), pointer_into(codes, start)
    for row in range(stop - start):
        x, y, z = widened(cells[3 * row]), widened(cells[3 * row + 1]), widened(cells[3 * row + 2])
        out[row] = _every_third(x) << 2 - swaps | _every_third(y) << 1 + swaps | _every_third(z)


@kernel
def _rewrite(start: int, stop: int, steps: HostArray, bits: int, codes: Array) -> None:
    """A code's leading digits do not depend on later ones, so it is padded at its end to whole steps."""
    padding, states = -3 * bits % CURVE_STEP_BITS, np.empty(BLOCK, np.int64)
    for first in range(start, stop, BLOCK):
        block, count = pointer_into(codes, first), min(BLOCK, stop - first)
        for row in range(unsigned(count)):
            block[row], states[row] = block[row] << padding, 0
        # A step for every row in turn, since each look-up of one row must wait for the last.
        for shift in range(3 * bits + padding - CURVE_STEP_BITS, -1, -CURVE_STEP_BITS):
            for row in range(unsigned(count)):
                old = block[row] >> shift & STEP_MASK
                step = widened(steps[unsigned(states[row] | old)])
                block[row], states[row] = block[row] ^ (old ^ step & STEP_MASK) << shift, step & ~STEP_MASK
        for row in range(unsigned(count)):
            block[row] >>= padding


def curve_codes(coords: Array, swaps: bool, steps: HostArray | None, bits: int) -> Array:
    codes = np.empty(len(coords), np.int64)
    _z_codes(len(codes), coords, int(swaps), codes, cost=1)
    if steps is not None:
        _rewrite(len(codes), steps, bits, codes, cost=5)
    return codes
