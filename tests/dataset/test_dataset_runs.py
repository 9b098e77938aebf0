"""Reruns, kills, rival writers and clusters."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import pcl_kernels as pk
from pcl_kernels.cli import main
from pcl_kernels.dataset import executors
from tests.dataset.test_dataset import SETTINGS, run_until, snapshot, write_scan
from tests.support import ROOT

COUNT = 12
# The command, which stops for good while it writes its sixth scan.
STALLING = f"""
import itertools, signal, sys, time, pcl_kernels as pk
from pcl_kernels.dataset import job
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
save, calls = job.save_arrays, itertools.count()
def stall(file, arrays):
    if next(calls) == 5:
        print("stalled", flush=True)
        time.sleep(300)
    return save(file, arrays)
job.save_arrays = stall
pk.voxelize_dataset(*sys.argv[1:], **{SETTINGS}, workers=1)
"""


@pytest.fixture
def scans(tmp_path):
    for seed in range(COUNT):
        write_scan(tmp_path / f"in/{seed % 2}/{seed:02}.bin", seed)
    return tmp_path / "in"


@pytest.fixture
def unbroken(scans, tmp_path):
    pk.voxelize_dataset(scans, tmp_path / "unbroken", **SETTINGS)
    return snapshot(tmp_path / "unbroken")


def inodes(out):
    return {path: path.stat().st_ino for path in out.rglob("*.npz")}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_rival_is_refused_and_a_killed_run_is_finished_by_the_next(scans, unbroken, tmp_path, stop):
    out = tmp_path / "out"
    command = [sys.executable, "-c", STALLING, scans, out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=ROOT) as process:
        try:
            assert process.stdout.readline() == b"stalled\n"
            with pytest.raises(BlockingIOError, match="another process"):
                pk.voxelize_dataset(scans, out, **SETTINGS)
        finally:
            process.send_signal(stop)
    with pytest.raises(ValueError, match="unfinished"):
        pk.VoxelDataset(out)

    before = inodes(out)
    assert pk.voxelize_dataset(scans, out, **SETTINGS).unchanged == len(before) == 5
    assert before.items() <= inodes(out).items()
    assert snapshot(out) == unbroken


def test_a_rerun_does_only_what_is_missing_damaged_or_changed(scans, tmp_path):
    out = tmp_path / "out"
    first = pk.voxelize_dataset(scans, out, **SETTINGS)
    again = pk.voxelize_dataset(scans, out, **SETTINGS)
    assert (again.unchanged, again.points, again.dropped) == (COUNT, first.points, first.dropped)

    (out / "scans/0/00.bin.npz").unlink()
    with (out / "scans/0/02.bin.npz").open("r+b") as file:
        file.seek(1500)
        file.write(b"rot")
    times = (scans / "1/01.bin").stat()
    write_scan(scans / "1/01.bin", seed=99)
    os.utime(scans / "1/01.bin", ns=(times.st_atime_ns, times.st_mtime_ns))  # same size, same date
    assert pk.voxelize_dataset(scans, out, **SETTINGS).unchanged == COUNT - 3
    pk.voxelize_dataset(scans, tmp_path / "fresh", **SETTINGS)
    assert snapshot(out) == snapshot(tmp_path / "fresh")


def test_a_stale_file_is_not_taken_for_a_stopped_runs_result(scans, tmp_path):
    pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS)
    for seed, path in enumerate(scans.rglob("*.bin")):
        write_scan(path, seed + 100)
    run_until(KeyboardInterrupt(), scans, tmp_path / "out")
    assert pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS).unchanged == 1
    pk.voxelize_dataset(scans, tmp_path / "fresh", **SETTINGS)
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "fresh")


def test_reading_with_other_columns_redoes_a_scan(scans, tmp_path):
    pk.voxelize_dataset(scans, tmp_path / "out", voxel_size=1)
    report = pk.voxelize_dataset(scans, tmp_path / "out", voxel_size=1, columns=["y", "x", "z", "intensity"])
    assert (report.scans, report.unchanged) == (COUNT, 0)


def test_a_file_put_in_a_failed_scans_place_is_not_replaced(scans, tmp_path):
    (scans / "bad.bin").write_bytes(b"x")
    pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS)
    (tmp_path / "out/scans/bad.bin.npz").write_text("mine")
    write_scan(scans / "bad.bin")
    with pytest.raises(FileExistsError, match=r"bad\.bin\.npz"):
        pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS)


def test_the_callers_executor_is_used_and_left_open(scans, unbroken, tmp_path):
    with ThreadPoolExecutor(3, "theirs") as pool:
        pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS, executor=pool)
        assert any(thread.name.startswith("theirs") for thread in threading.enumerate())
        assert pool.submit(int).result() == 0
    assert snapshot(tmp_path / "out") == unbroken


def test_a_process_pool_runs_the_scans(scans, unbroken, tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS, executor=pool)
    assert snapshot(tmp_path / "out") == unbroken


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def die_while_writing(marker, when):
    """Make this worker kill itself, unless another has, with a scan half written."""
    from pcl_kernels.dataset import job

    save, calls = job.save_arrays, []

    def save_or_die(file, arrays):
        calls.append(file)
        if len(calls) == when and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05)
        return save(file, arrays)

    job.save_arrays = save_or_die


def test_a_dask_cluster_finishes_though_a_worker_is_killed(scans, unbroken, tmp_path, client):
    client.run(die_while_writing, tmp_path / "killed", 3)
    assert pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS, executor=client).failed == ()
    assert (tmp_path / "killed").exists()
    assert snapshot(tmp_path / "out") == unbroken


def test_the_command_runs_on_a_scheduler(scans, tmp_path, client):
    arguments = ["voxelize", str(scans), "--voxel-size", "2", "--out"]
    assert main([*arguments, str(tmp_path / "local")]) == 0
    tasks = client.cluster.scheduler.n_tasks
    assert main([*arguments, str(tmp_path / "out"), "--scheduler", client.scheduler.address]) == 0
    assert client.cluster.scheduler.n_tasks == tasks + COUNT
    assert snapshot(tmp_path / "out") == snapshot(tmp_path / "local")


def test_a_scan_is_blamed_only_if_it_kills_workers_when_alone(scans, tmp_path):
    class KilledWorker(Exception):
        """As Dask raises for every task that a dying worker held."""

    class Cluster(ThreadPoolExecutor):
        def submit(self, work, scan):
            def held_with_a_killer():
                tries.append(scan.source)
                if scan.source == "0/00.bin" or (
                    scan.source.startswith("0/") and tries.count(scan.source) == 1
                ):
                    raise KilledWorker
                return work(scan)

            return super().submit(held_with_a_killer)

    tries = []
    with Cluster(2) as cluster:
        report = pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS, executor=cluster)
    assert (report.scans, [failure.source for failure in report.failed]) == (COUNT - 1, ["0/00.bin"])


def test_a_cluster_that_has_given_up_on_its_workers_is_not_waited_for(scans, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "PATIENCE", 0.1)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with distributed.Client(n_workers=1, protocol="tcp://", set_as_default=False, **local) as client:
        client.sync(client.cluster.workers.pop(0).close)  # as Dask does with one that is slow to restart
        with pytest.raises(ConnectionError, match="no worker"):
            pk.voxelize_dataset(scans, tmp_path / "out", **SETTINGS, executor=client)


def test_a_scheduler_with_no_workers_is_named(scans, tmp_path, monkeypatch, capsys):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "PATIENCE", 0.1)
    with distributed.LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0", host="127.0.0.1") as cluster:
        arguments = ["--out", str(tmp_path / "out"), "--scheduler", cluster.scheduler_address]
        assert main(["voxelize", str(scans), "--voxel-size", "2", *arguments]) == 1
    assert "no worker" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
