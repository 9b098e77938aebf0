"""The primitives, as Numba kernels. They trust their inputs, which are checked and contiguous.

The docstrings here are the contract for the primitives of the same names in ``_cuda``.
"""

from .geometry.dbscan import find_components
from .geometry.filters import mark_inside
from .geometry.normals import find_axes
from .geometry.planes import count_near_planes, mark_near_plane
from .geometry.projection import move_points, project_points
from .ragged.contiguous import contiguous
from .ragged.halves import cast_floats
from .ragged.reduce import reduce_segments, segment_mode
from .ragged.rows import gather_rows, pad_rows, segment_ids, take_segments
from .ragged.sorting import group_rows
from .ragged.survey import survey
from .runtime.free_memory import free_memory
from .search.brute import compare_all
from .search.edges import edge_lengths, edge_slopes, invert_edges
from .search.knn import find_nearest
from .search.radius import count_within, list_within
from .search.sampling import sample_farthest
from .search.tree import arrange_queries, build_tree, split_queries
from .sparse.convolution import convolve, correlate, plan_convolution
from .sparse.interpolation import blend_rows, find_corners, lower_corners, weigh_corners
from .sparse.kernel_maps import find_neighbors, index_sites, invert_table
from .sparse.new_sites import spread_sites
from .sparse.pooling import route_maxima
from .voxels.extent import finite_extent
from .voxels.voxelize import fill_voxels, list_members, number_voxels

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
