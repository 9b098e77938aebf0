"""Time the default threads against one thread, on a quiet machine and beside other busy processes."""

import argparse
import contextlib
import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np

import pcl_kernels as pk

from .clouds import Clouds
from .harness import Call, print_header, print_row

FLOOR = 0.7
ROUNDS = 8
TURN_SECONDS = 0.25  # many of the scheduler's time slices


def _convolve(coords: Any) -> Any:
    features, weights = np.ones((len(coords), 32), np.float32), np.ones((27, 32, 32), np.float32)
    return pk.sparse_conv(features, weights, pk.kernel_map(coords))


def _jobs(clouds: Clouds) -> dict[str, tuple[Call, Sequence[Any]]]:
    def voxelize(points: Any) -> Any:
        return pk.voxelize(points, **pk.PRESETS["kitti"])

    return {
        "voxelize kitti, scan": (voxelize, clouds.scans),
        "voxelize kitti, 20,000 points": (voxelize, clouds.sized(20_000)),
        "voxel_downsample, scan": (lambda points: pk.voxel_downsample(points, 0.1), clouds.scans),
        "knn k=16, scan": (lambda points: pk.knn(points, 16), clouds.xyz()),
        "knn k=16, 2,000 points": (lambda points: pk.knn(points, 16), clouds.xyz(2000)),
        "dbscan, scan": (lambda points: pk.dbscan(points, 0.3, 10), clouds.scans),
        "kernel_map + sparse_conv, scan": (
            _convolve,
            [pk.voxel_map(scan, 0.05).coords for scan in clouds.scans],
        ),
    }


@contextlib.contextmanager
def _busy_processes(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def _take_turn(call: Callable[[Any], Any], inputs: Sequence[Any], threads: int) -> float:
    """The mean seconds of a call. A median would hide the stalls."""
    numba.set_num_threads(threads)
    rotation, calls, start = itertools.cycle(inputs), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < TURN_SECONDS:
        call(next(rotation))
        calls += 1
    return elapsed / calls


def _speed_up(call: Call, inputs: Sequence[Any]) -> float:
    counts = 1, numba.config.NUMBA_NUM_THREADS
    one, default = np.mean(
        [[_take_turn(call, inputs, count) for count in counts] for _ in range(ROUNDS)], axis=0
    )
    return float(one / default)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.busy", description=__doc__)
    parser.add_argument("scans", nargs="*", type=Path, help="KITTI .bin scans (default: simulated ones)")
    print_header("Job", "Quiet", "Beside one", "Beside two")
    for name, (call, inputs) in _jobs(Clouds(parser.parse_args().scans)).items():
        call(inputs[0])
        ratios = []
        for others in range(3):
            with _busy_processes(others):
                ratios.append(_speed_up(call, inputs))
        print_row(name, *(f"{ratio:.2f}x" + " MISSED" * (ratio < FLOOR) for ratio in ratios))


if __name__ == "__main__":
    main()
