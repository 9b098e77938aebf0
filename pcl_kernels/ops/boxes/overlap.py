"""How far boxes overlap, and non-maximum suppression."""

import numpy as np

from ... import _checks as checks
from ..._dispatch import Backend, backend_for
from ..._types import Array
from ..ragged._reduce import take_rows
from ..ragged._sorting import clouds_of, sort_keys, stable_order


def box_iou(
    a: Array, b: Array, *, bev: bool = False, splits: Array | None = None, b_splits: Array | None = None
) -> Array:
    """The intersection over union of every pair of boxes, computed in float64 about one of the two.

    Parameters
    ----------
    a, b : (A, 7 or more) and (B, 7 or more)
        As in `points_in_boxes`.
    bev : bool
        Compare the areas seen from above, and not the volumes.
    splits, b_splits : integers, optional
        Each cloud's rows of ``a`` and of ``b``. Boxes of different clouds do not overlap.

    Returns
    -------
    (A, B), from 0 to 1
        It is 0 for a box with no area or volume, a negative size, or a NaN or infinity.

    Examples
    --------
    >>> box_iou([[0, 0, 0, 4, 2, 2, 0]], [[2, 0, 0, 4, 2, 2, 0], [0, 0, 1, 4, 2, 4, 0]]).round(3)
    array([[0.333, 0.5  ]])
    """
    with backend_for(a=a, b=b) as backend:
        a, b = checks.boxes(backend, "a", a), checks.boxes(backend, "b", b)
        splits = checks.splits("splits", splits, len(a))
        b_splits = checks.matching_splits("b_splits", b_splits, len(b), splits)
        dtype = np.promote_types(a.dtype, b.dtype)
        checks.output_fits(backend, len(a) * len(b) * dtype.itemsize, "pass fewer rows of a at a time")
        tables = backend.kernels.box_table(a, 0.0), splits, backend.kernels.box_table(b, 0.0), b_splits
        return backend.give(backend.kernels.box_iou(*tables, bool(bev), dtype))


def nms(
    boxes: Array,
    scores: Array,
    threshold: float,
    *,
    max_candidates: int | None = None,
    max_kept: int | None = None,
    splits: Array | None = None,
) -> Array:
    """Keep each box unless a better one that is kept overlaps it, seen from above. No table of pairs is made.

    Parameters
    ----------
    boxes : (M, 7 or more)
        As in `points_in_boxes`. One with a negative size, a NaN or infinity, or a NaN score, is never kept.
    scores : (M,)
        The lowest row wins a tie.
    threshold : float, from 0 to 1
        A box is dropped if its BEV IoU with a kept one is above this.
    max_candidates, max_kept : int, optional
        Consider only so many of the best boxes; return only so many. Both are for each cloud.
    splits : (B + 1,) integers, optional
        Each cloud's boxes, or each class's, which do not suppress each other.

    Returns
    -------
    (K,) int32
        The kept rows: best first, and cloud after cloud.

    Examples
    --------
    >>> nms([[0, 0, 0, 4, 2, 2, 0], [1, 0, 0, 4, 2, 2, 0], [9, 0, 0, 4, 2, 2, 0]], [0.6, 0.9, 0.3], 0.5)
    array([1, 2], dtype=int32)
    """
    (threshold,) = checks.numbers("threshold", threshold, (1,), "a number")
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be from 0 to 1, not {threshold}")
    caps = checks.cap("max_candidates", max_candidates), checks.cap("max_kept", max_kept)
    with backend_for(boxes=boxes, scores=scores) as backend:
        xp, boxes = backend.xp, checks.boxes(backend, "boxes", boxes)
        scores = checks.rows(backend, "scores", scores)
        if scores.shape != (len(boxes),):
            raise ValueError(f"scores must have shape ({len(boxes)},), one for each box, not {scores.shape}")
        splits = checks.splits("splits", splits, len(boxes))
        table, clouds = backend.kernels.box_table(boxes, 0.0), clouds_of(backend, splits)
        order = stable_order(backend, ~sort_keys(xp, scores), splits)
        is_candidate = (table[0] == table[0]) & (scores == scores)
        order = _first_of_each(backend, order[take_rows(backend, is_candidate, order)], clouds, caps[0])
        is_kept = backend.kernels.nms(table, order, clouds, float(threshold))
        return backend.give(_first_of_each(backend, order[is_kept], clouds, caps[1]))


def _first_of_each(backend: Backend, rows: Array, clouds: Array, cap: int) -> Array:
    """Of rows that go cloud after cloud. A row is past the cap if the one so far before it has its cloud."""
    if cap >= len(rows):
        return rows
    owners = take_rows(backend, clouds, rows)
    return backend.xp.concatenate([rows[:cap], rows[cap:][owners[cap:] != owners[:-cap]]])
