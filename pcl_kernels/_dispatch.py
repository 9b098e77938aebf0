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
    _torch: Any  # the module, if results are to be tensors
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
        tensor = self._to_tensor(array)
        return tensor.bfloat16() if like in self._brain_floats and array.dtype == np.float32 else tensor

    def fetch(self, array: Array | None) -> Array | None:
        """A NumPy or CuPy array of any device, on this one."""
        if array is None or self.holds("array", array):
            return array
        return self._from_host(to_host("array", array))

    def _from_host(self, array: HostArray) -> Array:
        return array

    def borrow(self, array: Array) -> Array:
        """An array that an earlier call made, perhaps on another stream, for ``xp`` to read."""
        return array

    def free_memory(self) -> int:
        """The bytes that a result could take."""
        return self.kernels.free_memory()

    def is_bfloat16(self, value: Array) -> bool:
        return self._torch is not None and getattr(value, "dtype", None) is self._torch.bfloat16

    def bfloat16_bits(self, tensor: Any) -> Array:
        """A tensor as bfloat16, passed off as float16."""
        if tensor is None or (tensor.requires_grad and self._torch.is_grad_enabled()):  # which `take` refuses
            return tensor
        return tensor.bfloat16().view(self._torch.float16)

    def from_bfloat16_bits(self, tensor: Any) -> Array:
        return tensor.view(self._torch.bfloat16)

    @abc.abstractmethod
    def _to_tensor(self, array: Array) -> Any: ...

    @abc.abstractmethod
    def _to_array(self, tensor: Any) -> Array: ...

    def _share_tensor(self, name: str, tensor: Any) -> Array:
        if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise ValueError(
                f"{name} requires grad, but pcl_kernels has no autograd: pass {name}.detach(), "
                "or call it under torch.no_grad() or inside a torch.autograd.Function"
            )
        try:
            return self._to_array(tensor)
        except (BufferError, RuntimeError, TypeError) as error:
            raise TypeError(
                f"{name} must be a dense tensor of a dtype that NumPy has, "
                f"not {tensor.dtype}, {tensor.layout}"
            ) from error

    def _convert(self, name: str, value: Array) -> Array:
        if array_api_compat.is_torch_array(value):
            if value.dtype == sys.modules["torch"].bfloat16:  # which NumPy and CuPy lack
                self._brain_floats, value = self._brain_floats | {name.partition("[")[0]}, value.float()
            return self._share_tensor(name, value)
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

    def _to_tensor(self, array: Array) -> Any:
        return self._torch.from_numpy(array)

    def _to_array(self, tensor: Any) -> Array:
        return tensor.numpy(force=True)  # shares memory as DLPack does, in a tenth of the time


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
            self.xp = sys.modules.get("cupy") or import_module("cupy")
        except ImportError as error:
            hint = "install pcl-kernels with its cuda12 or cuda13 extra"
            raise ImportError(f"a GPU needs CuPy: {hint}") from error
        self.kernels, self.gpu, self._torch = _load_cuda(self.xp), device, torch
        self._bridge: Any = torch and _load_bridge(torch, device)

    def __enter__(self) -> Self:
        process, cuda = os.getpid(), self.xp.cuda
        if _CudaBackend._process not in (None, process):
            raise RuntimeError(_FORKED)
        self._scopes: list[Any] = []
        try:
            self._enter(cuda.Device(self.gpu))
            if self._bridge:
                self._enter(self._bridge.stream())
                self._enter(cuda.using_allocator(self._bridge.allocate))
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        _CudaBackend._process = process
        return self

    def _enter(self, scope: Any) -> None:
        scope.__enter__()
        self._scopes.append(scope)

    def __exit__(self, *exception: Any) -> None:
        while self._scopes:
            self._scopes.pop().__exit__(None, None, None)
        error = exception[1]  # perhaps in a child of a process that used CUDA, but not through this package
        if error is not None and re.search(
            "cudaErrorInitializationError|CUDA_ERROR_NOT_INITIALIZED", str(error)
        ):
            raise RuntimeError(_FORKED) from error

    def _from_host(self, array: HostArray) -> Array:
        uploaded = self.xp.asarray(array)
        if not self._bridge:  # tensors may use it next, on a stream that knows nothing of CuPy's
            self.xp.cuda.get_current_stream().synchronize()
        return uploaded

    def borrow(self, array: Array) -> Array:
        return import_module("pcl_kernels._cuda.streams").keep_for_stream(array)

    def free_memory(self) -> int:
        if self._bridge:
            return self.xp.cuda.Device().mem_info[0] + self._bridge.cached_bytes()
        return super().free_memory()

    def _to_tensor(self, array: Array) -> Any:
        return self._bridge.to_tensor(array)

    def _to_array(self, tensor: Any) -> Array:
        return self._bridge.to_array(tensor)


@functools.lru_cache(1)
def _load_cuda(cupy: ModuleType) -> Kernels:
    return cast(Kernels, import_module("pcl_kernels._cuda"))


@functools.cache
def _load_bridge(torch: ModuleType, gpu: int) -> Any:
    return import_module("pcl_kernels._cuda.tensors").Torch(torch, gpu)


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


def backend_on(name: str, device: Any, like: Array) -> Backend:
    """The backend of a device that is named as PyTorch names them. It gives tensors if `like` is one."""
    if not (found := re.fullmatch(r"cpu|(cuda)(?::(\d{1,4}))?", str(device))):
        raise ValueError(f'{name} must be "cpu", "cuda", "cuda:N" or such a torch.device, not {device!r}')
    torch = sys.modules["torch"] if array_api_compat.is_torch_array(like) or hasattr(device, "type") else None
    if not found[1]:
        return _CpuBackend(torch)
    return _CudaBackend(int(found[2] or _CudaBackend(0, None).xp.cuda.Device().id), torch)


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
