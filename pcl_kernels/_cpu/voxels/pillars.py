"""Decorate each pillar's points."""

import numpy as np

from ..._types import Array, HostArray
from ..runtime.parallel import kernel
from ..runtime.pointers import pointer_into
from ..runtime.vectors import convert, load_some, splat, store_some


@kernel
def _decorate(
    start: int, stop: int, points: Array, coords: Array, counts: Array, frame: HostArray, out: Array
) -> None:
    _, width, columns = points.shape
    lower, size, stride = load_some(frame, 0, 3, 4), load_some(frame, 3, 3, 4), columns + 6
    for voxel in range(start, stop):
        source, target = (
            pointer_into(points, voxel * width * columns),
            pointer_into(out, voxel * width * stride),
        )
        count, total = np.int64(counts[voxel]), splat(0.0, 4)
        for slot in range(count):
            total += convert(load_some(source, slot * columns, 3, 4), np.float64)
        mean = total / count
        centre = (convert(load_some(coords, 3 * voxel, 3, 4), np.float64) + 0.5) * size + lower
        for slot in range(count):
            for column in range(columns):
                target[slot * stride + column] = source[slot * columns + column]
            xyz = convert(load_some(source, slot * columns, 3, 4), np.float64)
            store_some(target, slot * stride + columns, 3, convert(xyz - mean, out.dtype))
            store_some(target, slot * stride + columns + 3, 3, convert(xyz - centre, out.dtype))
        for position in range(count * stride, width * stride):
            target[position] = 0


def pillar_features(points: Array, coords: Array, counts: Array, frame: HostArray) -> Array:
    voxels, width, columns = points.shape
    out = np.empty((voxels, width, columns + 6), points.dtype)
    _decorate(voxels, points, coords, counts, frame, out, cost=20 + width * (columns + 6) / 4)
    return out
