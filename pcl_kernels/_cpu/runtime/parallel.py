"""The decorator that spreads a range kernel over the cores, wherever that is safe."""

import contextlib
import contextvars
import functools
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba

from .compiler import Compiled, jit, routine
from .native import call_at, make_task, raise_if_any
from .team import NO_TEAM, allowed_threads, team

# Work is measured in rough nanoseconds on one core.
MIN_PARALLEL_WORK = 30_000  # below this, waking the threads costs what they save
MIN_CHUNK_WORK = 8_000  # a chunk must outweigh the atomic that claims it
SLICE_WORK = 50_000_000  # Python regains control, and sees Ctrl-C, after this much
MAX_SLICE_WORK = 1_000_000_000  # even at the worst, unless that leaves a thread less than MIN_SLICE_WORK
MIN_SLICE_WORK = 2_000_000
CHUNKS_PER_THREAD = 8  # enough to even out unequal items and busy cores

# One call at a time has the team, and the others work alone. A forked child, which has none of the team's
# threads, finds it taken for good.
_team_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _team_lock.acquire(blocking=False))

rehearsed_threads = 0  # in the second process, which has one thread, those of the process that it serves
_alone = contextvars.ContextVar("alone", default=False)


@contextlib.contextmanager
def on_one_thread(alone: bool) -> Iterator[None]:
    """For a caller whose own threads already fill the cores."""
    token = _alone.set(alone)
    try:
        yield
    finally:
        _alone.reset(token)


def thread_count() -> int:
    """The most threads that a kernel can have."""
    return int(numba.config.NUMBA_NUM_THREADS)


def _works_alone() -> bool:
    return thread_count() == 1 or _alone.get() or multiprocessing.parent_process() is not None


def threads_at_hand() -> int:
    """The threads that a kernel would most likely get now, for planning how to cut up its work."""
    return rehearsed_threads or (1 if _works_alone() else allowed_threads())


def _make_launcher(function: Callable[..., None]) -> Compiled:
    body = routine(function)

    def launch(
        start: int, stop: int, driver: int, board: int, threads: int, chunks: int, arguments: Any
    ) -> None:
        task, shared = make_task(body, arguments)
        if driver:
            raise_if_any(call_at(driver, (board, task, shared, start, stop, threads, chunks)))
        else:
            raise_if_any(call_at(task, (shared, start, stop)))

    launch.__module__, launch.__qualname__ = function.__module__, function.__code__.co_qualname
    return jit(launch)


def _run_slice(launch: Compiled, start: int, stop: int, cost: float, arguments: Any) -> None:
    work = (stop - start) * cost
    chunks = int(min(thread_count() * CHUNKS_PER_THREAD, work / MIN_CHUNK_WORK, stop - start))
    if chunks < 2 or _works_alone() or not _team_lock.acquire(blocking=False):
        launch(start, stop, *NO_TEAM, arguments)
        return
    try:
        team().run(launch, range(start, stop), chunks, work, arguments)
    finally:
        _team_lock.release()


def kernel(function: Callable[..., None]) -> Compiled:
    """Turn ``function(start, stop, *arguments)`` into a parallel call ``(count, *arguments, cost=...)``.

    The function handles the items ``start`` to ``stop``, and its result must not depend on how
    ``range(count)`` is cut up. ``cost`` is the time of one item in rough nanoseconds. Where that depends on
    the data, ``worst_cost`` sizes the first slice, and the time that each slice takes sizes the next.
    """
    launch = _make_launcher(function)

    @functools.wraps(function)
    def run(count: int, *arguments: Any, cost: float, worst_cost: float = 0) -> None:
        if count * cost < MIN_PARALLEL_WORK and count * worst_cost < SLICE_WORK:
            launch(0, count, *NO_TEAM, arguments)
            return
        start, step = 0, SLICE_WORK / max(cost, worst_cost)
        while start < count:
            stop = min(start + max(int(step), thread_count()), count)
            began = time.perf_counter_ns()
            _run_slice(launch, start, stop, cost, arguments)
            if worst_cost:
                # Quick items say little about the next ones, so a slice grows only as far as it has to.
                enough = max(MIN_SLICE_WORK * thread_count() / cost, MAX_SLICE_WORK / worst_cost)
                step = min(SLICE_WORK * (stop - start) / (time.perf_counter_ns() - began + 1), enough)
            start = stop

    return run


def serial_kernel(function: Callable[..., None]) -> Compiled:
    """The same for a function whose items depend on earlier ones: one thread runs the slices in order."""
    body = jit(function)

    @functools.wraps(function)
    def run(count: int, *arguments: Any, cost: float) -> None:
        if count * cost < SLICE_WORK:
            body(0, count, *arguments)
            return
        step = int(SLICE_WORK / cost) + 1
        for start in range(0, count, step):
            body(start, min(start + step, count), *arguments)

    return run
