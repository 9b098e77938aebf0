"""What the first lines of a text file say about its layout."""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from .names import AXES

SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 64
DELIMITERS = (";", "\t", ",", " ")  # on a tie the first wins: a semicolon's cells may hold commas
MOST_UNNAMED_COLUMNS = 7  # of a file that looks like points; a pose has 8 or 12

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_COMMENT = re.compile(r"\s*(//|%|#(?!N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!))")  # not a spreadsheet's error
_COUNT = re.compile(r'[\s"]*(\d+)[\s,;"]*')
_AXIS = re.compile(r"(?:points?[:._ ]?)?([xyz012]|easting|northing|elevation) ?(?:[(\[].*[)\]])?")
_AXES = {"easting": "x", "northing": "y", "elevation": "z", "0": "x", "1": "y", "2": "z"}


class Layout(NamedTuple):
    first_line: int  # of the data, counting from 0
    delimiter: str  # a space stands for any run of white space
    numeric: tuple[bool, ...]  # for each column
    decimal_comma: bool
    header: list[str] | None
    claimed: int | None  # the number of points, if a line above the data gives it


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_filler(line: str) -> bool:
    """A comment, or a row with nothing in it."""
    return not line.strip(' \t\r,;"') or _COMMENT.match(line) is not None


def count_in(line: str) -> int | None:
    return int(match[1]) if (match := _COUNT.fullmatch(line)) else None


def cells_of(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def with_plain_line_ends(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def looks_like_points(path: Path) -> bool:
    """Whether a file among scans is one of them, rather than their poses, calibration or notes."""
    try:
        with path.open("rb") as file:
            layout = find_layout(sample_lines(with_plain_line_ends(file.read(2 * SAMPLE_BYTES))))
    except (OSError, ValueError, csv.Error):
        return False
    if layout and layout.header:
        return set(AXES) <= set(layout.header)
    return bool(layout and all(layout.numeric[:3]) and len(layout.numeric) <= MOST_UNNAMED_COLUMNS)


def sample_lines(data: bytes) -> list[str]:
    head = data if len(data) <= SAMPLE_BYTES else data[: data.rfind(b"\n", 0, SAMPLE_BYTES) + 1]
    return decode(head).split("\n")


def decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


def find_layout(lines: list[str]) -> Layout | None:
    """The data has the shape of most lines with three numbers or more. None if there is no such line."""
    content = [(place, line) for place, line in enumerate(lines) if not is_filler(line)]
    content = content[:SAMPLE_LINES] + content[SAMPLE_LINES:][-SAMPLE_LINES // 4 :]
    present = [mark for mark in DELIMITERS if any(mark in line for _, line in content)]
    rows = {
        (mark, place): cells
        for mark in present
        for place, line in content
        if sum(map(is_number, cells := cells_of(line, mark))) >= 3
    }
    if not rows:
        return None
    # The later of two lines is the likelier to be data, as a title can hold numbers too.
    shapes = Counter((mark, len(cells)) for (mark, _), cells in sorted(rows.items(), key=_later_first))
    (delimiter, width), _ = shapes.most_common(1)[0]
    data = {place: cells for (mark, place), cells in rows.items() if (mark, len(cells)) == (delimiter, width)}
    first_line = _first_data_line(lines, data, delimiter)
    columns = list(zip(*(cells for place, cells in data.items() if place >= first_line), strict=True))
    numeric = tuple(2 * sum(map(is_number, column)) >= max(sum(map(bool, column)), 1) for column in columns)
    comma = any("," in cell and is_number(cell) for column in columns for cell in column)
    return Layout(first_line, delimiter, numeric, comma, *read_preamble(lines[:first_line], delimiter, width))


def _later_first(row: tuple[tuple[str, int], list[str]]) -> tuple[int, int]:
    (mark, place), _ = row
    return DELIMITERS.index(mark), -place


def _first_data_line(lines: list[str], data: dict[int, list[str]], delimiter: str) -> int:
    """A line that is mostly numbers is data, even if it is damaged: it must not pass for a title."""
    first = min(data)
    numbered = data[first] == [str(column) for column in range(len(data[first]))]
    if numbered and first == 0 and any("." in cell for cells in data.values() for cell in cells):
        raise ValueError(
            "line 1 could be a point, or column numbers as pandas writes them; add a header of names"
        )
    for place, line in enumerate(lines[:first]):
        cells = [cell for cell in re.split(r"[;\s]+|,\s", line.replace(delimiter, " ")) if cell]
        if not is_filler(line) and count_in(line) is None and 2 * sum(map(is_number, cells)) > len(cells):
            return place
    return first


def read_preamble(lines: list[str], delimiter: str, width: int | None) -> tuple[list[str] | None, int | None]:
    """The header and the count among the lines above the data. Any other line is a title."""
    counts = [count for line in lines if (count := count_in(line)) is not None]
    rows = [cells_of(line.lstrip().lstrip("#/%"), delimiter) for line in lines if line.strip(' \t\r,;"')]
    named = [names for names in map(_names_of, rows) if set(AXES) <= set(names)]
    fitting = [names for names in named if width is None or len(names) == width]
    if named and not fitting and width is not None:
        names = named[-1]
        if len(names) + 1 != width:
            raise ValueError(
                f"the header has {len(names)} names ({', '.join(names)}), but a row has {width} values"
            )
        fitting = [[*names, ""]]  # checked once the values are read: the rows may end in a delimiter
    plain = [cells_of(line, delimiter) for line in lines if not is_filler(line) and count_in(line) is None]
    others = [
        [cell.lower() for cell in cells]
        for cells in plain[-1:]
        if sum(map(bool, cells)) >= 3 and len(cells) == width
    ]
    return next(reversed(fitting or others), None), next(reversed(counts), None)


def _names_of(cells: list[str]) -> list[str]:
    """In lower case, with the axes' usual other names, such as ``Easting (m)``, as x, y and z."""
    names = [cell.lower() for cell in cells]
    for place, name in enumerate(names):
        if (match := _AXIS.fullmatch(name)) and not name.isdecimal():
            axis = _AXES.get(match[1], match[1])
            names[place] = name if axis in names else axis
    return names
