"""Searches, sampling and edges."""

import numpy as np

import pcl_kernels as pk
from pcl_kernels.compat import open3d, pytorch3d
from tests import naive
from tests.support import assert_close, assert_same, sorted_by_row
from tests.sweep.draws import SMALL, up_to


def _search_inputs(draw):
    """Points, and the options of a search. A large cloud has few queries, for the references' sake."""
    points = draw.cloud(draw.pick(3, 3, 3, 3, 1, 2, 4, 9))
    options = {"norm": draw.pick(2, 2, 2, 1, np.inf), "splits": draw.splits}
    if draw.size > 2 * SMALL or draw.chance(0.4):
        count = draw.pick(0, 1, 31, 33, 70) if draw.size < 20_000 else 4
        own = points[draw.rng.integers(0, draw.size, count // 2)] if draw.size else points
        queries = np.concatenate([draw.cloud(points.shape[1], count - len(own)), own])
        options |= {"queries": queries, "query_splits": draw.matching_splits(count)}
    return points, options


def _by_index(draw, method, points, *arguments, splits, queries=None, **options):
    index = draw.call(pk.Index, points, splits=splits, all_columns=True)
    return draw.run(getattr(index, method), queries, *arguments, **options)


def check_knn(draw):
    points, options = _search_inputs(draw)
    k = draw.pick(255, 256, 257, 520) if draw.chance(0.1) else draw.width()
    options["squared"] = draw.chance(0.5)
    expected = naive.knn(points, k, **options)
    if draw.chance(0.4):
        options["radius"] = draw.radius()
        within = naive.radius_search(points, **options).row_splits
        is_far = np.arange(k) >= np.diff(within)[:, None]
        expected.indices[is_far], expected.distances[is_far] = -1, np.inf
    for method in ("tree", "brute"):
        assert_same(draw.run(pk.knn, points, k, method=method, all_columns=True, **options), expected)
    assert_same(_by_index(draw, "knn", points, k, **options), expected)


@up_to(20_000)
def check_knn_of_a_whole_cloud(draw):
    """Where the tree guesses from one query to the next. Brute force is held to the reference above."""
    points, k = draw.cloud(), draw.width()
    expected = pk.knn(points, k, method="brute", splits=draw.splits)
    assert_same(draw.run(pk.knn, points, k, method="tree", splits=draw.splits), expected)


def check_radius_search(draw):
    (points, options), radius, cap = _search_inputs(draw), draw.radius(), draw.width()
    expected = naive.radius_search(points, radius, **options)
    counts = np.diff(expected.row_splits).astype(np.int32)
    assert_same(draw.run(pk.radius_search, points, radius, sort=True, all_columns=True, **options), expected)
    unsorted = draw.run(pk.radius_search, points, radius, all_columns=True, **options)
    assert_same(sorted_by_row(unsorted), sorted_by_row(expected))
    assert_same(draw.run(pk.radius_count, points, radius, all_columns=True, **options), counts)
    assert_same(_by_index(draw, "radius_count", points, radius, **options), counts)

    kept = np.arange(len(expected.indices)) - expected.row_splits[:-1].repeat(counts) < cap
    capped = pk.NeighborList(
        expected.indices[kept], np.r_[0, counts.clip(0, cap).cumsum()], expected.distances[kept]
    )
    assert_same(_by_index(draw, "radius_search", points, radius, max_neighbors=cap, **options), capped)


def check_farthest_point_sample(draw):
    points, count = (
        draw.cloud(draw.pick(3, 3, 2, 6)),
        draw.pick(draw.width(), SMALL if draw.size <= SMALL else 9),
    )
    starts = [int(draw.rng.integers(max(span.stop - span.start, 1))) for span in draw.spans()]
    options = {"start": starts, "splits": draw.splits}
    found = draw.run(pk.farthest_point_sample, points, count, all_columns=True, **options)
    assert_same(found, naive.farthest_point_sample(points, count, **options))


def check_invert_neighbors(draw):
    targets, row_splits = draw.pick(1, 9, draw.size + 1), draw.segments()
    indices, attributes = draw.indices(targets, draw.size), draw.numbers(draw.size, *draw.pick((), (3,)))
    expected = naive.invert_neighbors(indices, row_splits, targets, attributes)
    assert_same(draw.run(pk.invert_neighbors, indices, row_splits, targets, attributes), expected)
    found = draw.run(open3d.invert_neighbors_list, targets, indices, row_splits, attributes)
    assert [field.tolist() for field in found] == [field.tolist() for field in vars(expected).values()]


def _knn_gradients(grad, points, queries, indices):
    """Of squared distances."""
    gaps = queries[:, None].astype(float) - np.vstack([points, np.zeros(points.shape[1])])[indices]
    slopes = np.where(indices[..., None] >= 0, 2 * grad[..., None] * gaps, 0)
    by_point = np.zeros((len(points) + 1, points.shape[1]))
    np.add.at(by_point, indices, -slopes)
    return by_point[:-1], slopes.sum(axis=1)


@up_to(20_000)
def check_knn_backward(draw):
    dimensions, k, count = draw.pick(3, 1, 5), draw.width(), draw.pick(1, draw.size // 2 + 1)
    points, queries = draw.numbers(count, dimensions), draw.numbers(draw.size, dimensions)
    grad, indices = draw.numbers(draw.size, k), draw.indices(count, draw.size, k)
    expected = _knn_gradients(grad, points, queries, indices)
    found = draw.run(pk.knn_backward, grad, points, indices, queries=queries, squared=True, all_columns=True)
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted, 0)
    if count >= k:
        arguments = queries[None], points[None], None, None, indices[None], 2, grad[None]
        for actual, wanted in zip(
            draw.run(pytorch3d.knn_points_backward, *arguments), expected[::-1], strict=True
        ):
            assert_close(actual[0], wanted, 0)


@up_to(5000)
def check_pytorch3d(draw):
    points, k, radius = draw.cloud(), draw.width(), draw.dtype(draw.radius())
    queries = draw.cloud(rows=draw.pick(1, 40))
    indices, squares = naive.knn(points, max(k, draw.size), queries=queries, squared=True)
    nearest = indices[:, :k]

    found = draw.run(pytorch3d.knn_points, queries[None], points[None], K=k)
    assert found.idx[0].tolist() == nearest.clip(0).tolist()
    assert_same(found.dists[0], np.where(nearest < 0, 0, squares[:, :k]))
    values = draw.numbers(draw.size, 2)
    gathered = draw.run(pytorch3d.knn_gather, values[None], nearest[None])
    assert_same(gathered[0], np.vstack([values, np.zeros(2, draw.dtype)])[nearest])

    ball = draw.run(pytorch3d.ball_query, queries[None], points[None], K=k, radius=radius).idx[0]
    for actual, rows, lengths in zip(ball, indices, squares, strict=True):
        assert actual.tolist() == [*sorted(rows[lengths < radius * radius]), *[-1] * k][:k]

    _, samples = draw.run(pytorch3d.sample_farthest_points, points[None], K=k)
    assert samples[0].tolist() == [*naive.farthest_point_sample(points, k).indices, *[-1] * k][:k]
