"""Pictures of clouds, on matplotlib. Each takes arrays of any device, and returns the axes it drew on."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("pictures need matplotlib: install pcl-kernels with its plot extra") from error

from .overlays import boxes
from .rasters import raster
from .sections import cross_section
from .views import bev, cloud3d, range_image, voxels

__all__ = ["bev", "boxes", "cloud3d", "cross_section", "range_image", "raster", "voxels"]
