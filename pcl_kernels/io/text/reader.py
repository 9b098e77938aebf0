"""Read delimited text."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arrow import to_numpy
from ..chunking import Chunking
from ..cloud import Cloud
from ..columns import IDS_REMEDY, from_columns
from ..names import AXES
from ..options import Options
from .appendix import find_appendix, with_appendix
from .blocks import blocks_of
from .header import could_be_ids, implied_names, names_in
from .layout import DELIMITERS, SAMPLE_BYTES, Layout, find_layout, sample_lines
from .lines import cells_of, count_in, is_comment, is_filler, is_number, lines_of
from .parsing import parse


def chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Cloud]:
    suffix = path.suffix.lower()
    appendix = find_appendix(path) if suffix == ".pts" else None
    clouds = _clouds(blocks_of(path, chunking, stop=appendix), options, suffix)
    return clouds if appendix is None else with_appendix(clouds, path, appendix, chunking)


def _clouds(blocks: Iterator[bytes], options: Options, suffix: str) -> Iterator[Cloud]:
    first = next(blocks)
    layout = find_layout(lines := sample_lines(first))
    if layout is None:
        cloud = _without_points(lines, options)
        if len(first) > SAMPLE_BYTES:
            raise ValueError(
                f"no whole row is in its first {SAMPLE_BYTES:,} bytes; remove what comes before the points"
            )
        yield cloud
        return
    if layout.decimal_comma and layout.delimiter != ";" and not layout.grouping:
        _refuse_thousands(first)
    names: list[str] = []
    points, claimed = 0, layout.claimed or 0
    for table, counts in _tables(itertools.chain([first], blocks), layout):
        names = names or _names(table, layout, options, suffix)
        if table.num_columns > len(names) and table[-1].null_count < table.num_rows:
            raise ValueError(f"its first rows end in a delimiter, but some after point {points:,} in a value")
        _refuse_partial_points([table[names.index(axis)] for axis in AXES], points)
        points, claimed = points + table.num_rows, claimed + counts
        yield from_columns(names, [to_numpy(column) for column in table.columns[: len(names)]])
    if layout.claimed is not None and claimed != points:
        raise ValueError(
            f"its count line says {claimed:,} points, but {points:,} follow. It is truncated, or that line "
            "is wrong"
        )


def _tables(blocks: Iterable[bytes], layout: Layout) -> Iterator[tuple[Any, int]]:
    """Each block's rows, and the sum of its count lines."""
    lines_before, previous = 0, None
    for data in blocks:
        lines_before += previous.count(b"\n") if previous else 0
        if not layout.numeric[0]:
            _refuse_marked_rows(lines_of(data, lines_before), [layout.delimiter], lines_before)
        if previous is None:
            data, lines_before = data.split(b"\n", layout.first_line)[-1], layout.first_line
        table, count = parse(data, layout, lines_before)
        layout = layout._replace(texts=tuple(field.name for field in table.schema if field.type == "string"))
        yield table, count
        previous = data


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


def _refuse_marked_rows(lines: list[str], delimiters: Iterable[str], lines_before: int = 0) -> None:
    """Where rows start with a name, one such as #12 cannot be told from a comment."""
    for number, line in enumerate(lines, lines_before + 1):
        if is_comment(line) and any(sum(map(is_number, cells_of(line, mark))) >= 3 for mark in delimiters):
            raise ValueError(f"line {number} could be a comment or a point; remove it or its mark")


def _refuse_thousands(data: bytes) -> None:
    """A comma is a decimal mark only if some number shows that it does not mark thousands."""
    if not re.search(rb"\d,(\d{1,2}|\d{4,})(?!\d)|(?<!\d)(0|\d{4,}),\d", data):
        raise ValueError(
            "its commas, as in 1,234, could mark decimals or thousands; save it with decimal points"
        )


def _names(table: Any, layout: Layout, options: Options, suffix: str) -> list[str]:
    header = layout.header and layout.header[: len(layout.header) - (not layout.header[-1])]
    ends_in_delimiter = table.num_columns > len(header or AXES) and table[-1].null_count == table.num_rows
    count = table.num_columns - ends_in_delimiter
    if header and set(AXES) <= set(header) and len(header) == count:
        return [name or f"column_{place}" for place, name in enumerate(header)]
    if options.columns:
        return list(options.names_for(count))
    if header:
        raise ValueError(
            f"the header ({', '.join(header)}) does not name x, y, z and all {count} columns; {IDS_REMEDY}"
        )
    axes = [to_numpy(column) for column in table.columns[:3]]
    if any(axis.dtype.kind not in "if" for axis in axes):
        raise ValueError(f"the first three columns are not all numbers; {IDS_REMEDY}")
    is_leicas = suffix == ".pts" and layout.claimed is not None
    if count > 3 and not is_leicas and could_be_ids(*axes[:2]):
        raise ValueError(f"the first column counts the rows or holds ids, so it may not be x; {IDS_REMEDY}")
    return list(implied_names(count, suffix))


def _refuse_partial_points(axes: list[Any], points_before: int) -> None:
    if any(axis.null_count for axis in axes):
        blanks = sum(to_numpy(axis.is_null()).astype(int) for axis in axes) % 3
        if np.any(blanks):
            raise ValueError(
                f"point {points_before + np.flatnonzero(blanks)[0] + 1:,} lacks one of x, y and z. The "
                "file is truncated, or the value was left out; write nan for a missing one"
            )
