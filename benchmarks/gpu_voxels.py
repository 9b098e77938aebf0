"""Voxel operators on a GPU, beside the usual deterministic method in PyTorch: a stable sort of the keys."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np

import pcl_kernels as pk

from .clouds import Clouds, label
from .harness import Call, Job, Peer

LEAF = 0.1  # metres


def _upload(make: Callable[[], list[Any]]) -> Callable[[], list[Any]]:
    return lambda: [cupy.asarray(cloud) for cloud in make()]


def _as_tensor(cloud: Any) -> Any:
    import torch

    return torch.from_dlpack(cloud)


def _check_voxels(ours: pk.Voxels, theirs: Any) -> None:
    """The peer leaves its voxels in the order of their keys."""
    order = np.lexsort(cupy.from_dlpack(ours.coords).get().T[::-1])
    for mine, other in zip((ours.points, ours.coords, ours.counts), theirs, strict=True):
        assert np.array_equal(cupy.from_dlpack(mine).get()[order], other.cpu().numpy())


def _sorting_voxelizer(voxel_size: Any, bounds: Any, max_points: int) -> Call:
    import torch

    shape = pk.grid_shape(voxel_size, bounds)
    lower, size, end, strides = (
        torch.tensor(item, device="cuda")
        for item in (bounds[:3], voxel_size, shape, (shape[1] * shape[2], shape[2], 1))
    )
    places = torch.arange(max_points, device="cuda")

    def voxelize(points: Any) -> Any:
        cells = torch.floor((points[:, :3] - lower) / size).int()
        rows = ((cells >= 0) & (cells < end)).all(1).nonzero()[:, 0]
        keys, order = torch.sort((cells[rows] * strides).sum(1), stable=True)
        rows, counts = rows[order], torch.unique_consecutive(keys, return_counts=True)[1]
        starts = counts.cumsum(0) - counts
        members = rows[(starts[:, None] + places).clamp_(max=len(rows) - 1)]
        padded = torch.where((places < counts[:, None])[..., None], points[members], 0)
        return padded, cells[members[:, 0]], counts.clamp(max=max_points)

    return voxelize


def _sorting_downsampler() -> Call:
    import torch

    size = torch.full((3,), LEAF, device="cuda")
    strides = torch.tensor((1 << 42, 1 << 21, 1), device="cuda")

    def downsample(points: Any) -> Any:
        keys = (torch.floor(points[:, :3] / size).long() * strides).sum(1)
        _, voxels, counts = torch.unique(keys, return_inverse=True, return_counts=True)
        return points.new_zeros(len(counts), points.shape[1]).index_add_(0, voxels, points) / counts[:, None]

    return downsample


def _check_means(ours: pk.Downsampled, theirs: Any) -> None:
    order = np.lexsort(ours.voxel_map.coords.get().T[::-1])
    np.testing.assert_allclose(ours.points.get()[order], theirs.cpu().numpy(), rtol=1e-4, atol=1e-5)


def _voxelize(name: str, preset: str, inputs: Callable[[], list[Any]]) -> Job:
    settings = pk.PRESETS[preset]
    peer = Peer("PyTorch", lambda: _sorting_voxelizer(**settings), _check_voxels, _as_tensor)
    return Job(f"voxelize {preset}, {name}", inputs, lambda cloud: pk.voxelize(cloud, **settings), [peer])


def jobs(clouds: Clouds) -> Iterator[Job]:
    sized = {
        rows: _upload(functools.partial(clouds.sized, rows)) for rows in (2_000, None, 250_000, 10_000_000)
    }
    for preset in ("kitti", "kitti-pillars", "waymo"):
        yield _voxelize(label(250_000), preset, sized[250_000])
    yield _voxelize(f"{label(250_000)}, tensors", "waymo", lambda: list(map(_as_tensor, sized[250_000]())))
    for rows in (2_000, None, 10_000_000):
        yield _voxelize(label(rows), "waymo", sized[rows])
    yield _voxelize(f"{label(10_000_000)}, shuffled", "waymo", _upload(lambda: clouds.shuffled(10_000_000)))
    copies = _upload(lambda: [np.ones((1_000_000, 4), np.float32) / 2])
    yield _voxelize("1,000,000 copies of a point", "kitti-pillars", copies)

    downsample = functools.partial(pk.voxel_downsample, voxel_size=LEAF)
    peers = [Peer("PyTorch", _sorting_downsampler, _check_means, _as_tensor)]
    for rows in (None, 10_000_000):
        yield Job(f"voxel_downsample, {label(rows)}", sized[rows], downsample, peers)
    yield Job("voxel_downsample, 1,000,000 copies of a point", copies, downsample, peers)
