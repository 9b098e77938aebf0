"""Pooling over the windows of a kernel map, and its gradient."""

from ... import _checks as checks
from ..._types import Array
from ..ragged._reduce import cast, reduce_rows, widen_half
from .kernel_maps import KernelMap, check_rows, open_map

POOLS = ("max", "mean", "sum")


def sparse_pool(features: Array, kernel_map: KernelMap, reduce: str = "max") -> Array:
    """Reduce the input rows that each output row reads. An empty window gives 0.

    Parameters
    ----------
    features : (N, C)
    kernel_map : KernelMap
    reduce : {"max", "mean", "sum"}
        A mean is over the inputs that are present. NaN spreads to the result.

    Returns
    -------
    (M, C)

    Examples
    --------
    >>> from pcl_kernels import kernel_map
    >>> sparse_pool([[1.0], [2.0], [4.0]], kernel_map([[0], [1], [5]], 2, stride=2, outputs="floor")).ravel()
    array([2., 4.])
    """
    checks.choice("reduce", reduce, POOLS)
    backend, links, side = open_map(kernel_map, features=features)
    with backend:
        features = check_rows("features", checks.rows(backend, "features", features), kernel_map)
        checks.output_fits(
            backend, kernel_map.num_outputs * features[:1].nbytes, "use fewer sites or channels"
        )
        return backend.give(
            reduce_rows(backend, features, *links.lists(backend, side)[:2], reduce), like="features"
        )


def sparse_pool_backward(grad: Array, features: Array, kernel_map: KernelMap, reduce: str = "max") -> Array:
    """The gradient of ``sum(grad * sparse_pool(features, kernel_map, reduce))`` with respect to the features.

    Where inputs tie for a maximum, the one at the first offset takes the gradient.

    Parameters
    ----------
    grad : (M, C)
    features, kernel_map, reduce
        As in `sparse_pool`.

    Returns
    -------
    (N, C)

    Examples
    --------
    >>> from pcl_kernels import kernel_map
    >>> halve = kernel_map([[0], [1], [5]], 2, stride=2, outputs="floor")
    >>> sparse_pool_backward([[7.0], [9.0]], [[1.0], [2.0], [4.0]], halve).ravel()
    array([0., 7., 9.])
    """
    checks.choice("reduce", reduce, POOLS)
    backend, links, side = open_map(kernel_map, grad=grad, features=features)
    with backend:
        features = check_rows("features", checks.features(backend, "features", features), kernel_map)
        shape, dtype = (kernel_map.num_outputs, features.shape[1]), features.dtype
        grad = widen_half(backend, checks.floats(backend, "grad", grad, shape, dtype))
        windows = links.lists(backend, 1 - side)
        if reduce == "max":
            result = backend.kernels.max_pool_backward(
                grad, widen_half(backend, features), links.lists(backend, side), windows
            )
        else:
            if reduce == "mean":
                sizes = backend.xp.diff(links.lists(backend, side).row_splits).clip(1, None)
                grad = grad / sizes.astype(grad.dtype)[:, None]
            result = reduce_rows(backend, grad, *windows[:2], "sum")
        return backend.give(cast(backend, result, dtype), like="features")
