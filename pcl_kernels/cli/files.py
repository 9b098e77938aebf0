"""`pcl-kernels info` and `pcl-kernels convert`."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .._types import HostArray
from ..dataset.manifest import Manifest
from ..dataset.storage import MANIFEST
from ..io import Cloud, metadata, read, write
from ..io.columns import to_columns, with_fields
from ..io.formats import KEEP_METADATA, MODULES
from ..io.labels import find_label_file
from .common import FLOAT_TYPES, add_fields_option, add_layout_options, counted, print_json, printable

LONGEST_VALUE = 100  # characters of metadata shown, as a coordinate system's WKT can fill a screen


def define_info(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_info)
    parser.add_argument("path", metavar="PATH", type=Path, help="a point-cloud file, or a dataset's folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    _add_reading_options(parser)


def define_convert(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_convert)
    parser.add_argument("path", metavar="IN", type=Path, help="a point-cloud file")
    parser.add_argument("out", metavar="OUT", type=Path, help=f"a name that ends in {', '.join(MODULES)}")
    parser.add_argument("--overwrite", action="store_true", help="replace OUT if it exists")
    parser.add_argument(
        "--out-dtype", choices=FLOAT_TYPES, help="round the values of a .bin OUT to this type"
    )
    parser.add_argument(
        "--finite", action="store_true", help="leave out points with a NaN or infinite coordinate"
    )
    add_fields_option(parser)
    _add_reading_options(parser)


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    help_text = "a .label file to add (default: that of a .bin scan, if it has one)"
    parser.add_argument("--labels", metavar="FILE", nargs="?", const=True, help=help_text)
    add_layout_options(parser)


def _read(arguments: argparse.Namespace, with_labels: bool = True) -> Cloud:
    path = arguments.path
    own_labels = with_labels and path.suffix.lower() == ".bin" and find_label_file(path)
    return read(
        path, columns=arguments.columns, dtype=arguments.dtype, labels=arguments.labels or own_labels or False
    )


def _convert(arguments: argparse.Namespace) -> int:
    out, suffix = arguments.out, arguments.out.suffix.lower()
    if os.path.lexists(out) and not arguments.overwrite:
        raise FileExistsError(f"{out} exists; choose another name, or pass --overwrite")
    cloud = with_fields(_read(arguments, with_labels=suffix != ".bin"), arguments.fields)
    if arguments.finite:
        kept = np.isfinite(cloud.xyz).all(axis=1)
        cloud = Cloud(
            cloud.xyz[kept], {name: field[kept] for name, field in cloud.fields.items()}, cloud.metadata
        )
    write(out, cloud, dtype=arguments.out_dtype)
    print(printable(f"Wrote {counted(len(cloud), 'point')} to {out}: {', '.join(to_columns(cloud))}"))
    if "crs" in cloud.metadata and suffix not in KEEP_METADATA:
        print(
            f"pcl-kernels: warning: a {suffix} file has no place for the coordinate system", file=sys.stderr
        )
    return 0


def _info(arguments: argparse.Namespace) -> int:
    path = arguments.path
    facts = _dataset_facts(path) if path.is_dir() else _cloud_facts(_read(arguments))
    if arguments.json:
        print_json({"path": str(path), **facts})
        return 0
    rows: dict[str, str] = {}
    for name, value in facts.items():
        if name == "fields":
            rows |= {f"  {field}": _describe(**summary) for field, summary in value.items()}
        elif isinstance(value, dict):
            rows |= {key: _shortened(item) for key, item in value.items()}
        else:
            rows[name] = _shortened(value)
    width = max(map(len, rows))
    print(
        *map(printable, [str(path), *(f"{name:<{width}}  {text}" for name, text in rows.items())]), sep="\n"
    )
    return 0


def _dataset_facts(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).exists():
        raise FileNotFoundError(f"{folder} is a folder, but no dataset: it has no {MANIFEST}")
    manifest = Manifest.load(folder)
    return {
        "finished": not manifest.pending,
        "scans": len(manifest.scans),
        "voxels": sum(scan.voxels for scan in manifest.scans),
        "points": sum(scan.points for scan in manifest.scans),
        "columns": manifest.columns,
        "dtype": manifest.dtype,
        "settings": manifest.settings,
        "failed": [scan.source for scan in manifest.failed],
    }


def _cloud_facts(cloud: Cloud) -> dict[str, Any]:
    return {
        "points": len(cloud),
        "non_finite": int(np.count_nonzero(~np.isfinite(cloud.xyz).all(axis=1))),
        "fields": {name: _summary(values) for name, values in to_columns(cloud).items()},
        "metadata": json.loads(metadata.to_json(cloud.metadata)),
    }


def _summary(values: HostArray) -> dict[str, Any]:
    numbers = values[np.isfinite(values)] if values.dtype.kind in "biuf" else np.empty(0)
    ends = [numbers.min().item(), numbers.max().item()] if numbers.size else None
    return {"dtype": values.dtype.name, "shape": values.shape[1:], "range": ends}


def _describe(dtype: str, shape: tuple[int, ...], range: list[Any] | None) -> str:
    ends = (
        str(np.dtype(dtype).type(end) if dtype != "float64" else float(f"{end:.15g}")) for end in range or ()
    )
    return f"{dtype + ''.join(f'[{size}]' for size in shape):<9}{' to '.join(ends)}".rstrip()


def _shortened(value: Any) -> str:
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value)) or "none"
    text = f"{value:,}" if type(value) is int else " ".join(str(value).split())
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
