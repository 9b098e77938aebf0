"""Write LAS and LAZ, with the standard dimensions as other programs expect them and no value lost."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np

from ..._types import HostArray
from .. import recoding
from ..chunking import Chunking
from ..columns import Columns
from ..formats import naming
from ..names import AXES
from ..source import Source
from .common import STAND_IN
from .dimensions import as_extras, kept_extras, plan_dimensions, stored_in
from .grid import choose_grid, steps_of
from .header import read_header
from .reader import point_records
from .sink import write_records


def write(file: BinaryIO, source: Source, suffix: str, scales: HostArray | None = None) -> None:
    grid = choose_grid(source, scales)
    header, recodings = plan_dimensions(source)
    header.scales, header.offsets = grid.scales, grid.offsets
    standard = {item.column for item in recodings}
    kept = {field: extra for field, extra in kept_extras(source, header).items() if field not in standard}
    stand_ins = {f"{axis}_exact": axis for axis in AXES if grid.needs_exact}

    def stored(columns: Columns) -> Columns:
        fields = {name: values for name, values in columns.items() if name not in (*AXES, *kept)}
        found = as_extras(recoding.encode(fields | {k: columns[v] for k, v in stand_ins.items()}, recodings))
        found |= {extra.name: stored_in(extra, columns[field]) for field, extra in kept.items()}
        steps = map(steps_of, (columns[axis] for axis in AXES), grid.scales, grid.offsets)
        return found | dict(zip("XYZ", steps, strict=True))

    if clashes := stand_ins.keys() & source.outline.keys():
        raise ValueError(f"the field {clashes.pop()!r} has the name that exact coordinates need; rename it")
    known = {*"XYZ", *standard, *(extra.name for extra in kept.values())}
    new = {name: values for name, values in stored(source.outline).items() if name not in known}
    _declare_extras(header, [extra.name for extra in kept.values()], new, stand_ins)
    if notes := recoding.to_notes(item for item in recodings if item.needs_a_note()):
        header.vlrs.append(laspy.VLR(recoding.MARK, 1, "How fields were scaled", "\n".join(notes).encode()))
    write_records(file, header, (_pack(stored(chunk), header) for chunk in source), suffix == ".laz")


def _declare_extras(header: Any, kept: list[str], new: Columns, stand_ins: dict[str, str]) -> None:
    header.remove_extra_dims([name for name in header.point_format.extra_dimension_names if name not in kept])
    for name, values in new.items():
        if name in {*header.point_format.dimension_names, *header.point_format.dtype().names}:
            raise ValueError(f"LAS keeps the name {name!r} for one number a point, or for flags; rename it")
        description = STAND_IN + stand_ins[name] if name in stand_ins else ""
        header.add_extra_dim(
            laspy.ExtraBytesParams(name, np.dtype((values.dtype, values.shape[1:])), description)
        )


def _pack(columns: Columns, header: Any) -> HostArray:
    """A point with no return number is its pulse's first, and with no count of returns its last."""
    points = np.zeros(len(columns["X"]), header.point_format.dtype())
    columns.setdefault("return_number", np.ones(len(points), np.uint8))
    columns.setdefault("number_of_returns", np.maximum(columns["return_number"], 1))
    bit_fields = laspy.point.dims.get_sub_fields_dict(header.point_format.id)
    flags: Columns = {}
    for name in columns.keys() & bit_fields.keys():
        byte, field = bit_fields[name]
        flags[byte] = flags.get(byte, 0) | columns.pop(name) * np.uint8(field.mask & -field.mask)
    for name, values in (columns | flags).items():
        points[name] = values
    return points


def copy_points(
    path: Path, file: BinaryIO, suffix: str, chunking: Chunking, watch: Callable[[Any], Iterable[HostArray]]
) -> list[str]:
    """From LAS to LAZ, or back, in one pass and byte for byte. Returns the dimensions' names."""
    with naming(path, "read"), path.open("rb") as original:
        header = read_header(original)
        write_records(file, header, watch(point_records(original, header, chunking)), suffix == ".laz")
    return [*AXES, *list(header.point_format.dimension_names)[3:]]
