"""MinkowskiEngine's weights. Its coordinates are ours times its tensor stride."""

import math
from collections.abc import Sequence

from .. import _checks as checks
from .._dispatch import backend_for
from .._types import Array


def convert_weights(kernel: Array, kernel_size: int | Sequence[int]) -> Array:
    """A layer's ``kernel``, in which the first axis varies fastest, as our (K, Cin, Cout) weights.

    Parameters
    ----------
    kernel : (K, Cin, Cout), or (Cin, Cout) for size 1
        Of a hypercube region.
    kernel_size : int, or one per axis

    Examples
    --------
    >>> convert_weights([[[0]], [[1]], [[2]], [[3]]], 2).ravel()
    array([0, 2, 1, 3])
    """
    with backend_for(kernel=kernel) as backend:
        kernel = checks.rows(backend, "kernel", kernel)
        kernel = kernel[None] if kernel.ndim == 2 else kernel
        count = len(
            checks.numbers("kernel_size", kernel_size, (1, 2, 3, 4), "an integer, or up to 4 of them")
        )
        for dimensions in (1, 2, 3, 4) if count == 1 else (count,):
            sizes = checks.per_axis("kernel_size", kernel_size, dimensions, 1)
            if kernel.ndim == 3 and math.prod(sizes) == len(kernel):
                by_axis = kernel.reshape(*sizes[::-1], *kernel.shape[1:])
                ours = by_axis.transpose(*reversed(range(dimensions)), dimensions, dimensions + 1)
                return backend.give(ours.copy().reshape(kernel.shape), like="kernel")
        raise ValueError(
            f"kernel must be (K, Cin, Cout), with K to fit kernel_size {kernel_size}, not {kernel.shape}"
        )
