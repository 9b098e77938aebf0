"""The work done on one scan: read, voxelize, store."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..io.bin import BinOptions
from ..io.cloud import Table
from ..io.formats import read_table
from ..ops.voxels import Voxels, voxelize_packed
from .manifest import Failure, Layout, Scan, StoredScan
from .storage import atomic_write, save_voxels, scan_file


@dataclass(frozen=True)
class Job:
    """What every scan of a run shares."""

    folder: Path
    settings: dict[str, Any]
    options: BinOptions
    layout: Layout

    def store(self, scan: Scan) -> StoredScan | Failure:
        """A bad input is a `Failure`. A failed write raises, because the next would fail too."""
        voxels = self._voxelize(scan)
        if isinstance(voxels, Failure):
            return voxels
        name = scan_file(scan.source)
        with atomic_write(self.folder / name) as file:
            save_voxels(file, voxels)
        return StoredScan(
            scan.source, scan.origin, name, len(voxels.coords), len(voxels.points), voxels.dropped
        )

    def would_change_a_file(self, scan: Scan) -> bool:
        """Whether something other than this scan's result lies where it is to be stored."""
        path = self.folder / scan_file(scan.source)
        if not path.exists():
            return False
        voxels = self._voxelize(scan)
        if isinstance(voxels, Failure):
            return True
        result = io.BytesIO()
        save_voxels(result, voxels)
        return result.getvalue() != path.read_bytes()

    def _voxelize(self, scan: Scan) -> Voxels | Failure:
        table = read_scan(scan, self.options, self.layout)
        if isinstance(table, Failure):
            return table
        rows = table.rows.reshape(-1, len(self.layout.columns))  # an empty file takes the dataset's layout
        try:
            return voxelize_packed(rows.astype(self.layout.dtype, copy=False), **self.settings)
        except ValueError as error:
            return Failure(scan.source, scan.origin, f"{scan.origin}: {error}")


def read_scan(scan: Scan, options: BinOptions, layout: Layout | None) -> Table | Failure:
    """Read a scan, which must have the dataset's `layout` if that is settled."""
    try:
        table = read_table(Path(scan.origin), options)
    except OSError as error:
        return Failure(scan.source, scan.origin, f"{scan.origin}: {error.strerror or error}")
    except ValueError as error:
        return Failure(scan.source, scan.origin, str(error))
    if layout and len(table.rows) and layout_of(table) != layout:
        message = f"has {layout_of(table)}, but the dataset has {layout}; give it an output folder of its own"
        return Failure(scan.source, scan.origin, f"{scan.origin}: {message}")
    return table


def layout_of(table: Table) -> Layout:
    return Layout(table.columns, table.rows.dtype.name)
