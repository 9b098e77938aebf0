"""Point-cloud kernels as plain functions: arrays in, arrays out.

NumPy arrays run Numba kernels, and CuPy arrays CUDA kernels; PyTorch tensors use whichever fits their
device. Neither backend is loaded until a function needs it.
"""

from . import compat
from .dataset import VoxelDataset, collate, voxelize_dataset
from .io import Cloud, read, write
from .ops.convolution import ConvGradients, sparse_conv, sparse_conv_backward
from .ops.devoxelize import (
    Corners,
    sparse_devoxelize,
    sparse_devoxelize_backward,
    trilinear_devoxelize,
    trilinear_devoxelize_backward,
    trilinear_weights,
)
from .ops.edges import InvertedNeighbors, KnnGradients, invert_neighbors, knn_backward
from .ops.grid import PRESETS, grid_positions, grid_shape, to_dense, voxel_centers
from .ops.index import Index
from .ops.interpolation import interpolate, interpolate_backward
from .ops.kernel_maps import KernelMap, kernel_map, upsample_map
from .ops.neighbors import NeighborList, Neighbors, knn, radius_count, radius_search
from .ops.pooling import sparse_pool, sparse_pool_backward
from .ops.ragged import Packed, Padded, batch_ids, gather, pack, pad, segment_reduce
from .ops.sampling import Sample, farthest_point_sample
from .ops.voxels import (
    Downsampled,
    Dropped,
    VoxelMap,
    Voxels,
    voxel_downsample,
    voxel_map,
    voxel_reduce,
    voxelize,
)
from .sample import sample_scan

__version__ = "0.1.0"

__all__ = [
    "PRESETS",
    "Cloud",
    "ConvGradients",
    "Corners",
    "Downsampled",
    "Dropped",
    "Index",
    "InvertedNeighbors",
    "KernelMap",
    "KnnGradients",
    "NeighborList",
    "Neighbors",
    "Packed",
    "Padded",
    "Sample",
    "VoxelDataset",
    "VoxelMap",
    "Voxels",
    "batch_ids",
    "collate",
    "compat",
    "farthest_point_sample",
    "gather",
    "grid_positions",
    "grid_shape",
    "interpolate",
    "interpolate_backward",
    "invert_neighbors",
    "kernel_map",
    "knn",
    "knn_backward",
    "pack",
    "pad",
    "radius_count",
    "radius_search",
    "read",
    "sample_scan",
    "segment_reduce",
    "sparse_conv",
    "sparse_conv_backward",
    "sparse_devoxelize",
    "sparse_devoxelize_backward",
    "sparse_pool",
    "sparse_pool_backward",
    "to_dense",
    "trilinear_devoxelize",
    "trilinear_devoxelize_backward",
    "trilinear_weights",
    "upsample_map",
    "voxel_centers",
    "voxel_downsample",
    "voxel_map",
    "voxel_reduce",
    "voxelize",
    "voxelize_dataset",
    "write",
]
