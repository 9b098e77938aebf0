"""What the caller says about a file to be read."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._types import HostArray
from .names import AXES, default_names


class Options(NamedTuple):
    columns: tuple[str, ...] | None = None
    dtype: np.dtype[Any] | None = None
    bounds: HostArray | None = None  # (2, 3). A reader may skip points outside, and need not

    @classmethod
    def check(
        cls, columns: int | Sequence[str] | None, dtype: DTypeLike | None, bounds: ArrayLike | None = None
    ) -> Self:
        return cls(
            None if columns is None else _check_columns(columns),
            None if dtype is None else _check_dtype(dtype),
            None if bounds is None else _check_bounds(bounds),
        )

    def names_for(self, count: int) -> tuple[str, ...]:
        """The names of a file's `count` unnamed columns."""
        if self.columns and len(self.columns) != count:
            raise ValueError(f"columns (--columns) is {len(self.columns)}, but the file has {count} columns")
        return self.columns or default_names(count)


def _check_columns(columns: int | Sequence[str]) -> tuple[str, ...]:
    if isinstance(columns, int | np.integer):
        if not 3 <= columns < 2**16:
            raise ValueError(f"columns must be from 3 (x, y and z) to 65535, got {columns}")
        return default_names(int(columns))
    names = tuple(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns must be a count or a sequence of names, got {columns!r}")
    if not set(AXES) <= set(names) or len(set(names)) < len(names) or not all(names):
        raise ValueError(f"columns must be distinct names that include x, y and z, got {list(names)}")
    return names


def _check_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    message = f"dtype must be float16, float32 or float64, got {dtype!r}"
    try:
        checked = np.dtype(dtype)
    except TypeError:
        raise TypeError(message) from None
    if checked.char not in "efd":
        raise ValueError(message)
    return checked


def _check_bounds(bounds: ArrayLike) -> HostArray:
    given, box = np.asarray(bounds), np.array([[-np.inf] * 3, [np.inf] * 3])
    if given.dtype.kind in "iuf" and given.shape in ((4,), (6,)):
        box[:, : len(given) // 2] = given.reshape(2, -1)
        if (box[0] <= box[1]).all():
            return box
    raise ValueError(
        f"bounds must be (x0, y0, z0, x1, y1, z1) or (x0, y0, x1, y1), lower corner first, not {bounds!r}"
    )
