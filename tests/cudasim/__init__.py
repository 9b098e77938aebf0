"""Runs unmodified CUDA kernels, and the CuPy code that launches them, on the CPU.

Put `cupy` in `sys.modules["cupy"]`. Its `RawModule` compiles kernels with g++ and runs each block's threads
as fibers, in an order drawn from `settings.seed`. Every load and store is checked. `counters` counts kernel
launches and waits for the device.

A launch raises `KernelError`, with the file and line, on a race, a divergent barrier, a deadlock, an access
out of bounds or misaligned, a read of uninitialised shared memory, a cast of NaN to an integer, an integer
division by zero, an oversized shift, or a block beyond its `__launch_bounds__`. Any two plain accesses race
if one is a write and no `__syncthreads` or `__syncwarp` orders them, even when both write the same value.
`__threadfence` orders nothing: read what another block has published through a volatile pointer.

It cannot show:

- speed, register use, the size of static shared memory, or weak memory order;
- a race in which one side is atomic or volatile, other than as results that change with the seed;
- code for cards newer than sm_75, or that its tensor-core layout, read from the PTX manual, is a card's;
- blocks that wait for each other, since they run one at a time;
- FMA contraction: `a * b + c` is rounded twice here;
- flushing in CuPy's own operations: kernels flush float32 subnormals, but array operations are NumPy's;
- a pointer that overruns a local or static shared array, or runs from one argument into an adjacent one;
- a read of uninitialised global memory, other than as the poison that `empty` leaves there.
"""

from . import cupy
from .build import CompileError, unavailable_reason
from .module import KernelError
from .state import counters, settings

__all__ = ["CompileError", "KernelError", "counters", "cupy", "settings", "unavailable_reason"]
