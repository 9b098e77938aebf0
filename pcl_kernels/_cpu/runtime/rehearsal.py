"""The second process: it reads calls from its standard input, and compiles their kernels, last first.

To learn a call's kernels and their types, it rehearses the call. Kernels run until one is not in the cache.
From there on each is only noted: it leaves its arrays blank, and returns small counts. That may miss a
kernel, which the caller then compiles itself.
"""

import contextlib
import os
import pickle
import sys
import threading
import typing
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

from . import parallel
from .cache import DiskCache

IDLE_SECONDS = 60  # after which this process ends, and gives its memory back
SOME = 2  # a count that leads the call past its short cuts for none and for one


def _stand_in(kernel: Any) -> Callable[..., Any]:
    parts = typing.get_args(kernel.py_func.__annotations__.get("return"))
    return lambda *_: (SOME,) * len(parts) if parts else SOME


def _blank(shape: Any, dtype: Any = float) -> Any:
    """Zeros, but ones where the array may hold counts."""
    return (np.ones if np.dtype(dtype) == np.int64 else np.zeros)(shape, dtype)


def missing_kernels(function: Callable[..., Any], arguments: dict[str, Any]) -> list[tuple[Any, Any]]:
    """The kernels of a call that the cache lacks, in the order of their use, each with its signature."""
    missing: list[tuple[Any, Any]] = []

    def choose_code(kernel: Any, *given: Any) -> Callable[..., Any]:
        signature, cache = tuple(map(kernel.typeof_pyval, given)), kernel._cache
        if not (isinstance(cache, DiskCache) and cache.holds(signature)):
            missing.append((kernel, signature))
        if missing:
            return _stand_in(kernel)
        return _compile(kernel, signature)

    with (
        mock.patch.object(Dispatcher, "_compile_for_args", choose_code),
        mock.patch.object(np, "empty", _blank),
        contextlib.suppress(Exception),  # the blanks may not pass for results
    ):
        function(**arguments)
    return missing


def _compile(kernel: Any, signature: Any) -> Callable[..., Any]:
    code = kernel.compile(signature)
    kernel._clear()  # so that Numba asks which code to run at the next call too
    return code


def compile_call(function: Callable[..., Any], arguments: dict[str, Any]) -> None:
    """Each rehearsal goes further than the last, as the caller compiles the first kernels."""
    tried = set()
    while True:
        missing = missing_kernels(function, arguments)
        # The first is the caller's, which is at work on it.
        untried = [job for job in missing[1:] if job not in tried and job != missing[0]]
        if not untried:
            return
        tried.add(untried[-1])
        _compile(*untried[-1])


def main() -> None:
    cpu_target.target_context.refresh()  # Numba's imports, made while the caller makes its own
    from . import recycling  # noqa: F401  It compiles on import, which must not be within a rehearsal

    while True:
        idle = threading.Timer(IDLE_SECONDS, os._exit, [0])
        idle.daemon = True
        idle.start()
        parallel.rehearsed_threads, *call = pickle.load(sys.stdin.buffer)  # raises once the caller has ended
        idle.cancel()
        compile_call(*call)


if __name__ == "__main__":
    main()
