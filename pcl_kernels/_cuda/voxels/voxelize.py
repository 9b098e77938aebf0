"""Group points into voxels. The device is waited for once, to learn how many there are."""

import cupy
import numpy as np

from ..._types import Array, Grid, HostArray, Numbering
from ..launch import REALS, Source, upload_splits
from ..ragged.arrays import all_ones
from ..ragged.rows import gather_rows, pad_rows, take_segments
from ..ragged.sorting import group_rows, running_total

CAUSES = 4  # of a dropped point
ENTRY_WORDS = 2  # uint64 in one entry of the table
MAX_CASCADE = 64  # keep_earliest takes up to max_points atomics a point; beyond this, a sort is quicker

_source = Source("voxels/voxelize.cu")
_insert_points = _source.template("insert_points", REALS)
_summarise = _source.kernel("summarise")
_write_voxels = _source.template("write_voxels", REALS)
_keep_earliest = _source.kernel("keep_earliest")


def _as_struct(grid: Grid) -> HostArray:
    packed = grid.layout.tobytes() + grid.frame.tobytes()
    return np.frombuffer(packed, f"V{len(packed)}")


def number_voxels(
    points: Array, grid: Grid, splits: HostArray, max_points: int, max_voxels: int
) -> Numbering:
    rows, columns = points.shape
    clouds, device_splits, device_grid = len(splits) - 1, upload_splits(splits), _as_struct(grid)
    table = cupy.zeros(2 * rows * ENTRY_WORDS, np.uint64)
    is_first, slots = cupy.zeros(rows, np.int32), cupy.empty(rows, np.uint32)
    summary = cupy.zeros(CAUSES + clouds + 1, np.uint64)
    _insert_points[points.dtype](
        rows, points, rows, columns, device_grid, device_splits, clouds, table, is_first, slots, summary
    )
    cells = table, slots, running_total(is_first), rows
    _summarise(max(rows, clouds + 1), *cells, device_splits, clouds, max_points, max_voxels, summary)
    point_to_voxel = cupy.empty(rows, np.int32)

    totals = summary.get().view(np.int64)
    voxel_splits = totals[CAUSES:].copy()
    if voxel_splits[-1] > max_voxels:
        voxel_splits[1:] = np.minimum(voxel_splits[1:] - voxel_splits[:-1], max_voxels).cumsum()
    total = int(voxel_splits[-1])
    coords, first_point, counts = (cupy.empty(shape, np.int32) for shape in ((total, 3), total, total))
    batch = device_splits, upload_splits(voxel_splits), clouds, max_points, max_voxels
    _write_voxels[points.dtype](
        rows, *cells, device_grid, *batch, coords, point_to_voxel, first_point, counts
    )
    dropped = totals[:CAUSES].tolist()
    return Numbering(coords, point_to_voxel, first_point, counts, None, voxel_splits, dropped)


def fill_voxels(points: Array, numbering: Numbering, max_points: int) -> Array:
    voxels = len(numbering.counts)
    if max_points > MAX_CASCADE:
        earliest = pad_rows(*group_rows(numbering.point_to_voxel, voxels), max_points, np.array(-1, np.int32))
    else:
        earliest = all_ones((voxels, max_points), np.int32)
        _keep_earliest(len(points), numbering.point_to_voxel, len(points), max_points, earliest)
    return gather_rows(points, earliest, np.zeros(points.shape[1], points.dtype))


def list_members(numbering: Numbering) -> tuple[Array, Array]:
    order, starts = group_rows(numbering.point_to_voxel, len(numbering.counts))
    total = len(order) - sum(numbering.dropped)
    *_, over_max_points = numbering.dropped
    if not over_max_points:
        return order[:total], starts
    row_splits = running_total(numbering.counts)
    return take_segments(order, starts[:-1], row_splits, total), row_splits
