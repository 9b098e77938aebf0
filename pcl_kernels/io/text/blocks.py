"""A text file as blocks of whole lines."""

from collections.abc import Iterator
from pathlib import Path

from ..chunking import Chunking
from .lines import with_plain_line_ends

BYTES_A_POINT = 40
SMALLEST_BLOCK = 1 << 20  # bytes; the first block settles the layout


def blocks_of(path: Path, chunking: Chunking, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
    """At least one. `start` and `stop` are places at which lines start."""
    stop = path.stat().st_size if stop is None else stop
    size = max(BYTES_A_POINT * chunking.points, SMALLEST_BLOCK) if chunking.points else stop
    with path.open("rb") as file:
        file.seek(start)
        while True:
            data = file.read(min(size, stop - file.tell()))
            if file.tell() < stop and data:
                data += file.readline()
            yield with_plain_line_ends(data)
            if file.tell() >= stop or not data:
                return
