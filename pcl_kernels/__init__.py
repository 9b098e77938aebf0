"""Point-cloud kernels as plain functions: arrays in, arrays out.

NumPy arrays run Numba kernels, and CuPy arrays CUDA kernels; PyTorch tensors use whichever fits their
device. Neither backend is loaded until a function needs it.
"""

from . import compat
from .dataset import VoxelDataset, voxelize_dataset
from .io import Cloud, read
from .ops.grid import PRESETS, grid_positions, grid_shape, to_dense, voxel_centers
from .ops.ragged import Packed, Padded, batch_ids, gather, pack, pad, segment_reduce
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
    "Packed",
    "Padded",
    "VoxelDataset",
    "VoxelMap",
    "Voxels",
    "batch_ids",
    "compat",
    "gather",
    "grid_positions",
    "grid_shape",
    "pack",
    "pad",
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
