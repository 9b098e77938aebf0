"""The parts of a COPC file that its index places near some bounds."""

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import laspy
import lazrs
import numpy as np

from ..._types import HostArray
from ..chunking import STREAMED_POINTS
from ..records import bytes_left, require
from .common import laz_backend

TABLE_PLACE = struct.Struct("<q")  # what compressed points start with


def records_near(file: BinaryIO, header: Any, bounds: HostArray) -> Iterator[HostArray]:
    """In the file's order, and at least once. Laspy's own query holds them all, and hangs after a fork."""
    file.seek(0)
    index = laspy.CopcReader(file, close_fd=False)
    box = laspy.Bounds(bounds[0] - header.scales, bounds[1] + header.scales)
    nodes = laspy.copc.load_octree_for_query(file, index.copc_info, index.root_page, box)
    require("indexed points", sum(node.point_count for node in nodes), header.point_count)
    batch: list[Any] = []
    points = 0
    for node in sorted((node for node in nodes if node.point_count), key=lambda node: node.offset):
        if points >= STREAMED_POINTS:
            yield _decompressed(file, header, batch)
            batch, points = [], 0
        batch.append(node)
        points += node.point_count
    yield _decompressed(file, header, batch) if batch else np.empty(0, header.point_format.dtype())


def _decompressed(file: BinaryIO, header: Any, nodes: list[Any]) -> HostArray:
    """Lazrs seeks to the wrong point among chunks of uneven size, so these become a stream of their own."""
    stream = io.BytesIO()
    stream.write(TABLE_PLACE.pack(TABLE_PLACE.size + sum(node.byte_size for node in nodes)))
    for node in nodes:
        file.seek(node.offset)
        require("compressed bytes", node.byte_size, bytes_left(file))
        stream.write(file.read(node.byte_size))
    codec = lazrs.LazVlr(header.vlrs.get("LasZipVlr")[0].record_data)
    lazrs.write_chunk_table(stream, [(node.point_count, node.byte_size) for node in nodes], codec)
    stream.seek(0)
    data = laz_backend().create_reader(stream, header).read_n_points(sum(node.point_count for node in nodes))
    return np.frombuffer(data, header.point_format.dtype())
