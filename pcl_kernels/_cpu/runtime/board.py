"""The board: shared memory on which a job is posted, and from which threads claim its chunks."""

from typing import Any

import numpy as np

from ..._types import Array
from .compiler import helper
from .native import call_at
from .pointers import exchange, fetch_add, pointer_into, words_at

LINE = 16  # int64s that keep one thread's counters off the next one's pair of cache lines

# The first line is the job. The second has what changes while it runs.
TASK, SHARED, START, STOP, THREADS, CHUNKS = range(6)
WORKING, EXCEPTION, LATECOMERS = range(LINE, LINE + 3)
# Then each thread has a line, its seat.
NEXT_CHUNK, SIGNAL, LOCK, BOARD, THREAD = range(5)


def new_board(threads: int) -> Array:
    """A board with seats for so many threads."""
    words = np.zeros((threads + 3) * LINE, np.int64)
    skipped = -words.ctypes.data // words.itemsize % LINE
    return words[skipped : skipped + (threads + 2) * LINE].reshape(-1, LINE)


def seats(board: Array) -> Array:
    return board[2:]


@helper
def job_on(board: int) -> Any:
    return words_at(board, 2 * LINE)


@helper
def seat_of(board: int, thread: int) -> Any:
    return words_at(board + (2 + thread) * LINE * 8, LINE)


@helper
def post(board: int, task: int, shared: int, start: int, stop: int, threads: int, chunks: int) -> None:
    """Describe a job, and give each thread its share of the chunks."""
    job = job_on(board)
    job[TASK], job[SHARED], job[START], job[STOP] = task, shared, start, stop
    job[THREADS], job[CHUNKS], job[EXCEPTION], job[LATECOMERS] = threads, chunks, 0, 0
    for thread in range(threads):
        seat_of(board, thread)[NEXT_CHUNK] = chunks * thread // threads


@helper
def run_chunks(board: int, thread: int) -> None:
    """Run chunks until none is left.

    A thread works through its own share before it helps the others. So from kernel to kernel it mostly gets
    the same rows, which its core's cache still holds.
    """
    job, done = job_on(board), 0
    start, size, threads, chunks = job[START], job[STOP] - job[START], job[THREADS], job[CHUNKS]
    for turn in range(threads):
        owner = (thread + turn) % threads
        counter = pointer_into(seat_of(board, owner), NEXT_CHUNK)
        chunk = fetch_add(counter, 1)
        while chunk < chunks * (owner + 1) // threads:
            first, end = start + size * chunk // chunks, start + size * (chunk + 1) // chunks
            exception = call_at(job[TASK], (job[SHARED], first, end))
            if exception:
                exchange(pointer_into(job, EXCEPTION), exception)
            chunk, done = fetch_add(counter, 1), done + 1
    if not done:
        fetch_add(pointer_into(job, LATECOMERS), 1)
