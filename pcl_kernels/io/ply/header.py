"""The header of a PLY file."""

import itertools
from typing import Any, BinaryIO, NamedTuple

import numpy as np

MAX_LINES = 10_000
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPE_NAMES = {
    "int8": "char",
    "uint8": "uchar",
    "int16": "short",
    "uint16": "ushort",
    "int32": "int",
    "uint32": "uint",
    "float32": "float",
    "float64": "double",
}
# Files also use the sized names, and some use types that the standard lacks.
_DTYPES = {name: name for name in (*TYPE_NAMES, "int64", "uint64", "float16")} | {
    name: dtype for dtype, name in TYPE_NAMES.items()
}


class Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    length: np.dtype[Any] | None  # for a list, the type of its length


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]

    @property
    def has_lists(self) -> bool:
        return any(item.length is not None for item in self.properties)


class Header(NamedTuple):
    elements: list[Element]
    is_ascii: bool
    comments: list[str]


def read_header(file: BinaryIO) -> Header:
    if file.readline(16).decode("utf-8-sig", errors="replace").strip().lower() != "ply":
        raise ValueError("it does not start with a line that says ply, so it is no PLY file")
    elements: list[Element] = []
    comments, order = [], None
    for line in itertools.islice(file, MAX_LINES):
        text = line.decode(errors="replace").strip()
        match text.split():
            case ["end_header"] if order:
                return Header(elements, order == BYTE_ORDERS["ascii"], comments)
            case ["format", encoding, *_] if encoding in BYTE_ORDERS:
                order = BYTE_ORDERS[encoding]
            case ["element", name, rows] if rows.isdecimal():
                elements.append(Element(name, int(rows), []))
            case ["property", *words] if elements and order and (found := _property(words, order)):
                if any(other.name == found.name for other in elements[-1].properties):
                    raise ValueError(f"the PLY header has the property {found.name!r} twice")
                elements[-1].properties.append(found)
            case ["format" | "element" | "property" | "end_header", *_]:
                raise ValueError(f"the PLY header is truncated or damaged at {text[:80]!r}")
            case _:
                comments.append(text.removeprefix("comment"))
    raise ValueError("the PLY header has no end_header line. It is truncated or damaged")


def _property(words: list[str], order: Any) -> Property | None:
    """A name may hold spaces, as CloudCompare's do."""
    is_list = words[:1] == ["list"]
    types, name = words[is_list : 1 + 2 * is_list], "_".join(words[1 + 2 * is_list :])
    if not name or not all(kind.lower() in _DTYPES for kind in types):
        return None
    dtypes = [np.dtype(_DTYPES[kind.lower()]).newbyteorder(order) for kind in types]
    if is_list and dtypes[0].kind == "f":
        return None
    return Property(name, dtypes[-1], dtypes[0] if is_list else None)
