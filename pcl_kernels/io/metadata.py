"""A cloud's metadata as JSON, for the formats that can hold any text."""

import json
from typing import Any

import numpy as np

from .._types import HostArray

KEY = "pcl_kernels_metadata"
LAS_HEADER = "las_header"  # laspy's object, which only a LAS file can hold
STANDARD_TIME = "standard_gps_time"  # whether gps_time is that, or seconds of a week


def portable(metadata: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if name != LAS_HEADER}


def numbers(metadata: dict[str, Any], key: str, default: Any) -> HostArray:
    """An item as floats of the default's shape. Another program's item of that name may be anything else."""
    found, shape = np.asarray(metadata.get(key)), np.shape(default)
    fits = found.dtype.kind in "iuf" and found.shape in ((), shape)
    return np.broadcast_to(found if fits else default, shape).astype(np.float64)


def to_json(metadata: dict[str, Any]) -> str:
    return json.dumps(portable(metadata), default=_as_list)


def _as_list(value: Any) -> Any:
    if hasattr(value, "to_wkt"):  # pyproj's or rasterio's coordinate system
        return value.to_wkt()
    if not isinstance(value, np.ndarray | np.generic):
        raise ValueError(f"metadata must be numbers, text, lists and dicts, not a {type(value).__name__}")
    return value.tolist() if value.dtype.kind in "biuf" else value.astype(str).tolist()
