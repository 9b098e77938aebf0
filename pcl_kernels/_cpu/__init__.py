"""The primitives of ``_primitives``, as Numba kernels."""

from typing import TYPE_CHECKING

from .boxes.contents import find_boxes
from .boxes.fitting import fit_boxes
from .boxes.overlap import box_iou, nms
from .boxes.table import box_table
from .geometry.alignment import alignment_sums
from .geometry.dbscan import dbscan_components
from .geometry.filters import in_bounds
from .geometry.normals import estimate_normals
from .geometry.planes import count_near_planes, mark_near_plane
from .geometry.projection import range_image, to_cylindrical, transform
from .ragged.contiguous import contiguous
from .ragged.extremes import route_to_winners, segment_extreme_rows
from .ragged.halves import cast_floats
from .ragged.reduce import segment_mode, segment_reduce
from .ragged.rows import gather_rows, pad_rows, segment_ids, take_segments
from .ragged.sorting import group_rows, order_by
from .ragged.survey import survey
from .runtime.free_memory import free_memory
from .runtime.streams import mark_ready, wait_until_ready
from .search.brute import knn_by_brute_force, prefers_brute_force
from .search.edges import edge_lengths, edge_slopes, invert_neighbors
from .search.growth import build_tree
from .search.knn import knn, sorted_radius_search
from .search.queries import arrange_queries, split_queries
from .search.radius import radius_count, radius_search
from .search.sampling import farthest_point_sample, prepare_sampling
from .sparse.convolution import (
    multiplied_dtype,
    multiplies,
    plan_sparse_conv,
    plan_weight_grad,
    sparse_conv,
    sparse_conv_bias_grad,
    sparse_conv_weight_grad,
)
from .sparse.interpolation import interpolate, lower_corners, sparse_trilinear_weights, trilinear_weights
from .sparse.kernel_maps import index_sites, invert_table, kernel_map_table
from .sparse.new_sites import create_sites
from .sparse.pooling import max_pool_backward
from .terrain.morphology import erode, find_pits
from .terrain.rasters import raster_cells, sample_raster, scatter_extreme_rows, scatter_extremes
from .terrain.scans import any_in_group, polar_columns, polar_heights
from .terrain.surface import coarsen_samples, fit_planes, take_samples
from .voxels.curves import curve_codes
from .voxels.dense import scatter_to_planes
from .voxels.extent import finite_extent
from .voxels.pillars import pillar_features
from .voxels.rays import cast_rays
from .voxels.voxelize import fill_voxels, list_members, number_voxels

if TYPE_CHECKING:
    from .. import _cpu
    from .._primitives import Primitives
    from .search.tree import Tree
    from .sparse.kernel_maps import Sites

    _conforms: Primitives[Tree, Sites] = _cpu
