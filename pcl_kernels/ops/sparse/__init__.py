"""Kernel maps, the layers that use them, and interpolation."""
