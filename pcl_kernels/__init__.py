"""Point-cloud kernels as plain functions: arrays in, arrays out.

NumPy arrays run Numba kernels, and CuPy arrays CUDA kernels; PyTorch tensors use whichever fits their
device. Neither backend is loaded until a function needs it.
"""

# SciPy, which Numba imports, needs this, and it cannot be imported once the main thread has ended.
import concurrent.futures.thread as _thread  # noqa: F401
import time as _time

import lazy_loader

__version__ = "0.3.0.dev0"
_IMPORTED_AT = _time.time()  # a source file that changed later may not be the code that runs

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # reads __init__.pyi
# `import *` must not hide Python's own io, or need matplotlib.
__all__ = [name for name in __all__ if name not in ("dataset", "io", "plot")]
