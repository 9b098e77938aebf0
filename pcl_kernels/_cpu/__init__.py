"""The primitives, as Numba kernels. They trust their inputs, which are checked and contiguous.

The docstrings here are the contract for the primitives of the same names in ``_cuda``.
"""

from .arrays import contiguous, finite_extent, free_memory, survey
from .rows import gather_rows, pad_rows, segment_ids, take_segments
from .segments import reduce_segments, segment_mode
from .sorting import group_rows
from .voxels import fill_voxels, list_members, number_voxels

__all__ = [
    "contiguous",
    "fill_voxels",
    "finite_extent",
    "free_memory",
    "gather_rows",
    "group_rows",
    "list_members",
    "number_voxels",
    "pad_rows",
    "reduce_segments",
    "segment_ids",
    "segment_mode",
    "survey",
    "take_segments",
]
