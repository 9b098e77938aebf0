"""Order the uses of a value that one stream made and another may read."""

from typing import Any

import cupy

from .._types import Array


def keep_for_stream(array: Array) -> Array:
    """Tell PyTorch, if the memory came from it, not to reuse it before the current stream has done with it.

    A caller does this for its tensors with ``record_stream``, but cannot reach those of a map or an index.
    """
    if (keep := getattr(array.data.mem, "keep_for_stream", None)) is not None:
        keep()
    return array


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
