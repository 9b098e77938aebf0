"""Everything that needs a real GPU: the tests, compute-sanitizer over them, and the benchmarks.

Each step ends within eight minutes, and skips what needs a library that is missing. Output is added to the
report as it comes. The exit status is 1 if a step failed, or ran out of time; repeat that one with a narrower
-k.
"""

import argparse
import collections
import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parent.parent
NEEDED = ("numpy", "numba", "array_api_compat", "lazy_loader", "psutil", "pytest", "cupy")
SANITIZERS = ("memcheck", "racecheck", "synccheck")
NOT_SANITIZED = (
    "not millions and not at_scale and not pytorch and not tensor"  # too large, or not our kernels
)
_SEARCH, _SPARSE = "knn|radius|farthest|invert", "conv|devoxelize"
BENCHMARKS = {"time-voxels": f"^(?!.*({_SEARCH}|{_SPARSE}))", "time-search": _SEARCH, "time-sparse": _SPARSE}
STEPS = ("tests", *SANITIZERS, *BENCHMARKS)
LAST_START = 0.85  # of a step's time. No test starts later, so that pytest can end by itself
TALLY = "gpu_check:"  # begins the lines in which `gpu_plugin` reports


class Step:
    """Some commands that run side by side until a deadline."""

    def __init__(self, name, report, seconds):
        self.name, self._report, self.seconds = name, report, seconds
        self.tally, self._told, self._lock = collections.Counter(), set(), threading.Lock()

    def write(self, line):
        with self._lock, self._report.open("a", encoding="utf-8") as file:
            print(line, file=file)

    def run(self, commands):
        """Returns the verdict."""
        threads = max(os.cpu_count() // len(commands), 1)
        environment = os.environ | {"PYTHONUNBUFFERED": "1", "NUMBA_NUM_THREADS": str(threads)}
        with ThreadPoolExecutor(len(commands)) as pool:
            statuses = list(pool.map(lambda pair: self._run(*pair, environment), enumerate(commands)))
        unreached = self.tally["chosen"] - sum(self.tally[key] for key in ("passed", "failed", "skipped"))
        counts = [f"{self.tally[key]:,} {key}" for key in ("passed", "failed", "skipped") if self.tally[key]]
        counts += [f"{unreached:,} not reached"] * (unreached > 0)
        if any(statuses) or self.tally["failed"]:
            verdict = "FAILED"
        elif unreached or None in statuses:
            verdict = "OUT OF TIME"
        else:
            verdict = (
                "passed" if self.name in BENCHMARKS or self.tally["passed"] else "FAILED, as no test ran"
            )
        return verdict + f" ({', '.join(counts)})" * bool(counts)

    def _run(self, number, command, environment):
        """The exit status, or None if the time ran out."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
        with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:
            expired = threading.Event()
            timer = threading.Timer(self.seconds, lambda: (expired.set(), _kill(process.pid)))
            timer.start()
            for line in process.stdout:
                self._take(number, line.rstrip())
            timer.cancel()
        return None if expired.is_set() else process.returncode

    def _take(self, number, line):
        if line.startswith(TALLY):
            _, outcome, count, *detail = line.split()
            with self._lock:
                self.tally[outcome] += int(count)
                is_repeat = line in self._told  # every share collects every file
                self._told.add(line)
            if outcome in ("chosen", "passed") or is_repeat:
                return
            line = " ".join([outcome, *detail])
        if line:
            self.write(f"[{number}] {line}")


def _kill(pid):
    """With its children, since compute-sanitizer runs pytest as one."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def commands_for(step, options):
    if step.name in BENCHMARKS:
        only = f"(?=.*({options.k or ''}))(?=.*({BENCHMARKS[step.name]}))"
        scans = [str(path.resolve()) for path in options.scans]
        return [[sys.executable, "-m", "benchmarks", "--gpu", "--only", f"^{only}", *scans]]
    command = [sys.executable, "-m", "pytest", "tests", "-m", "gpu", "-qq", "--no-summary"]
    command += ["-p", "no:cacheprovider", "-p", "tests.gpu_plugin", "--continue-on-collection-errors"]
    command += [f"--last-start={time.time() + LAST_START * step.seconds}"]
    wanted = [options.k] * bool(options.k)
    if step.name in SANITIZERS:  # CuPy's pool would hide an overrun inside one of its blocks
        command = [
            "compute-sanitizer",
            "--tool",
            step.name,
            "--error-exitcode",
            "1",
            *command,
            "--no-memory-pool",
        ]
        wanted.append(NOT_SANITIZED)
    command += ["-k", " and ".join(f"({expression})" for expression in wanted)]
    return [[*command, f"--share={number}/{options.workers}"] for number in range(options.workers)]


def why_not_ready():
    if missing := [name for name in NEEDED if not importlib.util.find_spec(name)]:
        return f"install these first: {', '.join(missing)}"
    from tests.backends import why_no_gpu

    return why_no_gpu()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu_check", description=__doc__)
    add = parser.add_argument
    add("scans", nargs="*", type=Path, help="KITTI scans for the benchmarks (default: simulated ones)")
    add("--step", action="append", choices=STEPS, help="may be repeated (default: all, in this order)")
    add("-k", metavar="EXPRESSION", help="pytest's choice of tests, or a regular expression for benchmarks")
    add("--workers", type=int, default=min(os.cpu_count(), 8), help="processes that share the tests")
    add("--minutes", type=float, default=7.5, help="for each step (default: 7.5)")
    add("--report", type=Path, default=Path("gpu-report.txt"))
    options = parser.parse_args()
    if reason := why_not_ready():
        sys.exit(reason)

    verdicts = []
    for name in options.step or STEPS:
        step, start = Step(name, options.report, 60 * options.minutes), time.monotonic()
        step.write(f"== {name}, begun {time.ctime()}")
        if name in SANITIZERS and not shutil.which("compute-sanitizer"):
            verdicts.append("skipped, as compute-sanitizer is not on the PATH")
        else:
            verdicts.append(step.run(commands_for(step, options)))
        summary = f"== {name}: {verdicts[-1]}, in {time.monotonic() - start:.0f} s"
        step.write(summary)
        print(summary, flush=True)
    print(f"The report is in {options.report}")
    sys.exit(not all(verdict.startswith(("passed", "skipped")) for verdict in verdicts))


if __name__ == "__main__":
    main()
