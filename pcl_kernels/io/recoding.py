"""Store a field as a format's convention demands, and get the field itself back.

Other programs expect colours, say, under one name and on one scale. A `Recoding` makes that column from the
cloud's field. The file carries it as a note, so that `read` can undo it; where that would not give every
value back, a second column holds the exact ones. A point that another program has changed keeps the change.
"""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import HostArray
from .cloud import Cloud
from .columns import Columns, from_columns, plain_numbers, to_columns
from .names import standard_names
from .source import Source

MARK = "pcl_kernels"  # what a note starts with


class Recoding(NamedTuple):
    """``column = (field - shift) * factor``, rounded and clipped to the `stored` dtype."""

    field: str
    dtype: str  # the field's
    column: str
    stored: str
    part: int | None = None  # for one number of a field that has several a point
    factor: float = 1
    shift: float = 0
    top: int | None = None  # the greatest value of a column of a few bits
    exact: str | None = None  # the column of exact values

    def values_in(self, columns: Columns) -> HostArray:
        values = columns[self.field]
        return values if self.part is None else values.reshape(-1, math.prod(values.shape[1:]))[:, self.part]

    @np.errstate(all="ignore")
    def encode(self, values: HostArray) -> HostArray:
        if np.dtype(self.stored).kind == "f":
            return values.astype(self.stored, copy=False)
        if self._changes_no_value() and np.can_cast(values.dtype, self.stored) and self.top is None:
            return values.astype(self.stored, copy=False)
        limits = np.iinfo(self.stored)
        scaled = np.rint((values.astype(np.float64) - self.shift) * self.factor)
        return np.fmin(np.fmax(scaled, limits.min), self.top or limits.max).astype(self.stored)

    @np.errstate(all="ignore")
    def decode(self, stored: HostArray) -> HostArray:
        """In the field's dtype, unless that cannot hold what another program has put in the column."""
        plain = stored if self._changes_no_value() else stored / self.factor + self.shift
        values = (plain if np.dtype(self.dtype).kind == "f" else np.rint(plain + 0.0)).astype(self.dtype)
        return values if _same(self.encode(values), stored).all() else plain

    def is_lossless(self, source: Source) -> bool:
        if self._changes_no_value() and np.dtype(self.dtype).kind in "biu":
            if np.dtype(self.stored).kind == "f":
                most = 2 ** (np.finfo(self.stored).nmant + 1)
                return source.summary(self.field).within(-most, most)
            limits = np.iinfo(self.stored)
            return source.summary(self.field).within(limits.min, self.top or limits.max)
        if self._changes_no_value() and np.can_cast(self.dtype, self.stored):
            return True
        parts = map(self.values_in, source)
        return all(_same(self.decode(self.encode(values)), values).all() for values in parts)

    def needs_a_note(self) -> bool:
        """A reader that is told nothing gives the column's values under the column's name."""
        return bool(self.exact) or self.column != self.field or not self._changes_no_value()

    def _changes_no_value(self) -> bool:
        return self.factor == 1 and self.shift == 0


def _same(first: HostArray, second: HostArray) -> HostArray:
    return (first == second) | ((first != first) & (second != second))


def recode(source: Source, field: str, column: str, stored: Any, **how: Any) -> Recoding:
    """A recoding of one of the source's fields, with a column of exact values if it needs one."""
    dtype = plain_numbers(field, source.outline[field]).dtype
    recoding = Recoding(field, dtype.name, column, np.dtype(stored).name, **how)
    if recoding.is_lossless(source):
        return recoding
    exact = f"{column}_exact"
    while exact in source.outline:
        exact += "_"
    return recoding._replace(exact=exact)


def encode(columns: Columns, recodings: Sequence[Recoding]) -> Columns:
    """The file's columns, each in its field's place, and then the exact ones."""
    pairs, exact = [], []
    for name, values in columns.items():
        own = [recoding for recoding in recodings if recoding.field == name]
        pairs += [] if own else [(name, values)]
        for recoding in own:
            part = plain_numbers(name, recoding.values_in(columns))
            pairs.append((recoding.column, recoding.encode(part)))
            if recoding.exact:
                exact.append((recoding.exact, _exact_part(part, recoding)))
    result = dict(pairs + exact)
    if len(result) < len(pairs + exact):
        raise ValueError(f"two of the fields {list(columns)[3:]} would have one name in the file; rename one")
    return result


def _keeps_low_bits(recoding: Recoding) -> bool:
    """Float64 rounds a 64-bit integer by at most 1,024, so its low 16 bits make it exact."""
    return recoding.stored == "float64" and recoding.dtype in ("int64", "uint64")


def _exact_part(values: HostArray, recoding: Recoding) -> HostArray:
    return values.astype(np.uint16) if _keeps_low_bits(recoding) else values


@np.errstate(all="ignore")
def _restored(stored: HostArray, exact: HostArray, recoding: Recoding) -> HostArray:
    if _keeps_low_bits(recoding):
        near = np.minimum(stored, np.nextafter(float(np.iinfo(recoding.dtype).max), 0)).astype(recoding.dtype)
        exact = near + (exact - near.astype(np.uint16)).astype(np.int16).astype(recoding.dtype)
    unchanged = _same(recoding.encode(exact), stored)
    return exact if unchanged.all() else np.where(unchanged, exact, recoding.decode(stored))


def decode(cloud: Cloud, recodings: Sequence[Recoding]) -> Cloud:
    """The cloud that was written, from the one that the file's columns make."""
    if not recodings:
        return cloud
    columns = to_columns(cloud)
    by_column = {standard_names([recoding.column])[0]: recoding for recoding in recodings}
    exact_columns = {recoding.exact for name, recoding in by_column.items() if name in columns}
    parts: dict[str, list[HostArray]] = {}
    for name, values in columns.items():
        if recoding := by_column.get(name):
            exact = columns.get(recoding.exact or "")
            values = recoding.decode(values) if exact is None else _restored(values, exact, recoding)
        if name not in exact_columns:
            parts.setdefault(recoding.field if recoding else name, []).append(values)
    fields = [part[0] if len(part) == 1 else np.stack(part, axis=1) for part in parts.values()]
    return from_columns(list(parts), fields, cloud.metadata)


def to_notes(recodings: Iterable[Recoding]) -> list[str]:
    """Lines of ASCII."""
    defaults = Recoding._field_defaults
    return [
        f"{MARK} " + json.dumps({key: v for key, v in recoding._asdict().items() if v != defaults.get(key)})
        for recoding in recodings
    ]


def from_notes(comments: Iterable[str]) -> list[Recoding]:
    """The recodings among a file's comments."""
    notes = [text.strip().removeprefix(MARK) for text in comments if text.strip().startswith(f"{MARK} {{")]
    try:
        return [Recoding(**json.loads(note)) for note in notes]
    except (TypeError, ValueError):
        raise ValueError(f"one of its {MARK} comments is damaged") from None
