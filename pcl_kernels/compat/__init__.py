"""Our operators in other libraries' argument order, shapes and padding."""

from . import open3d, paddle, pytorch3d

__all__ = ["open3d", "paddle", "pytorch3d"]
