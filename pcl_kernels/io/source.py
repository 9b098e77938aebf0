"""A cloud that is to be written or described, which need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from .._types import HostArray
from .chunking import STREAMED_POINTS
from .cloud import Cloud
from .columns import Columns, to_columns


class Summary(NamedTuple):
    """The least and greatest of a column's finite numbers, which are None if it has none."""

    low: Any = None
    high: Any = None
    finite: bool = True  # whether those are all its numbers

    def including(self, values: HostArray) -> "Summary":
        if values.dtype.kind not in "biuf" or not values.size:
            return self
        values = np.ascontiguousarray(values)  # a strided minimum is not vectorised
        low, high = values.min(), values.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            return self._replace(finite=False).including(values[np.isfinite(values)])
        if self.low is None:
            return Summary(low.item(), high.item(), self.finite)
        return Summary(min(self.low, low.item()), max(self.high, high.item()), self.finite)

    def within(self, low: float, high: float) -> bool:
        return self.finite and (self.low is None or low <= self.low <= self.high <= high)


@dataclass
class Source:
    """Iterating gives the columns a chunk at a time, from the start each time, in the outline's dtypes."""

    chunks: Callable[[], Iterable[Cloud]]
    outline: Columns  # x, y, z and the fields, with no rows
    count: int
    metadata: dict[str, Any]
    _summaries: dict[str, Summary] = field(default_factory=dict)

    @classmethod
    def of(cls, cloud: Cloud) -> Self:
        starts = range(0, max(len(cloud), 1), STREAMED_POINTS)
        chunks = [cloud[start : start + STREAMED_POINTS] for start in starts]
        return cls(lambda: chunks, to_columns(cloud[:0]), len(cloud), cloud.metadata)

    @classmethod
    def surveyed(cls, chunks: Callable[[], Iterable[Cloud]]) -> Self:
        """Go through the chunks once, and summarise every column on the way."""
        source = cls(chunks, {}, 0, {})
        for chunk in chunks():
            source.count, source.metadata = source.count + len(chunk), chunk.metadata
            for name, values in to_columns(chunk).items():
                source._summaries[name] = source._summaries.get(name, Summary()).including(values)
                source.outline[name] = np.concatenate([source.outline.get(name, values[:0]), values[:0]])
        if len(chunk) == source.count:
            source.chunks = lambda: [chunk]
        return source

    def __iter__(self) -> Iterator[Columns]:
        count = 0
        for chunk in self.chunks():
            count += len(chunk)
            columns = to_columns(chunk)
            yield {name: columns[name].astype(like.dtype, copy=False) for name, like in self.outline.items()}
        if count != self.count:
            raise ValueError("the input changed while it was being read")

    def summary(self, name: str) -> Summary:
        if name not in self._summaries:
            found = Summary()
            for columns in self:
                found = found.including(columns[name])
            self._summaries[name] = found
        return self._summaries[name]
