"""`pcl-kernels voxelize` and `pcl-kernels demo`."""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from ..dataset import DatasetReport, voxelize_dataset
from ..dataset.layouts import LAYOUTS
from ..ops.ragged._groups import OF_VALUES
from ..ops.voxels.grid import PRESETS
from ..sample import sample_scan
from .common import (
    add_fields_option,
    add_layout_options,
    add_scheduler_option,
    counted,
    dask_client,
    print_json,
    printable,
    report_failures,
)

DEMO_SCANS = 4
DEMO_PRESET = "kitti"
PRESET_SETTINGS = ("voxel_size", "bounds", "max_points")
PASSED_ON = (
    "max_voxels", "reduce", "labels", "ignore_label", "label_map", "point_labels", "point_to_voxel", "fields",
    "tile_size", "layout", "pattern", "prune", "columns", "dtype", "device", "workers", "outside",
)  # fmt: skip
DROP_CAUSES = {
    "out_of_bounds": "outside the bounds",
    "over_max_points": "over --max-points",
    "over_max_voxels": "over --max-voxels",
    "non_finite": "NaN or infinite",
}


def define_voxelize(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s INPUT... --out DIR (--preset NAME | --voxel-size SIZE...) [options]"
    parser.set_defaults(run=_voxelize, usage_error=parser.error)
    # By itself argparse takes -1e3 and -40. for options.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="+", help="a point-cloud file, or a folder to search"
    )
    parser.add_argument("--out", metavar="DIR", required=True, help="the dataset's folder")
    parser.add_argument(
        "--layout", choices=list(LAYOUTS), help="take only this dataset's scans (default: recognised)"
    )
    parser.add_argument("--prune", action="store_true", help="delete the stored scans whose input is gone")
    parser.add_argument("--pattern", metavar="GLOB", help="in folders, take only files such as 'lidar/*.bin'")
    add_fields_option(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")

    add = parser.add_argument_group(
        "voxels", "Give --preset or --voxel-size. Options override the preset."
    ).add_argument
    add("--preset", choices=list(PRESETS), help="a dataset's usual voxel size, bounds and max points")
    add("--voxel-size", metavar="SIZE", type=float, nargs="+", help="one size, or three for x, y and z")
    corners = ("X0", "Y0", "Z0", "X1", "Y1", "Z1")
    add("--bounds", metavar=corners, type=float, nargs=6, help="keep only the points in this box")
    add(
        "--outside",
        choices=["drop", "clamp"],
        default="drop",
        help="or put those beyond it in the nearest voxel",
    )
    add("--max-points", metavar="N", type=int, help="keep the first N points of a voxel")
    add("--max-voxels", metavar="N", type=int, help="keep the first N voxels of a scan")
    add("--tile-size", metavar="METRES", type=float, help="stream each input into square tiles of this side")

    add = parser.add_argument_group("what to store").add_argument
    add("--reduce", choices=OF_VALUES, help="one row of features a voxel, in place of its points")
    add(
        "--labels",
        metavar="FIELD",
        nargs="?",
        const=True,
        help="each voxel's majority of FIELD, or of the label files",
    )
    add("--ignore-label", metavar="N", type=int, help="a label that does not vote")
    add("--label-map", metavar="FILE", help="what each label becomes before the vote, in JSON or YAML")
    add("--point-labels", action="store_true", help="each point's label and voxel, to score predictions")
    add("--point-to-voxel", action="store_true", help="each point's voxel, to carry predictions back")

    add = parser.add_argument_group("where to run").add_argument
    add("--workers", metavar="N", type=int, help="scans at once (default: one per core)")
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    add_scheduler_option(add)
    add_layout_options(parser)


def define_demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", default="pcl-kernels-demo", help="default: ./%(default)s")
    parser.set_defaults(run=_demo)


def _voxelize(arguments: argparse.Namespace) -> int:
    if arguments.preset is None and arguments.voxel_size is None:
        arguments.usage_error("give --preset or --voxel-size")
    if arguments.voxel_size and len(arguments.voxel_size) == 1:
        arguments.voxel_size *= 3
    options = dict(PRESETS.get(arguments.preset, {}))
    options |= {name: value for name in PRESET_SETTINGS if (value := getattr(arguments, name)) is not None}
    options |= {name: getattr(arguments, name) for name in PASSED_ON}
    with dask_client(arguments.scheduler) as client:
        report = voxelize_dataset(arguments.inputs, arguments.out, **options, executor=client, progress=True)
    if arguments.json:
        print_json(report)
    else:
        _summarise(report, "tile" if arguments.tile_size else "scan")
    return _conclude(report)


def _demo(arguments: argparse.Namespace) -> int:
    print(f"Simulating {DEMO_SCANS} street scans and voxelizing them with the {DEMO_PRESET} preset.")
    print("The first run also compiles the kernels.\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(DEMO_SCANS):
            sample_scan(seed).array("intensity").tofile(Path(folder, f"street_{seed}.bin"))
        report = voxelize_dataset(folder, arguments.out, **PRESETS[DEMO_PRESET], progress=True)
    _summarise(report)
    print(
        "\nOpen it in Python:\n"
        "  import pcl_kernels as pk\n"
        f"  scan = pk.VoxelDataset({arguments.out!r})[0]  # a dict: source, coords, counts, points\n"
        "\nVoxelize your own scans:\n"
        f"  pcl-kernels voxelize FOLDER --out voxels --preset {DEMO_PRESET}"
    )
    return _conclude(report)


def _summarise(report: DatasetReport, item: str = "scan") -> None:
    """Print where the points went."""
    rows = {"kept": report.points}
    rows |= {f"dropped: {cause}": getattr(report.dropped, name) for name, cause in DROP_CAUSES.items()}
    rows |= {"dropped: withheld": report.dropped.withheld} if report.dropped.withheld else {}
    total = sum(rows.values())
    scans = counted(report.scans, item)
    print(f"Voxelized {scans} into {report.out_dir}: {total:,} points, {report.voxels:,} voxels")
    for label, count in rows.items():
        print(f"  {label:<28}{count:>{len(f'{total:,}')},}  {count / max(total, 1):6.1%}")
    print(printable(f"Each point has {len(report.columns)} columns: {', '.join(report.columns)}."))
    if report.unchanged:
        print(f"{counted(report.unchanged, item)} had not changed since an earlier run.")
    if report.earlier_scans:
        print(f"The dataset also holds {counted(report.earlier_scans, item)} from earlier runs.")
    for names, noun, text in [
        (report.ignored, "file", "Passed over {}, such as {}; --pattern picks scans by name."),
        (report.unlabelled, "scan", "Left out {} whose sequence has no labels, such as {}."),
        (report.missing, "scan", "Kept {} whose input is gone, such as {}; --prune deletes them."),
        (report.removed, "scan", "Removed {} whose input is renamed or gone, such as {}."),
    ]:
        if names:
            print(printable(text.format(counted(len(names), noun), names[0])))


def _conclude(report: DatasetReport) -> int:
    """Say what went wrong, and return the exit status."""
    sys.stdout.flush()
    if any(vars(report.dropped).values()) and not report.points:
        print("pcl-kernels: warning: no point was kept; check --bounds or --preset", file=sys.stderr)
    return report_failures(report.failed, "scan", "stored")
