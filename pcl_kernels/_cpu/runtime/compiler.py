"""Compile a function with Numba."""

import functools
import os
from collections.abc import Callable
from typing import Any

import numba
import numba.extending
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from .cache import DiskCache, cache_for, identity
from .pipelines import HelperCompiler, KernelCompiler
from .second_process import ask_for_later_kernels

Compiled = Callable[..., Any]

CHECKED = os.environ.get("PCL_KERNELS_CHECKED") == "1"  # see checked.py

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "pcl_kernels cannot run with NUMBA_DISABLE_JIT set, because its CPU kernels exist only as compiled "
        "code; unset it"
    )


# An option that is not named would be inherited from whichever caller compiles the function first.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "boundscheck": CHECKED}


def _named_apart(function: Any) -> Any:
    """Machine code is linked by name, so each closure needs its own."""
    if function.__closure__:
        function.__qualname__ += f"_{identity(function)}"
    return function


def _load_or_compile(kernel: Any, signature: Any) -> Any:
    with global_compiler_lock:
        if signature in kernel.overloads or kernel._cache.holds(signature):
            return type(kernel).compile(kernel, signature)
        ask_for_later_kernels()
        with kernel._cache.claim(signature):
            return type(kernel).compile(kernel, signature)


def jit(function: Any, *, parallel: bool = False, for_c: bool = False) -> Compiled:
    """Compile ``function`` on its first call: without the GIL, with IEEE arithmetic, and cached.

    It must not return an array: Numba makes one by running Python, where a Ctrl-C becomes a SystemError.
    ``for_c`` gives it an entry point that C can call.
    """
    name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__.replace('.<locals>', '')}"
    options = {"parallel": parallel, "no_cfunc_wrapper": not for_c, **_OPTIONS}
    pipeline = {} if parallel else {"pipeline_class": KernelCompiler}
    compiled = numba.njit(nogil=True, forceinline=False, _nrt=True, **options, **pipeline)(
        _named_apart(function)
    )
    compiled._cache = cache_for(function, name, (options, numba.config.BOUNDSCHECK))
    if isinstance(compiled._cache, DiskCache):
        compiled.compile = functools.partial(_load_or_compile, compiled)
    return compiled


def _inlined(function: Callable[..., Any], allocates: bool) -> Compiled:
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": HelperCompiler}
    compiled = numba.njit(_nrt=allocates, no_cfunc_wrapper=True, **options, **_OPTIONS)(
        _named_apart(function)
    )
    # Numba would compile it again for each constant that a caller passes, or that a variable starts as.
    for_types = compiled.get_call_template
    compiled.get_call_template = lambda given, named: for_types(
        tuple(map(numba.types.unliteral, given)), named
    )
    return compiled


def routine(function: Callable[..., Any]) -> Compiled:
    """Compile a step of a kernel that may allocate. It is inlined."""
    return _inlined(function, True)


def helper(function: Callable[..., Any]) -> Compiled:
    """Compile a step of a kernel. It is inlined, may not allocate, and counts no array references."""
    return _inlined(function, False)


def processor_name() -> str:
    """The CPU that kernels are compiled for."""
    return cpu_target.target_context.codegen().magic_tuple()[1]


def has_feature(name: str) -> bool:
    """Whether kernels are compiled for a CPU with this feature, such as "avx2"."""
    return f"+{name}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def intrinsic(define: Callable[..., Any]) -> Compiled:
    """Add an instruction: ``define`` takes the argument types, and returns a signature and an IR emitter."""
    return numba.extending.intrinsic(prefer_literal=True)(define)


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
