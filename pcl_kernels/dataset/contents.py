"""The arrays that a dataset stores for a scan, computed on the device that holds its rows."""

import numpy as np

from .. import _checks as checks
from .._dispatch import backend_for
from .._types import MAX_ROWS, Array
from ..ops.ragged._reduce import take_rows
from ..ops.voxels.maps import voxel_reduce
from ..ops.voxels.voxelize import as_map, number_voxels
from .settings import Settings


def scan_arrays(rows: Array, labels: Array | None, settings: Settings) -> dict[str, Array]:
    reduce, grid = settings.get("reduce"), (settings["voxel_size"], settings["bounds"])
    caps = (not reduce and settings["max_points"]) or MAX_ROWS, settings["max_voxels"] or MAX_ROWS
    with backend_for(rows=rows) as backend:
        points = checks.points(backend, "points", rows)
        found = number_voxels(backend, points, *grid, None, *caps, settings.get("outside", "drop"))
        # The counts are capped, but a reduction goes by `point_to_voxel`, and so sees every point.
        cells, arrays = as_map(backend, found), {"coords": found.coords, "counts": found.counts}
        if reduce:
            arrays["features"] = voxel_reduce(rows, cells, reduce)
        else:
            arrays["points"] = take_rows(backend, points, backend.kernels.list_members(found)[0])
    if labels is not None:
        arrays["labels"] = voxel_reduce(labels, cells, "mode", ignore=settings.get("ignore_label"))
    if settings.get("point_to_voxel"):
        arrays["point_to_voxel"] = cells.point_to_voxel
    return arrays | {"dropped": np.array(found.dropped, np.int64)}
