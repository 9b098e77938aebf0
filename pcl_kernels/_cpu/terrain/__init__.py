"""Rasters and the ground."""
