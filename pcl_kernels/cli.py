"""The `pcl-kernels` command."""

import argparse
import re
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .dataset import DatasetReport, voxelize_dataset
from .ops.grid import PRESETS
from .sample import sample_scan

DEMO_SCANS = 4
DEMO_PRESET = "kitti"
SETTINGS = ("voxel_size", "bounds", "max_points", "max_voxels")
DROP_CAUSES = {
    "out_of_bounds": "outside the bounds",
    "over_max_points": "over --max-points",
    "over_max_voxels": "over --max-voxels",
    "non_finite": "NaN or infinite",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments after the program's name; those of this process by default.

    Returns
    -------
    int
        0 for success, 1 for an error or an unreadable scan, 2 for bad usage, 130 after Ctrl-C.

    Examples
    --------
    >>> main(["--version"])  # doctest: +ELLIPSIS
    pcl-kernels ...
    0
    """
    try:
        arguments = _parser().parse_args(argv)
        return arguments.run(arguments)
    except SystemExit as stop:  # how argparse ends --help, --version and bad usage
        return int(stop.code or 0)
    except KeyboardInterrupt:
        print("pcl-kernels: interrupted; run the same command again to finish", file=sys.stderr)
        return 130
    except (OSError, ValueError, MemoryError) as error:
        print(f"pcl-kernels: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pcl-kernels", description="Voxelize LiDAR scans.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    summary = "voxelize .bin scans into a dataset"
    usage = "%(prog)s INPUT... --out DIR (--preset NAME | --voxel-size SIZE...) [options]"
    _add_voxelize_arguments(commands.add_parser("voxelize", help=summary, description=summary, usage=usage))

    summary = "voxelize a few simulated scans into a dataset"
    demo = commands.add_parser("demo", help=summary, description=summary)
    demo.add_argument("--out", metavar="DIR", default="pcl-kernels-demo", help="default: ./%(default)s")
    demo.set_defaults(run=_demo)
    return parser


def _add_voxelize_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_voxelize, usage_error=parser.error)
    # By itself argparse takes -1e3 and -40. for options.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="a .bin file, or a folder to search")
    parser.add_argument("--out", metavar="DIR", required=True, help="the dataset's folder")
    parser.add_argument("--workers", metavar="N", type=int, help="scans at once (default: one per core)")

    add = parser.add_argument_group(
        "voxels", "Give --preset or --voxel-size. Options override the preset."
    ).add_argument
    add("--preset", choices=list(PRESETS), help="a dataset's usual voxel size, bounds and max points")
    add("--voxel-size", metavar="SIZE", type=float, nargs="+", help="one size, or three for x, y and z")
    corners = ("X0", "Y0", "Z0", "X1", "Y1", "Z1")
    add("--bounds", metavar=corners, type=float, nargs=6, help="keep only the points in this box")
    add("--max-points", metavar="N", type=int, help="keep the first N points of a voxel")
    add("--max-voxels", metavar="N", type=int, help="keep the first N voxels of a scan")

    add = parser.add_argument_group(".bin files").add_argument
    add(
        "--columns",
        type=_columns,
        help="a count, or names such as x,y,z,ring (default: found from the contents)",
    )
    add(
        "--dtype", choices=["float16", "float32", "float64"], help="the type of the values (default: float32)"
    )


def _columns(text: str) -> int | list[str]:
    return int(text) if text.removeprefix("-").isdecimal() else [name.strip() for name in text.split(",")]


def _voxelize(arguments: argparse.Namespace) -> int:
    if arguments.preset is None and arguments.voxel_size is None:
        arguments.usage_error("give --preset or --voxel-size")
    if arguments.voxel_size and len(arguments.voxel_size) == 1:
        arguments.voxel_size *= 3
    given = {name: value for name in SETTINGS if (value := getattr(arguments, name)) is not None}
    report = voxelize_dataset(
        arguments.inputs,
        arguments.out,
        **{**PRESETS.get(arguments.preset, {}), **given},
        columns=arguments.columns,
        dtype=arguments.dtype,
        workers=arguments.workers,
        progress=True,
    )
    return _summarise(report)


def _demo(arguments: argparse.Namespace) -> int:
    print(f"Simulating {DEMO_SCANS} street scans and voxelizing them with the {DEMO_PRESET} preset.")
    print("The first run also compiles the kernels.\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(DEMO_SCANS):
            sample_scan(seed).array("intensity").tofile(Path(folder, f"street_{seed}.bin"))
        report = voxelize_dataset(folder, arguments.out, **PRESETS[DEMO_PRESET], progress=True)
    status = _summarise(report)
    print(
        "\nOpen it in Python:\n"
        "  import pcl_kernels as pk\n"
        f"  scan = pk.VoxelDataset({arguments.out!r})[0]  # a dict: source, coords, counts, points\n"
        "\nVoxelize your own scans:\n"
        f"  pcl-kernels voxelize FOLDER --out voxels --preset {DEMO_PRESET}"
    )
    return status


def _summarise(report: DatasetReport) -> int:
    """Print where the points went and which scans failed, and return the exit status."""
    rows = {"kept": report.points}
    rows |= {f"dropped: {cause}": getattr(report.dropped, name) for name, cause in DROP_CAUSES.items()}
    total = sum(rows.values())
    print(
        f"Voxelized {_scans(report.scans)} into {report.out_dir}: {total:,} points, {report.voxels:,} voxels"
    )
    for label, count in rows.items():
        print(f"  {label:<28}{count:>{len(f'{total:,}')},}  {count / max(total, 1):6.1%}")
    print(f"Each point has {len(report.columns)} columns: {', '.join(report.columns)}.")
    if report.earlier_scans:
        print(f"The dataset also holds {_scans(report.earlier_scans)} from earlier runs.")
    sys.stdout.flush()
    if total and not report.points:
        print("pcl-kernels: warning: no point was kept; check --bounds or --preset", file=sys.stderr)
    if report.failed:
        heading = f"pcl-kernels: error: {_scans(len(report.failed))} could not be stored"
        print(heading, *(failure.error for failure in report.failed), sep="\n  ", file=sys.stderr)
    return 1 if report.failed else 0


def _scans(count: int) -> str:
    return "1 scan" if count == 1 else f"{count:,} scans"
