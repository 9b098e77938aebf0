"""The primitives, as Numba kernels. They trust their inputs, which are checked and contiguous.

The docstrings here are the contract for the primitives of the same names in ``_cuda``.
"""

from .arrays import contiguous, finite_extent, free_memory, survey
from .brute import compare_all
from .edges import edge_lengths, edge_slopes, invert_edges
from .nearest import find_nearest
from .rows import gather_rows, pad_rows, segment_ids, take_segments
from .sampling import sample_farthest
from .segments import reduce_segments, segment_mode
from .sorting import group_rows
from .tree import build_tree
from .voxels import fill_voxels, list_members, number_voxels
from .within import count_within, list_within

__all__ = [
    "build_tree",
    "compare_all",
    "contiguous",
    "count_within",
    "edge_lengths",
    "edge_slopes",
    "fill_voxels",
    "find_nearest",
    "finite_extent",
    "free_memory",
    "gather_rows",
    "group_rows",
    "invert_edges",
    "list_members",
    "list_within",
    "number_voxels",
    "pad_rows",
    "reduce_segments",
    "sample_farthest",
    "segment_ids",
    "segment_mode",
    "survey",
    "take_segments",
]
