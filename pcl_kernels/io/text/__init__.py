"""Delimited text: `.xyz`, `.csv`, `.txt` and `.pts`."""

from .reader import chunks
from .writer import write

__all__ = ["chunks", "write"]
