"""Argoverse 2 labels no points, so each takes the category of the cuboid that holds it."""

from pathlib import Path

import numpy as np
from pyarrow import compute, feather

from .._types import HostArray
from ..io.formats import naming
from ..ops.boxes.contents import points_in_boxes

# A point's label is its category's place here, counting from 1 as the dataset's own tools do.
CATEGORIES = """
    ANIMAL ARTICULATED_BUS BICYCLE BICYCLIST BOLLARD BOX_TRUCK BUS CONSTRUCTION_BARREL CONSTRUCTION_CONE DOG
    LARGE_VEHICLE MESSAGE_BOARD_TRAILER MOBILE_PEDESTRIAN_CROSSING_SIGN MOTORCYCLE MOTORCYCLIST
    OFFICIAL_SIGNALER PEDESTRIAN RAILED_VEHICLE REGULAR_VEHICLE SCHOOL_BUS SIGN STOP_SIGN STROLLER
    TRAFFIC_LIGHT_TRAILER TRUCK TRUCK_CAB VEHICULAR_TRAILER WHEELCHAIR WHEELED_DEVICE WHEELED_RIDER
""".split()  # noqa: SIM905
PLACE_AND_SIZE = ("tx_m", "ty_m", "tz_m", "length_m", "width_m", "height_m")


def labels_from_cuboids(xyz: HostArray, annotations: Path, timestamp: int) -> HostArray:
    """0 outside every cuboid. Where cuboids overlap, the first in the file wins."""
    with naming(annotations, "read"):
        table = feather.read_table(annotations).filter(compute.field("timestamp_ns") == timestamp)
        names = table["category"].to_pylist()
        if unknown := set(names) - set(CATEGORIES):
            raise ValueError(f"{unknown.pop()!r} is not one of Argoverse 2's categories")
        headings = 2 * np.arctan2(table["qz"].to_numpy(), table["qw"].to_numpy())  # cuboids are upright
        boxes = np.column_stack([*(table[name].to_numpy() for name in PLACE_AND_SIZE), headings])
    return np.array([*(CATEGORIES.index(name) + 1 for name in names), 0])[points_in_boxes(xyz, boxes)]
