"""The decorator that spreads a range kernel over the cores, wherever that is safe."""

import contextlib
import contextvars
import functools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np

from .compiler import Compiled, helper, jit, routine
from .memory import fetch_add, pointer_into
from .tasks import address_of, call_at, make_task

# Work is measured in rough nanoseconds on one core.
MIN_PARALLEL_WORK = 30_000  # below this, waking the threads costs what they save
MIN_CHUNK_WORK = 8_000  # a chunk must outweigh the atomic that claims it
SLICE_WORK = 50_000_000  # Python regains control, and sees Ctrl-C, after this much
MAX_SLICE_WORK = 1_000_000_000  # even at the worst, unless that leaves a thread less than MIN_SLICE_WORK
MIN_SLICE_WORK = 2_000_000
CHUNKS_PER_THREAD = 8  # enough to even out unequal items and busy cores
COUNTER_SPACING = 8  # int64s in a cache line

# Numba's workqueue layer aborts when two threads enter it, and GNU OpenMP kills a forked child that does.
# So one thread at a time holds this lock, the others work alone, and a child finds it taken for good.
_thread_pool = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _thread_pool.acquire(blocking=False))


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


@helper
def _claim_chunks(
    task: int, shared: int, start: int, stop: int, thread: int, chunks: int, claimed: Any
) -> int:
    """Run chunks until none is left, and return how many failed.

    A thread works through its own share before it helps the others. So from kernel to kernel it mostly gets
    the same rows, which its core's cache still holds.
    """
    size, threads, failures = stop - start, len(claimed), 0
    for turn in range(threads):
        owner = (thread + turn) % threads
        counter = pointer_into(claimed, owner * COUNTER_SPACING)
        chunk = fetch_add(counter, 1)
        while chunk < chunks * (owner + 1) // threads:
            failures += call_at(
                task, (shared, start + size * chunk // chunks, start + size * (chunk + 1) // chunks)
            )
            chunk = fetch_add(counter, 1)
    return failures


def _drive(task: int, shared: int, start: int, stop: int, threads: int, chunks: int) -> int:
    claimed = np.empty((threads, COUNTER_SPACING), np.int64)
    for owner in range(threads):
        claimed[owner, 0] = chunks * owner // threads
    failures = 0
    for thread in numba.prange(threads):
        failures += _claim_chunks(task, shared, start, stop, np.int64(thread), chunks, claimed)
    if failures:
        raise MemoryError
    return 0


_driver = jit(_drive, parallel=True)


@functools.cache
def _start_threads() -> int:
    """Start Numba's pool, and return the driver's address. Other libraries' settings are restored."""
    torch = sys.modules.get("torch")  # which shares OpenMP, and so its thread count, with Numba
    torch_threads = torch.get_num_threads() if torch else None
    start_method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)
    if torch and torch.get_num_threads() != torch_threads:
        torch.set_num_threads(torch_threads)
    return address_of(_driver, 6)


def _make_launcher(function: Callable[..., None]) -> Compiled:
    body = routine(function)

    def launch(start: int, stop: int, driver: int, threads: int, chunks: int, arguments: Any) -> None:
        task, shared = make_task(body, arguments)
        if (
            call_at(driver, (task, shared, start, stop, threads, chunks))
            if driver
            else call_at(task, (shared, start, stop))
        ):
            raise MemoryError("a kernel could not allocate its scratch memory")

    # The name keeps each launcher's symbols and cache entries apart from the others'.
    launch.__module__, launch.__qualname__ = function.__module__, f"{function.__qualname__}_launch"
    return jit(launch)


def _run_slice(launch: Compiled, start: int, stop: int, cost: float, arguments: Any) -> None:
    # A worker process shares the cores with its siblings, and may have been forked before our import.
    if (
        _alone.get()
        or multiprocessing.parent_process() is not None
        or not _thread_pool.acquire(blocking=False)
    ):
        launch(start, stop, 0, 1, 1, arguments)
        return
    try:
        driver, threads, count = _start_threads(), numba.get_num_threads(), stop - start
        chunks = min(threads * CHUNKS_PER_THREAD, int(count * cost / MIN_CHUNK_WORK), count)
        launch(start, stop, driver if min(threads, chunks) > 1 else 0, threads, chunks, arguments)
    finally:
        _thread_pool.release()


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
            launch(0, count, 0, 1, 1, arguments)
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
