"""PLY files."""

from .reader import chunks
from .writer import write

__all__ = ["chunks", "write"]
