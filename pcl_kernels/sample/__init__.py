"""Simulated clouds, for demos, documentation and tests."""

from .aerial import sample_tile
from .street import Label, sample_scan

__all__ = ["Label", "sample_scan", "sample_tile"]
