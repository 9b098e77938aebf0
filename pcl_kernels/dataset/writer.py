"""Voxelize many scans into a dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _checks as checks
from ..io.bin import BinOptions
from ..ops.voxels import Dropped, voxelize_packed
from .inputs import AnyPath, absolute_path, find_scans
from .job import Job
from .manifest import Failure, Scan, StoredScan
from .plan import plan_run


@dataclass(frozen=True)
class DatasetReport:
    """What one call of `voxelize_dataset` did.

    Attributes
    ----------
    out_dir : Path
        The dataset.
    columns : tuple of str
        The columns that the scans were read with.
    scans, voxels, points : int
        How many of each this call stored.
    dropped : Dropped
        The other points of those scans, by cause.
    failed : tuple of Failure
        The inputs that were left out, each with its ``source``, ``origin`` and ``error``.
    earlier_scans : int
        The scans that the dataset also holds, from earlier calls with other inputs.
    """

    out_dir: Path
    columns: tuple[str, ...]
    scans: int
    voxels: int
    points: int
    dropped: Dropped
    failed: tuple[Failure, ...]
    earlier_scans: int


def voxelize_dataset(
    inputs: AnyPath | Iterable[AnyPath],
    out_dir: AnyPath,
    *,
    voxel_size: ArrayLike,
    bounds: ArrayLike | None = None,
    max_points: int | None = None,
    max_voxels: int | None = None,
    columns: int | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> DatasetReport:
    """Voxelize scans into a folder that `VoxelDataset` reads.

    Every column is kept, and no padding is stored. A scan that cannot be read does not stop the others:
    check the report's ``failed``. Calling again with the same settings redoes the inputs given and keeps
    the dataset's other scans.

    Parameters
    ----------
    inputs : path or iterable of paths
        ``.bin`` files, and folders to search for them at any depth.
    out_dir : path
        The dataset's folder, created if need be.
    voxel_size, bounds, max_points, max_voxels
        As for `voxelize`, but only `voxel_size` is required. ``**PRESETS[name]`` gives the first three.
    columns, dtype
        As for `read`.
    workers : int, optional
        How many scans are worked on, and so held in memory, at once. One per usable core by default.
    progress : bool
        Show a progress bar, if standard error is a terminal.

    Returns
    -------
    DatasetReport

    Raises
    ------
    ValueError, TypeError, OSError
        Before anything is written: for a bad argument, a missing input, no readable scan, a folder made
        with other settings, or a file in the way. Later, `OSError` if a write fails; the same call then
        finishes the dataset.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.sample_scan().array("intensity").tofile(f"{folder}/street.bin")
    ...     report = pk.voxelize_dataset(folder, f"{folder}/voxels", **pk.PRESETS["kitti"])
    >>> report.scans, report.failed
    (1, ())
    """
    settings = _check_settings(voxel_size, bounds, max_points, max_voxels)
    options = BinOptions.check(columns, dtype)
    workers = _check_workers(workers)
    folder = absolute_path(out_dir, "out_dir")
    job, manifest = plan_run(folder, find_scans(inputs), settings, options)

    manifest.save(folder)
    results = _store_all(job, manifest.pending, workers, progress)
    stored = [result for result in results if isinstance(result, StoredScan)]
    failed = [result for result in results if isinstance(result, Failure)]
    replace(manifest, scans=manifest.scans + stored, failed=manifest.failed + failed, pending=[]).save(folder)

    return DatasetReport(
        out_dir=Path(out_dir),
        columns=job.layout.columns,
        scans=len(stored),
        voxels=sum(scan.voxels for scan in stored),
        points=sum(scan.points for scan in stored),
        dropped=sum((scan.dropped for scan in stored), Dropped()),
        failed=tuple(failed),
        earlier_scans=len(manifest.scans),
    )


def _check_settings(
    voxel_size: Any, bounds: Any, max_points: int | None, max_voxels: int | None
) -> dict[str, Any]:
    """The settings as the manifest holds them, so that equal settings compare equal however spelled."""
    no_points = np.empty((0, 3), np.float32)
    voxelize_packed(no_points, voxel_size, bounds, max_points=max_points, max_voxels=max_voxels)
    return {
        "voxel_size": np.broadcast_to(np.asarray(voxel_size, float), 3).tolist(),
        "bounds": None if bounds is None else np.asarray(bounds, float).tolist(),
        "max_points": None if max_points is None else int(max_points),
        "max_voxels": None if max_voxels is None else int(max_voxels),
    }


def _check_workers(workers: int | None) -> int:
    if workers is None:
        from numba import config

        return config.NUMBA_NUM_THREADS
    return checks.integer("workers", workers)


def _store_all(job: Job, scans: list[Scan], workers: int, progress: bool) -> list[StoredScan | Failure]:
    """Threads suffice, since reading, the kernels, checksums and writing all release the GIL."""
    from concurrent.futures import ThreadPoolExecutor

    from tqdm import tqdm

    # The first scan compiles the kernels, which Ctrl-C can interrupt only on this thread.
    first = job.store(scans[0])
    pool = ThreadPoolExecutor(workers)
    try:
        rest = pool.map(job.store, scans[1:])
        if not progress:
            return [first, *rest]
        # disable=None hides the bar unless standard error is a terminal.
        with tqdm(rest, initial=1, total=len(scans), unit="scan", leave=False, disable=None) as bar:
            return [first, *bar]
    finally:
        pool.shutdown(cancel_futures=True)
