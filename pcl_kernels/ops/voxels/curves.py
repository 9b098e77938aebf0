"""Serialize cells along a space-filling curve."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._repr import summarised
from ..._types import CURVE_STEP_BITS, MAX_AXIS_BITS, Array, HostArray
from ..ragged._sorting import stable_order

CURVES = ("z", "hilbert", "z-trans", "hilbert-trans")

# How the levels above have turned a cube: the axis that stands in each place, whether each place is mirrored,
# and the parity of the Gray code so far.
Turn = tuple[tuple[int, ...], tuple[int, ...], int]


@summarised
@dataclass(frozen=True, eq=False)
class Ordering:
    """The result of `curve_order`.

    Attributes
    ----------
    order : (N,) int32
        The rows, cloud after cloud, by ascending code. Rows with equal codes keep their order.
    inverse : (N,) int32
        Each row's place in that order: ``values[order][inverse]`` is ``values``.
    codes : (N,) int64
        Each row's code, in the rows' own order.
    """

    order: Array
    inverse: Array
    codes: Array


def _descend(turn: Turn, octant: int) -> tuple[Turn, int]:
    """One level of Skilling's construction: the turn of an octant's own cube, and its place on the curve."""
    axes, mirrored, parity = list(turn[0]), list(turn[1]), turn[2]
    digit = 0
    for place, bit in enumerate(
        [octant >> 2 - axis & 1 ^ flip for axis, flip in zip(axes, mirrored, strict=True)]
    ):
        if bit:
            mirrored[0] ^= 1
        else:
            axes[0], axes[place], mirrored[0], mirrored[place] = (
                axes[place],
                axes[0],
                mirrored[place],
                mirrored[0],
            )
        parity ^= bit
        digit = digit << 1 | parity
    return (tuple(axes), tuple(mirrored), parity), digit


@functools.cache
def _hilbert_steps() -> HostArray:
    """A state machine that rewrites a Z-order code as a Hilbert code, several levels at a step."""
    turns: list[Turn] = [((0, 1, 2), (0, 0, 0), 0)]
    levels = []
    for turn in turns:  # which grows as new ones are reached
        for following, digit in (_descend(turn, octant) for octant in range(8)):
            turns += [] if following in turns else [following]
            levels.append((turns.index(following), digit))
    next_state, digit_of = np.array(levels).T
    state, octants = np.divmod(np.arange(len(turns) << CURVE_STEP_BITS), 1 << CURVE_STEP_BITS)
    digits = 0
    for shift in reversed(range(0, CURVE_STEP_BITS, 3)):
        entry = 8 * state + (octants >> shift & 7)
        state, digits = next_state[entry], digits << 3 | digit_of[entry]
    return (state << CURVE_STEP_BITS | digits).astype(np.uint16)


def codes_of(backend: Backend, name: str, coords: Array, curve: str, bits: int) -> Array:
    coords = checks.cells(backend, name, coords)
    lowest, highest, _ = backend.kernels.survey(coords.reshape(-1)) if len(coords) else (0, 0, True)
    if lowest < 0 or highest >> bits:
        raise ValueError(
            f"{name} must be from 0 to {2**bits - 1} for {bits} bits, but holds "
            f"{lowest if lowest < 0 else highest}: subtract their minimum, or use more bits"
        )
    # The Hilbert curve's first octant is the whole curve turned, and three such turns change nothing.
    bits -= (bits - highest.bit_length()) // 3 * 3
    steps = _hilbert_steps() if curve.startswith("hilbert") else None
    return backend.kernels.curve_codes(coords, curve.endswith("trans"), steps, bits)


def _codes(backend: Backend, coords: Array, curve: Any, bits: Any) -> Array:
    bits = checks.integer("bits", bits, maximum=MAX_AXIS_BITS)  # so that a code fits int64
    return codes_of(backend, "coords", coords, checks.choice("curve", curve, CURVES), bits)


def curve_codes(coords: Array, curve: str = "z", *, bits: int = 16) -> Array:
    """Each cell's place along a space-filling curve, as Pointcept numbers it.

    Parameters
    ----------
    coords : (N, 3) integers, from 0 to ``2**bits - 1``
    curve : {"z", "hilbert", "z-trans", "hilbert-trans"}
        Z-order interleaves the bits, with x highest. The last two swap x and y first.
    bits : int, up to 21
        The Hilbert curve depends on it, since it fills a cube of that size.

    Returns
    -------
    (N,) int64

    Examples
    --------
    >>> curve_codes([[0, 0, 1], [1, 0, 0], [2, 0, 0]])
    array([ 1,  4, 32])
    """
    with backend_for(coords=coords) as backend:
        return backend.give(_codes(backend, coords, curve, bits))


def curve_order(coords: Array, curve: str = "z", *, bits: int = 16, splits: Array | None = None) -> Ordering:
    """Sort each cloud's cells along a space-filling curve, as Point Transformer V3 serializes them.

    Parameters
    ----------
    coords, curve, bits
        As in `curve_codes`.
    splits : (B + 1,) integers, optional

    Returns
    -------
    Ordering

    Examples
    --------
    >>> curve_order([[1, 0, 0], [0, 0, 0], [1, 1, 0]], "hilbert", bits=1)
    Ordering(order=[1, 2, 0], inverse=[2, 0, 1], codes=[7, 0, 4])
    """
    with backend_for(coords=coords) as backend:
        codes = _codes(backend, coords, curve, bits)
        order = stable_order(backend, codes, checks.splits("splits", splits, len(codes)))
        inverse = backend.kernels.invert_table(order.reshape(1, -1), len(order)).reshape(-1)
        return Ordering(*map(backend.give, (order, inverse, codes)))
