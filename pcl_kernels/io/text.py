"""Delimited text (`.xyz`, `.csv`, `.txt`, `.pts`), on pyarrow's CSV reader."""

import functools
import re
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .._types import HostArray
from . import text_layout
from .arrow import from_numpy, to_numpy
from .cloud import Cloud
from .columns import flattened, from_columns, plain_numbers, to_columns
from .names import AXES, COLOURS, default_names, header_names
from .options import Options
from .text_layout import Layout, cells_of, count_in, is_filler, is_number

PTS_NAMES = {6: (*AXES, *COLOURS), 7: (*AXES, "intensity", *COLOURS)}
BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"]


def read(path: Path, options: Options) -> Cloud:
    data = text_layout.with_plain_line_ends(path.read_bytes())
    lines = text_layout.sample_lines(data)
    layout = text_layout.find_layout(lines)
    if layout is None:
        return _without_points(lines, options)
    table, count = _parse(data, layout)
    if count is not None and count != table.num_rows:
        raise ValueError(
            f"its count line says {count:,} points, but {table.num_rows:,} follow. It is truncated, or that "
            "line is wrong"
        )
    if layout.decimal_comma and layout.delimiter != ";":
        _refuse_thousands(data)
    header = layout.header
    while table.num_columns > 3 and table[-1].null_count == table.num_rows and not (header and header[-1]):
        table, header = (
            table.remove_column(table.num_columns - 1),
            header and header[:-1],
        )  # a closing delimiter
    names = _names(table, header, options, path.suffix.lower())
    _refuse_partial_points([table[names.index(axis)] for axis in AXES])
    return from_columns(names, [to_numpy(column) for column in table.columns])


def _without_points(lines: list[str], options: Options) -> Cloud:
    """An empty file, or one that has only a header or a count of 0."""
    content = [line for line in lines if not is_filler(line) and count_in(line) != 0]
    headers = [text_layout.read_preamble(content, mark, None)[0] for mark in text_layout.DELIMITERS]
    if len(content) > 1 or (content and not any(headers)):
        raise ValueError(
            "no line near the start has three numbers, separated by commas, semicolons, tabs or spaces; "
            f"the last one read is {content[-1][:80]!r}"
        )
    names = next(filter(None, headers), options.columns or AXES)
    return from_columns(names, [np.empty(0)] * len(names))


def _parse(data: bytes, layout: Layout) -> tuple[Any, int | None]:
    """The rows, and how many the file claims. Only a file that pyarrow cannot take as it is gets tidied."""
    start = 0
    for _ in range(layout.first_line):
        start = data.index(b"\n", start) + 1
    if (table := _read_csv(pa.py_buffer(data)[start:], layout)) is not None:
        return table, layout.claimed

    lines = text_layout.decode(data).split("\n")[layout.first_line :]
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
    numbers = [column for column, numeric in zip(table.columns, layout.numeric, strict=True) if numeric]
    if layout.delimiter == " " and any(column.null_count for column in numbers):
        return None if b"  " in buffer.to_pybytes() or b" \n" in buffer.to_pybytes() else table
    if all(column.null_count for column in numbers):  # rows of nothing but delimiters
        return table.filter(
            functools.reduce(np.logical_or, (to_numpy(column.is_valid()) for column in numbers))
        )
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
    if header and set(AXES) <= set(header) and header[-1]:
        return [name or f"column_{place}" for place, name in enumerate(header)]
    if options.columns:
        return list(options.names_for(count))
    remedy = "name the columns in order with columns (--columns), as in id,x,y,z"
    if header:
        raise ValueError(
            f"the header ({', '.join(header)}) does not name x, y and z and every other column; {remedy}"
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
    return list(_implied_names(count, suffix))


def _implied_names(count: int, suffix: str) -> tuple[str, ...]:
    return PTS_NAMES.get(count, default_names(count)) if suffix == ".pts" else default_names(count)


def _refuse_partial_points(axes: list[Any]) -> None:
    if any(axis.null_count for axis in axes):
        blanks = sum(to_numpy(axis.is_null()).astype(int) for axis in axes) % 3
        if np.any(blanks):
            raise ValueError(
                f"point {np.flatnonzero(blanks)[0] + 1:,} lacks one of x, y and z. The file is truncated, or "
                "the value was left out; write nan for a missing one"
            )


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    """Other readers of `.xyz` and `.pts` expect no header, so they have none if the names are implied."""
    delimiter = "," if suffix == ".csv" else " "
    columns = flattened(to_columns(cloud))
    names = header_names(name.lower() for name in columns)
    if suffix == ".pts":
        file.write(f"{len(cloud)}\n".encode())
    implied = tuple(names) == _implied_names(len(names), suffix) and not _could_mislead(cloud)
    if suffix in (".csv", ".txt") or not implied:
        file.write(f"{delimiter.join(names)}\n".encode())
    table = pa.table([from_numpy(_printable(*column, suffix)) for column in columns.items()], names)
    pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter))


def _could_mislead(cloud: Cloud) -> bool:
    """Whether the reader would need a header: for no points, or for what may be row or column numbers."""
    return not len(cloud) or (cloud.xyz[0] == (0, 1, 2)).all() or (np.diff(cloud.xyz[:3, 0]) == 1).all()


def _printable(name: str, values: HostArray, suffix: str) -> HostArray:
    if suffix == ".csv" and values.dtype.kind in "OUT" and all(isinstance(value, str) for value in values):
        if any(re.search(r"^\s*[-=+@]|[\r\n]", value) for value in values):
            raise ValueError(
                f"the field {name!r} has text that a spreadsheet would run, or a line break; leave it out "
                "(--fields), or write .parquet"
            )
        return values.astype(object)
    values = plain_numbers(name, values)
    # Text is read as float64, in which float32's shortest digits would be another number.
    return values.astype(np.float64) if values.dtype.kind == "f" else values
