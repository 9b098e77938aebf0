"""The one place that compiles the CUDA sources and launches their kernels."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from .. import _types
from .._types import Array, HostArray
from .streams import keep_for_stream

BLOCK = 256  # threads per block, unless a kernel asks for another number
PLAIN_SHARED = 40 * 1024  # bytes of dynamic shared memory; with the static, over 48 KB must be asked for
OPTIONS = ("--std=c++17",)
SOURCES: list["Source"] = []

_SHARED_CONSTANTS = {"BLOCK": BLOCK} | {
    name: value for name, value in vars(_types).items() if type(value) in (int, float)
}
_C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "int64": "i64", "uint64": "u64"}


def _read(name: str) -> str:
    package = Path(__file__).parent.parent
    installed = package / "kernels_cu"  # a wheel puts the sources inside the package, a checkout beside it
    folder = installed if installed.is_dir() else package.parent / "kernels_cu"
    return f'\n#line 1 "{name}"\n' + (folder / name).read_text(encoding="utf-8")


class Source:
    """A ``.cu`` file, its headers, and the numbers and macros that Python gives it. It compiles on first
    use, for a compute capability from ``oldest_gpu`` up. Unless it ``fuses`` multiplies into adds, plain
    float64 arithmetic has the CPU's bits."""

    def __init__(
        self,
        name: str,
        *headers: str,
        macros: dict[str, Any] | None = None,
        oldest_gpu: int = 0,
        fuses: bool = True,
        **constants: int,
    ) -> None:
        self.name, self.oldest_gpu = name, oldest_gpu
        self.options = OPTIONS if fuses else (*OPTIONS, "--fmad=false")
        self._macros = "".join(f"#define {macro} {text}\n" for macro, text in (macros or {}).items())
        self._files = ("common.cuh", *headers, name)
        self.expressions: list[str] = []
        self._constants = _SHARED_CONSTANTS | constants
        SOURCES.append(self)

    def code(self) -> str:
        """The whole text. Headers are prepended, because CuPy's cache does not look inside includes."""
        constants = "".join(
            f"[[maybe_unused]] constexpr {'double' if type(value) is float else 'int'} {name} = {value};\n"
            for name, value in self._constants.items()
        )
        return self._macros + constants + "".join(map(_read, self._files))

    @functools.cached_property
    def module(self) -> Any:
        return cupy.RawModule(code=self.code(), options=self.options, name_expressions=self.expressions)

    def kernel(self, name: str, *, block: int = BLOCK, shared: int = 0) -> "Kernel":
        """A kernel that is not a template, with so many bytes of dynamic shared memory."""
        self.expressions.append(name)
        return Kernel(self, name, block, shared)

    def template(self, name: str, instances: Iterable[Any], *, block: int = BLOCK) -> dict[Any, "Kernel"]:
        """A kernel for each instance: a dtype, a C++ argument, or a tuple of them."""
        return {instance: self.kernel(f"{name}<{_spell(instance)}>", block=block) for instance in instances}


def _spell(instance: Any) -> str:
    if isinstance(instance, tuple):
        return ", ".join(map(_spell, instance))
    if isinstance(instance, np.dtype):
        return _C_TYPES[instance.name]
    return str(instance).lower() if isinstance(instance, bool) else str(instance)


def dtypes(*names: str) -> tuple[np.dtype[Any], ...]:
    """The dtypes with these names."""
    return tuple(map(np.dtype, names))


REALS = dtypes("float32", "float64")


def struct(*fields: Array | int | None) -> HostArray:
    """A kernel's argument that is a struct of pointers and ``i64``s. The caller keeps the arrays alive."""
    words = [
        field if isinstance(field, int) else 0 if field is None else keep_for_stream(field).data.ptr
        for field in fields
    ]
    return np.array(words, np.int64).view([("words", np.int64, len(words))])


def by_value(numbers: HostArray) -> HostArray:
    """A kernel's argument that is a struct of doubles."""
    return np.array(numbers, np.float64).reshape(-1).view([("numbers", np.float64, numbers.size)])


def upload_splits(splits: HostArray) -> Array | None:
    """Batch splits on the device, or None, which kernels take for one cloud."""
    return None if len(splits) == 2 else cupy.asarray(splits)


class Kernel:
    """Call it with the threads to run, rounded up to whole blocks, and then the kernel's arguments.

    CuPy checks no argument, so the kernels follow one rule: an array or None is a pointer, every integer
    is an ``i64``, and a structured NumPy array of one element is a struct.
    """

    def __init__(self, source: Source, expression: str, block: int, shared: int) -> None:
        self._source = source
        self._expression = expression
        self._block, self._shared = block, shared
        self._prepared_gpus: set[int] = set()

    @functools.cached_property
    def _function(self) -> Any:
        return self._source.module.get_function(self._expression)

    def __call__(self, threads: int, *arguments: Any) -> None:
        if threads == 0:  # CuPy would run one block
            return
        if self._shared > PLAIN_SHARED and (gpu := cupy.cuda.Device().id) not in self._prepared_gpus:
            self._function.max_dynamic_shared_size_bytes = self._shared
            self._prepared_gpus.add(gpu)
        cast = tuple([item if type(item) is int or item is None else self._cast(item) for item in arguments])
        self._function((-(-threads // self._block),), (self._block,), cast, shared_mem=self._shared)

    def _cast(self, argument: Any) -> Any:
        if isinstance(argument, np.integer):
            return int(argument)
        if not argument.flags.c_contiguous:
            raise ValueError(f"{self._expression} was given a strided array, and would ignore its strides")
        return argument if isinstance(argument, np.ndarray | np.generic) else keep_for_stream(argument)
