"""Apply any function to a survey."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from .. import _checks as checks
from ..dataset.executors import Runner, check_workers
from ..dataset.inputs import AnyPath
from ..io import Cloud
from .fingerprint import fingerprint
from .inputs import check_systems, find_survey
from .plan import Tiling
from .results import Result
from .run import Recipe, TileReport, run_survey

PART_POINTS = 2_500_000  # with which `pcl-kernels ground` stays under 1 GB a worker


def map_tiles(
    function: Callable[[Cloud], Cloud],
    inputs: AnyPath | Iterable[AnyPath],
    out_dir: AnyPath,
    *,
    buffer: float,
    tile_size: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    part_points: int = PART_POINTS,
    key: str | None = None,
    progress: bool = True,
) -> TileReport:
    """Apply a function to each tile of a survey, with the points around it, and write the results as LAZ.

    Each point belongs to one tile, even where inputs overlap. A tile that fails does not stop the others:
    check the report's ``failed``. Calling again does only the tiles that are missing, or whose input,
    neighbours or function have changed.

    Parameters
    ----------
    function : callable
        Takes a `Cloud` of a tile and its buffer, and returns a `Cloud`, of which the tile's own points are
        written. It may add fields, and drop, move or make points. The field ``tile_row`` is each point's row
        in its input, or -1 in the buffer. ``metadata["tile_bounds"]`` is the tile's west, south, east and
        north.
    inputs : path or iterable of paths
        Files of any format that `read` takes, and folders to search for LAS and LAZ at any depth.
    out_dir : path
        Created if need be. An input ``a.las`` gives ``a.laz`` there.
    buffer : float
        How far around a tile the function sees the points of every input, in the coordinates' unit.
    tile_size : float, optional
        Cut each input into squares of this side, at multiples of it, named ``a_COLUMN_ROW.laz``. By default
        each input is one tile.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the tiles in place of local threads. Its workers must see the inputs and `out_dir` at the same
        paths as this process.
    workers : int, optional
        How many tiles local threads work on, and so hold in memory, at once. One per usable core by default.
    part_points : int
        A tile with more points than about this, its buffer's included, goes to the function in parts, each
        with a buffer. It is still written as one file, in the input's order.
    key : str, optional
        Stands for the function in reruns, in place of its code and the values that it uses. Tiles are kept
        while it stays the same.
    progress : bool
        Show a progress bar, if standard error is a terminal.

    Returns
    -------
    TileReport

    Raises
    ------
    ValueError, TypeError, OSError
        Before any tile is written: for a bad argument, a missing input, different coordinate systems, a
        folder made with other settings or that another process is writing, or a file in the way. Later,
        `OSError` if a write fails; the same call then finishes the work.

    Examples
    --------
    >>> import tempfile
    >>> import pcl_kernels as pk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pk.write(f"{folder}/line.laz", pk.Cloud([[x, 0, x % 2] for x in range(20)]))
    ...     report = pk.map_tiles(lambda c: c[c["z"] > 0], folder, f"{folder}/high", buffer=2, tile_size=10)
    >>> [path.name for path in report.tiles], report.points
    (['line_0_0.laz', 'line_1_0.laz'], 10)
    """
    if not callable(function):
        raise TypeError(f"function must take a Cloud and return one, not be a {type(function).__name__}")
    if not isinstance(key, str | None):
        raise TypeError(f"key must be text, not {key!r}")
    tiling, runner = check_tiling(buffer, tile_size, part_points), Runner(executor, check_workers(workers))
    survey = find_survey(inputs, out_dir)
    check_systems(survey)
    identity = functools.partial(fingerprint, function if key is None else key)
    return run_survey(
        Recipe(functools.partial(_apply, function), identity, {}), survey, tiling, runner, progress
    )


def _apply(function: Callable[[Cloud], Cloud], tile: Cloud) -> Result:
    return Result(function(tile))


def check_tiling(buffer: Any, tile_size: Any, part_points: Any) -> Tiling:
    (margin,) = checks.numbers("buffer", buffer, (1,), "one number")
    if margin < 0:
        raise ValueError(f"buffer must be 0 or more, not {buffer!r}")
    side = None if tile_size is None else check_length("tile_size", tile_size)
    return Tiling(float(margin), side, checks.integer("part_points", part_points))


def check_length(name: str, value: Any) -> float:
    (length,) = checks.numbers(name, value, (1,), "one number")
    if length <= 0:
        raise ValueError(f"{name} must be positive, not {value!r}")
    return float(length)
