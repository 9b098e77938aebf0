"""Compiles the runtime and the kernels with g++, and caches the libraries on disk."""

import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import doubles, source

HERE = Path(__file__).parent
INCLUDE = HERE / "include"
RUNTIME = HERE / "runtime"
OLDEST_COMPILER = 11  # the first that tells volatile accesses from plain ones

COMMON_FLAGS = ["-std=c++17", "-fPIC", "-fno-exceptions", "-fno-plt", "-fno-semantic-interposition"]
RUNTIME_FLAGS = ["-O2", "-flto", "-fvisibility=hidden", f"-I{INCLUDE}"]
NVRTC_MACROS = ["-D__CUDACC__", "-D__CUDACC_RTC__", "-D__CUDA_ARCH__=750"]
KERNEL_FLAGS = [
    *("-O1", "-g1", "-gdwarf-4", "-nostdinc", "-include", INCLUDE / "cuda.h", "-Werror=return-type"),
    # Arithmetic is done as written, and memory may be viewed as any type.
    *("-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing"),
    # Each access, and each undefined operation, calls runtime/hooks.cpp.
    "-fsanitize=thread,alignment,bounds-strict,float-cast-overflow,integer-divide-by-zero,shift-exponent",
    *("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0"),
    # The optimiser neither loads ahead of a condition nor reasons about who writes shared memory.
    *("-fno-tree-loop-im", "-fno-tree-cselim", "-fno-ipa-reference", "-fno-ipa-reference-addressable"),
    # Two modules that share a header must not share its templates' __shared__ variables.
    "-fno-gnu-unique",
    # doubles.py lengthens the code, which would overflow the narrow entries of a jump table.
    "-fno-jump-tables",
]


class CompileError(Exception):
    """g++ rejected a kernel."""


@functools.cache
def unavailable_reason():
    """Return why the simulator cannot run on this machine, or None if it can."""
    if platform.system() != "Linux" or platform.machine() not in doubles.ARCHITECTURES:
        return f"the CUDA simulator needs Linux on x86-64 or aarch64, not {platform.platform()}"
    for program in ("g++", "addr2line"):
        if shutil.which(program) is None:
            return f"the CUDA simulator needs {program}"
    if int(_compiler_version().split(".")[0]) < OLDEST_COMPILER:
        return f"the CUDA simulator needs g++ {OLDEST_COMPILER} or later, not {_compiler_version()}"
    return None


@functools.cache
def runtime_library():
    def compile_runtime(library):
        _gxx(*COMMON_FLAGS, *RUNTIME_FLAGS, "-shared", *sorted(RUNTIME.glob("*.cpp")), "-o", library)

    return _cached("runtime", [], compile_runtime)


def kernel_library(code, options, name_expressions):
    macros = NVRTC_MACROS + [option for option in options if option.startswith(("-D", "-U", "-I"))]

    def compile_kernels(library):
        numbered = f'#line 1 "module.cu"\n{code}'
        preprocessed = _gxx("-E", "-std=c++17", "-nostdinc", *macros, "-xc++", "-", text=numbered)
        translated = source.translate(preprocessed, name_expressions)
        assembly = _gxx(*COMMON_FLAGS, *KERNEL_FLAGS, "-S", "-o", "-", "-xc++", "-", text=translated)
        assembly = doubles.keep_unflushed(assembly, platform.machine())
        linking = ["-shared", "-Wl,-Bsymbolic,-z,defs", runtime_library(), "-o", library]
        _gxx("-xassembler", "-", "-xnone", *linking, text=assembly)

    return _cached("kernels", [code, macros, name_expressions], compile_kernels)


def source_lines(library, return_offset):
    """Return "file:line" for the call that returns to this offset, then for the calls it is inlined in."""
    command = ["addr2line", "--inlines", "--exe", library, hex(return_offset - 1)]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(r"[^/\n]+\.cuh?:\d+", listing)


def _gxx(*arguments, text=""):
    finished = subprocess.run(["g++", *arguments], input=text, capture_output=True, text=True)
    if finished.returncode != 0:
        raise CompileError(finished.stderr)
    return finished.stdout


@functools.cache
def _compiler_version():
    return _gxx("-dumpfullversion", "-dumpversion").strip()


@functools.cache
def _simulator_sources():
    stages = [Path(__file__), Path(source.__file__), Path(doubles.__file__)]
    return [path.read_text() for path in sorted([*stages, *INCLUDE.glob("*.h"), *RUNTIME.glob("*.[ch]*")])]


@functools.cache
def _cache_directory():
    directory = Path(tempfile.gettempdir()) / f"pcl-kernels-cudasim-{os.getuid()}"
    directory.mkdir(mode=0o700, exist_ok=True)
    if directory.lstat().st_uid != os.getuid():
        raise PermissionError(f"{directory} belongs to another user, so its libraries are not safe to load")
    return directory


def _cached(prefix, inputs, compile_into):
    """Concurrent processes may each compile a library; the rename means none sees it half written."""
    key = repr([inputs, _simulator_sources(), _compiler_version(), platform.machine()])
    library = _cache_directory() / f"{prefix}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            unfinished = Path(scratch) / library.name
            compile_into(unfinished)
            unfinished.replace(library)
    return library
