"""Run tasks on local threads, or on the caller's executor or Dask cluster."""

import itertools
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from .. import _checks as checks

Task = TypeVar("Task")
Result = TypeVar("Result")

# Tasks handed out and not yet back. They hold no points while they wait, so this can suit a large cluster.
MOST_SUBMITTED = 4096
MAX_GPU_WORKERS = 8  # each has a stream, so one's reading and writing overlap the others' kernels
PATIENCE = 20  # seconds that a cluster may have no worker
DIED = "every worker that tried it died, perhaps for lack of memory"


def check_workers(workers: int | None, gpu: int | None = None) -> int:
    if workers is not None:
        return checks.integer("workers", workers)
    from numba import config

    return config.NUMBA_NUM_THREADS if gpu is None else min(max(config.NUMBA_NUM_THREADS, 3), MAX_GPU_WORKERS)


class Runner:
    """Local threads, or the caller's executor or Dask client."""

    def __init__(self, executor: Any, workers: int) -> None:
        self._client = executor if hasattr(executor, "get_executor") else None
        if executor is not None and self._client is None and not hasattr(executor, "submit"):
            raise TypeError(
                f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}; for a "
                "scheduler's address, pass distributed.Client(address)"
            )
        # Dask would otherwise reuse an equal task's result.
        self._executor = executor if self._client is None else executor.get_executor(pure=False)
        self._workers = workers
        self._stopping = threading.Event()
        self.is_local = executor is None

    def is_serial(self, count: int) -> bool:
        return self.is_local and min(self._workers, count) <= 1

    def require_workers(self) -> None:
        """A cluster that scales with its work, or has asked for workers, is waited for."""
        cluster = getattr(self._client, "cluster", None)
        if self._client is None or getattr(cluster, "_adaptive", None):
            return
        deadline = time.monotonic() + PATIENCE
        # Not its `plan`, which still lists the workers that it has given up on.
        while not (getattr(cluster, "requested", None) or self._client.nthreads()):
            if time.monotonic() > deadline:
                raise ConnectionError(
                    f"the Dask scheduler has had no worker for {PATIENCE} seconds; start some with "
                    f"'dask worker {self._client.scheduler.address}', and run the same command again"
                )
            time.sleep(0.2)

    def until_stopped(self, items: Iterator[Result]) -> Iterator[Result]:
        """For a long task on a local thread, which Ctrl-C does not reach."""
        for item in items:
            if self._stopping.is_set():
                raise CancelledError
            yield item

    def run(
        self, work: Callable[[Task], Result], tasks: list[Task], killer: Callable[[Task], Result]
    ) -> Generator[Result, None, None]:
        """Results as they finish, with `killer`'s for a task that kills its workers."""
        if self.is_serial(len(tasks)):
            yield from map(work, tasks)
        elif self.is_local:  # reading, the kernels, checksums and writing all release the GIL
            with ThreadPoolExecutor(self._workers) as pool:
                yield from self._results(pool, work, tasks, 4 * self._workers, [])
        else:
            # Dask blames every task that a dying worker held, so each of those gets a turn alone.
            suspects: list[Task] = []
            killers: list[Task] = []
            yield from self._results(self._executor, work, tasks, MOST_SUBMITTED, suspects)
            yield from self._results(self._executor, work, suspects, 1, killers)
            yield from map(killer, killers)

    def _results(
        self,
        executor: Any,
        work: Callable[[Task], Result],
        tasks: list[Task],
        window: int,
        blamed: list[Task],
    ) -> Iterator[Result]:
        """On leaving, no task is still waiting to start."""
        waiting = iter(tasks)
        running: dict[Future[Result], Task] = {}
        finished: queue.SimpleQueue[Future[Result]] = queue.SimpleQueue()
        try:
            while True:
                for task in itertools.islice(waiting, window - len(running)):
                    future = executor.submit(work, task)
                    running[future] = task
                    future.add_done_callback(finished.put)
                if not running:
                    return
                future = self._next(finished)
                task = running.pop(future)
                if type(future.exception()).__name__ == "KilledWorker":
                    blamed.append(task)
                else:
                    yield future.result()
        except (BrokenExecutor, CancelledError):
            raise ConnectionError(
                "the executor stopped or lost a process, perhaps for lack of memory; run the same command "
                "again to finish"
            ) from None
        finally:
            if running:
                self._stopping.set()
            wait([future for future in running if not future.cancel()])

    def _next(self, finished: "queue.SimpleQueue[Future[Result]]") -> Future[Result]:
        while True:
            try:
                return finished.get(timeout=PATIENCE)
            except queue.Empty:
                self.require_workers()
