"""Turn a folder of scans into a voxelized dataset, and read it back."""

from .batches import collate
from .manifest import Failure
from .reader import VoxelDataset
from .writer import DatasetReport, voxelize_dataset

__all__ = ["DatasetReport", "Failure", "VoxelDataset", "collate", "voxelize_dataset"]
