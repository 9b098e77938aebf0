"""The shapes of the convolutions' tiles, and a module of kernels for each. ``tiles.cuh`` explains them."""

import functools
from typing import NamedTuple

from ..launch import Source

PIECE_BYTES = 16


class Kind(NamedTuple):
    """A kind of number to multiply."""

    c_type: str
    itemsize: int
    oldest_gpu: int | None  # whose tensor cores have it, as a compute capability; None if they are not used


KINDS = {
    "float16": Kind("Half", 2, 75),
    "bfloat16": Kind("BrainFloat", 2, 80),
    "tf32": Kind("TensorFloat", 4, 80),
    "float32": Kind("float", 4, None),
    "float64": Kind("double", 8, None),
}


class Shape(NamedTuple):
    rows: int
    columns: int
    depth: int
    down: int
    across: int
    stages: int


# From narrow to wide. Their stages fit the 64 KB of the oldest GPU.
_HALVES = (
    Shape(128, 16, 16, 4, 1, 4),
    Shape(128, 32, 32, 4, 1, 3),
    Shape(128, 64, 32, 4, 1, 3),
    Shape(128, 128, 32, 2, 2, 3),
)
FORWARD = {
    "float16": _HALVES,
    "bfloat16": _HALVES,
    "tf32": (Shape(128, 32, 16, 4, 1, 3), Shape(64, 128, 16, 1, 4, 3)),
    "float32": (
        Shape(64, 16, 16, 16, 4, 3),
        Shape(64, 32, 16, 16, 8, 3),
        Shape(64, 64, 16, 8, 16, 3),
        Shape(64, 128, 16, 8, 16, 3),
    ),
    "float64": (Shape(64, 32, 8, 16, 8, 3),),
}
_HALF_SQUARES = Shape(32, 32, 64, 2, 2, 3), Shape(64, 64, 32, 2, 2, 3), Shape(128, 128, 32, 2, 2, 3)
BACKWARD = {
    "float16": _HALF_SQUARES,
    "bfloat16": _HALF_SQUARES,
    "tf32": (Shape(32, 32, 32, 2, 2, 3), Shape(128, 128, 16, 2, 2, 3)),
    "float32": (Shape(32, 32, 16, 8, 8, 3), Shape(64, 64, 16, 8, 16, 3), Shape(128, 128, 16, 16, 16, 3)),
    "float64": (Shape(32, 32, 16, 8, 16, 3),),
}


class Tiling:
    """The kernels of one direction, for one kind of number and one shape of tile."""

    def __init__(self, kind_name: str, shape: Shape, backward: bool) -> None:
        kind, self.shape = KINDS[kind_name], shape
        self.threads = shape.down * shape.across * (32 if kind.oldest_gpu else 1)
        self.source = source = Source(
            f"sparse/convolution{'_backward' * backward}.cu",
            "sparse/operands.cuh",
            "sparse/tiles.cuh",
            macros={"VALUE": kind.c_type, "TENSOR_CORES": int(bool(kind.oldest_gpu))},
            oldest_gpu=kind.oldest_gpu or 0,
            THREADS=self.threads,
            LEFT_BY_STEP=int(backward),
            **{name.upper(): size for name, size in shape._asdict().items()},
        )
        staged = shape.stages * shape.depth * (shape.rows + shape.columns)
        shared = max(staged, 0 if backward else shape.rows * shape.columns) * kind.itemsize
        name = "sum_outer_products" if backward else "sparse_conv"
        self.multiply = source.kernel(name, block=self.threads, shared=shared)
        if backward:
            self.add_parts = source.kernel("add_parts")
            self.fold_rows = source.kernel("fold_rows")


_TILINGS = {
    (kind, backward): [Tiling(kind, shape, backward) for shape in shapes]
    for backward, by_kind in ((False, FORWARD), (True, BACKWARD))
    for kind, shapes in by_kind.items()
}


@functools.lru_cache(1024)
def tiling_for(kind: str, columns: int, backward: bool) -> Tiling:
    """The widest tile that the columns fill to three quarters, or else the narrowest that covers them."""
    tilings = _TILINGS[kind, backward]

    def suits(width: int) -> bool:
        return 4 * columns >= 3 * (columns + -columns % width) or width >= columns > width // 2

    return next((tiling for tiling in tilings[::-1] if suits(tiling.shape.columns)), tilings[0])
