"""The CPU has no streams: a kernel has finished when it returns."""

from typing import Any


def mark_ready() -> Any:
    return None


def wait_until_ready(mark: Any) -> None:
    pass
