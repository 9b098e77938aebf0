"""Point-cloud kernels as plain functions: arrays in, arrays out."""

__version__ = "0.1.0"
