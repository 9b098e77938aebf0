"""The points that boxes hold."""

from typing import Any

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._types import COUNT_BOXES, FIRST_BOX, LIST_BOXES, MAX_ROWS, Array, HostArray
from ..ragged.rows import Members
from ..search._search import row_splits_of


def _check(
    backend: Backend, points: Array, boxes: Array, margin: Any, splits: Array | None, box_splits: Array | None
) -> tuple[Array, HostArray, Array, HostArray]:
    points, boxes = checks.points(backend, "points", points), checks.boxes(backend, "boxes", boxes)
    (margin,) = checks.numbers("margin", margin, (1,), "a number")
    clouds = checks.splits("splits", splits, len(points))
    box_splits = checks.matching_splits("box_splits", box_splits, len(boxes), clouds)
    return points, clouds, backend.kernels.box_table(boxes, float(margin)), box_splits


def points_in_boxes(
    points: Array,
    boxes: Array,
    *,
    margin: float = 0,
    splits: Array | None = None,
    box_splits: Array | None = None,
) -> Array:
    """Each point's lowest-numbered box, or -1. A box's faces are inside it.

    Parameters
    ----------
    points : (N, 3 or more)
    boxes : (M, 7 or more)
        The centre's x, y and z, the full sizes dx, dy and dz, and the heading: the angle from +x to the dx
        side, anticlockwise in radians. A box with a negative size, or a NaN or infinity, holds nothing.
    margin : float
        Moves every face outwards, or if negative inwards.
    splits, box_splits : (B + 1,) integers, optional
        Each cloud's points and boxes.

    Returns
    -------
    (N,) int32

    Examples
    --------
    >>> points_in_boxes([[0, 1.5, 0], [1.5, 0, 0]], [[0, 0, 0, 4, 2, 2, 1.57]])
    array([ 0, -1], dtype=int32)
    """
    with backend_for(points=points, boxes=boxes) as backend:
        scene = _check(backend, points, boxes, margin, splits, box_splits)
        return backend.give(backend.kernels.find_boxes(*scene, FIRST_BOX, None, len(scene[0])))


def box_members(
    points: Array,
    boxes: Array,
    *,
    margin: float = 0,
    splits: Array | None = None,
    box_splits: Array | None = None,
) -> Members:
    """Each box's points. A point that is in several boxes is listed for each.

    The arguments are those of `points_in_boxes`.

    Examples
    --------
    >>> box_members([[0, 0, 0], [2, 0, 0], [9, 0, 0]], [[1, 0, 0, 2, 2, 2, 0], [2, 0, 0, 1, 1, 1, 0]])
    Members(rows=[0, 1, 1], row_splits=[0, 2, 3])
    """
    with backend_for(points=points, boxes=boxes) as backend:
        kernels, scene = backend.kernels, _check(backend, points, boxes, margin, splits, box_splits)
        point_splits = row_splits_of(backend, kernels.find_boxes(*scene, COUNT_BOXES, None, len(scene[0])))
        total, remedy = int(point_splits[-1]), "pass fewer boxes at a time"
        if total > MAX_ROWS:
            raise ValueError(
                f"the boxes hold {total:,} points in all, and the limit is {MAX_ROWS:,}: {remedy}"
            )
        checks.output_fits(backend, 16 * total, remedy)
        holders = kernels.find_boxes(*scene, LIST_BOXES, point_splits, total)
        rows, row_splits, _ = kernels.invert_neighbors(holders, point_splits, scene[2].shape[1], None)
        return Members(backend.give(rows), backend.give(row_splits))
