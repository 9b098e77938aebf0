# The public names. Each one's module is imported on first use.

from . import compat as compat, dataset as dataset, io as io, plot as plot, survey as survey
from .dataset import VoxelDataset as VoxelDataset, collate as collate, voxelize_dataset as voxelize_dataset
from .io import Cloud as Cloud, read as read, read_chunks as read_chunks, write as write
from .ops.boxes.contents import box_members as box_members, points_in_boxes as points_in_boxes
from .ops.boxes.overlap import box_iou as box_iou, nms as nms
from .ops.boxes.shapes import box_corners as box_corners, fit_boxes as fit_boxes
from .ops.geometry.dbscan import dbscan as dbscan
from .ops.geometry.filters import (
    in_bounds as in_bounds,
    radius_inliers as radius_inliers,
    statistical_inliers as statistical_inliers,
)
from .ops.geometry.normals import (
    Normals as Normals,
    ShapeFeatures as ShapeFeatures,
    estimate_normals as estimate_normals,
    shape_features as shape_features,
)
from .ops.geometry.planes import Plane as Plane, fit_plane as fit_plane
from .ops.geometry.projection import (
    RangeImage as RangeImage,
    range_image as range_image,
    to_cylindrical as to_cylindrical,
    transform as transform,
)
from .ops.geometry.registration import Registration as Registration, register as register
from .ops.ragged.reduce import (
    scatter_reduce as scatter_reduce,
    scatter_reduce_backward as scatter_reduce_backward,
    segment_reduce as segment_reduce,
    segment_reduce_backward as segment_reduce_backward,
)
from .ops.ragged.rows import (
    Members as Members,
    Packed as Packed,
    Padded as Padded,
    batch_ids as batch_ids,
    gather as gather,
    gather_backward as gather_backward,
    pack as pack,
    pad as pad,
)
from .ops.search.edges import (
    InvertedNeighbors as InvertedNeighbors,
    KnnGradients as KnnGradients,
    invert_neighbors as invert_neighbors,
    knn_backward as knn_backward,
)
from .ops.search.index import Index as Index
from .ops.search.neighbors import (
    NeighborList as NeighborList,
    Neighbors as Neighbors,
    knn as knn,
    radius_count as radius_count,
    radius_search as radius_search,
)
from .ops.search.sampling import Sample as Sample, farthest_point_sample as farthest_point_sample
from .ops.sparse.convolution import (
    ConvGradients as ConvGradients,
    sparse_conv as sparse_conv,
    sparse_conv_backward as sparse_conv_backward,
)
from .ops.sparse.devoxelize import (
    Corners as Corners,
    sparse_devoxelize as sparse_devoxelize,
    sparse_devoxelize_backward as sparse_devoxelize_backward,
    sparse_trilinear_weights as sparse_trilinear_weights,
    trilinear_devoxelize as trilinear_devoxelize,
    trilinear_devoxelize_backward as trilinear_devoxelize_backward,
    trilinear_weights as trilinear_weights,
)
from .ops.sparse.interpolation import interpolate as interpolate, interpolate_backward as interpolate_backward
from .ops.sparse.kernel_maps import (
    KernelMap as KernelMap,
    kernel_map as kernel_map,
    upsample_map as upsample_map,
)
from .ops.sparse.pooling import sparse_pool as sparse_pool, sparse_pool_backward as sparse_pool_backward
from .ops.sparse.sites import find_sites as find_sites, unique_sites as unique_sites
from .ops.terrain.ground import terrain_ground as terrain_ground
from .ops.terrain.rasters import (
    Raster as Raster,
    height_above_ground as height_above_ground,
    rasterize as rasterize,
    terrain_model as terrain_model,
)
from .ops.terrain.scans import scan_ground as scan_ground
from .ops.voxels.curves import Ordering as Ordering, curve_codes as curve_codes, curve_order as curve_order
from .ops.voxels.dense import from_dense as from_dense, to_dense as to_dense
from .ops.voxels.grid import (
    PRESETS as PRESETS,
    grid_positions as grid_positions,
    grid_shape as grid_shape,
    voxel_centers as voxel_centers,
)
from .ops.voxels.maps import (
    Dropped as Dropped,
    VoxelMap as VoxelMap,
    voxel_reduce as voxel_reduce,
    voxel_reduce_backward as voxel_reduce_backward,
)
from .ops.voxels.pillars import pillar_features as pillar_features
from .ops.voxels.rays import cast_rays as cast_rays
from .ops.voxels.voxelize import (
    Downsampled as Downsampled,
    Voxels as Voxels,
    voxel_downsample as voxel_downsample,
    voxel_map as voxel_map,
    voxelize as voxelize,
)
from .sample import sample_scan as sample_scan, sample_tile as sample_tile
from .survey import map_tiles as map_tiles

__version__: str
_IMPORTED_AT: float
