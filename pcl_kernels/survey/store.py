"""The hidden folder in which a run keeps what lets another take up its work."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..dataset.storage import load_arrays, save_arrays
from ..io.atomic import PARTIAL_SUFFIX, atomic_write
from .fingerprint import digest
from .inputs import Input, stamp
from .plan import Part, Tile
from .spool import Blocks

STATE = ".pcl-kernels-tiles"
SUFFIXES = CLOUD, RASTER = ".laz", ".tif"


@dataclass(frozen=True)
class Store:
    """Each file is named by a digest of what it was made from, so a stale one is never found."""

    folder: Path  # of the outputs
    tile_size: float | None

    @property
    def state(self) -> Path:
        return self.folder / STATE

    def output(self, name: str, suffix: str) -> Path:
        return self.folder / f"{name}{suffix}"

    def spool(self, item: Input) -> Path:
        return self.state / f"{digest((str(item.path), item.stamp, self.tile_size))}.spool"

    def table(self, item: Input) -> Path:
        return self.spool(item).with_suffix(".blocks")

    def result(self, part: Part) -> Path:
        return self.state / part.tile.key / part.key

    def receipt(self, tile: Tile) -> Path:
        return self.state / f"{tile.key}.done"

    def save_blocks(self, item: Input, blocks: Blocks) -> None:
        with atomic_write(self.table(item)) as file:
            save_arrays(file, blocks._asdict())

    def load_blocks(self, item: Input) -> Blocks:
        return Blocks(**load_arrays(self.table(item)))

    def has_spool(self, item: Input, blocks: Blocks) -> bool:
        path = self.spool(item)
        return path.exists() and path.stat().st_size == blocks.outline.itemsize * int(blocks.splits[-1])

    def mark_done(self, tile: Tile, points: int) -> None:
        save_json(self.receipt(tile), {"points": points, "stamps": self._stamps(tile)})
        shutil.rmtree(self.state / tile.key, ignore_errors=True)

    def points_done(self, tile: Tile) -> int | None:
        """None unless the tile's outputs are as a run left them."""
        try:
            receipt = json.loads(self.receipt(tile).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return receipt["points"] if receipt["stamps"] == self._stamps(tile) else None

    def _stamps(self, tile: Tile) -> list[str]:
        return [stamp(self.output(tile.name, suffix)) for suffix in SUFFIXES]

    def remove_outputs(self, name: str, suffixes: Iterable[str]) -> None:
        for suffix in suffixes:
            self.output(name, suffix).unlink(missing_ok=True)

    def remove_partial_files(self, names: Iterable[str]) -> None:
        """Clear what killed writers left."""
        for parent in {self.state, *((self.folder / name).parent for name in names)}:
            for path in parent.glob(f"*{PARTIAL_SUFFIX}"):
                path.unlink(missing_ok=True)

    def remove_scratch(self, unfinished: Iterable[Tile]) -> None:
        """Every spool, and the parts of all tiles but these."""
        kept = {tile.key for tile in unfinished}
        for path in list(self.state.iterdir()):
            if path.suffix == ".spool":
                path.unlink()
            elif path.is_dir() and path.name not in kept:
                shutil.rmtree(path)


def save_json(path: Path, value: Any, sync: bool = False) -> None:
    with atomic_write(path, sync=sync) as file:
        file.write(json.dumps(value).encode())
