"""Sparse convolution, and its gradients."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from array_api_compat import is_torch_array

from ... import _checks as checks
from ..._dispatch import Backend
from ..._repr import summarised
from ..._types import Array
from ..ragged._reduce import cast
from ._tables import Links
from .kernel_maps import KernelMap, check_rows, open_map

_KINDS = {2: "float16", 4: "float32", 8: "float64"}


@summarised
class ConvGradients(NamedTuple):
    """The gradients with respect to the ``features``, the ``weights`` and the ``bias``, in their shapes."""

    features: Array
    weights: Array
    bias: Array


def _check_layer(
    backend: Backend, features: Array, weights: Array, kernel_map: KernelMap
) -> tuple[Array, Array]:
    """The features, and the weights in their own shape and the features' dtype."""
    features = check_rows("features", checks.features(backend, "features", features), kernel_map)
    weights = checks.rows(backend, "weights", weights)
    count, sizes, footprint = kernel_map._links.offsets, kernel_map._kernel_size, weights.shape[:-2]
    fits = footprint in ((count,), sizes) or (sizes is None and math.prod(footprint) == count)
    if weights.ndim < 3 or not fits or weights.shape[-2] != features.shape[1]:
        shapes = [
            f"({', '.join(map(str, shape))}, {features.shape[1]}, Cout)"
            for shape in ((count,), sizes)
            if shape
        ]
        raise ValueError(
            f"weights must have shape {' or '.join(shapes)}, not {weights.shape}; "
            "pk.compat has convert_weights for other libraries' layouts"
        )
    return features, checks.floats(backend, "weights", weights, weights.shape, features.dtype)


class _Operands:
    """How a call's numbers are multiplied. To CuPy, which lacks bfloat16, its bits pass for float16."""

    def __init__(self, backend: Backend, tf32: bool, features: Array, *others: Array | None) -> None:
        self._backend, self._tf32, self.given = backend, tf32, (features, *others)
        self._is_brain = (
            backend.is_bfloat16(features)
            and all(other is None or is_torch_array(other) for other in others)
            and backend.kernels.multiplies("bfloat16")
        )
        if self._is_brain:
            self.given = tuple(map(backend.bfloat16_bits, self.given))

    def converted(self, features: Array, *others: Array | None) -> Any:
        """The checked arguments, as the kernels take them."""
        kernels, self._dtype = self._backend.kernels, features.dtype
        dtype = kernels.multiplied_dtype(features.dtype)
        self.kind = "bfloat16" if self._is_brain else _KINDS[dtype.itemsize]
        if self._tf32 and self.kind == "float32" and kernels.multiplies("tf32"):
            self.kind = "tf32"
        return [None if array is None else cast(self._backend, array, dtype) for array in (features, *others)]

    def give(self, result: Array | None) -> Array:
        if result is None:
            return None
        result = self._backend.give(cast(self._backend, result, self._dtype), like="features")
        return self._backend.from_bfloat16_bits(result) if self._is_brain else result


def _convolve(
    backend: Backend, features: Array, weights: Array, bias: Array | None, links: Links, side: int, kind: str
) -> Array:
    shape = links.rows[side], weights.shape[2]
    checks.output_fits(backend, math.prod(shape) * features.itemsize, "use fewer sites or channels")
    if side and links.is_mirrored:
        weights, side = weights[::-1], 0
    if features.size and math.prod(shape):
        table, plan = links.table(backend, side), links.plan(backend, side)
        return backend.kernels.sparse_conv(features, weights, bias, table, plan, kind)
    out = backend.xp.zeros(shape, features.dtype)
    if bias is not None:
        out[:] = bias
    return out


