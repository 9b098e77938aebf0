"""Write binary PCD, with the fields that PCL's point types have."""

import math
from typing import BinaryIO

import numpy as np

from .. import conventions, recoding
from ..columns import Columns, plain_numbers, to_records
from ..metadata import numbers
from ..names import AXES, COLOURS, ascii_name, header_names
from ..recoding import Recoding, recode
from ..source import Source
from .header import NO_VIEWPOINT, PACKED, PADDING, SHIFTS

# PCL and Open3D take only float32 coordinates. Below this, those are within half a millimetre.
FLOAT32_REACH = 2**14


def write(file: BinaryIO, source: Source, suffix: str) -> None:
    for name, values in source.outline.items():
        if name.lower() in PACKED and values.ndim == 1:
            raise ValueError(
                f"PCD readers take {name!r} for packed colour; rename it, or give red, green and blue"
            )
    recodings = _recodings(source)

    def stored(columns: Columns) -> Columns:
        encoded = recoding.encode(columns, recodings)
        return _packed({name: plain_numbers(name, values) for name, values in encoded.items()})

    noted = [item for item in recodings if item.needs_a_note() or item.dtype != item.stored]
    file.write(_header(stored(source.outline), source, recoding.to_notes(noted)).encode("ascii"))
    file.writelines(to_records(stored(columns)).data for columns in source)


def _recodings(source: Source) -> list[Recoding]:
    found = [
        *conventions.colours(source, np.uint8),
        *conventions.normals(source, conventions.PCD_NORMALS, np.float32),
    ]
    if intensity := conventions.numeric_fields(source.outline).get("intensity"):
        found.append(recode(source, intensity, "intensity", np.float32))
    if source.outline["x"].dtype != np.float32 and not needs_float64(source):
        found += [recode(source, axis, axis, np.float32) for axis in AXES]
    return found + conventions.ascii_names(source, found)


def needs_float64(source: Source) -> bool:
    """Whether float32 would round coordinates that lie far from the origin."""
    summaries = (source.summary(axis)._replace(finite=True) for axis in AXES)
    is_near = all(summary.within(-FLOAT32_REACH, FLOAT32_REACH) for summary in summaries)
    return not is_near and any(recode(source, axis, axis, np.float32).exact for axis in AXES)


def _packed(columns: Columns) -> Columns:
    present = {name for name, values in columns.items() if values.dtype == np.uint8 and values.ndim == 1}
    if not present >= set(COLOURS) or PACKED.keys() & columns.keys():
        return columns
    name = "rgba" if "alpha" in present else "rgb"
    bits = np.bitwise_or.reduce([columns[part].astype(np.uint32) << SHIFTS[part] for part in PACKED[name]])
    packed = bits if name == "rgba" else bits.view(np.float32)
    kept = {key: values for key, values in columns.items() if key == "red" or key not in PACKED[name]}
    return dict((name, packed) if key == "red" else (key, values) for key, values in kept.items())


def _header(columns: Columns, source: Source, notes: list[str]) -> str:
    names = header_names(map(ascii_name, columns))
    if PADDING in names:
        raise ValueError(f"a field named {PADDING!r} would be padding in a PCD file; rename it")
    width, height = (numbers(source.metadata, key, 0) for key in ("width", "height"))
    is_organised = width * height == source.count > 0
    lines = {
        "VERSION": ["0.7"],
        "FIELDS": names,
        "SIZE": [values.itemsize for values in columns.values()],
        "TYPE": [values.dtype.kind.upper() for values in columns.values()],
        "COUNT": [math.prod(values.shape[1:]) for values in columns.values()],
        "WIDTH": [int(width) if is_organised else source.count],
        "HEIGHT": [int(height) if is_organised else 1],
        "VIEWPOINT": numbers(source.metadata, "viewpoint", NO_VIEWPOINT).tolist(),
        "POINTS": [source.count],
        "DATA": ["binary"],
    }
    described = (" ".join([key, *map(str, words)]) for key, words in lines.items())
    return "\n".join([*(f"# {note}" for note in notes), *described, ""])
