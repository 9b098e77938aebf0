"""What an `Index` or a `KernelMap` works out on first use."""

from collections.abc import Callable, Hashable
from typing import Any

from .._primitives import Kernels


class Cache:
    """Values made on demand. It has no lock, so two threads may both make one, and it pickles as empty.

    On a GPU a value is handed over while its kernels still run, so another stream has to wait for them.
    """

    def __init__(self) -> None:
        self._made: dict[Hashable, tuple[Any, Any]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._made

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()

    def get(self, kernels: Kernels, key: Hashable, make: Callable[[], Any]) -> Any:
        if key in self._made:
            value, ready = self._made[key]
            kernels.wait_until_ready(ready)
        else:
            value = make()
            self._made[key] = value, kernels.mark_ready()
        return value
