"""LAS, LAZ and COPC files, on laspy."""

from .reader import read
from .writer import write

__all__ = ["read", "write"]
