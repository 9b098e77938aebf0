"""Run a job's scans on local threads, or on the caller's executor or Dask cluster."""

import itertools
import queue
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from .job import Job, failure
from .loading import Loaded
from .manifest import Failure, Manifest, PendingScan, StoredScan

Result = StoredScan | Failure

# Scans handed out and not yet back. They hold no points while they wait, so this can suit a large cluster.
MOST_SUBMITTED = 4096


def check_executor(executor: Any) -> Any:
    if hasattr(executor, "get_executor"):  # a Dask client, which would otherwise reuse an equal task's result
        return executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}; for a "
            "scheduler's address, pass distributed.Client(address)"
        )
    return executor


def compile_kernels(job: Job, manifest: Manifest) -> None:
    """Ctrl-C can interrupt a compilation only on the main thread. An unusable GPU shows here too."""
    rows = np.zeros((2, len(manifest.columns)), manifest.dtype)
    if job.settings["bounds"]:
        rows[:, :3] = np.add(job.settings["bounds"][:3], np.divide(job.settings["voxel_size"], 4))
    labels = np.zeros(2, np.int64) if "labels" in job.settings else None
    try:
        job.voxelize(Loaded(rows, manifest.columns, labels), alone=True)
    except RuntimeError as error:  # the base of CUDA's errors
        if job.gpu is None:
            raise
        raise OSError(f"GPU {job.gpu} is not usable ({error}); run pcl-kernels doctor") from error


def store_locally(job: Job, scans: list[PendingScan], workers: int) -> Generator[Result, None, None]:
    """Threads suffice, since reading, the kernels, checksums and writing all release the GIL."""
    if min(workers, len(scans)) <= 1:
        yield from map(job.store, scans)
        return
    with ThreadPoolExecutor(workers) as pool:
        yield from store_on(pool, job, scans, 4 * workers)


def store_on(
    executor: Any, job: Job, scans: list[PendingScan], window: int = MOST_SUBMITTED
) -> Generator[Result, None, None]:
    """Results as they finish. On leaving, no scan is still waiting to start."""
    waiting = iter(scans)
    running: dict[Future[Result], PendingScan] = {}
    finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
    try:
        while True:
            for scan in itertools.islice(waiting, window - len(running)):
                future = executor.submit(job.store, scan, True)
                running[future] = scan
                future.add_done_callback(finished.put)
            if not running:
                return
            future = finished.get()
            yield _result(future, running.pop(future))
    finally:
        wait([future for future in running if not future.cancel()])


def _result(future: Future[Result], scan: PendingScan) -> Result:
    if future.cancelled():
        raise ConnectionError("the executor stopped; run the same command again to finish")
    if type(future.exception()).__name__ == "KilledWorker":  # Dask's, once it has tried several workers
        return failure(scan, RuntimeError("every worker that tried it died, perhaps for lack of memory"))
    return future.result()
