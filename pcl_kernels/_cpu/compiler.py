"""Compile a function with Numba, behind a disk cache that cannot serve stale or mismatched code.

Numba's own ``cache=True`` misses an edit to a helper in another file, fails at import where nothing is
writable, and numbers its entries through an index that two processes can write at cross purposes.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core import caching, codegen, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from .. import _types

Compiled = Callable[..., Any]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(_types.__file__)]
_SOURCE_DIGEST = _digest(*(path.read_bytes() for path in _SOURCES))


class _EntryFiles:
    """One file per signature, named after all that its code depends on, so that no index is needed."""

    def __init__(self, folder: Path, function_name: str) -> None:
        self._folder = folder
        self._name = function_name

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature, processor, _ = key
        toolchain = (numba.__version__, sys.version, numba.config.BOUNDSCHECK)
        entry = _digest(str(signature), processor, toolchain)
        return self._folder / f"{self._name}-{_SOURCE_DIGEST}-{entry}.nbc"

    def load(self, key: tuple[Any, ...]) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: tuple[Any, ...], code: Any) -> None:
        unfinished = self._folder / f"{self._name}-{_SOURCE_DIGEST}-{uuid.uuid4().hex}.tmp"
        with contextlib.suppress(OSError):  # a full disk costs the cache, not the call
            unfinished.write_bytes(serialize.dumps(code))
            unfinished.replace(self._path(key))
            for path in self._folder.glob(f"{self._name}-*"):
                if _SOURCE_DIGEST not in path.name:
                    path.unlink()


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = function.__module__.rpartition(".")[2]
        self._cache_file = _EntryFiles(Path(self.cache_path), f"{module}.{function.__qualname__}")

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Numba would first import all that it can compile, and SciPy. Loading needs only its allocator."""
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


class _Unoptimized(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass


class _InlinedCompiler(compiler.Compiler):
    """Leaves optimisation to the function that this is inlined in. Numba would repeat it at each level."""

    def define_pipelines(self) -> Any:
        self.state.library = _Unoptimized(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


# An option that is not named would be inherited from whichever caller compiles the function first.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def jit(function: Callable[..., Any], *, parallel: bool = False) -> Compiled:
    """Compile ``function`` on its first call: without the GIL, with IEEE arithmetic, and cached.

    It must not return an array: Numba makes one by running Python, where a Ctrl-C becomes a SystemError.
    """
    compiled = numba.njit(parallel=parallel, nogil=True, forceinline=False, _nrt=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Numba found no folder to write to
        compiled._cache = _Cache(function)
    return compiled


def _inlined(function: Callable[..., Any], allocates: bool) -> Compiled:
    options = {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": _InlinedCompiler}
    compiled = numba.njit(_nrt=allocates, **options, **_OPTIONS)(function)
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


def cache_folder() -> Path | None:
    """Where compiled kernels are kept, or None if nowhere is writable."""
    try:
        return Path(_Cache(jit).cache_path)
    except RuntimeError:
        return None


def count_cached(folder: Path) -> int:
    return sum(1 for _ in folder.glob(f"*-{_SOURCE_DIGEST}-*.nbc"))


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
