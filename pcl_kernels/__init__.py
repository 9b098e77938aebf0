"""Point-cloud kernels as plain functions: arrays in, arrays out.

NumPy arrays run Numba kernels, and CuPy arrays CUDA kernels; PyTorch tensors use whichever fits their
device. Neither backend is loaded until a function needs it.
"""

from . import compat
from .dataset import VoxelDataset, voxelize_dataset
from .io import Cloud, read
from .ops.edges import InvertedNeighbors, KnnGradients, invert_neighbors, knn_backward
from .ops.grid import PRESETS, grid_positions, grid_shape, to_dense, voxel_centers
from .ops.index import Index
from .ops.neighbors import NeighborList, Neighbors, knn, radius_count, radius_search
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
    "Downsampled",
    "Dropped",
    "Index",
    "InvertedNeighbors",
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
    "compat",
    "farthest_point_sample",
    "gather",
    "grid_positions",
    "grid_shape",
    "invert_neighbors",
    "knn",
    "knn_backward",
    "pack",
    "pad",
    "radius_count",
    "radius_search",
    "read",
    "sample_scan",
    "segment_reduce",
    "to_dense",
    "voxel_centers",
    "voxel_downsample",
    "voxel_map",
    "voxel_reduce",
    "voxelize",
    "voxelize_dataset",
]
