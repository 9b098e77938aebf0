"""Work through a survey that is larger than memory, a tile at a time."""

from .run import TileReport
from .tiles import map_tiles

__all__ = ["TileReport", "map_tiles"]
