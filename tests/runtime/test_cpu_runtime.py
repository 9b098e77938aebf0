"""The CPU runtime: threads, forks and slices, and results that depend on none of them."""

import sys
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels import _cpu
from pcl_kernels._cpu.runtime import board, free_memory, parallel, team
from pcl_kernels._cpu.voxels import grouping
from tests import clouds, naive
from tests.support import assert_same, random_splits, run_python

CONCURRENT_CALLS = """
import hashlib, multiprocessing, os, pickle, threading
from concurrent.futures import ThreadPoolExecutor
import numba, numpy as np, pcl_kernels as pk

points = np.random.default_rng(0).normal(0, 5, (100_000, 4)).astype(np.float32)

def digest(_=None):
    results = pk.voxelize(points, **pk.PRESETS["waymo"]), pk.voxel_downsample(points, 0.5)
    return hashlib.sha256(pickle.dumps(results)).hexdigest()

expected = digest()
print(numba.threading_layer())  # raises unless the parent has really used its threads
with ThreadPoolExecutor(4) as threads:
    assert set(threads.map(digest, range(24))) == {expected}
    busy = [threads.submit(digest) for _ in range(12)]  # so that the forks land in the middle of calls
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert set(workers.map_async(digest, range(4)).get(timeout=120)) == {expected}
if (child := os.fork()) == 0:
    os._exit(digest() != expected)
assert os.waitpid(child, 0)[1] == 0
assert digest() == expected
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and GNU OpenMP")
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_and_forked_workers_get_the_parents_result(layer):
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    assert run_python(CONCURRENT_CALLS, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="3") == layer


@pytest.mark.parametrize("threads", sorted({1, numba.config.NUMBA_NUM_THREADS}))
def test_results_do_not_depend_on_threads_slices_or_prefetching(rng, monkeypatch, request, threads):
    request.addfinalizer(lambda: numba.set_num_threads(numba.config.NUMBA_NUM_THREADS))
    numba.set_num_threads(threads)
    for name, value in {"MIN_PARALLEL_WORK": 0, "MIN_CHUNK_WORK": 1, "SLICE_WORK": 3000}.items():
        monkeypatch.setattr(parallel, name, value)
    rows = grouping.CACHED_RUNS + 30_000
    points = rng.normal(0, 1, (rows, 4)).astype(np.float32)
    points[::50] = np.nan
    options = {"max_points": 3, "max_voxels": 900, "splits": random_splits(rng, rows, 6)}
    assert_same(pk.voxelize(points, 0.3, None, **options), naive.voxelize(points, 0.3, None, **options))
    cells = naive.voxel_map(points[:9000], 0.5)
    assert_same(
        pk.voxel_downsample(points[:9000], 0.5).points, naive.voxel_reduce(points[:9000], cells, "mean")
    )


def test_starting_the_threads_changes_no_global_setting():
    pytest.importorskip("torch")
    program = """
import multiprocessing, numba, numpy as np, torch, pcl_kernels as pk
torch.set_num_threads(1)
pk.voxel_map(np.zeros((100_000, 3), np.float32), 1)
numba.threading_layer()
print(torch.get_num_threads(), multiprocessing.get_start_method(allow_none=True))
"""
    assert run_python(program, NUMBA_NUM_THREADS="3") == "1 None"


def test_pytorch_imported_later_has_the_threads_that_it_was_told():
    pytest.importorskip("torch")
    program = """
import numba, numpy as np, pcl_kernels as pk
pk.voxel_map(np.zeros((100_000, 3), np.float32), 1)
numba.threading_layer()
import torch
print(torch.get_num_threads())
"""
    assert run_python(program, NUMBA_NUM_THREADS="3", OMP_NUM_THREADS="1") == "1"


def test_the_first_call_may_come_after_the_main_thread_has_ended():
    program = """
import logging, threading, numpy as np, pcl_kernels as pk
def late():
    threading.main_thread().join()
    print(pk.voxel_map(np.zeros((200_000, 3), np.float32), 1).counts)
threading.Thread(target=late).start()
"""
    assert run_python(program) == "[200000]"


def test_the_workqueue_layer_is_left_to_the_users_own_functions():
    program = """
import threading, numba, numpy as np, pcl_kernels as pk
own = numba.njit(parallel=True, nogil=True)(lambda values: (values * 2).sum())
values, points, done = np.ones(10**6), np.random.default_rng(0).random((50_000, 3)), threading.Event()
own(values)
expected = pk.knn(points, 8).indices

def keep_busy():
    while not done.is_set():
        own(values)

threading.Thread(target=keep_busy).start()
print({(pk.knn(points, 8).indices == expected).all().item() for _ in range(10)})
done.set()
"""
    assert run_python(program, NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS="3") == "{True}"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and GNU OpenMP")
def test_a_child_forked_before_our_import_does_not_hang_in_openmp():
    pytest.importorskip("torch")
    program = """
