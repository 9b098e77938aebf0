"""What an `Index` or a `KernelMap` works out on first use."""

import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._types import Array


class Cache:
    """Values made on demand, on the device of `like`. It has no lock: two threads may both make one.

    On a GPU a value is handed over while its kernels still run, so another stream has to wait for them.
    """

    def __init__(self, like: Array) -> None:
        self._like = like
        self._made: dict[Hashable, tuple[Any, Any]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._made

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (self._like,)

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        stream = None if isinstance(self._like, np.ndarray) else sys.modules["cupy"].cuda.get_current_stream()
        if key not in self._made:
            self._made[key] = entry = make(), None if stream is None else stream.record()
            return entry[0]
        value, ready = self._made[key]
        if stream is not None:
            stream.wait_event(ready)
        return value
