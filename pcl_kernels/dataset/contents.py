"""The arrays that a dataset stores for a scan, computed on the device that holds its rows."""

from dataclasses import astuple

import numpy as np

from .._types import Array
from ..ops.ragged.rows import gather
from ..ops.voxels.maps import voxel_reduce
from ..ops.voxels.voxelize import voxel_map
from .settings import Settings


def scan_arrays(rows: Array, labels: Array | None, settings: Settings) -> dict[str, Array]:
    grid = settings["voxel_size"], settings["bounds"]
    cells = voxel_map(rows, *grid, max_voxels=settings["max_voxels"], outside=settings.get("outside", "drop"))
    arrays, dropped = (
        {"coords": cells.coords, "counts": cells.counts},
        np.array(astuple(cells.dropped)[:4], np.int64),
    )
    if reduce := settings.get("reduce"):
        arrays["features"] = voxel_reduce(rows, cells, reduce)
    else:
        members = cells.members(settings["max_points"]).rows
        arrays |= {
            "counts": cells.counts.clip(None, settings["max_points"] or len(rows)),
            "points": gather(rows, members),
        }
        dropped[3] = len(rows) - dropped.sum() - len(members)
    if labels is not None:
        arrays["labels"] = voxel_reduce(labels, cells, "mode", ignore=settings.get("ignore_label"))
    if settings.get("point_to_voxel"):
        arrays["point_to_voxel"] = cells.point_to_voxel
    return arrays | {"dropped": dropped}
