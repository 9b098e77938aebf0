"""Check a LAS header's claims against the file. Laspy would allocate, or loop, for as long as they say."""

import struct
from typing import Any, BinaryIO

import lazrs

from ..records import require

SHORTEST_HEADER, VLR_HEADER, EVLR_HEADER = 227, 54, 60


def _unpack(file: BinaryIO, size: int, place: int, layout: str) -> tuple[int, ...]:
    require("bytes", place + struct.calcsize(layout) if place >= 0 else place, size)
    file.seek(place)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def check_records(file: BinaryIO, size: int) -> None:
    """The variable-length records, before and after the points."""
    if file.read(4) != b"LASF":
        raise ValueError("it does not start with LASF, so it is no LAS file")
    require("bytes", SHORTEST_HEADER, size)
    first_point, count = _unpack(file, size, 96, "<II")
    require("bytes", first_point, size)
    require("records", count, (first_point - SHORTEST_HEADER) // VLR_HEADER)
    if _unpack(file, size, 25, "<B")[0] >= 4:
        place, count = _unpack(file, size, 235, "<QI")
        require("extended records", count, size // EVLR_HEADER)
        for _ in range(count):
            place += EVLR_HEADER + _unpack(file, size, place + 20, "<Q")[0]
            require("bytes", place, size)
    file.seek(0)


def check_points(file: BinaryIO, size: int, header: Any) -> None:
    start = header.offset_to_point_data
    if not header.are_points_compressed:
        end = header.start_of_first_evlr if header.number_of_evlrs else size
        require("points", header.point_count, (end - start) // header.point_format.size)
    elif header.point_count:
        (table,) = _unpack(file, size, start, "<q")
        if table == -1:  # a writer that could not seek puts the table's place last
            (table,) = _unpack(file, size, size - 8, "<q")
        require("chunks", _unpack(file, size, table, "<II")[1], size // header.point_format.size)
        codec = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
        if codec.item_size() != header.point_format.size:
            raise ValueError("the header and the compressed points differ in size. The file is damaged")
        file.seek(start)
        chunks = lazrs.read_chunk_table(file, codec)
        require("compressed bytes", sum(length for _, length in chunks), table - start)
        require("points", header.point_count, sum(points for points, _ in chunks))
    file.seek(start)
