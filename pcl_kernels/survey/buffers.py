"""Put a buffer of neighbouring points around a part, and take it off the result."""

from typing import Any

import numpy as np

from .._types import HostArray
from ..io import Cloud
from ..io.writing import check_cloud
from ..ops.search.neighbors import knn
from .boxes import grown, holds
from .inputs import metadata_of
from .plan import Part
from .records import ROW
from .spool import read_box
from .store import Store

BOUNDS = "tile_bounds"  # the item of metadata that has the box inside the buffer


def with_buffer(part: Part, buffer: float, store: Store) -> Cloud | None:
    """None if the part has no points of its own. Every part sees the points in the same order."""
    tile, reach = part.tile, grown(part.box, buffer)
    own = read_box(store.spool(tile.own), store.load_blocks(tile.own), reach)
    own[ROW][~holds(part.box, own.xyz)] = -1
    if (own[ROW] < 0).all():
        return None
    clouds = [
        own if item == tile.own else _like(own, read_box(store.spool(item), store.load_blocks(item), reach))
        for item in tile.sources
    ]
    whole = Cloud.concatenate(clouds) if len(clouds) > 1 else own
    return Cloud(whole.xyz, whole.fields, metadata_of(tile.own.path) | {BOUNDS: part.box})


@np.errstate(invalid="ignore", over="ignore")
def _like(own: Cloud, neighbour: Cloud) -> Cloud:
    """With the fields and types of `own`, and zeros where it has no such field."""
    fields: dict[str, HostArray] = {}
    for name, like in own.fields.items():
        values = neighbour.fields.get(name)
        if values is None or values.shape[1:] != like.shape[1:]:
            values = np.zeros((len(neighbour), *like.shape[1:]), like.dtype)
        fields[name] = values.astype(like.dtype, copy=False)
    return Cloud(neighbour.xyz, fields).with_fields(**{ROW: np.int64(-1)})


def without_buffer(result: Any, given: Cloud) -> Cloud:
    """The part's own points of what a function made of `given`, in the input's order."""
    if not isinstance(result, Cloud):
        raise TypeError(f"the function must return a Cloud, not {type(result).__name__}")
    result = check_cloud(result)
    rows = _rows_of(result, given)
    own = np.flatnonzero(rows >= 0)
    result = result.with_fields(**{ROW: rows})[own[np.argsort(rows[own], kind="stable")]]
    metadata = {name: value for name, value in (given.metadata | result.metadata).items() if name != BOUNDS}
    return Cloud(result.xyz, result.fields, metadata)


def _rows_of(result: Cloud, given: Cloud) -> HostArray:
    """A new point goes with the nearest given one, on which neighbouring tiles agree."""
    if ROW in result and result[ROW].dtype == np.int64 and result[ROW].ndim == 1:
        return result[ROW]
    if len(result) == len(given):
        if np.array_equal(result.xyz[:, :2], given.xyz[:, :2]):
            return given[ROW]
        raise ValueError(f"a function that moves or reorders points must keep their field {ROW!r}")
    if not np.isfinite(result.xyz).all():
        raise ValueError("the function made points with NaN or infinite coordinates, which LAZ cannot hold")
    return given[ROW][knn(given.xyz[:, :2], 1, queries=result.xyz[:, :2]).indices[:, 0]]
