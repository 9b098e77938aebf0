"""What has limits but no peers: small calls, growth, threads, scratch memory, importing and first calls."""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

import pcl_kernels as pk
from pcl_kernels._scene import Scene, lattice_points
from tests.cases import CASES, arrays_in

from .clouds import Clouds
from .harness import Host, print_header, print_row

SIZES = (100_000, 1_000_000, 10_000_000)
FIRST_CALL = """
import sys, time
from pcl_kernels._scene import Scene, lattice_points
from tests.cases import CASES
start = time.perf_counter()
for name in sys.argv[1].split(", "):
    CASES[name](Scene(lattice_points(20_000)))()
print(time.perf_counter() - start)
"""
SLOWEST_TO_COMPILE = (
    "voxel_downsample", "knn", "radius_search", "farthest_point_sample", "sparse_conv_backward",
    "estimate_normals", "statistical_inliers", "dbscan", "fit_plane",
    "voxel_downsample, statistical_inliers, dbscan, estimate_normals",
)  # fmt: skip


def _sites(points: Any) -> Any:
    return pk.voxel_map(points, 0.05).coords


# Each takes a cloud, does what is not to be measured, and returns the call that is.
GROWING: dict[str, Callable[[Any], Callable[[], Any]]] = {
    "voxelize, no bounds": lambda points: functools.partial(pk.voxelize, points, 0.1, None, max_points=5),
    "voxel_downsample": lambda points: functools.partial(pk.voxel_downsample, points, 0.1),
    "knn k=8": lambda points: functools.partial(pk.knn, points[:, :3], 8),
    "radius_search, max_neighbors=8": lambda points: functools.partial(
        pk.radius_search, points[:, :3], 0.3, max_neighbors=8
    ),
    "farthest_point_sample 4,096": lambda points: functools.partial(
        pk.farthest_point_sample, points[:, :3], 4096
    ),
    "kernel_map": lambda points: functools.partial(pk.kernel_map, _sites(points)),
    "estimate_normals": lambda points: functools.partial(pk.estimate_normals, points),
    "statistical_inliers": lambda points: functools.partial(pk.statistical_inliers, points),
    "dbscan 0.3 m": lambda points: functools.partial(pk.dbscan, points, 0.3, 10),
    "fit_plane": lambda points: functools.partial(pk.fit_plane, points, 0.1),
}
SHARED = {
    "Index": lambda points: functools.partial(pk.Index, points[:, :3].copy()),
    "knn k=1, other queries": lambda points: functools.partial(
        pk.knn, points[:, :3], 1, queries=points[::-1, :3] + np.float32(0.05)
    ),
    **GROWING,
}
ON_THREADS = """
import sys, numpy as np
from benchmarks.budgets import SHARED, _seconds
points = np.load(sys.argv[1])
print(*(_seconds(prepare(points), 1, 5) for prepare in SHARED.values()))
"""


def _seconds(call: Callable[[], Any], number: int, repeat: int) -> float:
    call()
    return float(np.median(timeit.repeat(call, number=number, repeat=repeat))) / number


def small_calls() -> None:
    import torch

    print_header("100 points", "µs", "With tensors")
    for name, case in CASES.items():
        calls = (case(Scene(lattice_points(100), put)) for put in (np.array, torch.tensor))
        print_row(name, *(f"{_seconds(call, 50, 9) * 1e6:.0f}" for call in calls))


def _side_by_side(clouds: Clouds, size: int) -> Any:
    """Scans 200 m apart, so that more points are no denser."""
    count, scans = -(-size // min(map(len, clouds.scans))), clouds.scans
    shifts = np.array([(200 * (place % 9), 200 * (place // 9), 0, 0) for place in range(count)], np.float32)
    return np.concatenate([scans[place % len(scans)] + shifts[place] for place in range(count)])[:size].copy()


def _steps(calls: list[Callable[[], Any]]) -> tuple[float, str]:
    """The first call's seconds, and each next one's time over the last. They take turns, against noise."""
    rounds = [
        [_seconds(call, 1, repeat) for call, repeat in zip(calls, (9, 3, 1), strict=True)] for _ in range(3)
    ]
    small, middle, large = np.median(rounds, axis=0)
    return small, f"{middle / small:.1f}x, {large / middle:.1f}x"


def growth(clouds: Clouds) -> None:
    print_header("Job", "ms at 10⁵", "Time, wider", "Time, denser", "Memory, to 10⁷", "Scratch bytes a point")
    wider, denser = [_side_by_side(clouds, size) for size in SIZES], [clouds.sized(size)[0] for size in SIZES]
    for name, prepare in GROWING.items():
        small, widening = _steps([prepare(points) for points in wider])
        calls = [prepare(points) for points in denser]
        peaks = [Host().peak_bytes(call) for call in calls[1:]]
        result = calls[2]()
        kept = result._links.first_table if isinstance(result, pk.KernelMap) else result
        scratch = (peaks[1] - sum(array.nbytes for array in arrays_in(kept).values())) / SIZES[2]
        print_row(
            name,
            f"{small * 1e3:.1f}",
            widening,
            _steps(calls)[1],
            f"{peaks[1] / peaks[0]:.1f}x",
            f"{scratch:.0f}",
        )


def threads(clouds: Clouds) -> None:
    """Each count of threads has processes of its own, since the work is cut up to suit it."""
    counts = sorted({1, 2, numba.config.NUMBA_NUM_THREADS})
    print_header("1,000,000 points", "ms on one thread", *(f"{count} threads" for count in counts[1:]))
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/points.npy", clouds.sized(SIZES[1])[0])
        rounds = [
            [_run(ON_THREADS, path, NUMBA_NUM_THREADS=str(count))[1].split() for count in counts]
            for _ in range(5)
        ]
    for name, (one, *more) in zip(SHARED, np.median(np.array(rounds, float), axis=0).T, strict=True):
        print_row(name, f"{one * 1e3:.0f}", *(f"{one / seconds:.2f}x" for seconds in more))


def _run(*arguments: str, **environment: str) -> tuple[float, str]:
    start, command = time.perf_counter(), [sys.executable, "-c", *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, done.stdout


def start_up() -> None:
    print_header("Whole process", "Over import numpy")
    programs = (
        "import numpy",
        "import pcl_kernels",
        "from pcl_kernels import knn",
        "from pcl_kernels import *",
    )
    base, *times = np.median([[_run(program)[0] for program in programs] for _ in range(15)], axis=0)
    for program, seconds in zip(programs[1:], times, strict=True):
        print_row(program, f"{seconds / base:.2f}x")
    print_header("First call", "Compiling, s", "From the cache, s")
    for name in SLOWEST_TO_COMPILE:
        with tempfile.TemporaryDirectory() as cache:
            print_row(
                name, *(f"{float(_run(FIRST_CALL, name, NUMBA_CACHE_DIR=cache)[1]):.1f}" for _ in range(2))
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.budgets", description=__doc__)
    parser.add_argument("scans", nargs="*", type=Path, help="KITTI .bin scans (default: simulated ones)")
    parser.add_argument("--only", choices=["small", "growth", "threads", "start"])
    options = parser.parse_args()
    if options.only in (None, "small"):
        small_calls()
    if options.only in (None, "growth"):
        growth(Clouds(options.scans))
    if options.only in (None, "threads"):
        threads(Clouds(options.scans))
    if options.only in (None, "start"):
        start_up()


if __name__ == "__main__":
    main()
