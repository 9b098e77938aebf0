"""Our operators in other libraries' argument order, shapes and padding."""

from . import paddle

__all__ = ["paddle"]
