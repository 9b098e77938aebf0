"""Rectangles on the map: west, south, east and north. Each includes its west and south edges only."""

import numpy as np

from .._types import HostArray

Box = tuple[float, float, float, float]


def as_box(edges: HostArray) -> Box:
    west, south, east, north = edges.tolist()
    return west, south, east, north


def grown(box: Box, margin: float) -> Box:
    return as_box(np.add(box, [-margin, -margin, margin, margin]))


def around(boxes: HostArray) -> Box:
    return as_box(np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]))


def common(boxes: HostArray, box: Box) -> HostArray:
    """The part of each of `boxes` that is in `box`, which is turned inside out where there is none."""
    return np.hstack([np.maximum(boxes[..., :2], box[:2]), np.minimum(boxes[..., 2:], box[2:])])


def meets(boxes: HostArray, box: Box) -> HostArray:
    west, south, east, north = box
    return (boxes[:, 0] < east) & (boxes[:, 2] > west) & (boxes[:, 1] < north) & (boxes[:, 3] > south)


def holds(box: Box, xyz: HostArray) -> HostArray:
    (west, south, east, north), x, y = np.array(box), xyz[:, 0], xyz[:, 1]
    return (x >= west) & (x < east) & (y >= south) & (y < north)


def square(column: int, row: int, side: float) -> Box:
    return column * side, row * side, (column + 1) * side, (row + 1) * side


def squares_of(xyz: HostArray, side: float) -> HostArray:
    """The column and row of each `square` that holds some of the points."""
    xy = xyz[:, :2].astype(np.float64, order="C")
    places = np.floor(xy / side)
    places -= xy < places * side  # the division may have rounded across an edge
    places += xy >= (places + 1) * side
    pairs = places.view(np.complex128).ravel()  # which sort far faster than rows do
    return np.unique(pairs).view(np.float64).reshape(-1, 2).astype(np.int64)
