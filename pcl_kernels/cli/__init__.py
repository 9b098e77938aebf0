"""The `pcl-kernels` command."""

import argparse
import sys
from collections.abc import Sequence

from .. import __version__
from . import convert, doctor, ground, info, voxelize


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
    except (OSError, ValueError, MemoryError, ImportError) as error:
        print(f"pcl-kernels: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pcl-kernels", description="Read, convert, voxelize and classify LiDAR scans."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary, define in [
        ("voxelize", "voxelize scans into a dataset", voxelize.define_voxelize),
        ("ground", "classify the ground of a survey, and model the terrain", ground.define_ground),
        ("info", "describe a point-cloud file or a dataset", info.define_info),
        ("convert", "write a point cloud in another format", convert.define_convert),
        ("doctor", "check the installation, the kernel cache and the GPU", doctor.define_doctor),
        ("demo", "voxelize a few simulated scans into a dataset", voxelize.define_demo),
    ]:
        define(commands.add_parser(name, help=summary, description=summary))
    return parser
