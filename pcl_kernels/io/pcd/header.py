"""The header of a PCD file, and how it packs colours."""

import itertools
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .. import records
from ..names import COLOURS, distinct

PADDING = "_"
PACKED = {"rgb": COLOURS, "rgba": (*COLOURS, "alpha")}
SHIFTS = {"alpha": 24, "red": 16, "green": 8, "blue": 0}
NO_VIEWPOINT = (0, 0, 0, 1, 0, 0, 0)
ENCODINGS = ("ascii", "binary", "binary_compressed")
MAX_LINES = 1000
MAX_LZF_RATIO = 88  # three bytes can stand for 264
DTYPES = {
    (kind, str(size)): np.dtype(f"<{kind.lower()}{size}")
    for kind, size in itertools.product("IUF", (1, 2, 4, 8))
    if (kind, size) != ("F", 1)
}


class Header(NamedTuple):
    names: list[str]
    row: np.dtype[Any]  # with a numbered field for each name
    points: int
    encoding: str
    metadata: dict[str, Any]
    comments: list[str]


def read_header(file: BinaryIO) -> Header:
    """PCL lets most lines be left out, and takes any name and version."""
    lines: dict[str, list[str]] = {}
    comments = []
    for line in itertools.islice(file, MAX_LINES):
        text = line.decode("utf-8-sig", errors="replace").strip()
        if text.startswith("#"):
            comments.append(text[1:])
        elif text:
            lines[text.split()[0].upper()] = text.split()[1:]
        if "DATA" in lines:
            break
    names = lines.get("FIELDS") or lines.get("COLUMNS")
    for key, found in ("FIELDS", names), ("POINTS", lines.get("POINTS") or lines.get("WIDTH")):
        if not found or not lines.get("DATA"):
            missing = "DATA" if found else key
            raise ValueError(f"the PCD header has no {missing} line. It is truncated, or this is no PCD file")
    assert names
    if (encoding := lines["DATA"][0].lower()) not in ENCODINGS:
        raise ValueError(f"the PCD header's DATA is {encoding!r}, and not one of {', '.join(ENCODINGS)}")
    width, height = int((lines.get("WIDTH") or lines["POINTS"])[0]), int((lines.get("HEIGHT") or "1")[0])
    points = int(lines["POINTS"][0]) if lines.get("POINTS") else width * height
    viewpoint = [float(number) for number in lines.get("VIEWPOINT") or NO_VIEWPOINT]
    metadata = {"width": width, "height": height, "viewpoint": viewpoint}
    return Header(*_fields(names, lines, file if points else None), points, encoding, metadata, comments)


def _fields(
    names: list[str], lines: dict[str, list[str]], data: BinaryIO | None
) -> tuple[list[str], np.dtype[Any]]:
    kinds, sizes, counts = (
        lines.get(key) or [default] * len(names)
        for key, default in [("TYPE", "F"), ("SIZE", "4"), ("COUNT", "1")]
    )
    if not len(names) == len(kinds) == len(sizes) == len(counts):
        raise ValueError("the PCD header's FIELDS, SIZE, TYPE and COUNT differ in length")
    if data:
        records.require("values a point", sum(map(int, counts)), MAX_LZF_RATIO * records.bytes_left(data))
    kept, layout = [], []
    for place, (name, kind, size, count) in enumerate(
        zip(names, kinds, sizes, map(int, counts), strict=True)
    ):
        if count and (kind.upper(), size) not in DTYPES:
            raise ValueError(f"the PCD field {name!r} has TYPE {kind} and SIZE {size}, which is no number")
        if count:
            kept.append(name)
            layout.append((str(place), DTYPES[kind.upper(), size], (count,) if count != 1 else ()))
    distinct(name for name in kept if name != PADDING)
    return kept, np.dtype(layout)
