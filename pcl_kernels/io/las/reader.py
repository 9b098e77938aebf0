"""Read LAS, LAZ and COPC."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import numpy as np

from ..._types import HostArray
from .. import recoding
from ..chunking import Chunking
from ..cloud import Cloud
from ..columns import Columns, from_columns, holds_exactly, named_fields
from ..metadata import LAS_HEADER, STANDARD_TIME
from ..names import AXES
from ..options import Options
from .common import STAND_IN, laz_backend, records_of
from .copc import records_near
from .crs import crs_of
from .header import has_small_chunks, read_header


def chunks(path: Path, options: Options, chunking: Chunking) -> Iterator[Cloud]:
    with path.open("rb") as file:
        header = read_header(file)
        metadata = {"scale": header.scales.tolist(), "offset": header.offsets.tolist(), LAS_HEADER: header}
        metadata[STANDARD_TIME] = bool(header.global_encoding.gps_time_type)
        if crs := crs_of(header):
            metadata["crs"] = crs
        notes = (vlr.record_data.decode() for vlr in records_of(header, recoding.MARK).values())
        recodings = recoding.from_notes(line for note in notes for line in note.splitlines())
        is_indexed = options.bounds is not None and header.point_count and header.vlrs[:1]
        if is_indexed and header.vlrs[0].user_id == "copc":
            found = _near(file, header, options.bounds)
        else:
            found = point_records(file, header, chunking)
        for points in found:
            yield recoding.decode(_as_cloud(points, header, dict(metadata)), recodings)


def point_records(file: BinaryIO, header: Any, chunking: Chunking) -> Iterator[HostArray]:
    dtype, sizes = header.point_format.dtype(), chunking.sizes(header.point_count)
    if not header.are_points_compressed or not header.point_count:
        yield from (np.fromfile(file, dtype, size) for size in sizes)
        return
    with _decompressing():
        reader = (laz_backend() if has_small_chunks(header) else laspy.LazBackend.Lazrs).create_reader(
            file, header
        )
        yield from (np.frombuffer(reader.read_n_points(size), dtype) for size in sizes)


def _near(file: BinaryIO, header: Any, bounds: Any) -> Iterator[HostArray]:
    with _decompressing():
        yield from records_near(file, header, bounds)


@contextmanager
def _decompressing() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if type(error).__name__ not in ("LazrsError", "PanicException"):  # the second cannot be imported
            raise
        raise ValueError(f"the compressed points are truncated or damaged ({error})") from None


def _as_cloud(points: HostArray, header: Any, metadata: dict[str, Any]) -> Cloud:
    xyz = np.empty((len(points), 3))
    for axis, name in enumerate("XYZ"):
        np.add(points[name] * header.scales[axis], header.offsets[axis], out=xyz[:, axis])
    scaled = dict(zip(AXES, xyz.T, strict=True))
    columns = scaled | _unpack(points, header.point_format)
    _restore_exact_values(columns, header)
    if any(columns[axis] is not scaled[axis] for axis in AXES):
        return from_columns(list(columns), list(columns.values()), metadata)
    return Cloud(xyz, named_fields(list(columns)[3:], list(columns.values())[3:]), metadata)


def _unpack(points: HostArray, point_format: Any) -> Columns:
    """Each byte of flags is gathered once, for all its fields."""
    bit_fields = laspy.point.dims.get_sub_fields_dict(point_format.id)
    packed = {byte: np.ascontiguousarray(points[byte]) for byte in dict(bit_fields.values())}
    columns = {}
    for dimension in point_format.dimensions[3:]:
        if dimension.name in bit_fields:
            byte, field = bit_fields[dimension.name]
            columns[dimension.name] = (packed[byte] & field.mask) // (field.mask & -field.mask)
        else:
            columns[dimension.name] = measured(points[dimension.name], dimension)
    return columns


def measured(stored: HostArray, dimension: Any) -> HostArray:
    """A dimension's values, scaled if it says so, and NaN where it declares that there is none."""
    values = stored if dimension.scales is None else stored * dimension.scales + dimension.offsets
    if dimension.no_data is None:
        return values
    is_missing = stored == dimension.no_data
    if values.dtype.kind == "f" or holds_exactly(np.float64, values[~is_missing]):
        return np.where(is_missing, np.nan, values)
    return np.where(is_missing, np.array(None), values) if is_missing.any() else values


def _restore_exact_values(columns: Columns, header: Any) -> None:
    """A point whose dimension disagrees with its stand-in has been changed by another program."""
    for extra in header.point_format.extra_dimensions:
        name = extra.description.removeprefix(STAND_IN)
        if name == extra.description or name not in columns or name == extra.name:
            continue
        exact = columns.pop(extra.name)
        if name in AXES:
            agrees = abs(exact - columns[name]) <= header.scales[AXES.index(name)]
        else:  # the dimension was left blank
            agrees = (columns[name] == 0).reshape(-1, *[1] * (exact.ndim - 1))
        columns[name] = exact if agrees.all() else np.where(agrees, exact, columns[name])
