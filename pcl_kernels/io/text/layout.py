"""What the first lines of a text file say about its layout."""

import re
from collections import Counter
from typing import NamedTuple

from .header import find_header, names_in
from .lines import BLANKS, cells_of, count_in, grouping_mark, is_filler, is_number, lines_of

SAMPLE_BYTES = 1 << 16
FIRST_LINES, LAST_LINES = 64, 16  # of the sample
DELIMITERS = (";", "\t", ",", " ")  # on a tie the first wins: a semicolon's cells may hold commas

Rows = dict[int, list[str]]  # the cells of some lines, by their places


class Layout(NamedTuple):
    first_line: int  # of the data, counting from 0
    delimiter: str  # a space stands for any run of white space
    numeric: tuple[bool, ...]  # for each column
    decimal_comma: bool
    header: list[str] | None
    claimed: int | None  # the number of points, if a line above the data gives it
    grouping: str = ""  # the mark between thousands
    texts: tuple[str, ...] = ()  # the columns that an earlier block showed to be text


def sample_lines(data: bytes) -> list[str]:
    return lines_of(data if len(data) <= SAMPLE_BYTES else data[: data.rfind(b"\n", 0, SAMPLE_BYTES) + 1])


def find_layout(lines: list[str]) -> Layout | None:
    """None if no line has three numbers."""
    delimiter, rows = _commonest_rows(lines)
    if not rows:
        return None
    first_line = min(rows)
    cells = rows[first_line]
    above = lines[: first_line + (cells == ["", *map(str, range(len(cells) - 1))])]  # pandas' default header
    place = find_header(above, delimiter, {len(cells), len(cells) - (not cells[-1])})
    header = None if place is None else names_in(lines[place], delimiter)
    if header is None and not any(count_in(line) for line in above):
        _refuse_column_numbers(first_line, rows)

    first_line = _first_data_line(above, delimiter, place)
    columns = list(zip(*(cells for place, cells in rows.items() if place >= first_line), strict=True))
    if not columns:
        return None
    cells = [cell for column in columns for cell in column]
    grouping = next(filter(None, map(grouping_mark, cells)), "")
    comma = grouping != "," and any("," in cell and is_number(cell) for cell in cells)
    counts = [count for line in lines[:first_line] if (count := count_in(line)) is not None]
    numeric = tuple(map(_is_numeric, columns))
    return Layout(first_line, delimiter, numeric, comma, header, counts[-1] if counts else None, grouping)


def _commonest_rows(lines: list[str]) -> tuple[str, Rows]:
    """Of the lines with three numbers or more, those of the commonest delimiter and width."""
    content = [(place, line) for place, line in enumerate(lines) if not is_filler(line)]
    content = content[:FIRST_LINES] + content[FIRST_LINES:][-LAST_LINES:]
    found = [
        (mark, place, cells)
        for mark in DELIMITERS
        for place, line in reversed(content)  # a tie goes to the later line, as a title can hold numbers too
        if mark in line.replace("\t", "\t ") and sum(map(is_number, cells := cells_of(line, mark))) >= 3
    ]
    if not found:
        return " ", {}
    shape, _ = Counter((mark, len(cells)) for mark, _, cells in found).most_common(1)[0]
    return shape[0], {place: cells for mark, place, cells in found if (mark, len(cells)) == shape}


def _is_numeric(column: tuple[str, ...]) -> bool:
    filled = [cell for cell in column if cell not in BLANKS]
    return bool(filled) and 2 * sum(map(is_number, filled)) >= len(filled)


def _refuse_column_numbers(place: int, rows: Rows) -> None:
    numbered = rows[place] == list(map(str, range(len(rows[place]))))
    if numbered and any("." in cell for cells in rows.values() for cell in cells):
        raise ValueError(
            f"line {place + 1} could be a point, or column numbers as pandas writes them; add a header"
        )


def _first_data_line(above: list[str], delimiter: str, header: int | None) -> int:
    """A damaged row is data all the same: one that is mostly numbers or, below a header, has any value."""
    for place, line in enumerate(above):
        if is_filler(line) or count_in(line) is not None or place == header:
            continue
        words = [word for word in re.split(r"[;\s]+|,\s", line.replace(delimiter, " ")) if word]
        values = sum(is_number(word) or word in BLANKS for word in words)
        if 2 * values > len(words) or (values and header is not None and place > header):
            return place
    return len(above)
