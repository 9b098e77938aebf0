"""`pcl-kernels doctor`."""

import argparse
import importlib.metadata
import platform
import re
import shutil
import subprocess
import time
from typing import Any

import numpy as np

from .. import __version__
from .._dispatch import worker_on
from .common import counted

PACKAGES = (
    "numpy",
    "numba",
    "laspy",
    "pyarrow",
    "pyproj",
    "pye57",
    "rasterio",
    "matplotlib",
    "distributed",
    "torch",
)
EXTRAS = {"matplotlib": "plot", "distributed": "dask", "pye57": "e57", "rasterio": "geotiff"}
OLDEST_GPU = 75  # compute capability


def define_doctor(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_doctor)
    parser.add_argument(
        "--compile", action="store_true", help="compile every kernel now, as for a container image"
    )


def _doctor(arguments: argparse.Namespace) -> int:
    from .._cpu.runtime.cache import cache_folder

    _show("pcl-kernels", f"{__version__}, on Python {platform.python_version()}, {platform.platform()}")
    for name in PACKAGES:
        _show(name, _version_of(name))
    _show("CPU", _processor())
    gpu, usable = _gpu()
    _show("GPU", gpu)
    folder = cache_folder()
    if arguments.compile:
        if folder is None:
            raise OSError("no folder can hold compiled kernels; set NUMBA_CACHE_DIR to a writable one")
        _compile(usable)
    if folder is None:
        _show("cache", "none is writable, so each process compiles again. Fix: set NUMBA_CACHE_DIR")
    else:
        _show("cache", f"{folder}, with {counted(len(list(folder.glob('*.nbc'))), 'compiled kernel')}")
    return 0


def _show(name: str, text: str) -> None:
    print(f"{name:<13}{text}", flush=True)


def _version_of(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "not installed" + (f' (pip install "pcl-kernels[{EXTRAS[name]}]")' if name in EXTRAS else "")


def _processor() -> str:
    import numba

    from .._cpu.runtime import compiler

    threads = counted(numba.get_num_threads(), "thread")
    vectors = "" if compiler.has_feature("avx2") or compiler.has_feature("neon") else ", with no AVX2"
    return f"{compiler.processor_name()}{vectors}; {threads}, by {numba.threading_layer()}"


def _driver_cuda() -> int | None:
    """The newest major version of CUDA that the driver runs, or None if there is no driver."""
    if not (program := shutil.which("nvidia-smi")):
        return None
    report = subprocess.run([program], capture_output=True, text=True, check=False).stdout
    return int(match[1]) if (match := re.search(r"CUDA (?:UMD )?Version: *(\d+)", report)) else None


def _gpu() -> tuple[str, bool]:
    """What to say, and whether a kernel ran."""
    try:
        with worker_on(0, alone=False) as cupy:
            return _try_gpu(cupy)
    except Exception as error:  # CuPy has a type for each library that can be missing
        problem = "CuPy is not installed" if _is_absent(error) else str(error).strip().partition("\n")[0]
    cuda = _driver_cuda()
    if cuda is None:
        fix = "with an NVIDIA GPU, install its driver (in Docker, run with --gpus all), then run this again"
    elif cuda < 12:
        fix = f"the driver runs only CUDA {cuda}; update it to release 525 or later"
    else:
        installed = [
            name for name in ("cupy", "cupy-cuda12x", "cupy-cuda13x") if _version_of(name)[0].isdigit()
        ]
        fix = f"pip uninstall -y {' '.join(installed)} && " * bool(installed)
        fix += f'pip install "pcl-kernels[cuda{min(cuda, 13)}]"'
    return f"not usable: {problem}\n{'':<13}Fix: {fix}", False


def _is_absent(error: Exception) -> bool:
    return isinstance(error.__cause__, ModuleNotFoundError) and error.__cause__.name == "cupy"


def _try_gpu(cupy: Any) -> tuple[str, bool]:
    from ..ops.geometry.filters import in_bounds

    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    capability = cupy.cuda.Device().compute_capability
    if int(capability) < OLDEST_GPU:
        return f"not usable: {name} has compute capability {int(capability) / 10}, and 7.5 is needed", False
    in_bounds(cupy.zeros((1, 3), np.float32), (0, 0, 0, 1, 1, 1)).get()
    return f"usable: {name}, with CuPy {cupy.__version__}", True


def _compile(with_gpu: bool) -> None:
    from .._warm_up import exercise

    for gpu in (None, 0) if with_gpu else (None,):
        with worker_on(gpu, alone=False) as xp:
            start = time.monotonic()
            for family in exercise(xp):
                _show(
                    "compiled",
                    f"{family}, for the {'CPU' if gpu is None else 'GPU'} ({time.monotonic() - start:.0f} s)",
                )
