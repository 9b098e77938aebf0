"""CuPy on PyTorch's behalf: on its stream, with its allocator, and sharing its tensors' memory.

DLPack would do the sharing, but takes longer than many a kernel, and gives tensors that PyTorch does not know
for its own, so that ``record_stream`` would not protect them.
"""

from typing import Any

import cupy
import numpy as np

from .._types import Array

_DTYPES = (
    "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
)


class _Handle:
    """A stream by the protocol that CuPy asks for, and that PyTorch's own streams follow only from 2.10."""

    def __init__(self, address: int) -> None:
        self._address = address

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._address


class _TensorMemory(cupy.cuda.UnownedMemory):
    tensor: Any  # the bytes
    stream: int  # the address of the one that they were allocated on
    bridge: "Torch"

    def keep_for_stream(self) -> None:
        if self.stream != cupy.cuda.get_current_stream().ptr:
            self.tensor.record_stream(self.bridge.their_stream())


class Torch:
    """PyTorch on one GPU."""

    def __init__(self, torch: Any, gpu: int) -> None:
        self._torch, self._gpu, self._device = torch, gpu, torch.device("cuda", gpu)
        self._theirs = {np.dtype(name): getattr(torch, name) for name in _DTYPES.split()}
        self._ours = {theirs: ours for ours, theirs in self._theirs.items()}

    def their_stream(self) -> Any:
        return self._torch.cuda.current_stream(self._device)

    def stream(self) -> Any:
        return cupy.cuda.Stream.from_external(_Handle(self.their_stream().cuda_stream))

    def allocate(self, size: int) -> Any:
        """A CuPy allocator."""
        tensor = self._torch.empty(size + -size % 16, dtype=self._torch.uint8, device=self._device)
        memory = _TensorMemory(tensor.data_ptr(), size, None, self._gpu)
        memory.tensor, memory.stream, memory.bridge = tensor, cupy.cuda.get_current_stream().ptr, self
        return cupy.cuda.MemoryPointer(memory, 0)

    def cached_bytes(self) -> int:
        """What PyTorch holds and does not use."""
        return self._torch.cuda.memory_reserved(self._gpu) - self._torch.cuda.memory_allocated(self._gpu)

    def to_array(self, tensor: Any) -> Array:
        if tensor.dtype not in self._ours or tensor.layout != self._torch.strided:
            raise TypeError
        tensor, dtype = tensor.resolve_neg(), self._ours[tensor.dtype]
        strides = None if tensor.is_contiguous() else [step * dtype.itemsize for step in tensor.stride()]
        size = tensor.untyped_storage().nbytes() if strides else tensor.nbytes
        memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), size, tensor, self._gpu)
        return cupy.ndarray(tensor.shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)

    def to_tensor(self, array: Array) -> Any:
        memory = array.data.mem
        if type(memory) is not _TensorMemory or not array.size or not array.flags.c_contiguous:
            return self._torch.from_dlpack(array)
        itemsize = array.itemsize
        strides, first = (
            [step // itemsize for step in array.strides],
            (array.data.ptr - memory.ptr) // itemsize,
        )
        # Not a view of the bytes, since autograd forbids changing a view that a Function returns.
        tensor = self._torch.empty(0, dtype=self._theirs[array.dtype], device=self._device)
        return tensor.set_(memory.tensor.untyped_storage(), first, array.shape, strides)
