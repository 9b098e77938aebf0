"""Point-cloud files, with one module per format."""

from pcl_kernels.io.cloud import Cloud
from pcl_kernels.io.formats import read

__all__ = ["Cloud", "read"]
