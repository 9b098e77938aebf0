"""Write delimited text that reads back the same."""

import re
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..._types import HostArray
from .. import conventions, recoding
from ..arrow import from_numpy
from ..columns import Columns, flattened, holds_exactly, plain_numbers
from ..names import AXES, COLOURS, header_names
from ..source import Source
from . import appendix
from .header import could_be_ids, implied_names
from .lines import BLANKS, is_number

_UNSAFE_TEXT = re.compile(r"^\s*[-=+@]|[\r\n]")


def write(file: BinaryIO, source: Source, suffix: str) -> None:
    """Other readers of `.xyz` expect no header, so it has none if the names are implied."""
    if suffix == ".pts":
        _write_pts(file, source)
        return
    names = list(_named(source.outline))
    is_implied = tuple(names) == implied_names(len(names), suffix) and not _could_mislead(next(iter(source)))
    if suffix != ".xyz" or not is_implied:
        file.write(f"{_delimiter(suffix).join(names)}\n".encode())
    _write_rows(file, map(_named, source), suffix)


def _write_pts(file: BinaryIO, source: Source) -> None:
    """PDAL takes three, four or seven columns, so colours come with an intensity, if only of zeros."""
    colours = conventions.colours(source, np.uint8)
    recodings = colours + conventions.pts_intensity(source)
    lacks_intensity = bool(colours and source.count) and "intensity" not in _named(source.outline)

    def stored(columns: Columns) -> Columns:
        zeros = {"intensity": np.zeros(len(columns["x"]), np.uint8)} if lacks_intensity else {}
        return _named(recoding.encode(columns, recodings)) | zeros

    names = list(stored(source.outline))
    known = ["intensity"] * ("intensity" in names) + list(COLOURS) * bool(colours)
    plain = [*AXES, *(known if source.count else ())]
    file.write(f"{source.count}\n".encode())
    _write_rows(file, ({name: columns[name] for name in plain} for columns in map(stored, source)), ".pts")
    further = [name for name in names if name not in plain]
    comments = recoding.to_notes(item for item in recodings if item.needs_a_note())
    comments += [appendix.NO_INTENSITY] if lacks_intensity else []
    comments += [" ".join([appendix.NAMES, *further])] if further else []
    file.writelines(f"{appendix.COMMENT} {comment}\n".encode() for comment in comments)
    if further:
        rows = ({name: columns[name] for name in further} for columns in map(stored, source))
        _write_rows(file, rows, ".pts", as_comments=True)


def _delimiter(suffix: str) -> str:
    return "," if suffix == ".csv" else " "


def _named(columns: Columns) -> Columns:
    columns = flattened(columns)
    return dict(zip(header_names(name.lower() for name in columns), columns.values(), strict=True))


def _write_rows(file: BinaryIO, chunks: Iterable[Columns], suffix: str, as_comments: bool = False) -> None:
    quoting = "none" if as_comments else "needed"
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=_delimiter(suffix), quoting_style=quoting
    )
    for chunk in chunks:
        columns = [from_numpy(_printable(name, values, suffix)) for name, values in chunk.items()]
        columns = [pa.repeat(appendix.COMMENT, len(columns[0])), *columns] if as_comments else columns
        pyarrow.csv.write_csv(pa.table(columns, list(map(str, range(len(columns))))), file, options)


def _could_mislead(columns: Columns) -> bool:
    """Whether the reader would need a header: for no points, or for what may be ids or column numbers."""
    x, y, z = (columns[axis] for axis in AXES)
    return not len(x) or (x[0], y[0], z[0]) == (0, 1, 2) or (len(columns) > 3 and could_be_ids(x, y))


def _printable(name: str, values: HostArray, suffix: str) -> HostArray:
    remedy = "leave it out (--fields), or write .parquet"
    if suffix == ".csv" and values.dtype.kind in "OUT" and all(isinstance(value, str) for value in values):
        distinct = set(values.tolist())
        if any(map(_UNSAFE_TEXT.search, distinct)):
            raise ValueError(
                f"the field {name!r} has a line break, or text that a spreadsheet would run; {remedy}"
            )
        if any(is_number(value.strip()) for value in distinct) or (distinct and distinct <= set(BLANKS)):
            raise ValueError(f"the field {name!r} has text that would be read back as numbers; {remedy}")
        return values.astype(object)
    values = plain_numbers(name, values)
    if values.dtype == np.uint64 and not holds_exactly(np.int64, values):
        raise ValueError(f"the field {name!r} has integers that would be read back rounded; {remedy}")
    # Text is read as float64, in which float32's shortest digits would be another number.
    return values.astype(np.float64) if values.dtype.kind == "f" else values