import os, signal, numpy as np, torch
torch.set_num_threads(2)
(torch.ones(4_000_000) * 2).sum()
if not (child := os.fork()):
    signal.alarm(300)
    import pcl_kernels as pk
    os._exit(len(pk.voxel_map(np.zeros((100_000, 3), np.float32), 1).counts) + 40)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert run_python(program, NUMBA_NUM_THREADS="2") == "41"


def test_workers_run_every_item_once_however_many_there_are_and_however_late():
    program = """
import ctypes, threading, time, numba, numpy as np
from pcl_kernels._cpu.runtime import parallel
from pcl_kernels._cpu.runtime.team import team

@parallel.kernel
def visit(start, stop, spins, visits, threads):
    for item in range(start, stop):
        for _ in range(spins):
            visits[item] = np.sqrt(visits[item] ** 2)
        visits[item] += 1
        threads[item] = thread_id()

thread_id = numba.types.ExternalFunction("PyThread_get_thread_ident", numba.int64())
team().busy_until, rng, seen = np.inf, np.random.default_rng(0), set()
for turn in range(6000):
    numba.set_num_threads(rng.integers(1, 12))
    visits, threads = np.zeros(count := rng.integers(2, 200)), np.zeros(count, np.int64)
    visit(count, 20_000 if turn % 500 == 0 else rng.integers(30), visits, threads, cost=10**5)
    assert (visits == 1).all() and len(set(threads)) <= numba.get_num_threads()
    seen |= set(threads)
print(len(seen) > 2)
"""
    assert run_python(program, NUMBA_NUM_THREADS="11") == "True"


@pytest.mark.parametrize(
    ("latecomers", "on_cpu", "stalled"), [(0, 5_000_000, False), (1, 5_000_000, True), (0, 2_000_000, True)]
)
def test_a_stall_hands_the_work_to_the_workers_for_a_while(monkeypatch, latecomers, on_cpu, stalled):
    now, drivers = [0, 0], []
    clocks = SimpleNamespace(perf_counter_ns=lambda: now[0], thread_time_ns=lambda: now[1])
    threads = team.team()
    monkeypatch.setattr(team, "time", clocks)
    monkeypatch.setattr(threads, "allowed_threads", lambda: 2)
    monkeypatch.setattr(threads, "busy_until", 0)

    def launch(start, stop, driver, *_):
        drivers.append(driver == threads._workers_driver)
        threads._board.flat[board.LATECOMERS] = latecomers
        now[:] = now[0] + 5_000_000, now[1] + on_cpu

    for pause in (0, 0, team.LONGEST_RESPITE):
        now[0] += pause
        threads.run(launch, range(9), 9, 10**6, ())
    assert drivers == [False, stalled, False]


def test_a_parallel_kernel_visits_every_item_once_and_may_allocate():
    @parallel.kernel
    def count_visits(start, stop, visits):
        visits[start:stop] += np.ones(stop - start, np.int64)

    visits = np.zeros(1001, np.int64)
    count_visits(1000, visits, cost=parallel.SLICE_WORK / 300)
    assert visits.tolist() == [1] * 1000 + [0]


@pytest.mark.parametrize("cost", [1, parallel.SLICE_WORK / 300])
def test_a_kernel_that_cannot_allocate_raises(cost):
    @parallel.kernel
    def allocate(start, stop, sizes):
        for item in range(start, stop):
            sizes[item] = len(np.empty(sizes[item], np.uint8))

    with pytest.raises(MemoryError):
        allocate(100, np.array([1] * 99 + [2**60]), cost=cost)


def test_searches_do_not_depend_on_threads_or_slices(rng, monkeypatch):
    points, splits = clouds.awkward(rng, 3000), random_splits(rng, 3000, 3)
    calls = [(pk.knn, 1), (pk.knn, 9), (pk.radius_search, 0.1), (pk.farthest_point_sample, 200)]
    monkeypatch.setattr(parallel, "MIN_PARALLEL_WORK", np.inf)
    expected = [function(points, size, splits=splits) for function, size in calls]
    for name, value in {"MIN_PARALLEL_WORK": 0, "MIN_CHUNK_WORK": 1, "SLICE_WORK": 30_000}.items():
        monkeypatch.setattr(parallel, name, value)
    assert_same(tuple(function(points, size, splits=splits) for function, size in calls), tuple(expected))


