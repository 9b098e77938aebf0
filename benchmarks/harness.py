"""Check that contenders agree, time them in turns, and measure their peak memory."""

import ctypes
import gc
import re
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcl_kernels._cpu.runtime.recycling import release_blocks

Call = Callable[[Any], Any]

ROUNDS = 5  # each contender gets this many turns, so that a noisy moment hits all alike
TURN_SECONDS = 0.1  # long enough for the last contender's threads to stop spinning


@dataclass(frozen=True)
class Peer:
    """Another library's way to do a job."""

    name: str
    build: Callable[[], Call]  # imports and set-up, which count towards memory but not time
    check: Callable[[Any, Any], None]  # raises if our result and the peer's disagree
    convert: Call = lambda item: item  # to the peer's favourite form of input, untimed
    when_checked: Callable[[Call], Call] = lambda call: call  # for a peer that is right only when slowed down


@dataclass(frozen=True)
class Job:
    """One row of the table. Calls rotate among the inputs."""

    name: str
    inputs: Callable[[], Sequence[Any]]
    ours: Call
    peers: Sequence[Peer]
    floor: float = 1.0
    goal: float = 2.0


class Host:
    """How to wait for, and measure, work on the CPU. Memory figures need Linux and glibc."""

    def wait(self) -> None:
        pass

    def peak_bytes(self, work: Callable[[], Any]) -> int:
        def resident(field: str) -> int:
            return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024

        gc.collect()
        release_blocks()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = resident("VmRSS")
        result = work()
        peak = resident("VmHWM")
        del result
        return peak - before


class Gpu(Host):
    """The same for a GPU, where memory is what CuPy's pool and PyTorch's allocator hand out."""

    def __init__(self) -> None:
        import cupy

        self.wait = cupy.cuda.Device().synchronize  # type: ignore[method-assign]
        self._cupy = cupy

    def peak_bytes(self, work: Callable[[], Any]) -> int:
        torch = sys.modules.get("torch")
        if torch:
            torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated() if torch else 0
        pool = self._cupy.cuda.MemoryPool()
        with self._cupy.cuda.using_allocator(pool.malloc):
            work()
        return pool.total_bytes() + (torch.cuda.max_memory_allocated() - before if torch else 0)


def _take_turn(device: Host, call: Call, inputs: Sequence[Any]) -> list[float]:
    """The seconds per call of each pass over the inputs."""
    passes: list[float] = []
    while sum(passes) * len(inputs) < TURN_SECONDS:
        start = time.perf_counter()
        for item in inputs:
            call(item)
            device.wait()
        passes.append((time.perf_counter() - start) / len(inputs))
    return passes


def _time_in_turns(device: Host, contenders: dict[str, tuple[Call, Sequence[Any]]]) -> dict[str, float]:
    passes: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, (call, inputs) in contenders.items():
            passes[name] += _take_turn(device, call, inputs)
    return {name: statistics.median(seconds) for name, seconds in passes.items()}


def measure(device: Host, job: Job) -> list[str]:
    """The job's row of the table."""
    inputs = job.inputs()
    contenders = {"ours": (job.ours, inputs)}
    peers, missing = {}, []
    for peer in job.peers:
        try:
            call, converted = peer.build(), [peer.convert(item) for item in inputs]
        except ImportError:
            missing.append(f"{peer.name} is not installed")
            continue
        for ours, theirs in zip(inputs, converted, strict=True):
            peer.check(job.ours(ours), peer.when_checked(call)(theirs))
        contenders[peer.name], peers[peer.name] = (call, converted), peer

    job.ours(inputs[0])
    seconds = _time_in_turns(device, contenders)
    our_memory = f"{device.peak_bytes(lambda: job.ours(inputs[0])) / 1e6:.1f}"
    row = [job.name, f"{seconds['ours'] * 1e3:.3f}"]
    if not peers:
        return [*row, "; ".join(missing), "", "", "", "", our_memory, ""]
    best = min(peers, key=seconds.__getitem__)
    ratio = seconds[best] / seconds["ours"]
    their_memory = device.peak_bytes(lambda: peers[best].build()(contenders[best][1][0]))
    verdict = "goal" if ratio >= job.goal else "floor" if ratio >= job.floor else "MISSED"
    row += ["; ".join([best, *missing]), f"{seconds[best] * 1e3:.3f}", f"{ratio:.1f}x"]
    return [*row, f"{job.floor:g}, {job.goal:g}", verdict, our_memory, f"{their_memory / 1e6:.1f}"]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def print_table(device: Host, jobs: Iterable[Job]) -> bool:
    """Print a Markdown row as each job finishes. Returns whether all ran, and agreed with their peers."""
    header = ["Job", "ms", "Fastest peer", "Peer ms", "Ratio", "Floor, goal", "Reached", "Peak MB", "Peer MB"]
    print_header(*header)
    all_agreed = True
    for job in jobs:
        try:
            row = measure(device, job)
        except Exception:
            traceback.print_exc()
            row, all_agreed = [job.name, "FAILED"], False
        print_row(*row)
    return all_agreed
