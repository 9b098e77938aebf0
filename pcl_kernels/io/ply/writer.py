"""Write the vertices of a binary PLY file."""

import math
from typing import BinaryIO

import numpy as np

from .. import conventions, recoding
from ..columns import Columns, flattened, plain_numbers, to_records
from ..names import ascii_name, header_names
from ..recoding import Recoding, recode
from ..source import Source
from .header import TYPE_NAMES


def write(file: BinaryIO, source: Source, suffix: str) -> None:
    recodings = conventions.colours(source, np.uint8) + conventions.normals(source, conventions.PLY_NORMALS)
    narrowed = _without_long_integers(source, {item.field for item in recodings})
    recodings += conventions.ascii_names(source, recodings + narrowed)
    noted = [item for item in recodings if item.needs_a_note()]
    noted += [item for item in narrowed if item.exact or not item.field.isascii()]
    recodings += narrowed

    def stored(columns: Columns) -> Columns:
        encoded = flattened(recoding.encode(columns, recodings))
        plain = {name: plain_numbers(name, values) for name, values in encoded.items()}
        # What is left of 64-bit integers is exact colours, which are small.
        return {name: v if v.dtype.name in TYPE_NAMES else v.astype(np.int32) for name, v in plain.items()}

    outline = stored(source.outline)
    notes = recoding.to_notes(noted)
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {note}" for note in notes)]
    lines.append(f"element vertex {source.count}")
    for name, values in zip(header_names(map(ascii_name, outline)), outline.values(), strict=True):
        lines.append(f"property {TYPE_NAMES[values.dtype.name]} {name}")
    file.write("\n".join([*lines, "end_header\n"]).encode("ascii"))
    file.writelines(to_records(stored(columns)).data for columns in source)


def _without_long_integers(source: Source, taken: set[str]) -> list[Recoding]:
    """PLY has no 64-bit integers."""
    found = []
    for name, values in source.outline.items():
        if values.dtype.kind in "iu" and values.itemsize == 8 and name not in taken:
            limits = map(np.iinfo, (np.int32, np.uint32))
            fitting = (each.dtype for each in limits if source.summary(name).within(each.min, each.max))
            stored, (column,) = next(fitting, np.float64), header_names([ascii_name(name)])
            parts = [None] if values.ndim == 1 else range(math.prod(values.shape[1:]))
            found += [
                recode(source, name, column if part is None else f"{column}_{part}", stored, part=part)
                for part in parts
            ]
    return found
