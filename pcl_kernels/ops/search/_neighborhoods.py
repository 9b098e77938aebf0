"""Every point's neighbours, a part of the cloud at a time, so that all are never held at once."""

import itertools
from collections.abc import Iterator

import numpy as np

from ..._dispatch import Backend, to_host
from ..._types import MAX_NORM, MAX_ROWS, Array, Search
from ..ragged._reduce import take_rows
from ._search import Batch, row_splits_of

# A part of the searches within a radius has this many pairs, or so many for each point of the batch if that
# is more.
PART_PAIRS, PART_PAIRS_PER_POINT = 2**20, 4
MANY_NEIGHBORS = 1024  # from here, looking for copies of a point costs little beside what it may save


def nearest_in_parts(
    backend: Backend, batch: Batch, search: Search, k: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Some rows at a time, with the indices and distances of their nearest points. See ``split_queries``."""
    k = min(k, int(batch.tree.sizes.max(initial=0)))
    for queries, rows in backend.kernels.split_queries(batch.tree, k) if k else ():
        yield rows, *backend.kernels.knn(batch.tree, queries, search, k, len(rows))


def count_without_copies(backend: Backend, batch: Batch, search: Search) -> tuple[Array, Array | None]:
    """How many points are within the limit of each; and if that is many, the first row at each one's place.

    A later copy of a point then counts 0, since it can share the first one's result. A sensor's thousands of
    rows of zeros would otherwise take quadratic time. A missing point is its own first row.
    """
    xp, kernels, tree = backend.xp, backend.kernels, batch.tree
    counts = kernels.radius_count(tree, tree, search, MAX_ROWS)
    if not len(counts) or kernels.survey(counts).highest < MANY_NEIGHBORS:
        return counts, None
    rows = xp.arange(len(counts), dtype=np.int32)
    originals = kernels.knn(tree, tree, Search(MAX_NORM, limit=0.0), 1, len(rows))[0].reshape(-1)
    return xp.where(originals == rows, counts, np.int32(0)), xp.where(originals < 0, rows, originals)


def within_in_parts(
    backend: Backend, batch: Batch, search: Search, counts: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Some rows at a time, with the indices and row splits of the points within the limit, of which they have
    ``counts``. A row whose count is 0 is left out."""
    kernels = backend.kernels
    most = min(max(PART_PAIRS, PART_PAIRS_PER_POINT * len(counts)), 2**28)
    for _, rows in kernels.split_queries(batch.tree, 1):  # in curve order, so that a part's queries are close
        rows = rows[take_rows(backend, counts, rows) > 0]
        lengths = take_rows(backend, counts, rows)
        row_splits = row_splits_of(backend, lengths)
        offsets = to_host("row_splits", row_splits)
        cuts = np.unique([*offsets.searchsorted(range(0, offsets[-1], most)), len(rows)])
        for first, end in itertools.pairwise(cuts.tolist()):
            part, part_splits = rows[first:end], row_splits[first : end + 1] - int(offsets[first])
            # The rows come cloud by cloud, so they are in order as far as the clouds' borders can tell.
            splits = to_host("rows", part).searchsorted(batch.splits)
            queries = kernels.arrange_queries(take_rows(backend, batch.points, part), splits)
            total = int(offsets[end] - offsets[first])
            indices, _ = kernels.radius_search(batch.tree, queries, search, part_splits, total)
            yield part, indices, part_splits
