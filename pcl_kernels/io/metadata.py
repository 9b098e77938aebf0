"""A cloud's metadata as JSON, for the formats that can hold any text."""

import json
from typing import Any

import numpy as np

KEY = "pcl_kernels_metadata"
LAS_HEADER = "las_header"  # laspy's object, which only a LAS file can hold
STANDARD_TIME = "standard_gps_time"  # whether gps_time is that, or seconds of a week


def portable(metadata: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if name != LAS_HEADER}


def to_json(metadata: dict[str, Any]) -> str:
    return json.dumps(portable(metadata), default=_as_list)


def _as_list(value: Any) -> Any:
    if hasattr(value, "to_wkt"):  # pyproj's or rasterio's coordinate system
        return value.to_wkt()
    if not isinstance(value, np.ndarray | np.generic):
        raise ValueError(f"metadata must be numbers, text, lists and dicts, not a {type(value).__name__}")
    return value.tolist() if value.dtype.kind in "biuf" else value.astype(str).tolist()
