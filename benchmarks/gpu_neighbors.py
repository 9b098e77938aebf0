"""Searches and sampling on a GPU, beside cupyx, PyTorch, and jz-tree and torch-quickfps if installed."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np

import pcl_kernels as pk

from .clouds import Clouds, label
from .harness import Call, Job, Peer
from .neighbors import RADIUS, gaussian, on_pair, themselves


def _uploaded(make: Callable[[], list[Any]]) -> Callable[[], list[Any]]:
    return lambda: [cupy.asarray(cloud) for cloud in make()]


def _same_distances(ours: Any, theirs: Any, atol: float = 1e-5) -> None:
    distances = cupy.from_dlpack(theirs).reshape(ours.distances.shape)
    np.testing.assert_allclose(distances.get(), ours.distances.get(), rtol=1e-4, atol=atol)


def _cupyx(k: int) -> Peer:
    def build() -> Call:
        from cupyx.scipy.spatial import KDTree

        return lambda pair: KDTree(pair[0]).query(pair[1], k)[0]

    return Peer("cupyx KDTree", build, _same_distances)


def _jztree(k: int) -> Peer:
    def build() -> Call:
        import jztree

        return lambda points: jztree.knn.knn.jit(points, k)[0].block_until_ready()

    def convert(pair: Any) -> Any:
        import jax

        return jax.numpy.from_dlpack(pair[0])

    return Peer("jz-tree", build, _same_distances, convert)


def _cdist(k: int, clouds: int) -> Peer:
    def build() -> Call:
        import torch

        def search(pair: Any) -> Any:
            points = torch.from_dlpack(pair[0]).unflatten(0, (clouds, -1))
            return torch.cdist(points, points).topk(k, largest=False).values

        return search

    return Peer("PyTorch cdist", build, functools.partial(_same_distances, atol=0.1))  # it expands the square


def _quickfps(n: int, clouds: int) -> Peer:
    def build() -> Call:
        import torch
        import torch_quickfps

        return lambda points: torch_quickfps.sample(
            torch.from_dlpack(points).unflatten(0, (clouds, -1)), n, start_idx=0
        )

    def check(ours: pk.Sample, theirs: Any) -> None:
        assert np.mean(ours.indices[:n].get() == theirs[1][0].cpu().numpy()) > 0.9  # it breaks ties otherwise

    return Peer("torch-quickfps", build, check)


_ONE_BLOCK_SAMPLING = """
extern "C" __global__
void sample(const float* points, long long rows, long long n, float* nearest, int* out) {
  __shared__ unsigned long long bids[32];
  points += blockIdx.x * rows * 3, nearest += blockIdx.x * rows, out += blockIdx.x * n;
  for (int turn = 0, row = 0; turn < n; ++turn) {
    if (threadIdx.x == 0) out[turn] = row;
    const float x = points[3 * row], y = points[3 * row + 1], z = points[3 * row + 2];
    unsigned long long best = 0;
    for (int i = threadIdx.x; i < rows; i += 1024) {
      const float dx = points[3 * i] - x, dy = points[3 * i + 1] - y, dz = points[3 * i + 2] - z;
      nearest[i] = fminf(nearest[i], dx * dx + dy * dy + dz * dz);
      best = max(best, (unsigned long long)__float_as_uint(nearest[i]) << 32 | ~unsigned(i));
    }
    for (int step = 16; step; step /= 2) best = max(best, __shfl_xor_sync(~0u, best, step));
    __syncthreads();
    bids[threadIdx.x / 32] = best;
    __syncthreads();
    best = bids[threadIdx.x % 32];
    for (int step = 16; step; step /= 2) best = max(best, __shfl_xor_sync(~0u, best, step));
    row = ~unsigned(best);
  }
}
"""


def _one_block(n: int, clouds: int) -> Peer:
    """PointNet++'s method: for each sample, a block goes through all of its cloud."""

    def build() -> Call:
        kernel = cupy.RawKernel(_ONE_BLOCK_SAMPLING, "sample")

        def sample(points: Any) -> Any:
            nearest, out = cupy.full(len(points), np.inf, np.float32), cupy.empty((clouds, n), np.int32)
            kernel((clouds,), (1024,), (points, len(points) // clouds, n, nearest, out))
            return out

        return sample

    def check(ours: pk.Sample, theirs: Any) -> None:
        assert np.mean(ours.indices[:n].get() == theirs[0].get()) > 0.9  # it rounds otherwise

    return Peer("one block a cloud", build, check)


def jobs(clouds: Clouds) -> Iterator[Job]:
    scans = themselves(_uploaded(clouds.xyz))
    million = themselves(_uploaded(lambda: clouds.xyz(1_000_000)[:2]))
    uniform = themselves(_uploaded(lambda: [np.random.default_rng(0).random((1_000_000, 3), np.float32)]))
    for name, k, inputs in [
        ("scan", 16, scans),
        (label(1_000_000), 30, million),
        ("1,000,000 uniform", 30, uniform),
    ]:
        yield Job(f"knn k={k}, {name}", inputs, on_pair(pk.knn, k), [_cupyx(k), _jztree(k)])
    yield Job("knn k=100, scan", scans, on_pair(pk.knn, 100), [_cupyx(100)])
    yield Job(
        "knn k=1, next scan",
        lambda: [tuple(map(cupy.asarray, pair)) for pair in clouds.pairs()],
        on_pair(pk.knn, 1),
        [_cupyx(1)],
    )
    wide = themselves(_uploaded(lambda: gaussian(16_384, 64)))
    yield Job("knn k=16, 16,384 x 64", wide, on_pair(pk.knn, 16, all_columns=True), [_cdist(16, 1)])
    batch, splits = _uploaded(lambda: [np.concatenate((clouds.xyz(1024) * 2)[:32])]), np.arange(33) * 1024
    yield Job(
        "knn k=16, 32 clouds of 1,024",
        themselves(batch),
        on_pair(pk.knn, 16, splits=splits),
        [_cdist(16, 32)],
    )
    yield Job(f"radius_search {RADIUS} m, scan", scans, on_pair(pk.radius_search, RADIUS), [])

    sample = functools.partial(pk.farthest_point_sample, n=4096)
    yield Job(
        "farthest_point_sample 4,096, scan",
        _uploaded(clouds.xyz),
        sample,
        [_quickfps(4096, 1), _one_block(4096, 1)],
    )
    sample = functools.partial(pk.farthest_point_sample, n=512, splits=splits)
    yield Job(
        "farthest_point_sample 512, 32 clouds of 1,024",
        batch,
        sample,
        [_quickfps(512, 32), _one_block(512, 32)],
    )
