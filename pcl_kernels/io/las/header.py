"""Read a LAS header, and check its claims against the file. Laspy would allocate whatever they say."""

import io
import struct
from typing import Any, BinaryIO

import laspy
import lazrs
from laspy.vlrs.vlrlist import VLRList

from ..records import PADDING, bytes_left, require, surplus_error
from .common import EVLR_HEADER, WAVEFORM_RECORD, extra_descriptors

SHORTEST_HEADER, VLR_HEADER, DESCRIPTOR = 227, 54, 192  # bytes
UNCHUNKED = 1  # the compressor of the first LAZ files, which have no table of chunks


def read_header(file: BinaryIO) -> Any:
    """With its extended records. The file is left at the first point."""
    size = bytes_left(file)
    if file.read(4) != b"LASF":
        raise ValueError("it does not start with LASF, so it is no LAS file")
    require("bytes", SHORTEST_HEADER, size)
    first_point, _, _, _, legacy_count = _unpack(file, size, 96, "<IIBHI")
    require("bytes", max(first_point, SHORTEST_HEADER), size if first_point >= SHORTEST_HEADER else 0)
    file.seek(0)
    header = laspy.LasHeader.read_from(io.BytesIO(_mended(bytearray(file.read(first_point)))))
    header.point_count = header.point_count or legacy_count
    end = _read_extended_records(file, size, header)
    _keep_no_data(header)
    (_check_chunks if header.are_points_compressed else _check_points)(file, size, end, header)
    file.seek(first_point)
    return header


def has_small_chunks(header: Any) -> bool:
    """The parallel codec allocates a chunk's stated size, and aborts the process if it cannot."""
    codec = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    return _is_chunked(header) and (codec.uses_variable_size_chunks() or codec.chunk_size() <= 1 << 20)


def _is_chunked(header: Any) -> bool:
    return header.vlrs.get("LasZipVlr")[0].record_data[0] != UNCHUNKED


def _unpack(file: BinaryIO, size: int, place: int, layout: str) -> tuple[Any, ...]:
    require("bytes", place + struct.calcsize(layout) if place >= 0 else place, size)
    file.seek(place)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _mended(data: bytearray) -> bytearray:
    """Count only the records that are there, and make their names UTF-8, as laspy demands."""
    place, _, claimed = struct.unpack_from("<HII", data, 94)
    count = 0
    while count < claimed and place + VLR_HEADER <= len(data):
        user, record, length = struct.unpack_from("<16sHH", data, place + 2)
        body = place + VLR_HEADER
        require("bytes of records", body + length, len(data))
        texts = [slice(place + 2, place + 18)]
        if user.startswith(b"LASF_Spec") and record == 4:
            starts = range(body, body + length - DESCRIPTOR + 1, DESCRIPTOR)
            texts += [slice(start + first, start + first + 32) for start in starts for first in (4, 160)]
        for text in texts:
            data[text] = data[text].decode(errors="surrogateescape").encode(errors="replace")
        place, count = body + length, count + 1
    struct.pack_into("<I", data, 100, count)
    return data


def _read_extended_records(file: BinaryIO, size: int, header: Any) -> int:
    """Return where the points end. In LAS 1.3 the waveforms are the only such record, and are not counted."""
    start, count = header.start_of_first_evlr, header.number_of_evlrs
    waveforms = header.start_of_waveform_data_packet_record
    if not count and header.offset_to_point_data <= waveforms <= size - EVLR_HEADER:
        start, count = waveforms, int(_unpack(file, size, waveforms + 18, "<H")[0] == WAVEFORM_RECORD[1])
    require("extended records", count, size // EVLR_HEADER)
    place = start
    for _ in range(count):
        place += EVLR_HEADER + _unpack(file, size, place + 20, "<Q")[0]
        require("bytes", place, size)
    file.seek(start if count else 0)
    header.evlrs = VLRList.read_from(file, count, extended=True)
    return start if count else size


def _keep_no_data(header: Any) -> None:
    """Laspy reads the declaration, and then leaves it out of the dimension."""
    declared = {item.format_name(): item.no_data for item in extra_descriptors(header) if item.data_type}
    dimensions = header.point_format.dimensions
    dimensions[:] = [
        each if each.is_standard else each._replace(no_data=declared.get(each.name)) for each in dimensions
    ]


def _check_points(file: BinaryIO, size: int, end: int, header: Any) -> None:
    held, rest = divmod(end - header.offset_to_point_data, header.point_format.size)
    require("points", header.point_count, held)
    # What some programs append to a file is neither blank nor a whole number of points.
    if held > header.point_count and not (rest and header.point_count):
        file.seek(header.offset_to_point_data + header.point_count * header.point_format.size)
        if file.read(min(held - header.point_count, 1000) * header.point_format.size).strip(PADDING):
            raise surplus_error(header.point_count)


def _check_chunks(file: BinaryIO, size: int, end: int, header: Any) -> None:
    start = header.offset_to_point_data
    if not header.point_count and end - start < header.point_format.size:
        return
    codec = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    if codec.item_size() != header.point_format.size:
        raise ValueError("the header and the compressed points differ in size. The file is damaged")
    if not _is_chunked(header):
        require("points", header.point_count, size * 1000)  # far more than LAZ packs into a byte
        return
    (table,) = _unpack(file, size, start, "<q")
    if table == -1:  # a writer that could not seek puts the table's place last
        (table,) = _unpack(file, size, size - 8, "<q")
    require("chunks", _unpack(file, size, table, "<II")[1], size // header.point_format.size)
    file.seek(start)
    chunks = lazrs.read_chunk_table(file, codec)
    require("compressed bytes", sum(length for _, length in chunks), table - start)
    filled = [points for points, length in chunks if length >= header.point_format.size]
    require("points", header.point_count, sum(filled))
    # Chunks of a fixed size are listed as full, though the last need not be.
    fewest = sum(filled) if codec.uses_variable_size_chunks() else sum(filled[:-1]) + bool(filled)
    if header.point_count < fewest:
        raise surplus_error(header.point_count)
