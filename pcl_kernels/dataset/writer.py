"""Voxelize many scans into a dataset."""

import contextlib
import functools
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from .._progress import counting, counting_points
from ..io.chunking import Chunking
from ..io.options import Options
from ..ops.voxels.maps import Dropped
from .executors import DIED, Runner, check_workers
from .finish import carry_out
from .inputs import AnyPath, absolute_path, find_inputs
from .job import Job, Result
from .loading import Loaded
from .lock import sole_writer
from .manifest import Failure, Manifest
from .plan import Plan, plan_run
from .settings import check_settings
from .storage import MANIFEST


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
        How many of each the dataset holds from these inputs. Each tile counts as a scan.
    dropped : Dropped
        The other points of those scans, by cause.
    failed : tuple of Failure
        The inputs that were left out, each with its ``source``, ``origin`` and ``error``.
    earlier_scans : int
        The scans that the dataset also holds, from earlier calls with other inputs.
    unchanged : int
        How many of `scans` an earlier call had stored, and so needed no work.
    ignored : tuple of str
        The files that are not scans: a known layout's side files, and notes. `pattern` overrides that.
    unlabelled : tuple of str
        The scans that were left out because their sequence has no labels.
    missing : tuple of str
        The sources of the scans that the dataset keeps though their input is gone.
    removed : tuple of str
        Those that left the dataset, because their input has a new name, or by `prune`.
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
    unlabelled: tuple[str, ...]
    missing: tuple[str, ...]
    removed: tuple[str, ...]


def voxelize_dataset(
    inputs: AnyPath | Iterable[AnyPath],
    out_dir: AnyPath,
    *,
    voxel_size: ArrayLike,
    bounds: ArrayLike | None = None,
    max_points: int | None = None,
    max_voxels: int | None = None,
    outside: str = "drop",
    reduce: str | None = None,
    labels: str | bool | None = None,
    ignore_label: int | None = None,
    label_map: Mapping[int, int] | AnyPath | None = None,
    point_labels: bool = False,
    point_to_voxel: bool = False,
    fields: Sequence[str] | None = None,
    tile_size: float | None = None,
    layout: str | None = None,
    pattern: str | None = None,
    prune: bool = False,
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
    voxel_size, bounds, max_points, max_voxels, outside
        As for `voxelize`, but only `voxel_size` is required. ``**PRESETS[name]`` gives the first three.
    reduce : {"mean", "sum", "min", "max", "first", "mode"}, optional
        Store one row of ``features`` a voxel in place of its points. It covers all of the voxel's points,
        whatever `max_points` says.
    labels : str or True, optional
        The field whose majority becomes each voxel's label; it is then not among the columns. True means
        ``"label"``, which a known layout takes from its own label files.
    ignore_label : int, optional
        A label that does not vote. A voxel gets it only if it has no other.
    label_map : dict or path, optional
        What each label becomes, before the vote and `ignore_label`. A JSON or YAML file holds the map
        itself, or SemanticKITTI's ``learning_map``. A scan with any other label fails.
    point_labels : bool
        Also store each point's label, to score predictions with. It implies `point_to_voxel`.
    point_to_voxel : bool
        Also store each point's voxel, to carry predictions back.
    fields : sequence of str, optional
        The fields to keep after x, y and z. All by default.
    tile_size : float, optional
        Stream each input, and store it as square tiles of about this side, each an item of its own.
    layout : {"kitti", "semantickitti", "nuscenes", "argoverse2", "pointcept"}, optional
        Take only this dataset's scans. By default a layout is recognised by its folders.
    pattern : str, optional
        Take only the files in folders whose paths end like this glob, such as ``"lidar/*.feather"``.
    prune : bool
        Delete the stored scans whose input is gone.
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
        Before anything is written: for a bad argument, a missing input, no readable scan, several kinds of
        cloud, a folder made with other settings or that another process is writing, or a file in the way.
        Later, `OSError` if a write fails; the same call then finishes the dataset.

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
    settings = check_settings(
        voxel_size=voxel_size,
        bounds=bounds,
        max_points=max_points,
        max_voxels=max_voxels,
        outside=outside,
        reduce=reduce,
        labels=labels,
        ignore_label=ignore_label,
        label_map=label_map,
        point_labels=point_labels,
        point_to_voxel=point_to_voxel,
        fields=fields,
        tile_size=tile_size,
    )
    folder, options, gpu = (
        absolute_path(out_dir, "out_dir"),
        Options.check(columns, dtype),
        _gpu_named(device),
    )
    runner = Runner(executor, check_workers(workers, gpu))
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; the output must be a folder")

    with contextlib.ExitStack() as stack:
        earlier = None
        if (folder / MANIFEST).exists():
            Manifest.load(folder)  # which refuses a folder that is not ours, before a lock is put in it
            stack.enter_context(sole_writer(folder))
            earlier = Manifest.load(folder)
        found = find_inputs(inputs, pattern, layout, options, settings, earlier)
        plan = plan_run(Job(folder, found.root, settings, options, gpu), found, earlier, prune)
        if plan.manifest.pending:
            runner.require_workers()
            if runner.is_local:
                plan.job.compile_kernels(plan.manifest.dtype)
        if earlier is None:  # locked only now, so that a refused run creates nothing
            stack.enter_context(sole_writer(folder, must_be_new=True))
        results = stack.enter_context(contextlib.closing(_results(plan, runner, progress)))
        outcome = carry_out(plan, results, prune)

    failed = (replace(scan, origin=str(found.root / scan.origin)) for scan in outcome.failed)
    return DatasetReport(
        out_dir=Path(out_dir),
        columns=plan.manifest.columns,
        scans=len(outcome.stored),
        voxels=sum(scan.voxels for scan in outcome.stored),
        points=sum(scan.points for scan in outcome.stored),
        dropped=sum((scan.dropped for scan in outcome.stored), Dropped()),
        failed=tuple(sorted(failed, key=lambda scan: scan.source)),
        earlier_scans=len(plan.manifest.scans) - len(plan.unchanged) - len(outcome.removed),
        unchanged=len(plan.unchanged),
        ignored=tuple(str(found.root / name) for name in found.ignored),
        unlabelled=tuple(found.unlabelled),
        missing=tuple(scan.source for scan in outcome.missing),
        removed=tuple(scan.source for scan in outcome.removed),
    )


def _results(plan: Plan, runner: Runner, progress: bool) -> Generator[Result, None, None]:
    job, scans = plan.job, plan.manifest.pending

    def watch(chunks: Iterator[Loaded], chunking: Chunking) -> Iterator[Loaded]:
        chunks = runner.until_stopped(chunks)
        return counting_points(chunks, chunking, lambda chunk: len(chunk.rows)) if progress else chunks

    store = functools.partial(
        job.store, alone=not runner.is_serial(len(scans)), watch=watch if runner.is_local else None
    )
    with contextlib.closing(
        runner.run(store, scans, lambda scan: job.failure(scan.origin, RuntimeError(DIED)))
    ) as results:
        yield from counting(results, len(scans), "scan") if progress else results


def _gpu_named(device: str) -> int | None:
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(device))
    if not match:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    return None if match[0] == "cpu" else int(match[1] or 0)
