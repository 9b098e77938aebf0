"""The primitives, as Numba kernels. They trust their inputs, which are checked and contiguous.

The docstrings here are the contract for the primitives of the same names in ``_cuda``.
"""

from .arrays import contiguous, finite_extent, free_memory, survey
from .brute import compare_all
from .components import find_components
from .convolution import convolve, correlate, plan_convolution
from .edges import edge_lengths, edge_slopes, invert_edges
from .geometry import count_near_planes, mark_inside, mark_near_plane, move_points, project_points
from .halves import cast_floats
from .interpolation import blend_rows, find_corners, lower_corners, weigh_corners
from .nearest import find_nearest
from .pooling import route_maxima
from .rows import gather_rows, pad_rows, segment_ids, take_segments
from .sampling import sample_farthest
from .segments import reduce_segments, segment_mode
from .shapes import find_axes
from .sites import find_neighbors, index_sites, invert_table
from .sorting import group_rows
from .spreading import spread_sites
from .tree import arrange_queries, build_tree, split_queries
from .voxels import fill_voxels, list_members, number_voxels
from .within import count_within, list_within

__all__ = [
    "arrange_queries",
    "blend_rows",
    "build_tree",
    "cast_floats",
    "compare_all",
    "contiguous",
    "convolve",
    "correlate",
    "count_near_planes",
    "count_within",
    "edge_lengths",
    "edge_slopes",
    "fill_voxels",
    "find_axes",
    "find_components",
    "find_corners",
    "find_nearest",
    "find_neighbors",
    "finite_extent",
    "free_memory",
    "gather_rows",
    "group_rows",
    "index_sites",
    "invert_edges",
    "invert_table",
    "list_members",
    "list_within",
    "lower_corners",
    "mark_inside",
    "mark_near_plane",
    "move_points",
    "number_voxels",
    "pad_rows",
    "plan_convolution",
    "project_points",
    "reduce_segments",
    "route_maxima",
    "sample_farthest",
    "segment_ids",
    "segment_mode",
    "split_queries",
    "spread_sites",
    "survey",
    "take_segments",
    "weigh_corners",
]
