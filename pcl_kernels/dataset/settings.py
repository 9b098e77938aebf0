"""The settings that decide a dataset's contents."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _checks as checks
from ..io.labels import FIELDS as LABEL_FIELDS
from ..io.names import AXES
from ..ops.ragged._groups import OF_VALUES
from ..ops.voxels._cells import corners_of, count_cells, pack_cells, sizes_of
from .label_map import check_label_map

Settings = dict[str, Any]


def check_settings(
    *,
    voxel_size: Any,
    bounds: Any,
    max_points: int | None,
    max_voxels: int | None,
    outside: str,
    reduce: str | None,
    labels: str | bool | None,
    ignore_label: int | None,
    label_map: Any,
    point_labels: bool,
    point_to_voxel: bool,
    fields: Iterable[str] | None,
    tile_size: float | None,
) -> Settings:
    """As the manifest holds them, so that equal settings compare equal however they were spelled."""
    sizes, box = sizes_of(voxel_size), None if bounds is None else corners_of(bounds)
    if box:
        pack_cells(np.empty(0), (0, 0, 0), count_cells(sizes, box))
    if not isinstance(labels, str | bool | None):
        raise TypeError(
            f"labels must be the name of a field, or True for {LABEL_FIELDS[0]!r}, not {labels!r}"
        )
    about_labels = {
        "ignore_label": ignore_label,
        "label_map": label_map,
        "point_labels": point_labels or None,
    }
    for name, value in about_labels.items():
        if value is not None and not labels:
            raise ValueError(f"{name} needs labels (--labels), the name of the field that holds them")
    optional = {
        "outside": outside if checks.clamps(outside) else None,
        "reduce": None if reduce is None else checks.choice("reduce", reduce, OF_VALUES),
        "labels": LABEL_FIELDS[0] if labels is True else labels or None,
        "ignore_label": None if ignore_label is None else _check_label(ignore_label),
        "point_to_voxel": True if point_to_voxel or point_labels else None,
        "label_map": None if label_map is None else check_label_map(label_map),
        "point_labels": True if point_labels else None,
        "tile_size": None if tile_size is None else _check_tile_size(tile_size, sizes),
        "fields": None if fields is None else _check_fields(fields),
    }
    return {
        "voxel_size": list(map(float, sizes)),
        "bounds": list(map(float, box)) if box else None,
        "max_points": None if max_points is None else checks.integer("max_points", max_points),
        "max_voxels": None if max_voxels is None else checks.integer("max_voxels", max_voxels),
        **{name: value for name, value in optional.items() if value is not None},
    }


def _check_tile_size(size: Any, voxel_size: tuple[float, ...]) -> float:
    (side,) = checks.numbers("tile_size", size, (1,), "a number")
    if side < max(voxel_size[:2]):
        raise ValueError(f"tile_size must be at least a voxel's side, {max(voxel_size[:2])}, not {size!r}")
    return float(side)


def _check_label(label: Any) -> int:
    if not isinstance(label, int | np.integer) or not -(2**63) <= label < 2**63:
        raise TypeError(f"ignore_label must be a 64-bit integer, not {label!r}")
    return int(label)


def _check_fields(fields: Any) -> list[str]:
    names = list(fields) if isinstance(fields, Iterable) and not isinstance(fields, str) else [None]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"fields must be a list of names, not {fields!r}")
    return [str(name) for name in dict.fromkeys(names) if name not in AXES]


def refuse_differences(folder: Any, earlier: Settings, now: Settings) -> None:
    earlier, now = ({"outside": "drop"} | settings for settings in (earlier, now))  # only "clamp" is stored
    differences = [
        f"{name} is {earlier.get(name)}, not {now.get(name)}"
        for name in earlier | now
        if earlier.get(name) != now.get(name)
    ]
    if differences:
        raise ValueError(
            f"{folder} was made with other settings ({'; '.join(differences)}); choose another folder"
        )
