"""PCD files, on pypcd4."""

import itertools
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pypcd4.pypcd4 import Encoding, MetaData, _parse_pc_data

from .._types import HostArray
from . import records
from .cloud import Cloud
from .columns import Columns, as_cloud, from_columns, from_records, plain_numbers, to_columns, to_records
from .names import COLOURS, distinct, header_names
from .options import Options

PADDING = "_"
MAX_HEADER_LINES = 1000
MAX_LZF_RATIO = 88  # three bytes can stand for 264
PACKED = {"rgb": COLOURS, "rgba": (*COLOURS, "alpha")}
SHIFTS = {"alpha": 24, "red": 16, "green": 8, "blue": 0}


def read(path: Path, options: Options) -> Cloud:
    with path.open("rb") as file:
        header = _read_header(file)
        rows = _read_rows(file, header)
    metadata = {"width": header.width, "height": header.height, "viewpoint": list(header.viewpoint)}
    if max(header.count) == 1 and {PADDING, *PACKED}.isdisjoint(map(str.lower, header.fields)):
        return replace(as_cloud(from_records(rows, header.fields)), metadata=metadata)
    values = [rows[name] for name in rows.dtype.names or ()]
    names: list[str] = []
    columns: list[HostArray] = []
    for name, count in zip(header.fields, header.count, strict=True):
        parts, values = values[:count], values[count:]
        if name != PADDING:
            field = _unpacked(name, parts[0], header.fields) if count == 1 else {name: _joined(parts, header)}
            names += field.keys()
            columns += field.values()
    return from_columns(names, columns, metadata)


def _read_header(file: BinaryIO) -> MetaData:
    lines = {}
    for line in itertools.islice(file, MAX_HEADER_LINES):
        key, *words = line.decode(errors="replace").split() or [""]
        lines[key] = words
        if key == "DATA":
            break
    if missing := [key for key in ("FIELDS", "SIZE", "TYPE", "WIDTH", "DATA") if not lines.get(key)]:
        raise ValueError(f"the PCD header has no {missing[0]} line. It is truncated, or this is no PCD file")
    # PCL lets these lines be left out, and takes any name and version. pypcd4 does not.
    names = lines["FIELDS"]
    lines.setdefault("COUNT", ["1"] * len(names))
    lines.setdefault("POINTS", [str(int(lines["WIDTH"][0]) * int(lines.get("HEIGHT", "1")[0]))])
    lines |= {"VERSION": ["0.7"], "FIELDS": [f"field{index}" for index in range(len(names))]}
    header = MetaData.parse_header([" ".join([key, *words]) for key, words in lines.items()])
    if not len(names) == len(header.size) == len(header.type) == len(header.count):
        raise ValueError("the PCD header's FIELDS, SIZE, TYPE and COUNT differ in length")
    if header.points:
        records.require("values a point", sum(header.count), MAX_LZF_RATIO * records.bytes_left(file))
    distinct(name for name in names if name != PADDING)
    return header.derive(fields=tuple(names))


def _read_rows(file: BinaryIO, header: MetaData) -> HostArray:
    """A structured array, with a field for each of a point's numbers."""
    numbered = header.derive(fields=tuple(f"field{index}" for index in range(len(header.fields))))
    dtype = numbered.build_dtype()
    if header.data == Encoding.ASCII:
        rows = records.read_ascii(file, dtype, header.points)
    elif header.data == Encoding.BINARY or not header.points:
        rows = records.read_binary(file, dtype, header.points)
    else:
        records.require("bytes", 8, records.bytes_left(file))
        packed, unpacked = struct.unpack("<II", file.read(8))
        records.require("compressed bytes", packed, records.bytes_left(file))
        records.require("bytes", unpacked, MAX_LZF_RATIO * packed)
        records.require("points", header.points, unpacked // dtype.itemsize)
        file.seek(-8, 1)
        rows = _parse_pc_data(file, numbered)  # type: ignore[arg-type]
    return rows


def _joined(parts: list[HostArray], header: MetaData) -> HostArray:
    if header.data in (Encoding.ASCII, Encoding.BINARY):
        return np.stack(parts, axis=1)
    # PCL compresses a field with each point's numbers together. pypcd4 cuts it as if they were apart.
    return np.concatenate(parts).reshape(-1, len(parts))


def _unpacked(name: str, values: HostArray, names: tuple[str, ...]) -> Columns:
    channels = PACKED.get(name.lower(), ())
    if not channels or values.itemsize != 4 or "red" in map(str.lower, names) or PACKED.keys() <= set(names):
        return {name: values}
    octets = values[:, None].view(np.uint8)
    return {channel: octets[:, SHIFTS[channel] // 8] for channel in channels}


def write(file: BinaryIO, cloud: Cloud, suffix: str) -> None:
    """Binary, with 8-bit colours packed as PCL expects them."""
    if packed := [name for name in cloud.fields if name.lower() in PACKED and cloud.fields[name].ndim == 1]:
        raise ValueError(
            f"PCD readers take {packed[0]!r} for packed colour; rename it, or give red, green and blue"
        )
    columns = _packed({name: plain_numbers(name, values) for name, values in to_columns(cloud).items()})
    width, height = cloud.metadata.get("width", 0), cloud.metadata.get("height", 0)
    organised = width * height == len(cloud) > 0
    header = MetaData(
        fields=tuple(header_names(columns)),
        size=tuple(values.itemsize for values in columns.values()),
        type=tuple(values.dtype.kind.upper() for values in columns.values()),  # type: ignore[misc]
        count=tuple(math.prod(values.shape[1:]) for values in columns.values()),
        points=len(cloud),
        width=width if organised else len(cloud),
        height=height if organised else 1,
        viewpoint=tuple(cloud.metadata.get("viewpoint", (0, 0, 0, 1, 0, 0, 0))),
    )
    if PADDING in header.fields:
        raise ValueError(f"a field named {PADDING!r} would be padding in a PCD file; rename it")
    file.write(header.compose_header(Encoding.BINARY).encode())
    file.write(to_records(columns).data)


def _packed(columns: Columns) -> Columns:
    present = {name for name, values in columns.items() if values.dtype == np.uint8 and values.ndim == 1}
    if not present >= set(COLOURS) or PACKED.keys() & columns.keys():
        return columns
    name = "rgba" if "alpha" in present else "rgb"
    bits = np.bitwise_or.reduce([columns[part].astype(np.uint32) << SHIFTS[part] for part in PACKED[name]])
    packed = bits if name == "rgba" else bits.view(np.float32)
    kept = {key: values for key, values in columns.items() if key == "red" or key not in PACKED[name]}
    return dict((name, packed) if key == "red" else (key, values) for key, values in kept.items())
