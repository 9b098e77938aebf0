"""Voxel operators on the CPU."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np

import pcl_kernels as pk

from .clouds import Clouds, label
from .harness import Call, Job, Peer

Inputs = Callable[[], Sequence[Any]]
LEAF = 0.1  # metres
SIZES = (2_000, 20_000, 1_000_000, 10_000_000)


def _spconv(preset: str, inputs: Inputs) -> Peer:
    """spconv at its best: built beforehand with just enough voxels. Its results are copied out."""
    voxel_size, bounds, max_points = pk.PRESETS[preset].values()

    @functools.cache
    def enough() -> int:
        return max(len(pk.voxel_map(cloud, voxel_size, bounds).counts) for cloud in inputs())

    def build() -> Call:
        from cumm import tensorview
        from spconv.utils import Point2VoxelCPU3d

        generator = Point2VoxelCPU3d(list(voxel_size), list(bounds), 4, enough(), max_points)
        return lambda cloud: [part.numpy() for part in generator.point_to_voxel(tensorview.from_numpy(cloud))]

    def check(ours: Any, theirs: Any) -> None:
        if isinstance(ours, pk.Voxels):
            ours = ours.points, ours.coords[:, ::-1], ours.counts
        for mine, other in zip(ours, theirs, strict=False):
            assert np.array_equal(mine[: len(other)], other)
            assert not mine[len(other) :].any()

    return Peer("spconv", build, check)


def _voxelize(name: str, preset: str, inputs: Inputs, **targets: float) -> Job:
    settings = pk.PRESETS[preset]
    peers = [_spconv(preset, inputs)]
    return Job(
        f"voxelize {preset}, {name}", inputs, lambda cloud: pk.voxelize(cloud, **settings), peers, **targets
    )


def _batch(clouds: Clouds) -> Job:
    splits = np.arange(33) * 2000
    one_by_one = _spconv("waymo", lambda: clouds.sized(2000))

    def build() -> Call:
        call = one_by_one.build()
        return lambda batch: [call(batch[start : start + 2000]) for start in splits[:-1]]

    def check(ours: Any, theirs: Any) -> None:
        one_by_one.check(ours, [np.concatenate(parts) for parts in zip(*theirs, strict=True)])

    return Job(
        "voxelize waymo, 32 clouds of 2,000",
        lambda: [np.concatenate(np.roll(clouds.sized(2000) * 2, shift, 0)[:32]) for shift in range(3)],
        lambda batch: pk.voxelize(batch, **pk.PRESETS["waymo"], splits=splits),
        [Peer("spconv", build, check)],
    )


def _check_same_cloud(ours: pk.Downsampled, theirs: Any) -> None:
    """The peer finds cells in float64, and may split a voxel, so a few points differ."""
    from scipy.spatial import KDTree

    distances, _ = KDTree(theirs[:, :3]).query(ours.points[:: len(ours.points) // 20_000 + 1, :3])
    assert abs(len(theirs) / len(ours.points) - 1) < 0.01
    assert np.mean(distances < 1e-4) > 0.99


def _small_gicp() -> Peer:
    def build() -> Call:
        import small_gicp

        return functools.partial(
            small_gicp.voxelgrid_sampling, downsampling_resolution=LEAF, num_threads=numba.get_num_threads()
        )

    def convert(cloud: Any) -> Any:
        import small_gicp

        return small_gicp.PointCloud(cloud[:, :3].astype(np.float64))

    return Peer("small_gicp", build, lambda ours, theirs: _check_same_cloud(ours, theirs.points()), convert)


def _downsample(name: str, inputs: Inputs, **targets: float) -> Job:
    ours = functools.partial(pk.voxel_downsample, voxel_size=LEAF)
    return Job(f"voxel_downsample, {name}", inputs, ours, [_small_gicp()], **targets)


def jobs(clouds: Clouds) -> Iterator[Job]:
    for preset in ("kitti", "kitti-pillars", "waymo"):
        yield _voxelize("scan", preset, lambda: clouds.scans, floor=3, goal=6)
    yield _voxelize("scan", "nuscenes", lambda: clouds.scans)
    for rows in SIZES:
        for preset in ("kitti", "kitti-pillars", "waymo"):
            yield _voxelize(label(rows), preset, functools.partial(clouds.sized, rows))
    for size in (None, SIZES[-1]):
        yield _voxelize(f"{label(size)}, shuffled", "waymo", functools.partial(clouds.shuffled, size))
    yield _batch(clouds)
    size, bounds, max_points = pk.PRESETS["kitti"].values()
    yield Job(
        "compat.paddle.hard_voxelize kitti, scan",
        lambda: clouds.scans,
        lambda cloud: pk.compat.paddle.hard_voxelize(cloud, size, bounds, max_points, 60_000),
        [_spconv("kitti", lambda: clouds.scans)],
    )

    yield _downsample("scan", lambda: clouds.scans, floor=3, goal=7)
    yield _downsample("scan[:, :3]", lambda: [scan[:, :3] for scan in clouds.scans])
    yield _downsample("scan, float64", lambda: [scan[:, :3].astype(np.float64) for scan in clouds.scans])
    for rows in SIZES:
        yield _downsample(label(rows), functools.partial(clouds.sized, rows))
    yield _downsample(f"{label(SIZES[-1])}, shuffled", functools.partial(clouds.shuffled, SIZES[-1]))
