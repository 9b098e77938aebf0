"""Parse a block of whole lines, on pyarrow's CSV reader."""

import csv
import io
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .layout import Layout
from .lines import BLANKS, cells_of, is_filler, is_number, lines_of, without_grouping

SPACE, LINE_END = b" \n"
GLANCE, PIECE = 2**12, 2**16  # bytes


def parse(data: bytes, layout: Layout, lines_before: int) -> tuple[Any, int]:
    """The rows, and the sum of any counts among them. Only what pyarrow cannot take as it is gets tidied."""
    is_aligned = layout.delimiter == " " and all(layout.numeric) and data.find(b"  ", 0, GLANCE) >= 0
    table = None if layout.grouping or is_aligned else _read_csv(data, layout)
    if layout.delimiter == " " and not layout.grouping and (table is None or _may_have_filler(table, layout)):
        table = _read_csv(_single_spaced(data), layout)
    if table is not None and not _may_have_filler(table, layout):
        return table, 0

    lines = lines_of(data, lines_before)
    rows = [line for line in lines if not is_filler(line)]
    count = 0
    if layout.claimed is not None:  # a .pts file can hold several scans, each after its own count
        count = sum(map(int, filter(str.isdecimal, map(str.strip, rows))))
        rows = [row for row in rows if not row.strip().isdecimal()]
    if layout.delimiter == " ":
        rows = [" ".join(row.split()) for row in rows]
    text = _ungrouped(rows, layout) if layout.grouping else "\n".join([*rows, ""])
    if not rows:
        types = {str(place): pa.int64() for place in range(len(layout.numeric))}
        return pa.schema(types | dict.fromkeys(layout.texts, pa.string())).empty_table(), count
    if (table := _read_csv(text.encode(), layout)) is None:
        raise ValueError(_first_fault(lines, layout, lines_before))
    return table, count


def _single_spaced(data: bytes) -> Any:
    """Aligned columns, with one space between cells and none at the ends of a line."""
    text = np.frombuffer(b"\n%b\n" % data.replace(b"\t", b" "), np.uint8)
    # A space stays only after a cell. Pieces fit the cache, as do the positions that `compress` lists.
    pieces = (text[start : start + PIECE + 1] for start in range(0, len(text), PIECE))
    text = np.concatenate(
        [piece[1:].compress((piece[:-1] > SPACE) | (piece[1:] != SPACE)) for piece in pieces]
    )
    is_last = (text[:-1] == SPACE) & (text[1:] == LINE_END)
    return text[:-1][~is_last] if is_last.any() else text


def _ungrouped(rows: list[str], layout: Layout) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=layout.delimiter, lineterminator="\n").writerows(
        [without_grouping(cell, layout.grouping) for cell in cells_of(row, layout.delimiter)] for row in rows
    )
    return text.getvalue()


def _may_have_filler(table: Any, layout: Layout) -> bool:
    """Whether its blank cells could come from rows of nothing but delimiters, or from runs of spaces."""
    blanks = [
        column.null_count for column, numeric in zip(table.columns, layout.numeric, strict=True) if numeric
    ]
    return any(blanks) if layout.delimiter == " " else all(blanks)


def _read_csv(data: Any, layout: Layout) -> Any:
    """None unless every row fits the layout."""
    # One of Arrow's threads may be the last to let go of the buffer. If Python owned it, that thread would
    # need the GIL, and would abort an interpreter that is exiting.
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    try:
        table = pyarrow.csv.read_csv(
            buffer,
            pyarrow.csv.ReadOptions(column_names=[str(place) for place in range(len(layout.numeric))]),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(layout.texts, pa.string()),
                null_values=BLANKS,
                decimal_point="," if layout.decimal_comma else ".",
            ),
        )
    except pa.ArrowInvalid:
        return None
    for column, numeric in zip(table.columns, layout.numeric, strict=True):
        is_numeric = column.type in (pa.int64(), pa.float64(), pa.null())
        if (numeric and not is_numeric) or pa.types.is_binary(column.type):
            return None
    return table


def _first_fault(lines: list[str], layout: Layout, lines_before: int) -> str:
    other_mark = "." if layout.decimal_comma else ","
    for number, line in enumerate(lines, lines_before + 1):
        if is_filler(line) or (layout.claimed is not None and line.strip().isdecimal()):
            continue
        cells = cells_of(line, layout.delimiter)
        if len(cells) != len(layout.numeric):
            return (
                f"line {number} has {len(cells)} values where the others have {len(layout.numeric)}: "
                f"{line[:80]!r}. The file is truncated, or that line is no point"
            )
        for cell, numeric in zip(cells, layout.numeric, strict=True):
            cell = without_grouping(cell, layout.grouping) if layout.grouping else cell
            if numeric and cell not in BLANKS and (not is_number(cell) or not cell.isascii()):
                return f"line {number} has {cell[:40]!r} where a plain number belongs"
            if numeric and other_mark in cell:
                return f"line {number} has {cell!r}, but other lines have another decimal mark"
    return "its rows cannot be read as numbers; check its quotes and spaces"
