"""A cloud, and every kind of argument that can be made from it, for the example calls of ``_operators``."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

import pcl_kernels as pk

from ._types import Array, HostArray

SIZE = 0.25  # of a voxel
SHAPE = (4, 4, 4)
BOXES = 12  # in a cloud


def lattice_points(count: int, dtype: Any = np.float32, seed: int = 0) -> HostArray:
    """(count, 4) in the unit cube, on steps that float16 holds, and that stay exact far from the origin."""
    return (np.random.default_rng(seed).integers(0, 1024, (count, 4)) / 1024).astype(dtype)


class Scene:
    """One cloud, or a batch. Each array goes through ``put`` on its way to an operator."""

    def __init__(
        self,
        points: HostArray,
        put: Callable[[HostArray], Array] = np.array,
        splits: Any = None,
        origin: float = 0.0,
        channels: int = 2,
    ) -> None:
        self.host, self.put, self.splits, self.channels = points, put, splits, channels
        self.count, self.dtype = len(points), points.dtype
        self.moved = points.copy()
        self.moved[:, :3] += origin
        self.bounds = (origin,) * 3 + (origin + 1,) * 3
        self.edges = self.bounds[1:5]  # of a raster
        self.batch = {} if splits is None else {"splits": splits}
        self.clouds = () if splits is None else (len(splits) - 1,)

    def numbers(self, *shape: int) -> Array:
        """The same first rows whatever their number."""
        return self.put((np.random.default_rng(1).integers(-8, 8, shape) / 8).astype(self.dtype))

    def rows(self, *shape: int, below: int | None = None) -> Array:
        """Indices, of which some are -1."""
        return self.put(np.random.default_rng(2).integers(-1, self.count if below is None else below, shape))

    @cached_property
    def host_cells(self) -> pk.VoxelMap:
        return pk.voxel_map(self.moved, SIZE, self.bounds, **self.batch)

    @cached_property
    def host_boxes(self) -> tuple[HostArray, HostArray]:
        """A box around each of the first points of each cloud, and their splits."""
        ends = itertools.pairwise([0, self.count] if self.splits is None else self.splits)
        centres, splits = pk.pack([self.moved[start : min(start + BOXES, stop)] for start, stop in ends])
        shapes = np.nan_to_num(centres[:, 3:]) * np.array([1, 0.5, 0.25, 3], self.dtype) % 4
        return np.hstack([centres[:, :3], shapes]), splits

    boxes = property(lambda self: self.put(self.host_boxes[0]))
    box_splits = property(lambda self: self.host_boxes[1] if self.batch else None)
    points = property(lambda self: self.put(self.moved))
    xyz = property(lambda self: self.put(self.moved[:, :3]))
    padded = property(lambda self: self.put(self.moved[None, :, :3]))
    positions = property(lambda self: self.put(self.host[:, :3] * 3))
    values = property(lambda self: self.numbers(self.count, self.channels))
    row_splits = property(lambda self: self.put(np.array([0, 0, self.count // 3, self.count])))
    cells = property(lambda self: pk.voxel_map(self.points, SIZE, self.bounds, **self.batch))
    voxels = property(lambda self: len(self.host_cells.coords))
    coords = property(lambda self: self.put(self.host_cells.coords))
    all_cells = property(lambda self: self.put((self.host[:, :3] * 4).astype(np.int32)))  # which repeat
    features = property(lambda self: self.numbers(self.voxels, self.channels))
    site_batch = property(lambda self: {"splits": self.host_cells.splits} if self.batch else {})
    both = property(lambda self: {**self.batch, "voxel_splits": self.site_batch.get("splits")})
    layer = property(lambda self: pk.kernel_map(self.coords, **self.site_batch))
    weights = property(lambda self: self.numbers(27, self.channels, self.channels))
    volume_shape = property(lambda self: (*self.clouds, *SHAPE, self.channels))
    index = property(lambda self: pk.Index(self.xyz, **self.batch))
