"""The arrays that a dataset stores for a scan, computed on the device that holds its rows."""

import numpy as np

from .._dispatch import backend_for
from .._types import MAX_ROWS, Array
from ..ops.ragged._reduce import majority
from ..ops.voxels.voxelize import as_map, number_voxels, take_rows, voxel_reduce
from .settings import Settings


def scan_arrays(rows: Array, labels: Array | None, settings: Settings) -> dict[str, Array]:
    reduce, ignored = settings.get("reduce"), settings.get("ignore_label")
    caps = (not reduce and settings["max_points"]) or MAX_ROWS, settings["max_voxels"] or MAX_ROWS
    with backend_for(rows=rows) as backend:
        rows = backend.kernels.contiguous(rows)
        found = number_voxels(backend, rows, settings["voxel_size"], settings["bounds"], None, *caps)
        arrays = {"coords": found.coords, "counts": found.counts}
        if reduce:
            arrays["features"] = voxel_reduce(rows, as_map(backend, found), reduce)
        else:
            arrays["points"] = take_rows(backend, rows, backend.kernels.list_members(found)[0])
        if labels is not None:
            voters = found.point_to_voxel
            if ignored is not None:
                voters = backend.xp.where(labels == ignored, np.int32(-1), voters)
            arrays["labels"] = majority(backend, labels, voters, len(found.counts), ignored or 0)
        if settings.get("point_to_voxel"):
            arrays["point_to_voxel"] = found.point_to_voxel
    return arrays | {"dropped": np.array(found.dropped, np.int64)}
