"""`pcl-kernels convert`."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .._progress import counting_points
from ..io import Cloud
from ..io.chunking import STREAMED_POINTS, Chunking
from ..io.columns import only_fields
from ..io.formats import KEEP_METADATA, WRITABLE, is_las
from ..io.source import Source
from ..io.writing import check_cloud, check_target, replacing, write_source
from .common import FLOAT_TYPES, add_fields_option, counted, printable
from .reading import add_reading_options, stream


def define_convert(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_convert)
    add = parser.add_argument
    add("path", metavar="IN", type=Path, help="a point-cloud file")
    add("out", metavar="OUT", type=Path, help=f"a name that ends in {', '.join(WRITABLE)}")
    add("--overwrite", action="store_true", help="replace OUT if it exists")
    add("--out-dtype", choices=FLOAT_TYPES, help="round the values of a .bin OUT to this type")
    add("--scale", metavar="STEP", type=float, help="round the coordinates of a LAS or LAZ OUT, say to 0.001")
    add("--finite", action="store_true", help="leave out points with a NaN or infinite coordinate")
    add_fields_option(parser)
    add_reading_options(parser)


def _convert(arguments: argparse.Namespace) -> int:
    out, suffix = arguments.out, arguments.out.suffix.lower()
    if os.path.lexists(out) and not arguments.overwrite:
        raise FileExistsError(f"{out} exists; choose another name, or pass --overwrite")
    format_arguments = check_target(out, arguments.out_dtype, arguments.scale)
    changes_points = format_arguments or arguments.labels or arguments.fields is not None
    if is_las(arguments.path) and is_las(out) and not changes_points:
        count, names = _recompress(arguments.path, out)
    else:
        source = Source.surveyed(lambda: _chosen_points(arguments))
        write_source(out, source, format_arguments)
        count, names = source.count, list(source.outline)
        for warning in _warnings(source, suffix):
            print(f"pcl-kernels: warning: {warning}", file=sys.stderr)
    print(printable(f"Wrote {counted(count, 'point')} to {out}: {', '.join(names)}"))
    return 0


def _warnings(source: Source, suffix: str) -> Iterator[str]:
    if "crs" in source.metadata and suffix not in KEEP_METADATA:
        yield f"a {suffix} file has no place for the coordinate system"
    if suffix == ".pcd":
        from ..io.pcd.writer import needs_float64

        if needs_float64(source):
            yield "these coordinates need float64, which PCL and Open3D misread in PCD; write .ply for them"


def _chosen_points(arguments: argparse.Namespace) -> Iterator[Cloud]:
    for chunk in stream(arguments, with_labels=arguments.out.suffix.lower() != ".bin"):
        cloud = check_cloud(only_fields(chunk, arguments.fields))
        yield cloud[np.isfinite(cloud.xyz).all(axis=1)] if arguments.finite else cloud


def _recompress(path: Path, out: Path) -> tuple[int, list[str]]:
    from ..io.las import copy_points

    chunking = Chunking(4 * STREAMED_POINTS)  # of packed points, which are a quarter of the size
    path.stat()  # or a missing input would be blamed on the output
    with replacing(out) as file:
        names = copy_points(
            path, file, out.suffix.lower(), chunking, lambda rows: counting_points(rows, chunking)
        )
    return chunking.total or 0, names
