"""Neighbour searches on the CPU. Every time includes building the tree, unless the job says otherwise."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import pcl_kernels as pk

from . import search_peers as peers
from .clouds import Clouds, aerial, indoor, label
from .harness import Job, Peer

Inputs = Callable[[], list[Any]]
RADIUS = 0.3
ANY_DTYPE = "pykdtree napf SciPy"
DEGENERATE: dict[str, Callable[[Any], Any]] = {
    "a line": lambda scan: scan[:, :1] * np.array([1, 2, 3], np.float32),
    "a plane": lambda scan: scan * np.array([1, 1, 0], np.float32),
    "a scan and a point 10 km off": lambda scan: np.vstack([scan, np.array([1e4, 0, 0], np.float32)]),
    "a scan and 10,000 zeros": lambda scan: np.vstack([scan, np.zeros((10_000, 3), np.float32)]),
}


def _changed(clouds: Clouds, change: Callable[[Any], Any]) -> list[Any]:
    return list(map(change, clouds.xyz()))


def _knn_of_tensor(pair: Any) -> Any:
    import torch

    return tuple(part.numpy() for part in pk.knn(torch.from_numpy(pair[0]), 16))


def themselves(clouds: Inputs) -> Inputs:
    """Pairs of points and queries in which each cloud is both."""
    return lambda: [(cloud, cloud) for cloud in clouds()]


def on_pair(function: Callable[..., Any], size: float, **options: Any) -> Callable[[Any], Any]:
    """One of our searches, as a function of such a pair."""
    return lambda pair: function(pair[0], size, queries=None if pair[1] is pair[0] else pair[1], **options)


def gaussian(rows: int, dimensions: int) -> list[Any]:
    return [np.random.default_rng(seed).standard_normal((rows, dimensions), np.float32) for seed in range(2)]


def _knn(name: str, k: int, inputs: Inputs, others: list[Peer] | None = None, **targets: float) -> Job:
    ours = on_pair(pk.knn, k, all_columns=True)
    return Job(f"knn k={k}, {name}", inputs, ours, others or peers.trees(k), **targets)


def _knn_jobs(clouds: Clouds) -> Iterator[Job]:
    scans = themselves(clouds.xyz)
    yield _knn("scan", 16, scans, floor=5.5, goal=9)
    yield _knn("next scan", 1, clouds.pairs, floor=3.5, goal=6)
    yield _knn(
        "16,384 x 64", 16, themselves(lambda: gaussian(16_384, 64)), [peers.faiss_flat(16)], floor=2, goal=3
    )
    yield _knn("1,024 x 64", 20, themselves(lambda: gaussian(1024, 64)), [peers.faiss_flat(20)])
    yield _knn("50,000 x 6", 16, themselves(lambda: gaussian(50_000, 6)), peers.trees(16, ANY_DTYPE))
    for k in (2, 100):
        yield _knn("scan", k, scans)
    for rows in (100, 1000, 1_000_000):
        yield _knn(label(rows), 16, themselves(functools.partial(clouds.xyz, rows)))
    yield _knn(
        label(10_000_000), 8, themselves(lambda: clouds.xyz(10_000_000)[:1]), peers.trees(8, "pykdtree")
    )
    yield _knn("aerial, float64", 16, themselves(aerial), peers.trees(16, ANY_DTYPE))
    yield _knn("indoor", 16, themselves(indoor))
    for name, change in DEGENERATE.items():
        yield _knn(name, 16, themselves(functools.partial(_changed, clouds, change)))
    yield Job("knn k=16, scan, tensors", scans, _knn_of_tensor, peers.trees(16))
    yield _knn(
        "scan, queries 100 m above",
        16,
        lambda: [(scan, scan[::50] + np.array([0, 0, 100], np.float32)) for scan in clouds.xyz()],
    )

    def few(count: int) -> list[Any]:
        large = clouds.xyz(1_000_000)[0]
        return [(large, np.random.default_rng(seed).choice(clouds.xyz()[1], count)) for seed in range(4)]

    index = functools.cache(lambda: pk.Index(clouds.xyz(1_000_000)[0]))
    built = peers.trees(16, ANY_DTYPE, built_on=lambda: clouds.xyz(1_000_000)[0])
    for count in (10, 1000):
        name, inputs = f"{count:,} queries in 1,000,000", functools.cache(functools.partial(few, count))
        yield _knn(name, 16, inputs)
        yield Job(f"Index.knn k=16, {name}, built", inputs, lambda pair: index().knn(pair[1], 16), built)

    batches = themselves(
        lambda: [np.concatenate((clouds.xyz(1024) * 2)[first : first + 32]) for first in (0, 7)]
    )
    each = [peers.one_by_one(peer, 1024) for peer in peers.trees(16)]
    yield Job("knn k=16, 32 clouds of 1,024", batches, on_pair(pk.knn, 16, splits=np.arange(33) * 1024), each)

    def padded(pair: Any) -> Any:
        batch = pair[0].reshape(32, 1024, 3)
        distances, indices, _ = pk.compat.pytorch3d.knn_points(batch, batch, K=16)
        return indices, np.sqrt(distances).reshape(-1, 16)

    yield Job("compat.pytorch3d.knn_points K=16, 32 clouds of 1,024", batches, padded, each)


def _radius_jobs(clouds: Clouds) -> Iterator[Job]:
    def job(name: str, radius: float, inputs: Inputs, **targets: float) -> Job:
        others = [peers.open3d_radius(radius), peers.napf_radius(radius, False)]
        return Job(
            f"radius_search {radius} m, {name}", inputs, on_pair(pk.radius_search, radius), others, **targets
        )

    scans = themselves(clouds.xyz)
    yield job("scan", RADIUS, scans, floor=8, goal=16)
    yield job(label(1000), 2.0, themselves(lambda: clouds.xyz(1000)))
    yield job("aerial, float64", 2.0, themselves(aerial))
    yield job("indoor", 0.05, themselves(indoor))
    name = f"radius_search {RADIUS} m, scan"
    yield Job(
        f"{name}, sorted",
        scans,
        on_pair(pk.radius_search, RADIUS, sort=True),
        [peers.napf_radius(RADIUS, True)],
    )
    capped = on_pair(pk.radius_search, RADIUS, max_neighbors=32)
    yield Job(f"{name}, max_neighbors=32", scans, capped, [peers.pgeof_radius(RADIUS, 32)])
    yield Job(
        f"radius_count {RADIUS} m, scan", scans, on_pair(pk.radius_count, RADIUS), [peers.scipy_count(RADIUS)]
    )


def jobs(clouds: Clouds) -> Iterator[Job]:
    yield from _knn_jobs(clouds)
    yield from _radius_jobs(clouds)
