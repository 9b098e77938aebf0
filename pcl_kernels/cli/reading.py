"""How `info` and `convert` stream the file that they are given."""

import argparse
from collections.abc import Iterator

from .._progress import counting_points
from ..io import Cloud
from ..io.chunking import STREAMED_POINTS, Chunking
from ..io.labels import find_label_file
from ..io.options import Options
from ..io.reading import clouds_of
from .common import add_layout_options


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    help_text = "a .label or lidarseg file to add (default: that of a .bin scan, if it has one)"
    parser.add_argument("--labels", metavar="FILE", nargs="?", const=True, help=help_text)
    add_layout_options(parser)


def stream(arguments: argparse.Namespace, with_labels: bool = True) -> Iterator[Cloud]:
    path, chunking = arguments.path, Chunking(STREAMED_POINTS)
    own_labels = with_labels and path.suffix.lower() == ".bin" and find_label_file(path)
    options = Options.check(arguments.columns, arguments.dtype)
    return counting_points(
        clouds_of(path, options, chunking, arguments.labels or own_labels or False), chunking
    )
