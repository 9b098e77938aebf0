"""Who runs a kernel's chunks: Numba's threads while the machine is quiet, and otherwise our own workers.

Numba's threads spin between calls, and PyTorch shares them, so on free cores they start soonest. But each
call waits for every one of them, which takes milliseconds if one has lost its core. After such a stall the
workers take over for a while.
"""

import contextlib
import ctypes
import functools
import multiprocessing
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
import numpy as np

from .board import EXCEPTION, LATECOMERS, job_on, new_board, post, run_chunks
from .compiler import Compiled, jit
from .native import address_of, raise_if_any
from .workers import start_workers

# In nanoseconds.
STALL = 1_000_000  # longer than waking a thread takes, and shorter than another program's turn on a core
RESPITE_PER_STALL = 100  # so trying Numba's threads again costs a busy machine about a hundredth of its time
LONGEST_RESPITE = 2_000_000_000
MIN_WAKING_WORK = 100_000  # below this, waking the workers costs what they save

NO_TEAM = 0, 0, 1, 1  # a launcher's driver, board, threads and chunks, to run on the calling thread
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's flags of a process


def _drive(board: int, task: int, shared: int, start: int, stop: int, threads: int, chunks: int) -> int:
    post(board, task, shared, start, stop, threads, chunks)
    for thread in numba.prange(threads):
        run_chunks(board, np.int64(thread))
    raise_if_any(job_on(board)[EXCEPTION])
    return 0


_numba_driver = jit(_drive, parallel=True)


def _start_numbas_threads() -> None:
    """That sets OpenMP's thread count, which is PyTorch's too, and how processes start. Both are put back."""
    with contextlib.ExitStack() as restore:
        start_method = multiprocessing.get_start_method(allow_none=True)
        restore.callback(multiprocessing.set_start_method, start_method, force=True)
        with contextlib.suppress(ImportError, AttributeError):  # no OpenMP; or Windows, where none is shared
            openmp = ctypes.CDLL(import_module("numba.np.ufunc.omppool").__file__)
            restore.callback(openmp.omp_set_num_threads, openmp.omp_get_max_threads())
        numba.get_num_threads()


def _is_forked() -> bool:
    """Whether this process is a fork, even one from before our import. Only Linux has need to know."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


class Team:
    """The threads of this process. One call at a time may use them."""

    def __init__(self) -> None:
        _start_numbas_threads()
        # The workqueue layer aborts if another thread is in a parallel function of the user's. GNU OpenMP
        # hangs in a child, if any library used it in the parent.
        is_safe = numba.threading_layer() != "workqueue" and not _is_forked()
        self._numba_driver = address_of(_numba_driver) if is_safe else 0
        # numba.get_num_threads, without the lock that it takes each time to see that the threads are started
        self.allowed_threads = import_module("numba.np.ufunc.parallel")._get_num_threads
        self._board = new_board(numba.config.NUMBA_NUM_THREADS)
        self._board_address = self._board.ctypes.data
        self._workers_driver = start_workers(self._board)
        self.busy_until: float = 0 if is_safe else np.inf  # by perf_counter_ns

    def run(self, launch: Compiled, span: range, chunks: int, work: float, arguments: Any) -> None:
        """Launch a kernel on some items, whose ``work`` is in rough nanoseconds, in up to so many chunks."""
        threads, began = min(self.allowed_threads(), chunks), time.perf_counter_ns()
        is_busy = began < self.busy_until
        sharing = self._board_address, threads, chunks
        if threads < 2 or (is_busy and work < MIN_WAKING_WORK):
            launch(span.start, span.stop, *NO_TEAM, arguments)
        elif is_busy:
            launch(span.start, span.stop, self._workers_driver, *sharing, arguments)
        else:
            cpu_began = time.thread_time_ns()
            launch(span.start, span.stop, self._numba_driver, *sharing, arguments)
            elapsed = time.perf_counter_ns() - began
            if elapsed > STALL:
                self._look_for_stall(elapsed, time.thread_time_ns() - cpu_began)

    def _look_for_stall(self, elapsed: int, on_cpu: int) -> None:
        """A stall shows as a thread too late for any chunk, or as time when the caller did not run."""
        lost = elapsed if self._board.item(LATECOMERS) else elapsed - on_cpu
        if lost > STALL:
            self.busy_until = time.perf_counter_ns() + min(lost * RESPITE_PER_STALL, LONGEST_RESPITE)


team = functools.cache(Team)


def allowed_threads() -> int:
    """What ``numba.set_num_threads`` has left, without starting any thread to find out."""
    return int(team().allowed_threads() if team.cache_info().currsize else numba.config.NUMBA_NUM_THREADS)
