"""Read a voxelized dataset."""

import collections
import copy
import fnmatch
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, SupportsIndex

import numpy as np

from ..ops.ragged.rows import pad
from .inputs import AnyPath, absolute_path
from .manifest import Manifest
from .storage import MANIFEST, another_file, load_arrays


class VoxelDataset:
    """The scans that `voxelize_dataset` stored, in order of their names.

    Item ``i`` is read when asked for, and is a dict:

    - ``source``: the scan's path, relative to the inputs' folder, and for a tile ``/X_Y``;
    - ``coords``: (V, 3) int32, each voxel's x, y and z cell;
    - ``counts``: (V,) int32, the points stored, or reduced, in each voxel;
    - ``points``: (V, max_points, F), zero-padded; or without ``max_points`` (counts.sum(), F);
    - ``features``: (V, F), in place of ``points`` if the dataset was made with ``reduce``;
    - ``labels``: (V,) int64, if it was made with ``labels``;
    - ``point_to_voxel``: (N,) int32, each input point's voxel or -1, if it was made with ``point_to_voxel``;
    - ``point_labels``: (N,) int64, if it was made with ``point_labels``;
    - ``point_rows``: (N,) int64, each point's row in its input, for a tile with ``point_to_voxel``.

    It pickles, and works in a PyTorch ``DataLoader`` with ``collate_fn=collate``.

    Parameters
    ----------
    out_dir : path
        The dataset's folder.
    padded : bool, optional
        If false, ``points`` is as stored, voxel after voxel. The default is to pad only if the dataset has a
        ``max_points``: without one, a crowded voxel can make a padded scan a thousand times larger.

    Attributes
    ----------
    settings : dict
        The ``voxel_size``, ``bounds``, ``max_points`` and ``max_voxels`` that it was made with, and the
        other arguments that were given and decide its contents.
    sources : tuple of str
        Each item's ``source``.
    crs : str or None
        The scans' coordinate system, if all have the same.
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

    def __init__(self, out_dir: AnyPath, *, padded: bool | None = None) -> None:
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
        self._padded = bool(manifest.settings.get("max_points")) if padded is None else padded
        self.sources = tuple(scan.source for scan in manifest.scans)
        self.crs = manifest.crs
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
        extras = [name for name in ("labels", "point_to_voxel", "point_labels") if self.settings.get(name)]
        extras += ["point_rows"] * ("point_to_voxel" in extras and bool(self.settings.get("tile_size")))
        arrays = load_arrays(path, ["coords", "counts", values, *extras], scan.checksum)
        if (len(arrays["coords"]), arrays["counts"].sum()) != (scan.voxels, scan.points):
            raise another_file(path)
        # A scan with no points may have been stored before the columns were known.
        rows = arrays[values] if scan.points else np.empty((0, len(self.columns)))
        rows = rows.astype(self._dtype, copy=False)
        if values == "points" and self._padded:
            splits = np.cumulative_sum(arrays["counts"], dtype=np.int64, include_initial=True)
            rows = pad(rows, splits, width=self.settings.get("max_points")).values
        return {"source": scan.source, **arrays, values: rows}

    def subset(self, which: str | slice | Iterable[str | SupportsIndex] | Callable[[str], bool]) -> Self:
        """Some of the items, as a dataset. No file is read.

        Parameters
        ----------
        which : str, slice, iterable or function
            A source, a folder of them or a glob such as ``"*/08/*"``; several of those, or indices, in the
            order wanted; a mask; or a function that is given each source.

        Raises
        ------
        ValueError
            If a name matches no source.

        Examples
        --------
        >>> import tempfile
        >>> import pcl_kernels as pk
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for name in ("train_0", "train_1", "val_0"):
        ...         pk.write(f"{folder}/{name}.ply", pk.Cloud([[1.0, 2.0, 3.0]]))
        ...     report = pk.voxelize_dataset(folder, f"{folder}/out", voxel_size=1)
        ...     pk.VoxelDataset(report.out_dir).subset("val*").sources
        ('val_0.ply',)
        """
        subset = copy.copy(self)
        subset._scans = [self._scans[place] for place in self._places(which)]
        subset.sources = tuple(scan.source for scan in subset._scans)
        return subset

    def _places(self, which: Any) -> list[int]:
        if callable(which):
            return [place for place, source in enumerate(self.sources) if which(source)]
        if isinstance(which, slice):
            return list(range(len(self))[which])
        keys = [which] if isinstance(which, str) else list(which)
        if not keys or not all(isinstance(key, str) for key in keys):
            return np.arange(len(self))[np.asarray(keys) if keys else []].tolist()
        below = collections.defaultdict(list)  # by each source, and each folder of it
        for place, source in enumerate(self.sources):
            for name in itertools.accumulate(source.split("/"), "{}/{}".format):
                below[name].append(place)
        found = (below.get(key.rstrip("/")) or self._matching(key) for key in keys)
        return list(dict.fromkeys(place for places in found for place in places))

    def _matching(self, glob: str) -> list[int]:
        places = [place for place, source in enumerate(self.sources) if fnmatch.fnmatchcase(source, glob)]
        if not places:
            raise ValueError(f"{glob!r} matches none of the sources, such as {list(self.sources[:2])}")
        return places

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"VoxelDataset({str(self._folder)!r}, scans={len(self)}, failed={len(self.failed)})"
