"""Order the uses of a value that one stream made and another may read."""

from typing import Any

import cupy


def mark_ready() -> Any:
    stream = cupy.cuda.get_current_stream()
    if stream.is_capturing():
        raise RuntimeError("make the same call once before capturing it in a CUDA graph, to prepare its map")
    return stream.record()


def wait_until_ready(mark: Any) -> None:
    """A graph cannot wait for work outside it. Its capture starts after that work, as PyTorch's ensures."""
    stream = cupy.cuda.get_current_stream()
    if not stream.is_capturing():
        stream.wait_event(mark)
