"""Point-cloud files, with one module per format."""

from .cloud import Cloud
from .formats import read, write

__all__ = ["Cloud", "read", "write"]
