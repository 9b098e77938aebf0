"""Choose points that cover a cloud evenly."""

from dataclasses import dataclass

import numpy as np

from ... import _checks as checks
from ..._dispatch import backend_for
from ..._repr import summarised
from ..._types import Array, HostArray
from ._search import check_points


@summarised
@dataclass(frozen=True, eq=False)
class Sample:
    """Rows chosen from each cloud.

    Attributes
    ----------
    indices : (S,) int32, into the packed rows, in the order chosen
    splits : (B + 1,) int64, on the host
    """

    indices: Array
    splits: HostArray


def farthest_point_sample(
    points: Array,
    n: int | Array,
    *,
    start: int | Array = 0,
    splits: Array | None = None,
    all_columns: bool = False,
) -> Sample:
    """Choose the point farthest from those chosen so far, again and again. Ties go to the lowest index.

    No row is chosen twice, and a missing one never is, so a cloud gives at most its finite points.

    Parameters
    ----------
    points : (N, D)
    n : int, or one per cloud
    start : int, or one per cloud
        The first sample, counted within its cloud. If that row is missing the next finite one is taken,
        going round at the cloud's end.
    splits : (B + 1,) integers, optional
    all_columns : bool
        Needed where D is above 3.

    Returns
    -------
    Sample

    Examples
    --------
    >>> farthest_point_sample([[0], [1], [4], [9]], 3).indices
    array([0, 3, 2], dtype=int32)
    """
    with backend_for(points=points) as backend:
        batch = check_points(backend, points, splits, all_columns)
        rows = batch.splits[1:] - batch.splits[:-1]
        wanted, start = checks.per_cloud("n", n, len(rows)), checks.per_cloud("start", start, len(rows))
        if start.any() and (is_past_end := (start >= rows) & (rows > 0) & (wanted > 0)).any():
            cloud = is_past_end.argmax()
            raise ValueError(
                f"start must be below {rows[cloud]}, the rows of cloud {cloud}, not {start[cloud]}"
            )
        sample_splits = np.zeros(len(batch.splits), np.int64)
        prepared = backend.kernels.prepare_sampling(batch.points, batch.splits)
        np.minimum(wanted, prepared.sizes).cumsum(out=sample_splits[1:])
        starts = batch.splits[:-1] + start
        indices = backend.kernels.farthest_point_sample(
            prepared, batch.points, batch.splits, starts, sample_splits
        )
        return Sample(backend.give(indices), sample_splits)
