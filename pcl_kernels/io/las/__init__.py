"""LAS, LAZ and COPC files, on laspy."""

from .reader import chunks
from .writer import copy_points, write

__all__ = ["chunks", "copy_points", "write"]
