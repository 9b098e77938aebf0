"""Run the size sweep in checked mode, until the time is up or a seed fails."""

import argparse
import faulthandler
import itertools
import os
import random
import sys
import time
import traceback
import warnings


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.sweep", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="0 runs one seed (default: 1)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first (default: any)")
    parser.add_argument("--only", metavar="CHECK", help="one check, as a failure names it")
    parser.add_argument("--backend", choices=["cpu", "simulator", "gpu"], default="cpu")
    options = parser.parse_args()

    os.environ.setdefault("PCL_KERNELS_CHECKED", "1")  # before the kernels are imported
    from tests import backends
    from tests.sweep.checks import CHECKS
    from tests.sweep.draws import Draw, size_of

    if options.only not in (None, *CHECKS):
        parser.error(f"--only must be one of {', '.join(CHECKS)}")
    faulthandler.enable()
    warnings.simplefilter("error", RuntimeWarning)
    deadline, done = time.monotonic() + 60 * options.minutes, 0
    with backends.opened(options.backend) as backend:
        for seed in itertools.count(options.seed):
            print(f"seed {seed}".ljust(20), end="\r", flush=True)  # which a crash leaves on the screen
            for name in [options.only] if options.only else CHECKS:
                draw = Draw(backend, name, size_of(seed), seed)
                try:
                    done += draw.check(CHECKS[name])
                except Exception:
                    traceback.print_exc()
                    again = f"--seed {seed} --only {name} --backend {backend.name} --minutes 0"
                    sys.exit(f"FAILED: {draw}\nRepeat it with: python -m tests.sweep {again}")
            if time.monotonic() >= deadline:
                break
    print(f"Passed {done:,} checks, on seeds {options.seed} to {seed}")


if __name__ == "__main__":
    main()
