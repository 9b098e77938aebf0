"""Read a voxelized dataset."""

import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np

from ..ops.ragged.rows import pad
from .inputs import AnyPath, absolute_path
from .manifest import Manifest
from .storage import MANIFEST, load_arrays


class VoxelDataset:
    """The scans that `voxelize_dataset` stored, in order of their names.

    Item ``i`` is read when asked for, and is a dict:

    - ``source``: the scan's path, relative to the inputs' folder;
    - ``coords``: (V, 3) int32, each voxel's x, y and z cell;
    - ``counts``: (V,) int32, the points stored, or reduced, in each voxel;
    - ``points``: (V, max_points, F), zero-padded. Without ``max_points``, as wide as the fullest voxel;
    - ``features``: (V, F), in place of ``points`` if the dataset was made with ``reduce``;
    - ``labels``: (V,) int64, if it was made with ``labels``;
    - ``point_to_voxel``: (N,) int32, each input point's voxel or -1, if it was made with ``point_to_voxel``.

    It pickles, and works in a PyTorch ``DataLoader`` with ``collate_fn=collate``.

    Parameters
    ----------
    out_dir : path
        The dataset's folder.
    padded : bool
        If false, ``points`` is as stored: (counts.sum(), F), voxel after voxel. That suits a dataset with no
        ``max_points``, where one crowded voxel can make a padded scan hundreds of times larger.

    Attributes
    ----------
    settings : dict
        The ``voxel_size``, ``bounds``, ``max_points`` and ``max_voxels`` that it was made with, and any
        of ``reduce``, ``labels``, ``ignore_label``, ``point_to_voxel`` and ``fields`` that were given.
    columns : tuple of str
        The names of the F columns.
    failed : tuple of Failure
        The inputs that were left out, each with its ``source``, ``origin`` and ``error``.

    Raises
    ------
    FileNotFoundError
        If there is no dataset or, on reading an item, its file is gone.
    ValueError
        If the dataset is unfinished or of a newer format or, on reading an item, its file is damaged.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.sample_scan().array("intensity").tofile(f"{folder}/street.bin")
    ...     report = pk.voxelize_dataset(folder, f"{folder}/voxels", **pk.PRESETS["kitti"])
    ...     scan = pk.VoxelDataset(report.out_dir)[0]
    >>> scan["source"], scan["points"].shape[1:]
    ('street.bin', (5, 4))
    """

    def __init__(self, out_dir: AnyPath, *, padded: bool = True) -> None:
        self._padded = padded
        self._folder = absolute_path(out_dir, "out_dir")
        if not (self._folder / MANIFEST).exists():
            raise FileNotFoundError(f"{self._folder} is not a dataset: it has no {MANIFEST}")
        manifest = Manifest.load(self._folder)
        if manifest.pending:
            raise ValueError(
                f"{self._folder} is unfinished: it is being written, or its run was interrupted and the same "
                "command will finish it"
            )
        self._scans = manifest.scans
        self.settings = manifest.settings
        self.columns = manifest.columns
        self._dtype = manifest.dtype
        self.failed = tuple(manifest.failed)

    def __len__(self) -> int:
        return len(self._scans)

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for a dataset of {len(self)} scans")
        scan = self._scans[index]
        path = self._folder / scan.file
        if not path.exists():
            raise FileNotFoundError(f"{path} is missing from the dataset; voxelize its scan again")
        values = "features" if self.settings.get("reduce") else "points"
        extras = [name for name in ("labels", "point_to_voxel") if self.settings.get(name)]
        arrays = load_arrays(path, ["coords", "counts", values, *extras])
        if (len(arrays["coords"]), arrays["counts"].sum()) != (scan.voxels, scan.points):
            raise ValueError(f"{path} is not the file that {MANIFEST} describes; voxelize its scan again")
        # A scan with no points may have been stored before the columns were known.
        rows = arrays[values] if scan.points else np.empty((0, len(self.columns)))
        rows = rows.astype(self._dtype, copy=False)
        if values == "points" and self._padded:
            splits = np.cumulative_sum(arrays["counts"], dtype=np.int64, include_initial=True)
            rows = pad(rows, splits, width=self.settings.get("max_points")).values
        return {"source": scan.source, **arrays, values: rows}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"VoxelDataset({str(self._folder)!r}, scans={len(self)}, failed={len(self.failed)})"
