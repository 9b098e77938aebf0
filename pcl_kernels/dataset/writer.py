"""Voxelize many scans into a dataset."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from .. import _checks as checks
from ..io.options import Options
from ..ops.voxels.voxelize import Dropped
from .inputs import AnyPath, absolute_path, find_inputs
from .job import Job
from .manifest import Failure, Manifest, StoredScan
from .plan import Plan, plan_run
from .settings import check_settings
from .storage import LOCK, MANIFEST, remove_partial_files, scan_file

MAX_GPU_WORKERS = 8  # each has a stream, so one's reading and writing overlap the others' kernels


@dataclass(frozen=True)
class DatasetReport:
    """What became of the inputs of one call of `voxelize_dataset`.

    Attributes
    ----------
    out_dir : Path
        The dataset.
    columns : tuple of str
        The columns that the scans were read with.
    scans, voxels, points : int
        How many of each the dataset holds from these inputs.
    dropped : Dropped
        The other points of those scans, by cause.
    failed : tuple of Failure
        The inputs that were left out, each with its ``source``, ``origin`` and ``error``.
    earlier_scans : int
        The scans that the dataset also holds, from earlier calls with other inputs.
    unchanged : int
        How many of `scans` an earlier call had stored, and so needed no work.
    ignored : tuple of str
        The files that were taken for poses, calibration or notes. `pattern` overrides that.
    """

    out_dir: Path
    columns: tuple[str, ...]
    scans: int
    voxels: int
    points: int
    dropped: Dropped
    failed: tuple[Failure, ...]
    earlier_scans: int
    unchanged: int
    ignored: tuple[str, ...]


def voxelize_dataset(
    inputs: AnyPath | Iterable[AnyPath],
    out_dir: AnyPath,
    *,
    voxel_size: ArrayLike,
    bounds: ArrayLike | None = None,
    max_points: int | None = None,
    max_voxels: int | None = None,
    reduce: str | None = None,
    labels: str | bool | None = None,
    ignore_label: int | None = None,
    point_to_voxel: bool = False,
    fields: Sequence[str] | None = None,
    pattern: str | None = None,
    columns: int | Sequence[str] | None = None,
    dtype: DTypeLike | None = None,
    device: str = "cpu",
    executor: Any = None,
    workers: int | None = None,
    progress: bool = False,
) -> DatasetReport:
    """Voxelize scans into a folder that `VoxelDataset` reads.

    A scan that cannot be read does not stop the others: check the report's ``failed``. Calling again with
    the same settings does only the inputs that are missing or changed, and keeps the dataset's other scans.

    Parameters
    ----------
    inputs : path or iterable of paths
        Files of any format that `read` takes, and folders to search for them at any depth.
    out_dir : path
        The dataset's folder, created if need be.
    voxel_size, bounds, max_points, max_voxels
        As for `voxelize`, but only `voxel_size` is required. ``**PRESETS[name]`` gives the first three.
    reduce : {"mean", "sum", "min", "max", "first", "mode"}, optional
        Store one row of ``features`` a voxel in place of its points. It covers all of the voxel's points,
        whatever `max_points` says.
    labels : str or True, optional
        The field whose majority becomes each voxel's label; it is then not among the columns. True means
        ``"label"``. That and ``"instance"`` come from a SemanticKITTI ``.label`` file if need be.
    ignore_label : int, optional
        A label that does not vote. A voxel gets it only if it has no other.
    point_to_voxel : bool
        Also store each point's voxel, to carry predictions back.
    fields : sequence of str, optional
        The fields to keep after x, y and z. All by default.
    pattern : str, optional
        Take only the files in folders whose paths end like this glob, such as ``"lidar/*.feather"``.
    columns, dtype
        As for `read`.
    device : str
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. The files are the same on each.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the scans in place of local threads. Its workers must see the inputs and `out_dir` at the same
        paths as this process.
    workers : int, optional
        How many scans local threads work on, and so hold in memory, at once. One per usable core by default.
    progress : bool
        Show a progress bar, if standard error is a terminal.

    Returns
    -------
    DatasetReport

    Raises
    ------
    ValueError, TypeError, OSError
        Before anything is written: for a bad argument, a missing input, no readable scan, a folder made
        with other settings or that another process is writing, or a file in the way. Later, `OSError` if a
        write fails; the same call then finishes the dataset.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.write(f"{folder}/street.pcd", pk.sample_scan())
    ...     report = pk.voxelize_dataset(folder, f"{folder}/out", voxel_size=0.1, reduce="mean", labels=True)
    >>> report.scans, report.failed
    (1, ())
    """
    from . import executors

    settings = check_settings(
        voxel_size, bounds, max_points, max_voxels, reduce, labels, ignore_label, point_to_voxel, fields
    )
    job = Job(absolute_path(out_dir, "out_dir"), settings, Options.check(columns, dtype), _gpu_named(device))
    executor, workers = executors.check_executor(executor), _check_workers(workers, job.gpu)
    is_new = not (job.folder / MANIFEST).exists()
    known = [] if is_new else Manifest.load(job.folder).inputs  # also refuses a folder that is not ours
    found = find_inputs(inputs, pattern, {scan.origin for scan in known})

    with contextlib.ExitStack() as stack:
        if not is_new:
            stack.enter_context(_sole_writer(job.folder))
        plan = plan_run(job, found.scans)
        pending = plan.manifest.pending
        if pending and executor is None:
            executors.compile_kernels(plan.job, plan.manifest)
        if is_new:  # locked only now, so that a refused run creates nothing
            stack.enter_context(_sole_writer(job.folder, must_be_new=True))
        if executor is None:
            results = executors.store_locally(plan.job, pending, workers)
        else:
            results = executors.store_on(executor, plan.job, pending)
        stored, failed = _carry_out(plan, stack.enter_context(contextlib.closing(results)), progress)

    return DatasetReport(
        out_dir=Path(out_dir),
        columns=plan.manifest.columns,
        scans=len(stored),
        voxels=sum(scan.voxels for scan in stored),
        points=sum(scan.points for scan in stored),
        dropped=sum((scan.dropped for scan in stored), Dropped()),
        failed=tuple(sorted(failed, key=lambda scan: scan.source)),
        earlier_scans=len(plan.manifest.scans) - len(plan.unchanged),
        unchanged=len(plan.unchanged),
        ignored=tuple(found.ignored),
    )


def _gpu_named(device: str) -> int | None:
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(device))
    if not match:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return None if match[0] == "cpu" else int(match[1] or 0)


def _check_workers(workers: int | None, gpu: int | None) -> int:
    if workers is not None:
        return checks.integer("workers", workers)
    from numba import config

    return config.NUMBA_NUM_THREADS if gpu is None else min(max(config.NUMBA_NUM_THREADS, 3), MAX_GPU_WORKERS)


@contextlib.contextmanager
def _sole_writer(folder: Path, must_be_new: bool = False) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process however that ends."""
    import filelock

    busy = BlockingIOError(f"another process is writing {folder}; wait for it, or choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise busy from None
    with lock:
        if must_be_new and (folder / MANIFEST).exists():
            raise busy
        yield


def _carry_out(
    plan: Plan, results: Iterable[StoredScan | Failure], progress: bool
) -> tuple[list[StoredScan], list[Failure]]:
    """Mark the dataset unfinished, collect the results, and mark it whole."""
    folder, manifest = plan.job.folder, plan.manifest
    sources = [scan.source for scan in manifest.pending]
    remove_partial_files(folder, [scan.source for scan in manifest.inputs])
    if sources:
        manifest.save(folder)
    for parent in {scan_file(source).rpartition("/")[0] for source in sources}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    if progress and sys.stderr.isatty():
        from tqdm import tqdm

        results = tqdm(results, total=len(sources), unit="scan", leave=False)
    outcomes = list(results)
    stored = [scan for scan in outcomes if isinstance(scan, StoredScan)]
    failed = [scan for scan in outcomes if isinstance(scan, Failure)]

    scans = manifest.scans + stored
    widest = max((scan.dtype for scan in scans if scan.points and scan.dtype), default=manifest.dtype)
    replace(manifest, dtype=widest, scans=scans, failed=manifest.failed + failed, pending=[]).save(folder)
    remove_partial_files(folder, sources)  # a cluster's worker may have been killed on the way
    return plan.unchanged + stored, failed
