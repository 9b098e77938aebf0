"""What has limits but no peers: small calls, growth, scratch memory, importing and first calls."""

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
    "voxelize waymo": lambda points: functools.partial(pk.voxelize, points, **pk.PRESETS["waymo"]),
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


def _seconds(call: Callable[[], Any], number: int, repeat: int) -> float:
    call()
    return float(np.median(timeit.repeat(call, number=number, repeat=repeat))) / number


def small_calls() -> None:
    import torch

    print_header("100 points", "µs", "With tensors")
    for name, case in CASES.items():
        calls = (case(Scene(lattice_points(100), put)) for put in (np.array, torch.tensor))
        print_row(name, *(f"{_seconds(call, 50, 9) * 1e6:.0f}" for call in calls))


def growth(clouds: Clouds) -> None:
    print_header("Job", "ms at 10⁵", "Time, to 10⁶", "To 10⁷", "Memory, to 10⁷", "Scratch bytes a point")
    inputs = [clouds.sized(size)[0] for size in SIZES]
    for name, prepare in GROWING.items():
        calls = [prepare(points) for points in inputs]
        small, middle, large = (
            _seconds(call, 1, repeat) for call, repeat in zip(calls, (21, 5, 3), strict=True)
        )
        peaks = [Host().peak_bytes(call) for call in calls[1:]]
        result = calls[2]()
        kept = result._links.first_table if isinstance(result, pk.KernelMap) else result
        scratch = (peaks[1] - sum(array.nbytes for array in arrays_in(kept).values())) / SIZES[2]
        ratios = middle / small, large / middle, peaks[1] / peaks[0]
        print_row(name, f"{small * 1e3:.1f}", *(f"{ratio:.1f}x" for ratio in ratios), f"{scratch:.0f}")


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
    parser.add_argument("--only", choices=["small", "growth", "start"])
    options = parser.parse_args()
    if options.only in (None, "small"):
        small_calls()
    if options.only in (None, "growth"):
        growth(Clouds(options.scans))
    if options.only in (None, "start"):
        start_up()


if __name__ == "__main__":
    main()
