"""The fields that a `.pts` file has no column for.

Other programs take only x, y, z, intensity and colour, and stop after the points that the first line counts.
So further fields follow those, as comments: the notes, a line of names, and a line of values for each point.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .. import recoding
from ..arrow import to_numpy
from ..chunking import STREAMED_POINTS, Chunking, evenly
from ..cloud import Cloud
from ..columns import named_fields
from .blocks import SMALLEST_BLOCK, blocks_of
from .layout import Layout
from .parsing import parse

COMMENT = "#"
START = f"{COMMENT} {recoding.MARK} ".encode()
NAMES = f"{recoding.MARK} fields:"
NO_INTENSITY = f"{recoding.MARK} has no intensity"  # its column is zeros, there only for the colours' sake
LONGEST_LINE = 1 << 16  # bytes


def find_appendix(path: Path) -> int | None:
    """The place in the file at which it starts."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - LONGEST_LINE, 0))
        if not file.read().rstrip().rpartition(b"\n")[2].startswith(COMMENT.encode()):
            return None
        place = file.seek(0)
        while block := file.read(SMALLEST_BLOCK) + file.readline():
            if (found := (b"\n" + block).find(b"\n" + START)) >= 0:
                return place + found
            place += len(block)
    return None


def with_appendix(clouds: Iterator[Cloud], path: Path, start: int, chunking: Chunking) -> Iterator[Cloud]:
    comments = []
    with path.open("rb") as file:
        file.seek(start)
        while (line := file.readline()).startswith(START):
            comments.append(line.decode().removeprefix(COMMENT).strip())
            start = file.tell()
        has_rows = bool(line.strip()) or any(map(bytes.strip, file))
    if NO_INTENSITY in comments:
        clouds = map(_without_intensity, clouds)
    names = [name for text in comments if text.startswith(NAMES) for name in text.removeprefix(NAMES).split()]
    recodings, points = recoding.from_notes(comments), chunking.points or STREAMED_POINTS
    if not names:
        if has_rows:
            raise ValueError(f"more lines follow its {recoding.MARK} comments; remove those comments")
        yield from (recoding.decode(cloud, recodings) for cloud in clouds)
        return
    further = evenly(_fields(blocks_of(path, chunking, start), names), points)
    for cloud, more in itertools.zip_longest(evenly(clouds, points), further):
        if cloud is None or more is None or len(cloud) != len(more):
            raise ValueError(
                "the comments at its end do not hold fields for as many points as it has. It is truncated, "
                "or was edited; remove those comments"
            )
        yield recoding.decode(cloud.with_fields(**more.fields), recodings)


def _without_intensity(cloud: Cloud) -> Cloud:
    if np.any(cloud.fields.get("intensity", 0)):
        raise ValueError(f"it has intensities, and the comment {NO_INTENSITY!r}; remove that comment")
    return cloud.with_fields(intensity=None)


def _fields(blocks: Iterator[bytes], names: list[str]) -> Iterator[Cloud]:
    """As clouds with no coordinates to speak of, which can be cut to match the points'."""
    layout = Layout(0, " ", (True,) * len(names), False, names, None)
    for block in blocks:
        table, _ = parse(block.replace(f"{COMMENT} ".encode(), b""), layout, 0)
        fields = named_fields(names, [to_numpy(column) for column in table.columns])
        yield Cloud(np.zeros((table.num_rows, 3), np.uint8), fields)
