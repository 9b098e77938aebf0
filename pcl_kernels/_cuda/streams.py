"""Order the uses of a value that one stream made and another may read."""

from typing import Any

import cupy


def mark_ready() -> Any:
    return cupy.cuda.get_current_stream().record()


def wait_until_ready(mark: Any) -> None:
    cupy.cuda.get_current_stream().wait_event(mark)
