"""Short descriptions of results: shapes and counts, not pages of numbers."""

from typing import Any

MOST_SHOWN = 8  # elements of an array


def summarised[Result: type](kind: Result) -> Result:
    """Give a dataclass or named tuple of arrays a short ``repr``."""
    kind.__repr__ = _summary  # type: ignore[method-assign, assignment]
    return kind


def _summary(result: Any) -> str:
    fields = result._asdict() if hasattr(result, "_asdict") else vars(result)
    parts = (f"{name}={_describe(value)}" for name, value in fields.items())
    return f"{type(result).__name__}({', '.join(parts)})"


def _describe(value: Any) -> str:
    if not hasattr(value, "shape"):
        return repr(value)
    dtype, device = str(value.dtype).removeprefix("torch."), str(value.device)
    if device == "cpu" and len(value.shape) == 1 and len(value) <= MOST_SHOWN:
        items = (f"{item:.6g}" if isinstance(item, float) else str(item) for item in value.tolist())
        return f"[{', '.join(items)}]"
    return f"<{dtype} {tuple(value.shape)}{'' if device == 'cpu' else ' on a GPU'}>"
