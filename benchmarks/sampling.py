"""Farthest-point sampling on the CPU."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import pcl_kernels as pk

from .clouds import Clouds, aerial, indoor, label
from .harness import Call, Job, Peer


def _spacing(samples: Any) -> float:
    """The least distance between samples, which does not depend on how ties are broken."""
    return float(pk.knn(samples, 2).distances[:, 1].min())


def _fpsample(n: int, height: int) -> Peer:
    """Its bucket method with a tree of some height, or for 0 its plain one."""

    def build() -> Call:
        import fpsample

        if height:
            return lambda cloud: (cloud, fpsample.bucket_fps_kdline_sampling(cloud, n, height, start_idx=0))
        return lambda cloud: (cloud, fpsample.fps_sampling(cloud, n, start_idx=0))

    def check(ours: pk.Sample, theirs: Any) -> None:
        cloud, indices = theirs  # its bucket method counts the start in an order of its own
        same_start = pk.farthest_point_sample(cloud, len(ours.indices), start=indices[0])
        np.testing.assert_allclose(_spacing(cloud[indices]), _spacing(cloud[same_start.indices]), rtol=1e-3)

    def convert(cloud: Any) -> Any:
        """It works in float32, which cannot hold a survey's coordinates until they are centred."""
        return cloud if cloud.dtype == np.float32 else (cloud - cloud[0]).astype(np.float32)

    return Peer(f"fpsample, h={height}" if height else "fpsample", build, check, convert)


def _job(
    name: str, n: int, inputs: Callable[[], list[Any]], heights: tuple[int, ...], **targets: float
) -> Job:
    ours = functools.partial(pk.farthest_point_sample, n=n)
    peers = [_fpsample(n, height) for height in heights]
    return Job(f"farthest_point_sample {n:,}, {name}", inputs, ours, peers, **targets)


def jobs(clouds: Clouds) -> Iterator[Job]:
    yield _job("scan", 4096, clouds.xyz, (5, 7, 9), floor=4.5, goal=8)
    yield _job("scan", 16, clouds.xyz, (0, 3))
    yield _job(label(1000), 256, lambda: clouds.xyz(1000), (0, 3, 5))
    yield _job(label(1_000_000), 16_384, lambda: clouds.xyz(1_000_000), (7, 9))
    yield _job("aerial, float64", 4096, aerial, (7, 9))
    yield _job("indoor", 4096, indoor, (5, 7))
