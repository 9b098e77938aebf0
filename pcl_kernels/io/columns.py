"""Between a `Cloud` and the named columns that files hold."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import HostArray
from .cloud import Cloud
from .names import AXES, distinct, standard_names

Columns = dict[str, HostArray]

ID_SAMPLE = 1000  # rows
IDS_REMEDY = "name the columns in order with columns (--columns), as in id,x,y,z"


class Table(NamedTuple):
    """A cloud as one array of floats, whose columns are x, y, z and then the fields."""

    rows: HostArray
    columns: tuple[str, ...]


def starts_with_ids(first: HostArray, second: HostArray) -> bool:
    """Whether the first of a file's unnamed columns has distinct whole numbers, and the next fractions."""
    first, second = first[:ID_SAMPLE], second[:ID_SAMPLE]
    if len(first) < 2 or not (
        np.isfinite(first[0]) and first[0] % 1 == 0 and (np.rint(first) == first).all()
    ):
        return False
    return len(np.unique(first)) == len(first) and bool(
        (np.rint(second) != second)[np.isfinite(second)].any()
    )


def as_cloud(contents: Table | Cloud) -> Cloud:
    if isinstance(contents, Cloud):
        return contents
    return Cloud(contents.rows[:, :3], dict(zip(contents.columns[3:], contents.rows.T[3:], strict=True)))


def from_rows(rows: HostArray, names: tuple[str, ...]) -> Table | Cloud:
    if names[:3] != AXES or rows.dtype.kind != "f":
        return from_columns(names, list(rows.T))
    return Table(rows.astype(np.promote_types(rows.dtype, np.float32), copy=False), names)


def from_unnamed_rows(rows: HostArray, names: tuple[str, ...], are_guessed: bool) -> Table | Cloud:
    if are_guessed and rows.shape[1] > 3 and starts_with_ids(rows[:, 0], rows[:, 1]):
        raise ValueError(f"the first column looks like ids, so it may not be x; {IDS_REMEDY}")
    return from_rows(rows, names)


def from_records(records: HostArray, names: Sequence[str] | None = None) -> Table | Cloud:
    """A structured array, which is not copied if its fields are floats of one type."""
    keys = records.dtype.names or ()
    first = records.dtype[0]
    if first.kind == "f" and records.dtype == [(key, first) for key in keys] and records.flags.c_contiguous:
        return from_rows(records.view(first).reshape(-1, len(keys)), tuple(standard_names(names or keys)))
    return from_columns(names or keys, [records.reshape(-1)[key] for key in keys])


def from_columns(
    names: Sequence[str], columns: Sequence[HostArray], metadata: dict[str, Any] | None = None
) -> Cloud:
    named = dict(zip(standard_names(names), columns, strict=True))
    if not named.keys() >= set(AXES):
        raise ValueError(f"a point cloud needs columns x, y and z, but these are {list(names)}")
    axes = [named.pop(axis) for axis in AXES]
    if any(axis.ndim != 1 or axis.dtype.kind not in "iuf" for axis in axes):
        raise ValueError("x, y and z must each be one number a point")
    narrow = all(axis.dtype.kind == "f" and axis.itemsize <= 4 for axis in axes)
    xyz = np.stack(axes, axis=1, dtype=np.float32 if narrow else np.float64)
    return Cloud(xyz, named_fields(list(named), list(named.values())), metadata or {})


def named_fields(names: Sequence[str], columns: Sequence[HostArray]) -> Columns:
    """Fields under their standard names: contiguous, writable and in native byte order."""
    return {
        f"field_{name}" if name.lower() in AXES else name: field.astype(
            field.dtype.newbyteorder("="), "C", copy=not field.flags.writeable
        )
        for name, field in zip(standard_names(names), columns, strict=True)
    }


def to_columns(cloud: Cloud) -> Columns:
    return dict(zip(AXES, cloud.xyz.T, strict=True)) | cloud.fields


def flattened(columns: Mapping[str, HostArray]) -> Columns:
    """One value a point in each column: a wider field becomes ``name_0``, ``name_1`` and so on."""
    pairs: list[tuple[str, HostArray]] = []
    for name, values in columns.items():
        if values.ndim == 1:
            pairs.append((name, values))
        else:
            places = np.ndindex(values.shape[1:])
            pairs += [(f"{name}_{number}", values[:, *place]) for number, place in enumerate(places)]
    names = distinct(name for name, _ in pairs)
    return dict(zip(names, (values for _, values in pairs), strict=True))


def plain_numbers(name: str, values: HostArray) -> HostArray:
    """A column for a format that has only integers and floats of 32 and 64 bits."""
    if values.dtype.kind not in "biuf" or values.itemsize > 8:
        raise ValueError(
            f"the field {name!r} holds {values.dtype}, and this format holds only numbers; leave it out "
            "(--fields), or write .parquet"
        )
    widened = {"?": np.uint8, "e": np.float32}.get(values.dtype.char, values.dtype.newbyteorder("="))
    return values.astype(widened, copy=False)


def holds_exactly(dtype: Any, values: HostArray) -> bool:
    """Whether the values would survive a cast to `dtype`."""
    if values.dtype.kind not in "biuf":
        return False
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        same = (cast == values) & (cast.astype(values.dtype) == values)
    return bool((same | (np.isnan(cast) & np.isnan(values))).all())


def to_records(columns: Mapping[str, HostArray]) -> HostArray:
    """A packed, little-endian structured array."""
    layout = [(name, values.dtype.newbyteorder("<"), values.shape[1:]) for name, values in columns.items()]
    records = np.empty(len(columns["x"]), layout)
    for name, values in columns.items():
        records[name] = values
    return records


def only_fields(cloud: Cloud, names: Sequence[str] | None) -> Cloud:
    """The cloud with only the named fields, or with all if `names` is None."""
    if names is None:
        return cloud
    if absent := [name for name in names if name not in (*AXES, *cloud.fields)]:
        raise ValueError(f"there is no field {absent[0]!r}; the fields are {list(cloud.fields)}")
    return Cloud(cloud.xyz, {name: cloud.fields[name] for name in names if name not in AXES}, cloud.metadata)