def sparse_conv(
    features: Array, weights: Array, kernel_map: KernelMap, *, bias: Array | None = None, tf32: bool = False
) -> Array:
    """``out[o] = bias + Σ_k features[i] @ weights[k]``, over the pairs ``(i, o)`` of each offset ``k``.

    Parameters
    ----------
    features : (N, Cin)
        float32 or float64; or float16 or bfloat16, summed in float32. The others are converted to its dtype.
    weights : (K, Cin, Cout) or (*kernel_size, Cin, Cout)
    kernel_map : KernelMap
    bias : (Cout,), optional
    tf32 : bool
        Lets a GPU of compute capability 8.0 or later multiply float32 on its tensor cores, which is faster
        and rounds each factor to three decimal digits.

    Returns
    -------
    (M, Cout), with a row for each of ``kernel_map.out_coords``

    Examples
    --------
    >>> import numpy as np
    >>> from pcl_kernels import kernel_map
    >>> sparse_conv([[1.0], [2.0], [4.0]], np.ones((3, 1, 1)), kernel_map([[0], [1], [5]], 3)).ravel()
    array([3., 3., 4.])
    """
    backend, links, side = open_map(kernel_map, features=features, weights=weights, bias=bias)
    with backend:
        operands = _Operands(backend, tf32, features, weights, bias)
        features, weights, bias = operands.given
        features, weights = _check_layer(backend, features, weights, kernel_map)
        if bias is not None:
            bias = checks.floats(backend, "bias", bias, weights.shape[-1:], features.dtype)
        by_offset = weights.reshape(links.offsets, *weights.shape[-2:])
        features, by_offset, bias = operands.converted(features, by_offset, bias)
        return operands.give(_convolve(backend, features, by_offset, bias, links, side, operands.kind))


def sparse_conv_backward(
    grad: Array,
    features: Array,
    weights: Array,
    kernel_map: KernelMap,
    *,
    needs: Sequence[bool] = (True, True, True),
    tf32: bool = False,
) -> ConvGradients:
    """The gradients of ``sum(grad * sparse_conv(features, weights, kernel_map, bias=bias))``.

    Parameters
    ----------
    grad : (M, Cout)
    features, weights, kernel_map, tf32
        As in `sparse_conv`.
    needs : three booleans
        Whether to compute each gradient, as in ``ctx.needs_input_grad[:3]``. The others are None.

    Returns
    -------
    ConvGradients
        All in the features' dtype.

    Examples
    --------
    >>> import numpy as np
    >>> from pcl_kernels import kernel_map
    >>> ones, near = np.ones((3, 1)), kernel_map([[0], [1], [5]], 3)
    >>> sparse_conv_backward(ones, [[1.0], [2.0], [4.0]], np.ones((3, 1, 1)), near).weights.ravel()
    array([1., 7., 2.])
    """
    if not isinstance(needs, tuple | list) or [type(flag) for flag in needs] != [bool] * 3:
        raise TypeError(f"needs must be three booleans, for the features, weights and bias, not {needs!r}")
    backend, links, side = open_map(kernel_map, grad=grad, features=features, weights=weights)
    with backend:
        operands = _Operands(backend, tf32, features, weights, grad)
        features, weights, grad = operands.given
        features, weights = _check_layer(backend, features, weights, kernel_map)
        grad = checks.floats(
            backend, "grad", grad, (kernel_map.num_outputs, weights.shape[-1]), features.dtype
        )
        (features, weights, grad), kind = operands.converted(features, weights, grad), operands.kind
        reverse = weights.reshape(links.offsets, *weights.shape[-2:]).swapaxes(1, 2)
        gradients = (
            _convolve(backend, grad, reverse, None, links, 1 - side, kind) if needs[0] else None,
            _weight_grad(backend, features, grad, links, side, kind).reshape(weights.shape)
            if needs[1]
            else None,
            _bias_grad(backend, grad, kind) if needs[2] else None,
        )
        return ConvGradients(*map(operands.give, gradients))


def _weight_grad(backend: Backend, features: Array, grad: Array, links: Links, side: int, kind: str) -> Array:
    if features.size and grad.size:
        table, plan = links.table(backend, side), links.weight_plan(backend, side)
        return backend.kernels.sparse_conv_weight_grad(features, grad, table, plan, kind)
    return backend.xp.zeros((links.offsets, features.shape[1], grad.shape[1]), features.dtype)


def _bias_grad(backend: Backend, grad: Array, kind: str) -> Array:
    if grad.size:
        return backend.kernels.sparse_conv_bias_grad(grad, kind)
    return backend.xp.zeros(grad.shape[1], grad.dtype)
