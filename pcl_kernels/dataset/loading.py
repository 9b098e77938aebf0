"""Read an input as the rows and labels that a dataset is made from."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._types import HostArray
from ..io.chunking import Chunking
from ..io.cloud import Cloud
from ..io.columns import Table, as_cloud, flattened, holds_exactly, only_fields, to_columns
from ..io.names import default_names
from ..io.options import Options
from .label_map import mapped
from .layouts import layout_of
from .settings import Settings

CACHED_ROWS = 4096  # filled column by column while they stay in the cache


class Loaded(NamedTuple):
    rows: HostArray
    columns: tuple[str, ...]
    labels: HostArray | None
    withheld: int = 0  # such rows keep their place, as missing points
    crs: str | None = None


def load_chunks(
    path: Path,
    settings: Settings,
    options: Options,
    columns: tuple[str, ...] | None,
    names_in_use: tuple[str, ...],
    chunking: Chunking,
) -> Iterator[Loaded]:
    """The scan must have the dataset's `columns`, in any order, if those are settled."""
    layout = layout_of(path).keeping(names_in_use)
    options = layout.options(options, (*names_in_use, *settings.get("fields", ())))
    for contents, labels in layout.read(path, options, chunking, settings.get("labels")):
        try:
            loaded = _as_rows(contents, settings.get("fields"), columns)
            yield loaded if labels is None else loaded._replace(labels=_checked_labels(labels, settings))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error


def stamp_of(path: Path, settings: Settings, options: Options) -> str:
    """Text that changes when the scan, its labels or the way that it is read does. Its size is first."""
    layout, parts = layout_of(path), []
    with contextlib.suppress(OSError):  # reading it will say why
        labels = layout.label_file(path, settings["labels"]) if "labels" in settings else None
        for file in filter(None, [path, labels, *layout.field_files(path)]):
            status = file.stat()
            parts.append(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    if options.columns and options.columns != default_names(len(options.columns)):
        parts.append(",".join(options.columns))
    if options.dtype is not None and options.dtype != np.float32:
        parts.append(options.dtype.name)
    return " ".join(parts)


def _as_rows(contents: Table | Cloud, fields: list[str] | None, columns: tuple[str, ...] | None) -> Loaded:
    cloud = as_cloud(contents)
    flags = cloud.fields.get("withheld")
    if (fields is not None and len(cloud)) or flags is not None:
        contents = only_fields(cloud, fields if len(cloud) else None)
    rows, names = contents if isinstance(contents, Table) else _as_table(contents)
    if not len(cloud) and columns:
        rows = np.empty((0, len(columns)), rows.dtype)
    elif columns and names != columns:
        rows = _reordered(rows, names, columns)
    withheld = np.empty(0, np.intp) if flags is None else np.flatnonzero(flags == 1)
    if len(withheld):
        rows[withheld, 0] = np.nan
    crs = cloud.metadata.get("crs")
    return Loaded(rows, columns or names, None, len(withheld), str(crs) if crs else None)


def _checked_labels(labels: HostArray, settings: Settings) -> HostArray:
    if labels.ndim != 1 or not (np.can_cast(labels.dtype, np.int64) or holds_exactly(np.int64, labels)):
        raise ValueError(
            f"labels must be one whole number a point, and the field {settings['labels']!r} is not"
        )
    labels = labels.astype(np.int64)
    return mapped(labels, settings["label_map"]) if "label_map" in settings else labels


def _as_table(cloud: Cloud) -> Table:
    columns = flattened(to_columns(cloud))
    for name, values in columns.items():
        safe = values.dtype.kind in "biuf" and (values.itemsize < 8 or values.dtype == np.float64)
        if not safe and not holds_exactly(np.float64, values):
            raise ValueError(
                f"a dataset's columns are floats, which cannot hold the field {name!r} ({values.dtype}) "
                "exactly; choose the others with fields (--fields)"
            )
    dtype = np.result_type(np.float32, *(values.dtype for values in columns.values()))
    rows = np.empty((len(cloud), len(columns)), np.float32 if dtype == np.float32 else np.float64)
    for start in range(0, len(rows), CACHED_ROWS):
        block = slice(start, start + CACHED_ROWS)
        np.stack([values[block] for values in columns.values()], axis=1, out=rows[block], casting="unsafe")
    return Table(rows, tuple(columns))


def _reordered(rows: HostArray, names: tuple[str, ...], columns: tuple[str, ...]) -> HostArray:
    if sorted(names) != sorted(columns):
        raise ValueError(
            f"has {len(names)} {rows.dtype} columns ({', '.join(names)}), but the dataset has {len(columns)} "
            f"({', '.join(columns)}); keep those they share with fields (--fields), or choose files with "
            "pattern (--pattern)"
        )
    return rows[:, [names.index(name) for name in columns]]