def test_shared_out_voxels_and_trees_have_the_same_bits_with_more_threads_than_cores():
    program = """
import hashlib, numpy as np, pcl_kernels as pk
from tests.cases import arrays_in
rng = np.random.default_rng(0)
points = rng.normal(0, 1, (300_000, 3)).astype(np.float32)
points[::97], points[1000:41_000], points[5] = np.nan, points[1000:41_000] * 1e-6, 500
splits, digest = [0, 7, 7, 200_000, 300_000], hashlib.sha256()
for result in (
    pk.voxelize(points, 0.05, None, max_points=3, max_voxels=70_000, splits=splits),
    pk.voxel_downsample(points, 0.05),
    pk.radius_search(points[41_000:], 0.03),
    pk.knn(points, 1, queries=points[::-1] + np.float32(0.01)),
    pk.farthest_point_sample(points, 99, splits=splits),
    pk.kernel_map(pk.voxel_map(points, 0.05).coords),
):
    for array in arrays_in(result).values():
        digest.update(array.tobytes())
print(digest.hexdigest())
"""
    assert len({run_python(program, NUMBA_NUM_THREADS=threads) for threads in ("1", "3", "24")}) == 1


def test_convolution_has_the_same_bits_at_every_thread_count():
    program = """
import hashlib, numpy as np, pcl_kernels as pk
rng = np.random.default_rng(0)
coords = pk.voxel_map(rng.random((40_000, 3)), 0.02).coords
found = pk.kernel_map(coords, stride=2, outputs="reached")
features, weights = rng.random((len(coords), 7), np.float32), rng.random((27, 7, 20), np.float32)
out, positions = pk.sparse_conv(features, weights, found), coords + np.float32(0.3)
results = [out, *pk.sparse_conv_backward(out, features, weights, found)]
results += [pk.sparse_pool(features, found, "sum"), pk.sparse_devoxelize(features, coords, positions)]
results.append(pk.sparse_devoxelize_backward(results[-1], coords, positions))
print(hashlib.sha256(b"".join(results)).hexdigest())
"""
    assert len({run_python(program, NUMBA_NUM_THREADS=threads) for threads in "137"}) == 1


def test_a_cpu_without_avx2_gets_the_same_result():
    program = """
import numpy as np, pcl_kernels as pk
points = np.random.default_rng(0).random((300, 3))
print(pk.radius_search(points, 0.1).indices.tolist(), pk.voxel_map(points, 0.4).point_to_voxel.tolist())
"""
    assert run_python(program, NUMBA_CPU_NAME="generic") == run_python(program)


def test_a_containers_memory_limit_is_respected(tmp_path, monkeypatch):
    (tmp_path / "memory.stat").write_text(f"anon {2**28}\nfile {2**29}\n")
    monkeypatch.setattr(free_memory, "CGROUP_FILES", [(tmp_path / "memory.max", "anon")])
    (tmp_path / "memory.max").write_text("max\n")
    assert pk.pad(np.zeros(1), [0, 1], width=2**25).values.nbytes == 2**28
    (tmp_path / "memory.max").write_text(f"{2**28 + 2**27}\n")
    with pytest.raises(ValueError, match=r"0\.1 GiB is free"):
        pk.pad(np.zeros(1), [0, 1], width=2**25)


def test_float16_casts_equal_numpys(rng):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_same(_cpu.cast_floats(halves, np.dtype("f4")), halves.astype("f4"))
    singles = (rng.normal(size=99_999) * 10 ** rng.uniform(-9, 6, 99_999)).astype("f4")
    with np.errstate(over="ignore"):
        assert_same(_cpu.cast_floats(singles, np.dtype("f2")), singles.astype("f2"))


@pytest.mark.parametrize(
    "call",
    [
        "pk.knn(points, 1, queries=points, method='brute')",
        "pk.knn(rng.random((size, 20)), 2, method='tree', all_columns=True)",
        "pk.farthest_point_sample(rng.random((size, 20)), len(points), all_columns=True)",
        "pk.estimate_normals(points, len(points))",
        "pk.fit_plane(points, 1e-9, iterations=len(points) * 2000)",
    ],
)
def test_ctrl_c_stops_a_call_that_would_take_many_minutes(call):
    """If the interrupt waited for the call to end, the alarm would kill the process first."""
    program = f"""
import os, signal, threading, numpy as np, pcl_kernels as pk
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
for size in (40, 1_000_000):  # the first only compiles
    rng = np.random.default_rng(0)
    points = rng.random((size, 3), np.float32)
    if size > 40:
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        signal.alarm(60)
    try:
        {call}
    except KeyboardInterrupt:
        print("interrupted", pk.radius_count(points[:9], 2)[0])
"""
    assert run_python(program) == "interrupted 9"


def test_a_forked_child_that_uses_a_gpu_is_told_to_spawn(simulator):
    program = """
import os, numpy as np, pcl_kernels as pk
from tests import backends, cudasim
with backends.simulated_cupy():
    splits = cudasim.cupy.asarray(np.array([0, 2]))
    pk.batch_ids(splits)
    if os.fork() == 0:
        try:
            pk.batch_ids(splits)
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
"""
    assert "'spawn'" in run_python(program)
