"""Sparse convolution, and its gradients."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend
from ..._repr import summarised
from ..._types import Array
from ..ragged._reduce import cast, reduce_rows, widen_half
from ._tables import Links
from .kernel_maps import KernelMap, check_rows, open_map

BIAS_ROWS = 4096  # the bias's gradient is summed in parts of this many rows, which threads can share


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


def _as_multiplied(backend: Backend, features: Array, *others: Array | None) -> Any:
    dtype = backend.kernels.multiplied_dtype(features.dtype)
    return [None if array is None else cast(backend, array, dtype) for array in (features, *others)]


def _convolve(
    backend: Backend, features: Array, weights: Array, bias: Array | None, links: Links, side: int
) -> Array:
    shape = links.rows[side], weights.shape[2]
    checks.output_fits(backend, math.prod(shape) * max(features.itemsize, 4), "use fewer sites or channels")
    if features.size and math.prod(shape):
        return backend.kernels.sparse_conv(
            features, weights, bias, links.table(backend, side), links.plan(backend, side)
        )
    zeros = backend.xp.zeros(shape, features.dtype)
    return zeros if bias is None else zeros + bias


def sparse_conv(
    features: Array, weights: Array, kernel_map: KernelMap, *, bias: Array | None = None
) -> Array:
    """``out[o] = bias + Σ_k features[i] @ weights[k]``, over the pairs ``(i, o)`` of each offset ``k``.

    Parameters
    ----------
    features : (N, Cin)
        float32 or float64; or float16 or bfloat16, summed in float32. The others are converted to its dtype.
    weights : (K, Cin, Cout) or (*kernel_size, Cin, Cout)
    kernel_map : KernelMap
    bias : (Cout,), optional

    Returns
    -------
    (M, Cout), with a row for each of ``kernel_map.out_coords``

    Examples
    --------
    >>> from pcl_kernels import kernel_map
    >>> sparse_conv([[1.0], [2.0], [4.0]], np.ones((3, 1, 1)), kernel_map([[0], [1], [5]], 3)).ravel()
    array([3., 3., 4.])
    """
    backend, links, side = open_map(kernel_map, features=features, weights=weights, bias=bias)
    with backend:
        features, weights = _check_layer(backend, features, weights, kernel_map)
        if bias is not None:
            bias = checks.floats(backend, "bias", bias, weights.shape[-1:], features.dtype)
        by_offset = weights.reshape(links.offsets, *weights.shape[-2:])
        rows, by_offset, bias = _as_multiplied(backend, features, by_offset, bias)
        out = _convolve(backend, rows, by_offset, bias, links, side)
        return backend.give(cast(backend, out, features.dtype), like="features")


def _sum_rows(backend: Backend, rows: Array) -> Array:
    parts = backend.xp.asarray(np.append(np.arange(0, len(rows), BIAS_ROWS), len(rows)))
    sums = reduce_rows(backend, widen_half(backend, rows), None, parts, "sum")
    with np.errstate(all="ignore"):
        return sums.sum(axis=0)


def sparse_conv_backward(
    grad: Array,
    features: Array,
    weights: Array,
    kernel_map: KernelMap,
    *,
    needs: Sequence[bool] = (True, True, True),
) -> ConvGradients:
    """The gradients of ``sum(grad * sparse_conv(features, weights, kernel_map, bias=bias))``.

    Parameters
    ----------
    grad : (M, Cout)
    features, weights, kernel_map
        As in `sparse_conv`.
    needs : three booleans
        Whether to compute each gradient, as in ``ctx.needs_input_grad[:3]``. The others are None.

    Returns
    -------
    ConvGradients
        All in the features' dtype.

    Examples
    --------
    >>> from pcl_kernels import kernel_map
    >>> ones, near = np.ones((3, 1)), kernel_map([[0], [1], [5]], 3)
    >>> sparse_conv_backward(ones, [[1.0], [2.0], [4.0]], np.ones((3, 1, 1)), near).weights.ravel()
    array([1., 7., 2.])
    """
    if not isinstance(needs, tuple | list) or [type(flag) for flag in needs] != [bool] * 3:
        raise TypeError(f"needs must be three booleans, for the features, weights and bias, not {needs!r}")
    backend, links, side = open_map(kernel_map, grad=grad, features=features, weights=weights)
    with backend:
        features, weights = _check_layer(backend, features, weights, kernel_map)
        grad = checks.floats(
            backend, "grad", grad, (kernel_map.num_outputs, weights.shape[-1]), features.dtype
        )
        dtype, (grad, features, weights) = features.dtype, _as_multiplied(backend, grad, features, weights)
        reverse = weights.reshape(links.offsets, *weights.shape[-2:]).swapaxes(1, 2)
        gradients = (
            _convolve(backend, grad, reverse, None, links, 1 - side) if needs[0] else None,
            _weight_grad(backend, features, grad, links, side).reshape(weights.shape) if needs[1] else None,
            _sum_rows(backend, grad) if needs[2] else None,
        )
        narrowed = (None if gradient is None else cast(backend, gradient, dtype) for gradient in gradients)
        return ConvGradients(*(backend.give(gradient, like="features") for gradient in narrowed))


def _weight_grad(backend: Backend, features: Array, grad: Array, links: Links, side: int) -> Array:
    if features.size and grad.size:
        return backend.kernels.sparse_conv_weight_grad(features, grad, links.table(backend, side))
    return backend.xp.zeros((links.offsets, features.shape[1], grad.shape[1]), features.dtype)
