"""Worker threads that a job never waits for, unless one is in the middle of its chunks.

The caller posts the job, wakes the workers and starts on it. One that comes too late finds the job closed,
and its share done. They sleep between calls, so they take no core from other work, and the system runs them
promptly when they wake.

They are bare threads, started and parked with the portable functions of Python's C API, and never take the
GIL.
"""

import ctypes
from typing import Any

from numba import types

from ..._types import Array
from .board import (
    BOARD,
    EXCEPTION,
    LINE,
    LOCK,
    SIGNAL,
    THREAD,
    THREADS,
    WORKING,
    job_on,
    post,
    run_chunks,
    seat_of,
    seats,
)
from .compiler import helper, jit
from .native import address_of, keep_for_good, python_function, raise_if_any
from .pointers import exchange, fetch_add, peek, pointer_into, replace_if, words_at

CALLER = 0  # the thread that posted the job
FAN_OUT = 4  # workers that each thread wakes, so that waking many takes few steps
CALLER_SPINS = 300_000  # about 0.1 ms. If a last chunk takes longer, its worker may need the caller's core
WORKER_SPINS = 150_000  # about as long as Python takes between the kernels of one call
IDLE, SIGNALLED, ASLEEP = range(3)

_acquire = types.ExternalFunction("PyThread_acquire_lock", types.int32(types.int64, types.int32))
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.int64))


@helper
def _signal(seat: Any) -> None:
    if exchange(pointer_into(seat, SIGNAL), SIGNALLED) == ASLEEP:
        _release(seat[LOCK])


@helper
def _await_signal(seat: Any, spins: int) -> None:
    state = pointer_into(seat, SIGNAL)
    while spins > 0 and peek(state) == IDLE:
        spins -= 1
    if replace_if(state, IDLE, ASLEEP):
        _acquire(seat[LOCK], 1)
    exchange(state, IDLE)


@helper
def _join(working: Any) -> bool:
    """Count one more thread as working, unless none is: then the job is closed."""
    while True:
        count = peek(working)
        if count == 0 or replace_if(working, count, count + 1):
            return count > 0


@helper
def _take_part(board: int, thread: int) -> bool:
    """Wake some more workers, run chunks, and leave the job. Returns whether this thread was the last out."""
    job = job_on(board)
    for worker in range(FAN_OUT * thread + 1, min(FAN_OUT * (thread + 1) + 1, job[THREADS])):
        _signal(seat_of(board, worker))
    if thread < job[THREADS]:  # or else it was woken for an earlier job
        run_chunks(board, thread)
    return fetch_add(pointer_into(job, WORKING), -1) == 1


def _work(seat_address: int) -> int:
    seat = words_at(seat_address, LINE)
    board = seat[BOARD]
    while seat[LOCK]:  # for ever
        _await_signal(seat, WORKER_SPINS)
        if _join(pointer_into(job_on(board), WORKING)) and _take_part(board, seat[THREAD]):
            _signal(seat_of(board, CALLER))
    return 0


@jit
def _drive(board: int, task: int, shared: int, start: int, stop: int, threads: int, chunks: int) -> int:
    post(board, task, shared, start, stop, threads, chunks)
    exchange(pointer_into(job_on(board), WORKING), 1)
    if not _take_part(board, CALLER):
        _await_signal(seat_of(board, CALLER), CALLER_SPINS)
    raise_if_any(job_on(board)[EXCEPTION])
    return 0


_worker = jit(_work, for_c=True)


def start_workers(board: Array) -> int:
    """Start a thread for every seat but the caller's, and return their driver's address.

    A thread that the system refuses is only a worker that never comes.
    """
    word = ctypes.c_void_p
    new_lock = python_function("PyThread_allocate_lock", word)
    acquire = python_function("PyThread_acquire_lock", ctypes.c_int, word, ctypes.c_int)
    start_thread = python_function("PyThread_start_new_thread", ctypes.c_ulong, word, word)
    driver, work = address_of(_drive), address_of(_worker, for_c=True)
    keep_for_good(board)
    for thread, seat in enumerate(seats(board)):
        seat[[LOCK, BOARD, THREAD]] = new_lock(), board.ctypes.data, thread
        acquire(seat.item(LOCK), 1)
        if thread != CALLER:
            start_thread(work, seat.ctypes.data)
    return driver
