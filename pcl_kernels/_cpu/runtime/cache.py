"""The disk cache of compiled kernels, which cannot serve stale, mismatched or damaged code.

Numba's own ``cache=True`` misses an edit to a helper in another file, fails at import where nothing is
writable, numbers its entries through an index that two processes can write at cross purposes, and runs
whatever bytes it finds. Here an entry is one file, named after all that its code depends on, with a checksum.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from ... import _IMPORTED_AT

PACKAGE = Path(__file__).parents[2]
_RELATIVE_IMPORT = re.compile(r"^ *from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
LONGEST_WAIT = 20  # seconds, for another process that is compiling the same kernel


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _imported_files(path: Path, source: str) -> Iterator[Path]:
    for dots, module, names in _RELATIVE_IMPORT.findall(source):
        target = path.parents[len(dots) - 1].joinpath(*module.split("."))
        if target.is_dir():
            files = [target / f"{name}.py" for name in re.findall(r"\w+", names)]
            yield from filter(Path.exists, files)
        else:
            yield target.with_suffix(".py")


@functools.cache
def _scan(path: Path) -> tuple[str, tuple[Path, ...]]:
    """A module's digest, and the package's modules that it imports.

    The digest is empty if the file is gone or has changed under this process, as in an upgrade under a
    notebook.
    """
    try:
        source, status = path.read_text(encoding="utf-8"), path.stat()
    except OSError:
        return "", ()
    if max(status.st_mtime, status.st_ctime) > _IMPORTED_AT:
        return "", ()
    return _digest(source), tuple(_imported_files(path, source))


@functools.cache
def dependencies(path: Path) -> frozenset[Path]:
    """A module, and all that it imports from the package, directly or not."""
    found, unread = {path}, [path]
    while unread:
        new = set(_scan(unread.pop())[1]) - found
        found |= new
        unread += new
    return frozenset(found)


def _captured(function: FunctionType) -> list[Any]:
    """What a function closes over or has as defaults, with compiled functions as their Python ones."""
    values = [*(cell.cell_contents for cell in function.__closure__ or ()), *(function.__defaults__ or ())]
    return [getattr(value, "py_func", value) for value in values]


def identity(value: Any) -> str:
    """Tells apart functions of one name, such as a factory's, and is the same in every process."""
    if not isinstance(value, FunctionType):
        return _digest(serialize.dumps(value))
    code = value.__code__
    return _digest(Path(code.co_filename).name, code.co_firstlineno, *map(identity, _captured(value)))


def _defining_files(function: FunctionType) -> set[Path]:
    inner = [_defining_files(value) for value in _captured(function) if isinstance(value, FunctionType)]
    return {Path(function.__code__.co_filename)}.union(*inner)


@functools.cache
def cache_folder() -> Path | None:
    """Where compiled kernels are kept, or None if nowhere is writable."""
    try:
        return Path(caching.FunctionCache(identity).cache_path)
    except RuntimeError:
        return None


class DiskCache(caching.NullCache):
    """One function's entries, as Numba's dispatcher asks for them."""

    def __init__(self, folder: Path, name: str, sources: str, variant: str) -> None:
        self._folder, self._name, self._sources, self._variant = folder, name, sources, variant

    def _path(self, signature: Any) -> Path:
        processor = cpu_target.target_context.codegen().magic_tuple()
        toolchain = numba.__version__, llvmlite.__version__, np.__version__, sys.version
        entry = _digest(self._variant, str(signature), processor, toolchain)
        return self._folder / f"{self._name}-{self._sources}-{entry}.nbc"

    def holds(self, signature: Any) -> bool:
        return os.path.exists(self._path(signature))  # noqa: PTH110  This one never raises

    @contextlib.contextmanager
    def claim(self, signature: Any) -> Iterator[None]:
        """Wait for a process that is compiling this entry, and make others wait. It only saves work."""
        import filelock

        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError, NotImplementedError):  # too long a wait, or no locks here
                lock = filelock.FileLock(self._path(signature).with_suffix(".lock"))
                held.enter_context(lock.acquire(LONGEST_WAIT, poll_interval=0.005))
            yield

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        path = self._path(signature)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, code):
            return None
        # Numba would first import all that it can compile, and SciPy. Loading needs only its allocator.
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(code))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        path, code = self._path(signature), serialize.dumps(compiled._reduce())
        unfinished = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        with contextlib.suppress(OSError):  # a full disk costs the cache, not the call
            self._folder.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(_checksum(path, code) + code)
            unfinished.replace(path)
            for other in self._folder.glob(f"{self._name}-*"):
                if self._sources not in other.name:
                    other.unlink()


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def cache_for(function: FunctionType, name: str, settings: object) -> Any:
    """The cache of a function compiled with some settings. It keeps nothing unless it knows every source."""
    files, folder = _defining_files(function), cache_folder()
    if folder is None or not all(path.is_relative_to(PACKAGE) for path in files):
        return caching.NullCache()
    sources = sorted(_scan(path)[0] for path in frozenset().union(*map(dependencies, files)))
    if not all(sources):
        return caching.NullCache()
    return DiskCache(folder, name, _digest(sources), _digest(identity(function), settings))
