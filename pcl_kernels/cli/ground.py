"""`pcl-kernels ground`."""

import argparse
import sys
from importlib import import_module

import numpy as np

from .. import __version__
from ..dataset.executors import Runner, check_workers
from ..ops.terrain.ground import terrain_ground
from ..survey.ground import ELEVATION, GroundWork
from ..survey.inputs import check_systems, find_survey
from ..survey.run import Recipe, TileReport, run_survey
from ..survey.store import CLOUD, SUFFIXES
from ..survey.tiles import PART_POINTS, check_length, check_tiling
from ..survey.units import NAMED, Units, shared_units
from .common import add_scheduler_option, counted, dask_client, print_json, printable, report_failures

BUFFER = 64.0  # metres around a point that decide whether it is ground
BUILDINGS_IN_BUFFER = 4 / 3  # the same, as a multiple of a given --max-building
DTM_CELLS_IN_BUFFER = 8  # so that coarse terrain models meet
LENGTHS = ("cell", "max_building", "tolerance")


def define_ground(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... --out DIR [--dtm CELL] [--normalize] [options]"
    parser.epilog = (
        "Lengths that you give are in the unit of x and y. The defaults are converted from metres."
    )
    parser.set_defaults(run=_ground)
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="+", help="a point-cloud file, or a folder of LAS and LAZ files")
    add("--out", metavar="DIR", required=True, help="the folder for the classified LAZ files")
    add(
        "--dtm", metavar="CELL", type=float, help="also write a GeoTIFF terrain model with cells of this side"
    )
    add("--normalize", action="store_true", help="make z the height above ground, and keep it as 'elevation'")
    add("--json", action="store_true", help="print the report as JSON")

    add = parser.add_argument_group("the filter", "As for terrain_ground.").add_argument
    add("--cell", metavar="LENGTH", type=float, help="the finest detail of the ground")
    add("--max-building", metavar="LENGTH", type=float, help="the width of the widest thing to remove")
    add("--slope", metavar="RATIO", type=float, help="what rises more steeply from all sides is an object")
    add("--tolerance", metavar="LENGTH", type=float, help="how far a ground point may be from the surface")
    add("--unit", choices=list(NAMED), help="of x and y (default: the file's, or else m)")
    add("--z-unit", choices=list(NAMED), help="of z (default: the file's, or else that of x and y)")

    add = parser.add_argument_group("where to run").add_argument
    add("--tile-size", metavar="LENGTH", type=float, help="write squares of this side, not a file per input")
    add(
        "--buffer",
        metavar="LENGTH",
        type=float,
        help=f"how far around a tile to look (default: {BUFFER:g} m)",
    )
    add("--workers", metavar="N", type=int, help="tiles at once (default: one per core)")
    add_scheduler_option(add)


def _ground(arguments: argparse.Namespace) -> int:
    survey = find_survey(arguments.inputs, arguments.out)
    units = shared_units(check_systems(survey), arguments.unit, arguments.z_unit)
    work = _work(arguments, units)
    buffer = _buffer(work) if arguments.buffer is None else arguments.buffer
    tiling = check_tiling(buffer, arguments.tile_size, PART_POINTS)
    if units.is_assumed:
        print("pcl-kernels: warning: no input names its unit; taking metres (see --unit)", file=sys.stderr)
    settings = {"units": list(units[:2]), "dtm": work.dtm, "normalize": work.normalize} | work.options
    recipe = Recipe(work, lambda: f"{__version__} {settings}", settings, SUFFIXES if work.dtm else (CLOUD,))
    with dask_client(arguments.scheduler) as client:
        report = run_survey(recipe, survey, tiling, Runner(client, check_workers(arguments.workers)), True)
    if arguments.json:
        print_json(report)
    else:
        _summarise(report, work)
    sys.stdout.flush()
    return report_failures(report.failed, "tile", "classified")


def _work(arguments: argparse.Namespace, units: Units) -> GroundWork:
    given = {name: value for name in (*LENGTHS, "slope") if (value := getattr(arguments, name)) is not None}
    options = {name: value * units.across if name in LENGTHS else value for name, value in given.items()}
    terrain_ground(np.empty((0, 3)), **options)  # which checks them
    if arguments.dtm is not None:
        check_length("--dtm", arguments.dtm)
        import_module("..io.geotiff", __package__)  # which says if rasterio is missing
    return GroundWork(units, options, arguments.dtm, arguments.normalize)


def _buffer(work: GroundWork) -> float:
    metres = max(BUFFER, BUILDINGS_IN_BUFFER * work.options.get("max_building", 0))
    return max(metres / work.units.across, DTM_CELLS_IN_BUFFER * (work.dtm or 0))


def _summarise(report: TileReport, work: GroundWork) -> None:
    tiles = counted(len(report.tiles), "tile")
    print(printable(f"Classified {counted(report.points, 'point')} into {report.out_dir}: {tiles}"))
    if work.units[:2] != (1, 1):
        print(f"A unit is {work.units.across:.7g} m in x and y, and {work.units.up:.7g} m in z.")
    if work.dtm:
        print("Each tile's terrain model is beside it, as a .tif file.")
    if work.normalize:
        print(f"z is now the height above the ground, and the field {ELEVATION!r} is what it was.")
    if report.unchanged:
        print(f"{counted(report.unchanged, 'tile')} had not changed since an earlier run.")
    if report.earlier_tiles:
        print(f"The folder also holds {counted(len(report.earlier_tiles), 'tile')} from earlier runs.")
