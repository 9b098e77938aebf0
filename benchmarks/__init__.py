"""Time each operator beside its peers: ``python -m benchmarks --help``."""
