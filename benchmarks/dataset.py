"""Time `pcl-kernels voxelize` and the usual script as whole processes, and measure their memory."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import pcl_kernels as pk

from .clouds import Clouds

ROUNDS = 3
PRESET = "kitti"


def _run(*arguments: object) -> tuple[float, float]:
    """The seconds, and the peak resident MB of the largest process."""
    os.sync()  # so that one run does not pay for writing back the last one's files
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def _check_agreement(ours: Path, theirs: Path, scans: int) -> None:
    dataset = pk.VoxelDataset(ours)
    for item in map(dataset.__getitem__, range(scans)):
        with np.load(theirs / f"{item['source']}.npz") as expected:
            np.testing.assert_array_equal(item["points"], expected["points"])
            np.testing.assert_array_equal(item["coords"], expected["coords"][:, ::-1])


def _compare(folder: Path, clouds: Clouds, count: int) -> str:
    inputs, ours, theirs = folder / "scans", folder / "ours", folder / "theirs"
    inputs.mkdir(exist_ok=True)
    for number in range(count):
        clouds.scans[number % len(clouds.scans)].tofile(inputs / f"{number:06}.bin")
    command = "pcl_kernels", "voxelize", inputs, "--out", ours, "--preset", PRESET
    rounds = []
    for _ in range(ROUNDS):
        first, rerun = _run(*command), _run(*command)
        baseline = _run("benchmarks.dataset_baseline", inputs, theirs)
        _check_agreement(ours, theirs, min(count, len(clouds.scans)))
        rounds.append((*first, rerun[0], baseline[0]))
        shutil.rmtree(ours)
        shutil.rmtree(theirs)
    seconds, memory, again, peer = map(statistics.median, zip(*rounds, strict=True))
    return f"| {count:,} | {seconds:.2f} | {peer:.2f} | {peer / seconds:.1f}x | {again:.2f} | {memory:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.dataset", description=__doc__)
    parser.add_argument("scans", nargs="*", type=Path, help="KITTI .bin scans (default: simulated ones)")
    clouds = Clouds(parser.parse_args().scans)
    print("| Scans | s | Script s | Ratio | Rerun s | Peak MB |\n|" + " --- |" * 6)
    with tempfile.TemporaryDirectory() as folder:
        for count in (1, 100, 1000):
            print(_compare(Path(folder), clouds, count), flush=True)


if __name__ == "__main__":
    main()
