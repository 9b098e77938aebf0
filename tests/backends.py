"""The places where an operator can run: the CPU, the CUDA simulator, and a real GPU."""

import contextlib
import dataclasses
import functools
import importlib
import sys

import numpy as np

from pcl_kernels._cpu.runtime.compiler import CHECKED
from tests import cudasim

# As floats and integers: tiny and very negative; NaN and -1; huge; about 0.75 and large; and zero.
POISONS = (0xA5, 0xFF, 0x7F, 0x3F, 0x00)


def set_poison(number):
    """In checked mode, choose what fills fresh memory."""
    if CHECKED:
        from pcl_kernels._cpu.runtime.checked import poison

        poison.value = POISONS[number % len(POISONS)]


@functools.cache
def why_no_gpu():
    try:
        import cupy

        cupy.zeros(1)
    except (ImportError, RuntimeError) as error:
        return f"no usable GPU ({type(error).__name__})"
    return None


def _depends_on_cupy(name):
    return name == "cupy" or name.startswith("pcl_kernels._cuda")


_simulated_modules = {"cupy": cudasim.cupy}


@contextlib.contextmanager
def simulated_cupy():
    """Swap in the simulator, and a copy of the CUDA backend that was imported against it."""
    real = {name: sys.modules.pop(name) for name in list(sys.modules) if _depends_on_cupy(name)}
    sys.modules.update(_simulated_modules)
    try:
        yield importlib.import_module("pcl_kernels._cuda")
    finally:
        _simulated_modules.update(
            {name: sys.modules.pop(name) for name in list(sys.modules) if _depends_on_cupy(name)}
        )
        sys.modules.update(real)


@dataclasses.dataclass
class Backend:
    name: str
    xp: object

    def put(self, value):
        """A NumPy array, or a list of them, on this backend; anything else as it is."""
        if isinstance(value, np.ndarray):
            return self.xp.asarray(value)
        if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
            return [self.put(item) for item in value]
        return value

    def get(self, result, name=None):
        """A result with its arrays on the host, after checking that each was where it belongs."""
        if dataclasses.is_dataclass(result):
            return type(result)(**{key: self.get(value, key) for key, value in vars(result).items()})
        if hasattr(result, "_fields"):
            return type(result)(*map(self.get, result, result._fields))
        if isinstance(result, tuple):
            return tuple(map(self.get, result))
        if result is None or isinstance(result, int):
            return result
        assert type(result) is (np.ndarray if name == "splits" else self.xp.ndarray)
        return result if isinstance(result, np.ndarray) else result.get()

    def run(self, function, *arguments, **options):
        """Call a function on this backend with host arguments, and return host results."""
        options = {name: self.put(value) for name, value in options.items()}
        return self.get(function(*map(self.put, arguments), **options))


@contextlib.contextmanager
def opened(name):
    """The backend of this name."""
    if name == "simulator":
        with simulated_cupy():
            yield Backend(name, cudasim.cupy)
    else:
        yield Backend(name, importlib.import_module("cupy") if name == "gpu" else np)
