"""The script that `pcl-kernels voxelize` replaces: np.fromfile, spconv and np.savez in a process pool."""

import functools
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import numpy as np

MAX_VOXELS = 60_000  # room for every voxel of a scan; spconv's time grows with it


@functools.cache
def _voxelizer() -> Any:
    from spconv.utils import Point2VoxelCPU3d

    return Point2VoxelCPU3d([0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1], 4, MAX_VOXELS, 5)


def _store(out: Path, path: Path) -> None:
    from cumm import tensorview

    scan = np.fromfile(path, np.float32).reshape(-1, 4)
    points, coords, counts = (
        part.numpy_view() for part in _voxelizer().point_to_voxel(tensorview.from_numpy(scan))
    )
    np.savez(out / f"{path.name}.npz", points=points, coords=coords, counts=counts)


if __name__ == "__main__":
    inputs, out = map(Path, sys.argv[1:])
    out.mkdir()
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.map(functools.partial(_store, out), sorted(inputs.glob("*.bin")))
