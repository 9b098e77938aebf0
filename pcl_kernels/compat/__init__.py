"""Our operators in other libraries' argument order, shapes and padding."""

from . import minkowski, open3d, paddle, pointcept, pytorch3d, spconv

__all__ = ["minkowski", "open3d", "paddle", "pointcept", "pytorch3d", "spconv"]
