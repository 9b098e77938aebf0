"""Farthest-point sampling."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from ..._types import Array, HostArray
from ..launch import Source
from .tree import REALS_AND_METRICS, build_tree

TREE_THREADS = 512
IN_REGISTERS = (128, 4), (256, 4), (256, 8), (256, 16), (512, 16)  # threads, and the points of each

_source = Source("search/sampling.cu", "search/tree.cuh", TREE_THREADS=TREE_THREADS)
_count_missing = _source.kernel("count_missing")
_sample_in_registers = {
    threads * own: (threads, _source.kernel(f"sample_in_registers<{threads}, {own}>", block=threads))
    for threads, own in IN_REGISTERS
}
_sample_by_tree = _source.template("sample_by_tree", REALS_AND_METRICS, block=TREE_THREADS)


class SmallClouds(NamedTuple):
    """What stands for the tree of clouds that need none."""

    sizes: HostArray
    capacity: int


def prepare_sampling(points: Array, splits: HostArray) -> Any:
    rows = splits[1:] - splits[:-1]
    largest = rows.max(initial=0)
    if points.dtype != np.float32 or points.shape[1] != 3 or largest > max(_sample_in_registers):
        return build_tree(points, splits)
    missing = cupy.zeros(len(rows), np.int32)
    _count_missing(len(points), points, len(points), cupy.asarray(splits), len(rows), missing)
    return SmallClouds(rows - missing.get(), min(size for size in _sample_in_registers if size >= largest))


def farthest_point_sample(
    tree: Any, points: Array, splits: HostArray, starts: HostArray, sample_splits: HostArray
) -> Array:
    samples, clouds = cupy.empty(int(sample_splits[-1]), np.int32), len(starts)
    plan = cupy.asarray(np.concatenate([splits, sample_splits, starts]))
    if isinstance(tree, SmallClouds):
        threads, kernel = _sample_in_registers[tree.capacity]
        kernel(clouds * threads, points, plan, samples)
        return samples
    leaves, bits = len(tree.rows), f"u{points.itemsize}"
    scratch = cupy.empty(tree.rows.size, bits), cupy.empty((leaves, 2), bits), cupy.empty(leaves, np.uint32)
    kernel = _sample_by_tree[points.dtype, points.shape[1] == 3]
    kernel(clouds * TREE_THREADS, tree.struct, points, plan, *scratch, samples)
    return samples
