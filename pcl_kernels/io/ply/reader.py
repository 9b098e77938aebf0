"""Read the vertices of a PLY file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .. import recoding, records
from ..chunking import STREAMED_POINTS, Chunking
from ..cloud import Cloud
from ..columns import Table, as_cloud, from_columns, from_records
from ..names import AXES
from ..options import Options
from . import lists
from .header import Element, read_header


def chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Table | Cloud]:
    with path.open("rb") as file:
        header = read_header(file)
        recodings = recoding.from_notes(header.comments)
        vertices = _find_vertices(header.elements)
        for element in header.elements:
            if element is not vertices:
                _skip(file, element, header.is_ascii)
                continue
            for chunk in _vertices(file, element, header.is_ascii, chunking):
                yield recoding.decode(as_cloud(chunk), recodings) if recodings else chunk
        records.refuse_surplus(file, vertices.rows)


def _find_vertices(elements: list[Element]) -> Element:
    named = [element for element in elements if element.name == "vertex" and element.properties]
    placed = [each for each in elements if set(AXES) <= {item.name.lower() for item in each.properties}]
    if not named and not placed:
        raise ValueError("the file has no vertices")
    return (named or placed)[0]


def _row_type(element: Element) -> np.dtype[Any]:
    return np.dtype([(item.name, item.dtype) for item in element.properties])


def _vertices(
    file: BinaryIO, element: Element, is_ascii: bool, chunking: Chunking
) -> Iterator[Table | Cloud]:
    if not element.has_lists:
        read = records.ascii_rows if is_ascii else records.binary_rows
        yield from map(from_records, read(file, _row_type(element), element.rows, chunking))
        return
    # In one chunk, since a list's shape depends on every row.
    records.require("points", element.rows, records.bytes_left(file) // len(element.properties))
    if is_ascii:
        (lines,) = records.lines_of(file, "points", element.rows, [element.rows])
        columns = lists.ascii_columns(lines, element)
    else:
        columns = lists.binary_columns(file, element, element.rows)
    yield from_columns([item.name for item in element.properties], columns)


def _skip(file: BinaryIO, element: Element, is_ascii: bool) -> None:
    """Pass over faces or another element, making sure that the file holds them."""
    if not element.properties:
        return
    what, sizes = f"{element.name} rows", Chunking(STREAMED_POINTS).sizes(element.rows)
    if is_ascii:
        for _ in records.lines_of(file, what, element.rows, sizes):
            pass
    elif element.has_lists:
        for size in sizes:
            lists.skip_binary(file, element, size)
    else:
        records.require(what, element.rows, records.bytes_left(file) // _row_type(element).itemsize)
        file.seek(element.rows * _row_type(element).itemsize, 1)
