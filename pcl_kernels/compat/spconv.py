"""spconv 2's weights."""

import math
from collections.abc import Sequence

from .. import _checks as checks
from .._dispatch import backend_for
from .._types import Array


def convert_weights(weight: Array, *, axes: str, stride: int | Sequence[int] | None = None) -> Array:
    """A layer's ``weight`` as our (K, Cin, Cout) weights, for coordinates in x, y, z order.

    Parameters
    ----------
    weight : (Cout, *kernel_size, Cin)
    axes : {"xyz", "zyx"}
        The order of the coordinates that the model was trained on; detectors use "zyx". For that, also
        reverse the layer's ``kernel_size``, ``stride``, ``padding``, ``dilation`` and spatial shape.
    stride : int or one per axis
        The layer's own, which is 1 for a submanifold layer. Only a kernel of size 1 needs it: spconv lays
        that weight out in another way where the stride is 1.

    Examples
    --------
    >>> convert_weights([[[[0], [1]], [[2], [3]]]], axes="zyx").ravel()
    array([0, 2, 1, 3])
    """
    checks.choice("axes", axes, ("xyz", "zyx"))
    with backend_for(weight=weight) as backend:
        weight = checks.rows(backend, "weight", weight)
        if not 3 <= weight.ndim <= 6:
            raise ValueError(f"weight must have shape (Cout, *kernel_size, Cin), not {weight.shape}")
        if math.prod(weight.shape[1:-1]) == 1:
            if stride is None:
                raise ValueError(
                    "a weight of kernel size 1 needs its layer's stride too: 1 for a submanifold layer"
                )
            if max(checks.per_axis("stride", stride, weight.ndim - 2, 1)) == 1:
                return backend.give(weight.reshape(1, weight.shape[-1], len(weight)).copy(), like="weight")
        spatial = range(1, weight.ndim - 1)
        ours = weight.transpose(*(spatial if axes == "xyz" else reversed(spatial)), weight.ndim - 1, 0).copy()
        return backend.give(ours.reshape(math.prod(ours.shape[:-2]), *ours.shape[-2:]), like="weight")
