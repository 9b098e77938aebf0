"""Other libraries' searches on the CPU. Each takes (points, queries), and builds its own index."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .harness import Call, Peer


def _same_distances(ours: Any, theirs: Any, *, squared: bool = False, atol: float = 1e-6) -> None:
    """Peers break ties in other ways, so the distances are what has to agree."""
    distances = np.asarray(theirs).reshape(ours[1].shape)
    np.testing.assert_allclose(np.sqrt(distances) if squared else distances, ours[1], rtol=1e-4, atol=atol)


def _pykdtree(points: Any) -> Callable[[Any, int], Any]:
    from pykdtree.kdtree import KDTree

    tree = KDTree(points)
    return lambda queries, k: tree.query(queries, k)[0]


def _napf(points: Any) -> Callable[[Any, int], Any]:
    import napf

    tree = napf.KDT(points, nthread=numba.get_num_threads())
    return lambda queries, k: tree.knn_search(queries, k)[0]


def _scipy(points: Any) -> Callable[[Any, int], Any]:
    from scipy.spatial import cKDTree

    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
    return lambda queries, k: tree.query(queries, k, workers=numba.get_num_threads())[0]


def _pgeof(points: Any) -> Callable[[Any, int], Any]:
    import pgeof

    return lambda queries, k: pgeof.knn_search(points, queries, k)[1]


_TREES = {
    "pykdtree": (_pykdtree, False),
    "napf": (_napf, True),
    "SciPy": (_scipy, False),
    "pgeof": (_pgeof, True),
}


def trees(
    k: int, names: str = "pykdtree napf pgeof SciPy", *, built_on: Callable[[], Any] | None = None
) -> list[Peer]:
    """The k-d trees; pgeof's takes only 3-D float32. ``built_on`` has them built beforehand."""

    def peer(name: str) -> Peer:
        make, squared = _TREES[name]

        def build() -> Call:
            query = make(built_on() if built_on else np.zeros((1, 3), np.float32))
            return lambda pair: (query if built_on else make(pair[0]))(pair[1], k)

        return Peer(name, build, lambda ours, theirs: _same_distances(ours, theirs, squared=squared))

    return list(map(peer, names.split()))


def faiss_flat(k: int) -> Peer:
    def build() -> Call:
        import faiss

        return lambda pair: faiss.knn(pair[1], pair[0], k)[0]

    def check(ours: Any, theirs: Any) -> None:
        np.testing.assert_allclose(theirs, ours.distances**2, atol=1e-3)  # it expands the square

    return Peer("faiss", build, check)


def _same_counts(ours: Any, theirs: Any) -> None:
    """Peers fuse their arithmetic or exclude the radius itself, so a few pairs in a million differ."""
    counts = ours if isinstance(ours, np.ndarray) else np.diff(ours.row_splits)
    assert np.abs(counts - theirs).sum() <= 1e-4 * counts.sum()


def open3d_radius(radius: float) -> Peer:
    def build() -> Call:
        import torch
        from open3d.ml.torch.layers import FixedRadiusSearch

        layer = FixedRadiusSearch(return_distances=True)
        return lambda pair: layer(*map(torch.from_numpy, pair), radius)

    return Peer(
        "Open3D", build, lambda ours, theirs: _same_counts(ours, theirs.neighbors_row_splits.diff().numpy())
    )


def napf_radius(radius: float, sort: bool) -> Peer:
    def build() -> Call:
        import napf

        return lambda pair: napf.KDT(pair[0], nthread=numba.get_num_threads()).radius_search(
            pair[1], radius**2, sort
        )

    return Peer("napf", build, lambda ours, theirs: _same_counts(ours, list(map(len, theirs[0]))))


def pgeof_radius(radius: float, max_neighbors: int) -> Peer:
    def build() -> Call:
        import pgeof

        return lambda pair: pgeof.radius_search(*pair, radius, max_neighbors)

    return Peer("pgeof", build, lambda ours, theirs: _same_counts(ours, (theirs[0] >= 0).sum(1)))


def scipy_count(radius: float) -> Peer:
    def build() -> Call:
        from scipy.spatial import cKDTree

        options = {"return_length": True, "workers": numba.get_num_threads()}
        return lambda pair: cKDTree(pair[0], balanced_tree=False).query_ball_point(pair[1], radius, **options)

    return Peer("SciPy", build, _same_counts)


def one_by_one(peer: Peer, size: int) -> Peer:
    """A peer that has no batches, called on each cloud of ``size`` rows."""

    def build() -> Call:
        call = peer.build()
        return lambda pair: [
            call([part[row : row + size] for part in pair]) for row in range(0, len(pair[0]), size)
        ]

    return Peer(peer.name, build, lambda ours, theirs: peer.check(ours, np.concatenate(theirs)))
