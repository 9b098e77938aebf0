"""Rows of a PLY element that has lists, and so no fixed size."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from ..._types import HostArray
from .. import records
from .header import Element

Row = list[HostArray]  # the numbers of each property


def binary_columns(file: BinaryIO, element: Element, count: int) -> list[HostArray]:
    if (rows := _uniform_rows(file, element, count)) is not None:
        return [rows[item.name] for item in element.properties]
    return _as_columns([_binary_row(file, element) for _ in range(count)], element)


def skip_binary(file: BinaryIO, element: Element, count: int) -> None:
    if _uniform_rows(file, element, count) is None:
        position, end = file.tell(), file.tell() + records.bytes_left(file)
        steps = [(item.dtype.itemsize, item.length) for item in element.properties]
        for _ in range(count):
            for size, length in steps:
                size *= 1 if length is None else _length(file, element, length)
                position = file.seek(size, 1)
        _require(element, position <= end)


def ascii_columns(lines: list[bytes], element: Element) -> list[HostArray]:
    try:
        return _as_columns([list(_ascii_row(line.split(), element)) for line in lines], element)
    except (IndexError, OverflowError, ValueError):
        raise ValueError(f"the {element.name} rows are truncated or damaged") from None


def _uniform_rows(file: BinaryIO, element: Element, count: int) -> HostArray | None:
    """The rows, if every list is as long as in the first. Otherwise the file stays where it was."""
    start = file.tell()
    first = _binary_row(file, element) if count else []
    file.seek(start)
    layout: list[Any] = []
    lengths = {}
    for item, values in zip(element.properties, first, strict=False):
        if item.length is not None:
            lengths[f"length of {item.name}"] = len(values)
            layout.append((f"length of {item.name}", item.length))
        layout.append((item.name, item.dtype, () if item.length is None else values.shape))
    if not count or np.dtype(layout).itemsize * count > records.bytes_left(file):
        return None
    rows = np.fromfile(file, layout, count)
    if all((rows[name] == length).all() for name, length in lengths.items()):
        return rows
    file.seek(start)
    return None


def _binary_row(file: BinaryIO, element: Element) -> Row:
    row = []
    for item in element.properties:
        size = item.dtype.itemsize * (1 if item.length is None else _length(file, element, item.length))
        _require(element, size <= records.bytes_left(file))
        row.append(np.frombuffer(file.read(size), item.dtype))
    return row


def _length(file: BinaryIO, element: Element, dtype: np.dtype[Any]) -> int:
    data = file.read(dtype.itemsize)
    _require(element, len(data) == dtype.itemsize)
    return int.from_bytes(data, "big" if dtype.str[0] == ">" else "little")


def _require(element: Element, is_there: bool) -> None:
    if not is_there:
        raise ValueError(f"the file ends inside its {element.name} rows. It is truncated or damaged")


def _ascii_row(words: list[bytes], element: Element) -> Iterator[HostArray]:
    place = 0
    for item in element.properties:
        length = 1 if item.length is None else int(words[place])
        place += length + (item.length is not None)
        yield np.array(words[place - length : place]).astype(item.dtype).reshape(length)
    if place != len(words):
        raise ValueError


def _as_columns(rows: list[Row], element: Element) -> list[HostArray]:
    """Lists of one length make a second axis, and others an array of arrays."""
    columns = []
    for place, item in enumerate(element.properties):
        values = [row[place] for row in rows]
        if item.length is None or not rows:
            columns.append(np.concatenate([np.empty(0, item.dtype), *values]))
        elif len(set(map(len, values))) == 1:
            columns.append(np.stack(values))
        else:
            columns.append(
                np.fromiter((part.astype(item.dtype.name) for part in values), object, len(values))
            )
    return columns
