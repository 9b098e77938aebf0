"""The parts of NumPy's C API that kernels and the allocator use."""

import ctypes
from importlib import import_module

import numpy as np

from .native import python_function

# Places in the API's table, and in a dtype's PyArray_ArrFuncs. NumPy 2's ABI fixes them.
SET_HANDLER, DEFAULT_HANDLER, _GET_FUNCTIONS = 304, 306, 365
_QUICKSORT = 33

_Table = ctypes.POINTER(ctypes.c_void_p)
open_capsule = python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
API = ctypes.cast(open_capsule(import_module("numpy._core._multiarray_umath")._ARRAY_API, None), _Table)

# The address of ``sort(first, count, NULL)``, which uses the CPU's vectors and needs no GIL.
SORT_INT64 = ctypes.PYFUNCTYPE(_Table, ctypes.py_object)(API[_GET_FUNCTIONS])(np.dtype(np.int64))[_QUICKSORT]
if not SORT_INT64:
    raise ImportError(f"pcl_kernels needs the C sort that NumPy {np.__version__} lacks: install NumPy 2.5")
