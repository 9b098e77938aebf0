"""Ask a second process to compile a call's later kernels, while this one compiles its earlier ones.

Numba compiles under the GIL, so a thread would not do. The two share nothing but the kernel cache. The second
process runs ``rehearsal.py``; if it is missing, slow or wrong, this one compiles what it needs as usual.
"""

import atexit
import contextlib
import inspect
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import numba
import numpy as np

SAMPLE_ROWS = 2**16  # enough for a call to choose the kernels that it would for all of its rows
_PUBLIC_PACKAGES = ("pcl_kernels.ops.", "pcl_kernels.compat.")
_process: subprocess.Popen[bytes] | None = None


def _sample(value: Any) -> Any:
    """An argument cut down to its first rows."""
    if value is None or np.isscalar(value) or isinstance(value, tuple):
        return value
    return np.asarray(value[:SAMPLE_ROWS])


def _public_call() -> bytes | None:
    """The call that this thread is in, pickled as its function and a sample of its arguments."""
    frame, outermost = inspect.currentframe(), None
    while frame:
        if frame.f_globals.get("__name__", "").startswith(_PUBLIC_PACKAGES):
            outermost = frame
        frame = frame.f_back
    if outermost is None:
        return None
    names, _, _, values = inspect.getargvalues(outermost)
    try:
        arguments = {name: _sample(values[name]) for name in names if name not in ("splits", "query_splits")}
        return pickle.dumps(
            (numba.config.NUMBA_NUM_THREADS, outermost.f_globals[outermost.f_code.co_qualname], arguments)
        )
    except Exception:  # a method, or an argument such as a kernel map, has few kernels left to compile
        return None


def _may_start() -> bool:
    """Not in a worker, whose siblings have the cores, nor in a program that has Python embedded."""
    is_python = Path(sys.executable or "").name.lower().startswith("python") and not hasattr(sys, "frozen")
    return is_python and numba.config.NUMBA_NUM_THREADS > 1 and multiprocessing.parent_process() is None


def _start() -> subprocess.Popen[bytes]:
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "NUMBA_CACHE_DIR": numba.config.CACHE_DIR,
        "NUMBA_NUM_THREADS": "1",
    }
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.rehearsal"],
        env=os.environ | settings,
        bufsize=2**16,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    atexit.register(_stop, process)
    return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:  # which it is not in a forked child
        process.kill()
        with contextlib.suppress(OSError), process:
            pass


def _send(pipe: Any, call: bytes) -> None:
    with contextlib.suppress(OSError, ValueError):
        pipe.write(call)
        pipe.flush()


def ask_for_later_kernels() -> None:
    """Call this, with the compiler's lock, before compiling a kernel that the cache lacks."""
    global _process
    if _may_start() and (call := _public_call()):
        with contextlib.suppress(OSError):
            if _process is None or _process.poll() is not None:
                _process = _start()
            threading.Thread(target=_send, args=(_process.stdin, call), daemon=True).start()
