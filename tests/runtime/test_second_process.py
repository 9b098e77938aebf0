"""A second process compiles a call's later kernels, and nothing depends on it."""

import os

import psutil
import pytest

from tests.support import run_python

TWO_THREADS = {"NUMBA_NUM_THREADS": "2"}
REHEARSE = """
import numpy as np, pcl_kernels as pk
from pcl_kernels._cpu.runtime import parallel, recycling, rehearsal

parallel.rehearsed_threads = 2
points = np.random.default_rng(0).random((50_000, 3), np.float32)
for function, arguments in [
    (pk.voxel_downsample, {"voxel_size": 0.1}),
    (pk.knn, {"k": 8}),
    (pk.dbscan, {"radius": 0.1, "min_points": 4}),
]:
    missing = rehearsal.missing_kernels(function, {"points": points, **arguments})
    print(*{kernel.py_func.__module__.rpartition(".")[2] for kernel, _ in missing})
"""
CALL = """
import os, signal, sys, psutil, numpy as np, pcl_kernels as pk
from pcl_kernels._cpu.runtime import cache, second_process

cache.LONGEST_WAIT = 0.5
{setup}
print(pk.voxel_map(np.float32([[0, 0, 0], [1, 0, 0], [0.1, 0, 0]]), 0.5).point_to_voxel.tolist())
print(*(child.pid for child in psutil.Process().children()))
"""


def test_a_rehearsal_finds_the_last_kernels_of_a_call_without_compiling_any(tmp_path):
    voxels, knn, dbscan = map(
        str.split, run_python(REHEARSE, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_NUM_THREADS="1").splitlines()
    )
    assert {"keys", "grouping", "voxelize", "sorting"} <= {*voxels}
    assert {"curve", "buckets", "growth", "knn"} <= {*knn}
    assert {"growth", "radius", "dbscan"} <= {*dbscan}
    assert {path.name.partition(".")[0] for path in tmp_path.rglob("*.nbc")} == {"recycling"}


def test_the_caller_loads_what_the_second_process_compiled(tmp_path):
    program = """
import time, numpy as np, pcl_kernels as pk
from numba.core import event
from pcl_kernels._cpu.runtime import cache, compiler, recycling

def ask_and_wait(ask=compiler.ask_for_later_kernels):
    ask()
    while not list(cache.cache_folder().glob("voxelize._describe*.nbc")):
        time.sleep(0.05)

compiler.ask_for_later_kernels = ask_and_wait
with event.install_recorder("numba:compile") as compilations:
    print(pk.voxel_map(np.float32([[0, 0, 0], [1, 0, 0]]), 0.5).counts.tolist())
names = {entry.data["dispatcher"].py_func.__name__ for _, entry in compilations.buffer}
print("_find_block_extents" in names, "_describe" in names)
"""
    assert run_python(program, NUMBA_CACHE_DIR=str(tmp_path), **TWO_THREADS) == "[1, 1]\nTrue False"


@pytest.mark.parametrize(
    ("setup", "threads", "children"),
    [
        ("", "2", 1),
        ("", "1", 0),
        ("sys.executable = '/nowhere/python'", "2", 0),
        ("sys.executable = '/bin/sleep'", "2", 0),  # a program that embeds Python
    ],
)
def test_it_starts_only_where_it_should_and_ends_with_the_caller(tmp_path, setup, threads, children):
    output = run_python(CALL.format(setup=setup), NUMBA_CACHE_DIR=str(tmp_path), NUMBA_NUM_THREADS=threads)
    result, _, started = output.partition("\n")
    assert (result, len(started.split())) == ("[0, 1, 0]", children)
    assert not any(psutil.pid_exists(int(number)) for number in started.split())


@pytest.mark.skipif(os.name != "posix", reason="needs SIGSTOP")
def test_a_process_that_hangs_on_a_kernel_is_not_awaited_for_ever(tmp_path):
    setup = """
import contextlib, filelock
claim, held = cache.DiskCache.claim, contextlib.ExitStack()

def claim_what_is_taken(self, signature):
    if second_process._process:
        second_process._process.send_signal(signal.SIGSTOP)
    with contextlib.suppress(filelock.Timeout):
        held.enter_context(filelock.FileLock(self._path(signature).with_suffix(".lock")).acquire(0))
    return claim(self, signature)

cache.DiskCache.claim = claim_what_is_taken
"""
    output = run_python(CALL.format(setup=setup), NUMBA_CACHE_DIR=str(tmp_path), **TWO_THREADS)
    assert output.startswith("[0, 1, 0]")


def test_a_warm_cache_starts_no_process():
    run_python(CALL.format(setup=""), **TWO_THREADS)
    assert run_python(CALL.format(setup=""), **TWO_THREADS) == "[0, 1, 0]"
