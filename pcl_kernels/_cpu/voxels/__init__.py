"""Voxels and grids."""
