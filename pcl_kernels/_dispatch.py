"""Map the caller's arrays to a backend, and results back to the caller's kind of array."""

import abc
import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, Self, cast

import array_api_compat
import numpy as np

from ._primitives import Kernels
from ._types import Array, HostArray

_ONLY_NUMPY = frozenset([np.ndarray, type(None)])
_FORKED = (
    "CUDA does not work in a process forked from one that has used it. Start workers with 'spawn': "
    "multiprocessing.get_context('spawn'), or DataLoader(multiprocessing_context='spawn')"
)


class Backend(abc.ABC):
    """Where a call runs. Use it in a ``with`` block, which chooses the allocator, or the GPU and stream.

    ``xp`` is the array module, and ``kernels`` the primitives that take its arrays.
    """

    xp: Any
    kernels: Kernels
    gpu: int | None = None
    _torch: ModuleType | None  # if results are to be tensors
    _brain_floats: frozenset[str] = frozenset()  # the arguments that came as bfloat16, and are float32 here

    @abc.abstractmethod
    def __enter__(self) -> Self: ...

    @abc.abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    def holds(self, name: str, value: Array) -> bool:
        """Whether the argument is on this backend's device."""
        return _gpu_of(name, value) == self.gpu

    def take(self, name: str, value: Array) -> Array:
        """The argument as an array of ``xp``, with no copy where its byte order allows."""
        if type(value) is not np.ndarray:
            value = self._convert(name, value)
        return value if value.dtype.isnative else value.astype(value.dtype.newbyteorder())

    def give(self, array: Array, like: str = "") -> Array:
        """A result as the kind of array that came in, and as bfloat16 if the argument `like` was."""
        if self._torch is None or array is None:
            return array
        tensor = self._torch.from_numpy(array) if self.gpu is None else self._torch.from_dlpack(array)
        return tensor.bfloat16() if like in self._brain_floats and array.dtype == np.float32 else tensor

    def _convert(self, name: str, value: Array) -> Array:
        if array_api_compat.is_torch_array(value):
            if value.dtype == sys.modules["torch"].bfloat16:  # which NumPy and CuPy lack
                self._brain_floats, value = self._brain_floats | {name.partition("[")[0]}, value.float()
            return _share_tensor(self.xp, name, value)
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError(f"{name} is a masked array, whose mask would be lost; pass {name}.filled(np.nan)")
        return value if isinstance(value, self.xp.ndarray) and self.gpu is not None else to_host(name, value)


class _CpuBackend(Backend):
    """NumPy arrays and Numba kernels."""

    xp = np

    def __init__(self, torch: ModuleType | None = None) -> None:
        self.kernels, self._start_recycling = _load_cpu()
        self._torch = torch

    def __enter__(self) -> Self:
        self._token = self._start_recycling()
        return self

    def __exit__(self, *exception: object) -> None:
        self._token.var.reset(self._token)


@functools.cache
def _load_cpu() -> tuple[Kernels, Any]:
    from . import _cpu
    from ._cpu.runtime.recycling import start_recycling

    return cast(Kernels, _cpu), start_recycling


class _CudaBackend(Backend):
    """CuPy arrays and CUDA kernels, run on the arrays' device and the caller's stream."""

    _process: int | None = None  # the first to use a GPU; a forked child inherits this

    def __init__(self, device: int, torch: ModuleType | None) -> None:
        try:
            cupy = import_module("cupy")
        except ImportError as error:
            hint = "install pcl-kernels with its cuda12 or cuda13 extra"
            raise ImportError(f"a GPU needs CuPy: {hint}") from error
        self.xp, self.kernels = cupy, cast(Kernels, import_module("pcl_kernels._cuda"))
        self.gpu, self._torch = device, torch

    def __enter__(self) -> Self:
        if _CudaBackend._process not in (None, os.getpid()):
            raise RuntimeError(_FORKED)
        with contextlib.ExitStack() as scope:
            scope.push(_explain_fork)
            scope.enter_context(self.xp.cuda.Device(self.gpu))
            if self._torch is not None:
                stream = self._torch.cuda.current_stream(self.gpu)
                scope.enter_context(self.xp.cuda.Stream.from_external(stream))
            self._scope, _CudaBackend._process = scope.pop_all(), os.getpid()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._scope.__exit__(*exception)


def _explain_fork(kind: Any, error: BaseException | None, traceback: Any) -> None:
    """For a child of a process that used CUDA, but not through this package."""
    if error is not None and re.search("cudaErrorInitializationError|CUDA_ERROR_NOT_INITIALIZED", str(error)):
        raise RuntimeError(_FORKED) from error


def _share_tensor(xp: Any, name: str, tensor: Any) -> Array:
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError(
            f"{name} requires grad, but pcl_kernels has no autograd: pass {name}.detach(), "
            "or call it under torch.no_grad() or inside a torch.autograd.Function"
        )
    try:
        # On the CPU this shares memory as DLPack does, in a tenth of the time.
        return tensor.numpy(force=True) if xp is np else xp.from_dlpack(tensor.detach().resolve_neg())
    except (BufferError, RuntimeError, TypeError) as error:
        raise TypeError(
            f"{name} must be a dense tensor of a dtype that NumPy has, not {tensor.dtype}, {tensor.layout}"
        ) from error


def _gpu_of(name: str, value: Array) -> int | None:
    """The number of the GPU that holds ``value``, or None for the host."""
    if type(value) is np.ndarray:
        return None
    if array_api_compat.is_cupy_array(value):
        return int(value.device.id)
    if not array_api_compat.is_torch_array(value) or value.is_cpu:
        return None
    if value.device.type != "cuda":
        raise TypeError(f"{name} is on the device {value.device}; move it to the CPU or to a CUDA GPU")
    return int(value.device.index)


def backend_for(**arrays: Array) -> Backend:
    """The backend of the named arguments, which must share a device. Any tensor makes the results tensors."""
    if _ONLY_NUMPY.issuperset(map(type, arrays.values())):
        return _CpuBackend()

    gpus = {name: _gpu_of(name, value) for name, value in arrays.items() if value is not None}
    gpu = next(iter(gpus.values()), None)
    for name, other in gpus.items():
        if other != gpu:
            here, there = ("the CPU" if number is None else f"GPU {number}" for number in (gpu, other))
            raise ValueError(
                f"{next(iter(gpus))} is on {here} but {name} is on {there}; move them to one device"
            )
    torch = sys.modules["torch"] if any(map(array_api_compat.is_torch_array, arrays.values())) else None
    return _CpuBackend(torch) if gpu is None else _CudaBackend(gpu, torch)


@contextlib.contextmanager
def worker_on(gpu: int | None, alone: bool) -> Iterator[Any]:
    """The array module of a device, for one of many threads: each has its own stream, or `alone` one core."""
    if gpu is None:
        with import_module("pcl_kernels._cpu.runtime.parallel").on_one_thread(alone), _CpuBackend():
            yield np
        return
    with _CudaBackend(gpu, None) as backend, backend.xp.cuda.Stream.ptds:
        yield backend.xp


def to_host(name: str, value: Array) -> HostArray:
    """An argument, such as batch splits or bounds, as a NumPy array from wherever it is."""
    if array_api_compat.is_cupy_array(value):
        value = value.get()
    elif array_api_compat.is_torch_array(value):
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy(force=True)
    try:
        return np.asarray(value)
    except TypeError:
        hint = f"; pass {name}.xyz or {name}.array(...)" if hasattr(value, "xyz") else ""
        raise TypeError(f"{name} must be an array, not {type(value).__name__}{hint}") from None
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
