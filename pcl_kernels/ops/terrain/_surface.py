"""A smooth surface through scattered points, by planes that are fitted from coarse cells to fine ones.

Each level of a pyramid has a sample in a cell: the centroid of the four below. Going back down, each cell
fits a plane to the samples around it, drawn weakly to what the coarser level gives there. So a gap takes the
shape of the finest level that spans it.
"""

import numpy as np

from ..._dispatch import Backend
from ..._types import MEAN, SAMPLE_HEIGHT, SAMPLE_MARGIN, SAMPLE_WEIGHT, Array, Frame

CELL_BYTES = 100  # that a surface takes while it is made


class Surface:
    """The samples of a frame, to which more may be added between fits."""

    def __init__(self, backend: Backend, frame: Frame) -> None:
        self._backend, self._frame, shapes = backend, frame, [(frame.rows, frame.columns)]
        while max(shapes[-1]) > 1:
            shapes.append(((shapes[-1][0] + 1) // 2, (shapes[-1][1] + 1) // 2))
        self._shapes = shapes
        self._levels = [backend.xp.zeros((4, rows + 3, columns + SAMPLE_MARGIN)) for rows, columns in shapes]

    def add(self, points: Array, chosen: Array) -> None:
        """``chosen`` has each cell's row of the points, or -1 to leave the cell as it is."""
        self._backend.kernels.take_samples(
            points, chosen.reshape(self._shapes[0]), self._frame, self._levels[0]
        )

    def fit(self) -> Array:
        """Each cell's height, and its rise to the next column and row. With no sample, heights are NaN."""
        xp, kernels, shapes, levels = self._backend.xp, self._backend.kernels, self._shapes, self._levels
        for fine, shape, coarse in zip(levels, shapes[1:], levels[1:], strict=False):
            kernels.coarsen_samples(fine, shape, coarse)
        planes, top = xp.zeros((3, 1, 1)), levels[-1][:, 1:2, 1:2]
        planes[0] = xp.where(top[SAMPLE_WEIGHT] > 0, top[SAMPLE_HEIGHT], np.nan)
        for shape, samples in zip(shapes[::-1], levels[::-1], strict=True):
            planes = kernels.fit_planes(samples, shape, planes)
        return planes


def surface_through(backend: Backend, points: Array, cells: Array, frame: Frame) -> Array:
    """The heights of a surface through the centroids of the points of each cell."""
    xp, kernels = backend.xp, backend.kernels
    order, row_splits = kernels.group_rows(cells, frame.rows * frame.columns)
    filled = xp.flatnonzero(row_splits[1:] > row_splits[:-1])
    centroids = kernels.segment_reduce(
        kernels.contiguous(points[:, :3].astype(np.float64, copy=False)),
        order,
        xp.concatenate([row_splits[filled], row_splits[-1:]]),
        MEAN,
    )
    chosen = xp.full(len(row_splits) - 1, -1, np.int32)
    chosen[filled] = xp.arange(len(filled), dtype=np.int32)
    surface = Surface(backend, frame)
    surface.add(centroids, chosen)
    return surface.fit()[0]
