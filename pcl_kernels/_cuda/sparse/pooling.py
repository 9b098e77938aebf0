"""The gradient of a maximum over windows."""

import cupy
import numpy as np

from ..._types import Array, Lists
from ..launch import REALS, Source

_source = Source("sparse/pooling.cu")
_find_winners = _source.template("find_winners", REALS)
_collect_wins = _source.template("collect_wins", REALS)


def max_pool_backward(grad: Array, features: Array, members: Lists, windows: Lists) -> Array:
    winners, out = cupy.empty(grad.shape, np.int32), cupy.empty_like(features)
    _find_winners[grad.dtype](winners.size, features, *members, *winners.shape, winners)
    _collect_wins[grad.dtype](out.size, grad, winners, *windows, *out.shape, out)
    return out
