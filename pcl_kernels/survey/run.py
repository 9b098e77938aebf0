"""One run over a survey: spool the inputs, compute the parts that are missing, and join them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from .._progress import counting, counting_points
from ..dataset import Failure
from ..dataset.executors import DIED, Runner
from ..dataset.lock import sole_writer
from ..dataset.settings import Settings
from ..io import Cloud
from ..io.chunking import Chunking
from .inputs import Input, Survey
from .job import Job, Join, failure
from .ledger import Ledger
from .plan import Tile, Tiling, plan_parts, plan_tiles
from .results import Result
from .spool import Blocks
from .store import CLOUD, Store


@dataclass(frozen=True)
class TileReport:
    """What became of the inputs of one call of `map_tiles`.

    Attributes
    ----------
    out_dir : Path
    tiles : tuple of Path
        The files that hold the results of these inputs.
    points : int
        The points in those.
    unchanged : int
        How many of `tiles` an earlier call had written, and so needed no work.
    failed : tuple of Failure
        The tiles and inputs that were left out, each with its name as ``source``, its input as ``origin``,
        and an ``error``.
    earlier_tiles : tuple of Path
        The files that the folder also holds, from earlier calls with other inputs.
    """

    out_dir: Path
    tiles: tuple[Path, ...]
    points: int
    unchanged: int
    failed: tuple[Failure, ...]
    earlier_tiles: tuple[Path, ...]


class Recipe(NamedTuple):
    """What is done to each tile."""

    work: Callable[[Cloud], Result]
    fingerprint: Callable[[], str]  # tiles that were made under another are made again
    settings: Settings  # a folder that was made with others is refused
    suffixes: tuple[str, ...] = (CLOUD,)


def run_survey(recipe: Recipe, survey: Survey, tiling: Tiling, runner: Runner, progress: bool) -> TileReport:
    store = Store(survey.folder, tiling.tile_size)
    runner.require_workers()
    with sole_writer(survey.folder):
        ledger = Ledger(store, asdict(tiling) | recipe.settings, recipe.suffixes)
        store.state.mkdir(exist_ok=True)
        run = _Run(recipe.work, store, tiling, runner, progress)
        tables = run.tables_of(survey.inputs)
        tiles = list(plan_tiles(tables, tiling, ledger.recipe_for(recipe.fingerprint())))
        try:
            others = ledger.claim(tiles, list(tables), survey.inputs)
        except (ValueError, FileExistsError):
            store.remove_scratch(tiles)
            raise
        store.remove_partial_files(tile.name for tile in tiles)
        pending = [tile for tile in tiles if store.points_done(tile) is None]
        try:
            run.make(pending, tables)
        finally:
            ledger.also_known_as(recipe.fingerprint())
        points = {tile: store.points_done(tile) for tile in tiles}
        unfinished = [tile for tile in pending if points[tile] is None]
        for tile in unfinished:  # or an earlier result would pass for this run's
            store.remove_outputs(tile.name, recipe.suffixes)
        store.remove_scratch(unfinished)
    return TileReport(
        out_dir=survey.folder,
        tiles=tuple(store.output(tile.name, CLOUD) for tile in tiles if points[tile] is not None),
        points=sum(filter(None, points.values())),
        unchanged=len(tiles) - len(pending),
        failed=(*survey.gaps, *sorted(run.failed.values(), key=lambda item: item.source)),
        earlier_tiles=tuple(store.output(name, CLOUD) for name in others),
    )


class _Run:
    def __init__(
        self, work: Callable[[Cloud], Result], store: Store, tiling: Tiling, runner: Runner, progress: bool
    ) -> None:
        self._job = Job(work, store, tiling, self._watch if runner.is_local else None)
        self._store, self._tiling, self._runner, self._progress = store, tiling, runner, progress
        self.failed: dict[Input | Tile, Failure] = {}

    def tables_of(self, inputs: list[Input]) -> dict[Input, Blocks]:
        """Of those that can be read. Only the new and the changed are."""
        tables = {}
        for item in inputs:
            with contextlib.suppress(FileNotFoundError, ValueError):
                tables[item] = self._store.load_blocks(item)
        self._do(Job.spool, [item for item in inputs if item not in tables], "file")
        readable = (item for item in inputs if item not in self.failed)
        return {item: tables.get(item) or self._store.load_blocks(item) for item in readable}

    def make(self, tiles: list[Tile], tables: dict[Input, Blocks]) -> None:
        store = self._store
        needed = dict.fromkeys(item for tile in tiles for item in tile.sources)
        self._do(Job.spool, [item for item in needed if not store.has_spool(item, tables[item])], "file")
        joins = [Join(tile, tuple(plan_parts(tile, tables, self._tiling))) for tile in tiles]
        parts = [part for join in joins for part in join.parts if not store.result(part).exists()]
        self._do(Job.compute, parts, "tile")
        divided = [join for join in joins if join.parts[0].box != join.tile.box]
        self._do(Job.join, [join for join in divided if join.tile not in self.failed], "file")

    def _do(self, method: Callable[[Job, Any], Failure | None], tasks: list[Any], unit: str) -> None:
        if not tasks:
            return
        job = replace(self._job, alone=not self._runner.is_serial(len(tasks)))
        outcomes = self._runner.run(
            functools.partial(_outcome, method, job), tasks, lambda task: (task, failure(task, DIED))
        )
        with contextlib.closing(outcomes):
            for task, failed in counting(outcomes, len(tasks), unit) if self._progress else outcomes:
                if failed:
                    self.failed.setdefault(task if isinstance(task, Input) else task.tile, failed)

    def _watch(self, chunks: Iterator[Cloud], chunking: Chunking) -> Iterator[Cloud]:
        chunks = self._runner.until_stopped(chunks)
        return counting_points(chunks, chunking) if self._progress else chunks


def _outcome(method: Callable[[Job, Any], Failure | None], job: Job, task: Any) -> tuple[Any, Failure | None]:
    return task, method(job, task)
