"""Everything that needs a real GPU, in one command: ``python -m tests.gpu_check [KITTI_SCAN...]``.

Runs the GPU tests, then compute-sanitizer over them, then the benchmarks. It carries on past a failure,
writes one report, and exits with 1 if any step failed.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.backends import why_no_gpu
from tests.support import ROOT

PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--tb=short", "-p", "no:cacheprovider"]
# CuPy's pool would hide an overrun inside one of its blocks. The largest inputs would take too long.
SANITIZED = [
    *PYTEST,
    "--no-memory-pool",
    "-k",
    "not millions and not at_scale and not pytorch and not tensor",
]
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")


def run_step(name, command):
    """Whether the step passed, its line of the summary, and its output."""
    start = time.monotonic()
    try:
        process = subprocess.run(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        passed, output = process.returncode == 0, process.stdout
    except FileNotFoundError as error:
        passed, output = False, str(error)
    line = f"{name}: {'passed' if passed else 'FAILED'} in {time.monotonic() - start:.0f} s"
    print(line, flush=True)
    return passed, line, output


def sanitize(tool):
    return run_step(tool, ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *SANITIZED])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu_check", description=__doc__)
    parser.add_argument("scans", nargs="*", type=Path, help="for the benchmarks (default: simulated ones)")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.txt"))
    options = parser.parse_args()
    if reason := why_no_gpu():
        sys.exit(reason)

    steps = [run_step("tests", PYTEST)]
    with ThreadPoolExecutor() as pool:
        steps += pool.map(sanitize, SANITIZER_TOOLS)
    scans = [path.resolve() for path in options.scans]
    steps.append(run_step("benchmarks", [sys.executable, "-m", "benchmarks", "--gpu", *scans]))
    options.report.write_text("".join(f"== {line}\n{output}\n" for _, line, output in steps))
    print(f"The report is in {options.report}")
    sys.exit(not all(passed for passed, _, _ in steps))


if __name__ == "__main__":
    main()
