"""Delimited text: `.xyz`, `.csv`, `.txt` and `.pts`."""

from .reader import read
from .writer import write

__all__ = ["read", "write"]
