"""PLY files. Trimesh parses the header, and NumPy reads the vertices.

Trimesh's own loader refuses a binary mesh that mixes triangles and quads, passes every ascii value through
float64, and accepts half a file.
"""

import io
import itertools
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from trimesh.exchange.ply import _inverse_dtypes, _parse_header

from .._types import HostArray
from . import records
from .cloud import Cloud
from .columns import Table, flattened, from_records, holds_exactly, plain_numbers, to_columns, to_records
from .names import header_names
from .options import Options

MAX_HEADER_LINES = 10_000
SLACK = 2  # bytes after the last vertex: some writers add a line end
LIST = ", ($LIST,)"  # what trimesh puts between the types of a list's length and of its items


def read(path: Path, options: Options) -> Table | Cloud:
    with path.open("rb") as file:
        elements, is_ascii = _read_header(file)
        vertices = None
        for name, element in elements.items():
            if name == "vertex":
                vertices = _read_vertices(file, element, is_ascii)
            else:
                _skip(file, name, element, is_ascii, exactly=vertices is None)
        if not is_ascii and list(elements) == ["vertex"] and file.read(SLACK + 1)[SLACK:]:
            raise ValueError("the file is longer than its header says, so that is damaged")
    if vertices is None:
        raise ValueError("the file has no vertices")
    return from_records(vertices)


def _read_header(file: BinaryIO) -> tuple[dict[str, Any], bool]:
    """Trimesh would trip on some comments, and skip a property whose name has a space or is taken."""
    lines = []
    for line in itertools.islice(file, MAX_HEADER_LINES):
        words = line.split()
        if words[:1] == [b"property"] and b"list" not in words[:2]:
            words[2:] = [b"_".join(words[2:])]
        if words and words[0] not in (b"comment", b"obj_info"):
            lines.append(b" ".join(words))
        if words == [b"end_header"]:
            break
    try:
        elements, is_ascii, _ = _parse_header(io.BytesIO(b"\n".join(lines)))
    except (IndexError, KeyError, ValueError) as error:
        raise ValueError(f"the PLY header is truncated or damaged ({error!r})") from None
    declared = sum(line.startswith(b"property") for line in lines)
    if declared != sum(len(element["properties"]) for element in elements.values()):
        raise ValueError("the PLY header has a property twice, or a damaged one")
    return elements, is_ascii


def _read_vertices(file: BinaryIO, element: dict[str, Any], is_ascii: bool) -> HostArray:
    for name, kind in element["properties"].items():
        if LIST in kind:
            raise ValueError(f"the vertex property {name!r} is a list, and only single numbers can be read")
    dtype = np.dtype(list(element["properties"].items()))
    return (records.read_ascii if is_ascii else records.read_binary)(file, dtype, element["length"])


def _skip(file: BinaryIO, name: str, element: dict[str, Any], is_ascii: bool, exactly: bool) -> None:
    """Pass over faces or another element, making sure that the file has room for them."""
    count, kinds = element["length"], element["properties"].values()
    if not kinds or not count:
        return
    if is_ascii:
        lines = itertools.islice(filter(bytes.strip, file), max(count, 0))
        records.require(f"{name} rows", count, sum(1 for _ in lines))
        return
    if exactly and any(LIST in kind for kind in kinds):
        raise ValueError(
            f"the {name} lists come before the vertices; save the file again with vertices first"
        )
    fewest = sum(_fewest_bytes(*property) for property in element["properties"].items())
    records.require(f"{name} rows", count, records.bytes_left(file) // fewest)
    file.seek(count * fewest, 1)


def _fewest_bytes(name: str, kind: str) -> int:
    length, _, item = kind.partition(LIST)
    corners = 3 if item and name in ("vertex_index", "vertex_indices") else 0
    return np.dtype(length).itemsize + corners * np.dtype(item or length).itemsize


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    """Binary vertices. Trimesh's exporter would round the coordinates to float32."""
    columns = {name: _storable(name, values) for name, values in flattened(to_columns(cloud)).items()}
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    for name, values in zip(header_names(columns), columns.values(), strict=True):
        lines.append(f"property {_inverse_dtypes[values.dtype.str[1:]]} {name}")
    file.write("\n".join([*lines, "end_header\n"]).encode())
    file.write(to_records(columns).data)


def _storable(name: str, values: HostArray) -> HostArray:
    """Standard PLY has no 64-bit integers, so they are stored only where nothing else holds the values."""
    values = plain_numbers(name, values)
    if values.dtype.kind in "iu" and values.itemsize == 8:
        fitting = (dtype for dtype in (np.int32, np.uint32, np.float64) if holds_exactly(dtype, values))
        return values.astype(next(fitting, values.dtype))
    return values
