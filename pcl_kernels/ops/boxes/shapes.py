"""Between boxes and the points that outline them."""

import numpy as np

from ... import _checks as checks
from ..._dispatch import backend_for, to_host
from ..._types import (
    BOX_COS,
    BOX_SIN,
    BOX_X,
    BOX_Y,
    BOX_Z,
    HALF_HEIGHT,
    HALF_LENGTH,
    HALF_WIDTH,
    MAX_ROWS,
    Array,
)
from ..ragged._reduce import reduce_rows, take_rows
from ..ragged._sorting import clouds_of

# OpenPCDet's order, along a box's length, width and height.
_CORNER_SIGNS = np.array([[1, 1, -1, -1] * 2, [1, -1, -1, 1] * 2, [-1] * 4 + [1] * 4], np.float64)


@np.errstate(over="ignore", invalid="ignore")
def box_corners(boxes: Array) -> Array:
    """Each box's corners: front left, front right, back right and back left at the bottom, then at the top.

    Parameters
    ----------
    boxes : (M, 7 or more)
        As in `points_in_boxes`. One with a negative size, or a NaN or infinity, gives NaN.

    Returns
    -------
    (M, 8, 3)

    Examples
    --------
    >>> box_corners([[0, 0, 1, 4, 2, 2, 0]])[0, :2].tolist()
    [[2.0, 1.0, 0.0], [2.0, -1.0, 0.0]]
    """
    with backend_for(boxes=boxes) as backend:
        boxes = checks.boxes(backend, "boxes", boxes)
        box, signs = backend.kernels.box_table(boxes, 0.0)[:, :, None], backend.xp.asarray(_CORNER_SIGNS)
        ahead, left = box[HALF_LENGTH] * signs[0], box[HALF_WIDTH] * signs[1]
        x = box[BOX_X] + (ahead * box[BOX_COS] - left * box[BOX_SIN])
        y = box[BOX_Y] + (ahead * box[BOX_SIN] + left * box[BOX_COS])
        corners = backend.xp.stack([x, y, box[BOX_Z] + box[HALF_HEIGHT] * signs[2]], axis=2)
        return backend.give(corners.astype(boxes.dtype, copy=False))


def fit_boxes(points: Array, labels: Array, *, splits: Array | None = None) -> Array:
    """Each cluster's upright box of least area, seen from above. It holds all of the cluster's points.

    Parameters
    ----------
    points : (N, 3 or more)
    labels : (N,) integers
        Each point's cluster, or -1, as `dbscan` gives them.
    splits : (B + 1,) integers, optional
        Each cloud's labels count from 0, and its boxes follow those of the cloud before.

    Returns
    -------
    (labels.max() + 1, 7)
        dx is the longer side, and the heading is from -pi / 2 to pi / 2. A label with no point gives NaN.

    Examples
    --------
    >>> fit_boxes([[0, 0, 0], [4, 0, 1], [4, 2, 0], [0, 2, 0], [9, 9, 9]], [0, 0, 0, 0, -1]).tolist()
    [[2.0, 1.0, 0.5, 4.0, 2.0, 1.0, 0.0]]
    """
    with backend_for(points=points, labels=labels) as backend:
        xp, points = backend.xp, checks.points(backend, "points", points)
        labels = checks.indices(backend, "labels", labels, MAX_ROWS)
        if labels.shape != (len(points),):
            raise ValueError(
                f"labels must have shape ({len(points)},), one for each point, not {labels.shape}"
            )
        splits = checks.splits("splits", splits, len(points))
        highest = to_host("labels", reduce_rows(backend, labels, None, xp.asarray(splits), "max"))
        firsts = np.cumsum([0, *np.where(np.diff(splits), highest.astype(np.int64) + 1, 0)], dtype=np.int64)
        if firsts[-1] > MAX_ROWS:
            raise ValueError(f"labels call for {firsts[-1]:,} boxes; the limit is {MAX_ROWS:,}")
        checks.output_fits(backend, 80 * int(firsts[-1]), "number the labels from 0, with no gaps")
        if len(splits) > 2:
            shifts = take_rows(backend, xp.asarray(firsts.astype(np.int32)), clouds_of(backend, splits))
            labels = xp.where(labels < 0, labels, labels + shifts)
        return backend.give(
            backend.kernels.fit_boxes(points, *backend.kernels.group_rows(labels, int(firsts[-1])))
        )
