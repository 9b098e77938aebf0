"""Point-cloud files, with one module per format."""

from .cloud import Cloud
from .reading import read, read_chunks
from .writing import write

__all__ = ["Cloud", "read", "read_chunks", "write"]
