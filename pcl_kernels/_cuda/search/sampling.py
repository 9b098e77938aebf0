"""Farthest-point sampling."""

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import Source
from .tree import REALS_AND_METRICS, Tree

SMALL_BLOCK, LARGE_BLOCK = 128, 1024
SMALL_CLOUD = 8192  # points; up to here, more threads would only lengthen the barriers

_source = Source("search/sampling.cu", "search/tree.cuh")
_farthest_point_sample = {
    threads: _source.template(
        "farthest_point_sample", [(*kind, threads) for kind in REALS_AND_METRICS], block=threads
    )
    for threads in (SMALL_BLOCK, LARGE_BLOCK)
}


def farthest_point_sample(
    tree: Tree, points: Array, splits: HostArray, starts: HostArray, sample_splits: HostArray
) -> Array:
    samples = cupy.empty(int(sample_splits[-1]), np.int32)
    leaves = len(tree.rows)
    bits = f"u{points.itemsize}"
    plan = cupy.asarray(np.concatenate([splits, sample_splits, starts]))
    scores = cupy.empty(tree.rows.size, bits), cupy.empty(leaves, bits), cupy.empty(leaves, np.uint32)
    threads = SMALL_BLOCK if tree.sizes.max(initial=0) <= SMALL_CLOUD else LARGE_BLOCK
    kernel = _farthest_point_sample[threads][points.dtype, points.shape[1] == 3, threads]
    kernel(len(starts) * threads, tree.struct, points, plan, *scores, cupy.empty(leaves, np.int32), samples)
    return samples
