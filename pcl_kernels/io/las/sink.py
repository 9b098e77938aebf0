"""Write a LAS header and point records, with the header's figures that laspy leaves out or gets wrong."""

import struct
import unicodedata
from collections.abc import Iterable
from typing import Any, BinaryIO

import laspy
import numpy as np

from ..._types import HostArray
from ..source import Summary
from .common import WAVEFORM_RECORD, drop_records, extra_descriptors, laz_backend

LEGACY_COUNTS, WAVEFORM_START, EXTENDED_START = 107, 227, 235  # places in the header
MINIMA, MAXIMA, HAS_RANGE = 64, 88, 0b110  # places in an extra dimension's descriptor, and its option bits


def write_records(file: BinaryIO, header: Any, chunks: Iterable[HostArray], compress: bool) -> None:
    _prepare(header)
    writer = laspy.LasWriter(file, header, compress, laz_backend() if compress else None, closefd=False)
    descriptors = [item for item in extra_descriptors(writer.header) if item.data_type]
    ranges = [[Summary()] * item.num_elements() for item in descriptors]
    for item in descriptors:
        item.options &= ~HAS_RANGE  # laspy would take the range from each chunk's first point
    for points in chunks:
        writer.write_points(laspy.PackedPointRecord(points, header.point_format))
        ranges = [_widened(found, points, item) for found, item in zip(ranges, descriptors, strict=True)]
    for found, item in zip(ranges, descriptors, strict=True):
        _declare_range(item, found)
    writer.close()
    _append_extended_records(file, header)
    if header.version.minor == 4 and header.point_format.id < 6 and writer.header.point_count < 2**32:
        file.seek(LEGACY_COUNTS)
        file.write(
            struct.pack("<6I", writer.header.point_count, *writer.header.number_of_points_by_return[:5])
        )


def _prepare(header: Any) -> None:
    drop_records(header, "copc")  # the octree is not rewritten
    header.start_of_waveform_data_packet_record = 0
    if header.version.minor == 0:
        header.version = laspy.header.Version(1, 1)  # laspy's oldest, and of the same layout
    header.system_identifier = _ascii(header.system_identifier)
    header.generating_software = _ascii(header.generating_software)
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [
            vlr
            if vlr.user_id.isascii() and vlr.description.isascii()
            else laspy.VLR(
                _ascii(vlr.user_id), vlr.record_id, _ascii(vlr.description), vlr.record_data_bytes()
            )
            for vlr in records
        ]


def _ascii(text: str | bytes) -> str:
    letters = text.decode(errors="replace") if isinstance(text, bytes) else text
    plain = (letter for letter in unicodedata.normalize("NFKD", letters) if not unicodedata.combining(letter))
    return "".join(plain).encode("ascii", errors="replace").decode()


def _widened(ranges: list[Summary], points: HostArray, descriptor: Any) -> list[Summary]:
    parts = points[descriptor.format_name()].reshape(len(points), len(ranges)).T
    if descriptor.no_data is not None:
        parts = [part[part != blank] for part, blank in zip(parts, descriptor.no_data, strict=True)]
    return [found.including(part) for found, part in zip(ranges, parts, strict=True)]


def _declare_range(descriptor: Any, ranges: list[Summary]) -> None:
    if all(found.low is not None for found in ranges):
        dtype = f"<{descriptor.dtype().base.kind}8"
        np.frombuffer(descriptor, dtype, len(ranges), MINIMA)[:] = [found.low for found in ranges]
        np.frombuffer(descriptor, dtype, len(ranges), MAXIMA)[:] = [found.high for found in ranges]
        descriptor.options |= HAS_RANGE


def _append_extended_records(file: BinaryIO, header: Any) -> None:
    start = file.seek(0, 2)
    for record in header.evlrs or ():
        place = file.seek(0, 2)
        laspy.vlrs.vlrlist.VLRList([record]).write_to(file, as_extended=True)
        if (record.user_id, record.record_id) == WAVEFORM_RECORD:
            file.seek(WAVEFORM_START)
            file.write(struct.pack("<Q", place))
    if header.evlrs and header.version.minor >= 4:
        file.seek(EXTENDED_START)
        file.write(struct.pack("<QI", start, len(header.evlrs)))
