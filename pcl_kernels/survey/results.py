"""Keep the results of a tile's parts on disk, and join them in the input's order."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..dataset.storage import load_arrays, save_arrays
from ..io import Cloud
from ..io.atomic import atomic_write
from ..io.chunking import STREAMED_POINTS
from ..io.metadata import to_json
from ..ops.terrain.rasters import Raster
from .records import ROW, as_cloud, as_records, read_records


class Result(NamedTuple):
    cloud: Cloud
    rasters: Sequence[Raster] = ()  # on one grid


def save_result(path: Path, result: Result | None) -> None:
    """`path` is written last, and so shows that all is whole. It is empty for a part with no points."""
    path.parent.mkdir(exist_ok=True)
    arrays = {}
    if result is not None:
        cloud, rasters = result
        with atomic_write(path.with_suffix(".points"), sync=True) as file:
            for start in range(0, len(cloud), STREAMED_POINTS):
                file.write(as_records(cloud[start : start + STREAMED_POINTS]).view(np.uint8).data)
        chunks, starts = np.unique(cloud[ROW] // STREAMED_POINTS, return_index=True)
        arrays = {
            "outline": as_records(cloud[:0]),
            "chunks": chunks,
            "splits": np.append(starts, len(cloud)),
            "metadata": np.frombuffer(to_json(cloud.metadata).encode(), np.uint8),
            "frames": np.array([(*raster.bounds, raster.cell) for raster in rasters]),
        } | {f"raster_{number}": raster.values for number, raster in enumerate(rasters)}
    with atomic_write(path, sync=True) as file:
        if arrays:
            save_arrays(file, arrays)


class Joined:
    """The saved results of a tile's parts."""

    def __init__(self, paths: list[Path], metadata: dict[str, Any]) -> None:
        names = ("outline", "chunks", "splits", "metadata", "frames")
        self._tables = {path: load_arrays(path, names) for path in paths if path.stat().st_size}
        self._metadata = metadata | json.loads(next(iter(self._tables.values()))["metadata"].tobytes())
        self.count = sum(int(table["splits"][-1]) for table in self._tables.values())
        self.frames = [frame for table in self._tables.values() for frame in table["frames"].tolist()]

    def clouds(self) -> Iterator[Cloud]:
        """At least one. Each has what the parts made of one range of the input's rows."""
        runs: dict[int, list[tuple[Path, int, int]]] = {}
        for path, table in self._tables.items():
            for chunk, start, stop in zip(
                table["chunks"], table["splits"], table["splits"][1:], strict=False
            ):
                runs.setdefault(chunk, []).append((path, start, stop))
        outline = Cloud.concatenate(as_cloud(table["outline"]) for table in self._tables.values())
        for chunk in sorted(runs) or [0]:
            cloud = Cloud.concatenate([outline, *(self._read(*run) for run in runs.get(chunk, []))])
            order = np.argsort(cloud.fields.pop(ROW), kind="stable")
            yield Cloud(cloud.xyz, cloud.fields, self._metadata)[order]

    def _read(self, path: Path, start: int, stop: int) -> Cloud:
        with path.with_suffix(".points").open("rb") as file:
            return as_cloud(read_records(file, self._tables[path]["outline"].dtype, start, stop))

    def rasters(self) -> Iterator[Raster]:
        for path, table in self._tables.items():
            for number, (west, south, east, north, cell) in enumerate(table["frames"].tolist()):
                (values,) = load_arrays(path, [f"raster_{number}"]).values()
                yield Raster(values, (west, south, east, north), cell)
