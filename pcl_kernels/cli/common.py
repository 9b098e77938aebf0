"""Options and output that several commands share."""

import argparse
import contextlib
import json
import logging
import sys
from collections.abc import Callable, Sequence
from typing import Any

FLOAT_TYPES = ["float16", "float32", "float64"]


def add_layout_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files that do not describe themselves").add_argument
    add("--columns", type=_columns, help="a count, or names such as x,y,z,ring (default: from the contents)")
    add("--dtype", choices=FLOAT_TYPES, help="the type of a .bin file's values (default: float32)")


def add_fields_option(parser: argparse.ArgumentParser) -> None:
    help_text = "the fields to keep, such as intensity,ring, or xyz for none (default: all)"
    parser.add_argument("--fields", metavar="NAMES", type=_fields, help=help_text)


def add_scheduler_option(add: Callable[..., Any]) -> None:
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, whose workers share these paths")


def dask_client(address: str | None) -> Any:
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: install pcl-kernels with its dask extra") from None
    for name in ("distributed", "tornado", "asyncio", "concurrent.futures"):  # a stopped run ends in one line
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return Client(address, set_as_default=False)


def _columns(text: str) -> int | list[str]:
    return int(text) if text.removeprefix("-").isdecimal() else [name.strip() for name in text.split(",")]


def _fields(text: str) -> list[str]:
    return [] if text in ("", "xyz") else [name.strip() for name in text.split(",")]


def print_json(value: Any) -> None:
    print(json.dumps(value, default=lambda item: getattr(item, "__dict__", None) or str(item), indent=1))


def report_failures(failed: Sequence[Any], noun: str, verb: str) -> int:
    """List them, and return the exit status."""
    if failed:
        heading = f"pcl-kernels: error: {counted(len(failed), noun)} could not be {verb}"
        print(heading, *(printable(failure.error) for failure in failed), sep="\n  ", file=sys.stderr)
    return 1 if failed else 0


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """A file's own words, with nothing that a terminal would act on."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
