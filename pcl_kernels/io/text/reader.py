"""Read delimited text, on pyarrow's CSV reader."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..arrow import to_numpy
from ..cloud import Cloud
from ..columns import from_columns
from ..names import AXES
from ..options import Options
from .header import implied_names, names_in
from .layout import DELIMITERS, Layout, find_layout, sample_lines
from .lines import (
    BLANKS,
    cells_of,
    count_in,
    is_comment,
    is_filler,
    is_number,
    lines_of,
    with_plain_line_ends,
)


def read(path: Path, options: Options) -> Cloud:
    data = with_plain_line_ends(path.read_bytes())
    lines = sample_lines(data)
    layout = find_layout(lines)
    if layout is None:
        return _without_points(lines, options)
    if not layout.numeric[0]:
        _refuse_marked_rows(lines_of(data), [layout.delimiter])
    table, count = _parse(data, layout)
    if count is not None and count != table.num_rows:
        raise ValueError(
            f"its count line says {count:,} points, but {table.num_rows:,} follow. It is truncated, or that "
            "line is wrong"
        )
    if layout.decimal_comma and layout.delimiter != ";":
        _refuse_thousands(data)
    header = layout.header and layout.header[: len(layout.header) - (not layout.header[-1])]
    if table.num_columns > len(header or AXES) and table[-1].null_count == table.num_rows:
        table = table.remove_column(table.num_columns - 1)  # the rows end in a delimiter
    names = _names(table, header, options, path.suffix.lower())
    _refuse_partial_points([table[names.index(axis)] for axis in AXES])
    return from_columns(names, [to_numpy(column) for column in table.columns])


def _without_points(lines: list[str], options: Options) -> Cloud:
    """An empty file, or one that has only a header or a count of 0."""
    content = [line for line in lines if not is_filler(line) and count_in(line) != 0]
    headers = [names_in(line, mark) for line in content for mark in DELIMITERS]
    headers = [names for names in headers if set(AXES) <= set(names)]
    _refuse_marked_rows(lines, DELIMITERS)
    if len(content) > 1 or (content and not headers):
        raise ValueError(
            "no line near the start has three numbers, separated by commas, semicolons, tabs or spaces; "
            f"the last one read is {content[-1][:80]!r}"
        )
    names = next(iter(headers), options.columns or AXES)
    return from_columns(names, [np.empty(0)] * len(names))


def _refuse_marked_rows(lines: list[str], delimiters: Iterable[str]) -> None:
    """Where rows start with a name, one such as #12 cannot be told from a comment."""
    for number, line in enumerate(lines, 1):
        if is_comment(line) and any(sum(map(is_number, cells_of(line, mark))) >= 3 for mark in delimiters):
            raise ValueError(f"line {number} could be a comment or a point; remove it or its mark")


def _parse(data: bytes, layout: Layout) -> tuple[Any, int | None]:
    """The rows, and how many the file claims. Only a file that pyarrow cannot take as it is gets tidied."""
    start = 0
    for _ in range(layout.first_line):
        start = data.index(b"\n", start) + 1
    table = _read_csv(pa.py_buffer(data)[start:], layout)
    if table is not None and not _may_have_filler(table, layout):
        return table, layout.claimed

    lines = lines_of(data)[layout.first_line :]
    rows = [line for line in lines if not is_filler(line)]
    count = layout.claimed
    if count is not None:  # a .pts file can hold several scans, each after its own count
        count += sum(map(int, filter(str.isdecimal, map(str.strip, rows))))
        rows = [row for row in rows if not row.strip().isdecimal()]
    if layout.delimiter == " ":
        rows = [" ".join(row.split()) for row in rows]
    if (table := _read_csv(pa.py_buffer("\n".join([*rows, ""]).encode()), layout)) is None:
        raise ValueError(_first_fault(lines, layout))
    return table, count


def _may_have_filler(table: Any, layout: Layout) -> bool:
    """Whether its blank cells could come from rows of nothing but delimiters, or from runs of spaces."""
    blanks = [
        column.null_count for column, numeric in zip(table.columns, layout.numeric, strict=True) if numeric
    ]
    return any(blanks) if layout.delimiter == " " else all(blanks)


def _read_csv(buffer: Any, layout: Layout) -> Any:
    """None unless every row fits the layout."""
    try:
        table = pyarrow.csv.read_csv(
            buffer,
            pyarrow.csv.ReadOptions(column_names=[str(place) for place in range(len(layout.numeric))]),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
            pyarrow.csv.ConvertOptions(
                null_values=BLANKS, decimal_point="," if layout.decimal_comma else "."
            ),
        )
    except pa.ArrowInvalid:
        return None
    for column, numeric in zip(table.columns, layout.numeric, strict=True):
        is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if (numeric and not is_numeric) or pa.types.is_binary(column.type):
            return None
    return table


def _first_fault(lines: list[str], layout: Layout) -> str:
    other_mark = "." if layout.decimal_comma else ","
    for number, line in enumerate(lines, layout.first_line + 1):
        if is_filler(line) or (layout.claimed is not None and line.strip().isdecimal()):
            continue
        cells = cells_of(line, layout.delimiter)
        if len(cells) != len(layout.numeric):
            return (
                f"line {number} has {len(cells)} values where the others have {len(layout.numeric)}: "
                f"{line[:80]!r}. The file is truncated, or that line is no point"
            )
        for cell, numeric in zip(cells, layout.numeric, strict=True):
            if numeric and cell not in BLANKS and (not is_number(cell) or not cell.isascii()):
                return f"line {number} has {cell[:40]!r} where a plain number belongs"
            if numeric and other_mark in cell:
                return f"line {number} has {cell!r}, but other lines have another decimal mark"
    return "its rows cannot be read as numbers; check its quotes and spaces"


def _refuse_thousands(data: bytes) -> None:
    """A comma is a decimal mark only if some number shows that it does not mark thousands."""
    if not re.search(rb"\d,(\d{1,2}|\d{4,})(?!\d)|(?<!\d)(0|\d{4,}),\d", data):
        raise ValueError(
            "its commas, as in 1,234, could mark decimals or thousands; save it with decimal points"
        )


def _names(table: Any, header: list[str] | None, options: Options, suffix: str) -> list[str]:
    count = table.num_columns
    if header and set(AXES) <= set(header) and len(header) == count:
        return [name or f"column_{place}" for place, name in enumerate(header)]
    if options.columns:
        return list(options.names_for(count))
    remedy = "name the columns in order with columns (--columns), as in id,x,y,z"
    if header:
        raise ValueError(
            f"the header ({', '.join(header)}) does not name x, y, z and all {count} columns; {remedy}"
        )
    if (
        count > 3
        and table.num_rows > 2
        and pa.types.is_integer(table[0].type)
        and (np.diff(to_numpy(table[0])) == 1).all()
    ):
        raise ValueError(f"the first column counts the rows, so it may not be x; {remedy}")
    if any(pa.types.is_string(column.type) for column in table.columns[:3]):
        raise ValueError(f"the first three columns are not all numbers; {remedy}")
    return list(implied_names(count, suffix))


def _refuse_partial_points(axes: list[Any]) -> None:
    if any(axis.null_count for axis in axes):
        blanks = sum(to_numpy(axis.is_null()).astype(int) for axis in axes) % 3
        if np.any(blanks):
            raise ValueError(
                f"point {np.flatnonzero(blanks)[0] + 1:,} lacks one of x, y and z. The file is truncated, or "
                "the value was left out; write nan for a missing one"
            )
