"""spconv 2's weights."""

import math

from .. import _checks as checks
from .._dispatch import backend_for
from .._types import Array


def convert_weights(weight: Array, *, axes: str) -> Array:
    """A layer's ``weight`` as our (K, Cin, Cout) weights, for coordinates in x, y, z order.

    Parameters
    ----------
    weight : (Cout, *kernel_size, Cin)
    axes : {"xyz", "zyx"}
        The order of the coordinates that the model was trained on; detectors use "zyx". For that, also
        reverse the layer's ``kernel_size``, ``stride``, ``padding``, ``dilation`` and spatial shape.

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
        spatial = range(1, weight.ndim - 1)
        ours = weight.transpose(*(spatial if axes == "xyz" else reversed(spatial)), weight.ndim - 1, 0).copy()
        return backend.give(ours.reshape(math.prod(ours.shape[:-2]), *ours.shape[-2:]))
