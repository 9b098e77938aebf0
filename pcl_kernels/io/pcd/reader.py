"""Read PCD: ascii, binary and compressed."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import lzf
import numpy as np

from ..._types import HostArray
from .. import recoding, records
from ..chunking import Chunking
from ..cloud import Cloud
from ..columns import Columns, as_cloud, from_columns, from_records
from ..options import Options
from .header import MAX_LZF_RATIO, PACKED, PADDING, SHIFTS, Header, read_header


def chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Cloud]:
    with path.open("rb") as file:
        header = read_header(file)
        recodings = recoding.from_notes(header.comments)
        if header.encoding == "binary_compressed" and header.points:
            yield recoding.decode(_as_cloud(_decompress(file, header), header), recodings)
            return
        read = records.ascii_rows if header.encoding == "ascii" else records.binary_rows
        is_plain = {PADDING, *PACKED}.isdisjoint(map(str.lower, header.names))
        for rows in read(file, header.row, header.points, chunking):
            if is_plain:
                cloud = replace(as_cloud(from_records(rows, header.names)), metadata=dict(header.metadata))
            else:
                cloud = _as_cloud([rows[place] for place in header.row.names or ()], header)
            yield recoding.decode(cloud, recodings)
        if header.encoding != "binary_compressed":
            records.refuse_surplus(file, header.points)


def _decompress(file: BinaryIO, header: Header) -> list[HostArray]:
    """The fields lie one after another, in a single block."""
    records.require("bytes", 8, records.bytes_left(file))
    packed, unpacked = struct.unpack("<II", file.read(8))
    records.require("compressed bytes", packed, records.bytes_left(file))
    records.require("bytes", unpacked, MAX_LZF_RATIO * packed)
    records.require("points", header.points, unpacked // header.row.itemsize)
    if unpacked != header.points * header.row.itemsize:
        raise records.surplus_error(header.points)
    data = lzf.decompress(file.read(packed), unpacked) or b""
    records.require("bytes", unpacked, len(data))
    fields = (header.row.fields or {}).values()
    return [np.frombuffer(data, dtype, header.points, start * header.points) for dtype, start, *_ in fields]


def _as_cloud(fields: list[HostArray], header: Header) -> Cloud:
    columns: list[tuple[str, HostArray]] = []
    for name, values in zip(header.names, fields, strict=True):
        if name != PADDING:
            columns += _unpacked(name, values, header.names).items()
    names, arrays = zip(*columns, strict=True)
    return from_columns(names, arrays, dict(header.metadata))


def _unpacked(name: str, values: HostArray, names: list[str]) -> Columns:
    channels = PACKED.get(name.lower(), ())
    is_clear = "red" not in map(str.lower, names) and not PACKED.keys() <= set(names)
    if not channels or values.itemsize != 4 or values.ndim != 1 or not is_clear:
        return {name: values}
    octets = values[:, None].view(np.uint8)
    return {channel: octets[:, SHIFTS[channel] // 8] for channel in channels}
