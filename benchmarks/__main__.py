"""Check each operator against its peers, time them side by side, and print ratios and peak memory."""

import argparse
import contextlib
import importlib
import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from . import (
    boxes,
    convolution,
    devoxelize,
    edges,
    neighbors,
    perception,
    preprocessing,
    ragged,
    readers,
    samples,
    sampling,
    voxels,
)
from .clouds import Clouds
from .harness import Gpu, Host, Job, print_table


def _cpu_jobs(clouds: Clouds) -> Iterable[Job]:
    with contextlib.suppress(ImportError):
        importlib.import_module(
            "torch"
        )  # before spconv, which then shares its threads and does not fight them
    print(f"CPU: {get_host_cpu_name()}, {numba.get_num_threads()} threads")
    return itertools.chain(
        voxels.jobs(clouds),
        ragged.jobs(clouds, np, [(None, 4), (None, 64)]),
        neighbors.jobs(clouds),
        edges.jobs(clouds, np),
        sampling.jobs(clouds),
        convolution.jobs(clouds, np),
        devoxelize.jobs(clouds, np),
        preprocessing.jobs(clouds),
        perception.jobs(clouds),
        boxes.jobs(clouds),
        samples.jobs(clouds),
        readers.jobs(clouds),
    )


def _gpu_jobs(clouds: Clouds) -> Iterable[Job]:
    import cupy

    from . import gpu_neighbors, gpu_voxels

    print(f"GPU: {cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}, CuPy {cupy.__version__}")
    sizes = [(None, 4), (10_000_000, 4), (1_000_000, 64)]
    return itertools.chain(
        gpu_voxels.jobs(clouds),
        ragged.jobs(clouds, cupy, sizes),
        gpu_neighbors.jobs(clouds),
        edges.jobs(clouds, cupy),
        convolution.jobs(clouds, cupy),
        devoxelize.jobs(clouds, cupy),
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("scans", nargs="*", type=Path, help="KITTI .bin scans (default: simulated ones)")
    parser.add_argument("--gpu", action="store_true", help="time the CUDA kernels")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the jobs whose names match")
    options = parser.parse_args()

    clouds = Clouds(options.scans)
    jobs = _gpu_jobs(clouds) if options.gpu else _cpu_jobs(clouds)
    kind = "real" if options.scans else "simulated"
    print(f"Input: {len(clouds.scans)} {kind} scans of about {len(clouds.scans[0]):,} points")
    chosen = (job for job in jobs if re.search(options.only, job.name))
    if not print_table(Gpu() if options.gpu else Host(), chosen):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
