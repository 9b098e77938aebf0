"""Read an input as the rows and labels that a dataset is made from."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._types import HostArray
from ..io import labels as label_files
from ..io.cloud import Cloud
from ..io.columns import Table, as_cloud, flattened, holds_exactly, to_columns, with_fields
from ..io.formats import read_contents
from ..io.names import default_names
from ..io.options import Options
from .settings import Settings


class Loaded(NamedTuple):
    rows: HostArray
    columns: tuple[str, ...]
    labels: HostArray | None


def load_scan(path: Path, settings: Settings, options: Options, columns: tuple[str, ...] | None) -> Loaded:
    """The scan must have the dataset's `columns`, in any order, if those are settled."""
    contents = read_contents(path, options)
    try:
        contents, labels = _split_labels(path, contents, settings.get("labels"))
        empty = not len(as_cloud(contents))
        if settings.get("fields") is not None and not empty:
            contents = with_fields(as_cloud(contents), settings["fields"])
        rows, names = contents if isinstance(contents, Table) else _as_table(contents)
        if empty and columns:
            return Loaded(np.empty((0, len(columns)), rows.dtype), columns, labels)
        if columns and names != columns:
            rows = _reordered(rows, names, columns)
        return Loaded(rows, columns or names, labels)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def stamp_of(path: Path, settings: Settings, options: Options) -> str:
    """Text that changes when the scan, its labels or the way that it is read does."""
    files = [path]
    if settings.get("labels") in label_files.FIELDS and (labels := label_files.find_label_file(path)):
        files.append(labels)
    parts = []
    for file in files:
        with contextlib.suppress(OSError):  # reading it will say why
            status = file.stat()
            parts.append(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
    if options.columns and options.columns != default_names(len(options.columns)):
        parts.append(",".join(options.columns))
    if options.dtype is not None and options.dtype != np.float32:
        parts.append(options.dtype.name)
    return " ".join(parts)


def _split_labels(
    path: Path, contents: Table | Cloud, name: str | None
) -> tuple[Table | Cloud, HostArray | None]:
    """Labels leave the columns, so that a network is not shown its answers."""
    if name is None:
        return contents, None
    cloud = as_cloud(contents)
    if name in cloud.fields:
        labels = cloud.fields[name]
        contents = with_fields(cloud, [field for field in cloud.fields if field != name])
    elif not len(cloud):
        labels = np.empty(0, np.int64)
    elif name in label_files.FIELDS and (path.suffix.lower() == ".bin" or label_files.find_label_file(path)):
        labels = label_files.read_labels(path, len(cloud))[name]
    else:
        raise ValueError(f"there is no field {name!r} for labels; the fields are {list(cloud.fields)}")
    if labels.ndim != 1 or not (np.can_cast(labels.dtype, np.int64) or holds_exactly(np.int64, labels)):
        raise ValueError(f"labels must be one whole number a point, and the field {name!r} is not")
    return contents, labels.astype(np.int64)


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
    wide = np.float32 if dtype == np.float32 else np.float64
    return Table(np.stack(list(columns.values()), axis=1, dtype=wide), tuple(columns))


def _reordered(rows: HostArray, names: tuple[str, ...], columns: tuple[str, ...]) -> HostArray:
    if sorted(names) != sorted(columns):
        raise ValueError(
            f"has {len(names)} {rows.dtype} columns ({', '.join(names)}), but the dataset has {len(columns)} "
            f"({', '.join(columns)}); keep those they share with fields (--fields), or choose files with "
            "pattern (--pattern)"
        )
    return rows[:, [names.index(name) for name in columns]]
