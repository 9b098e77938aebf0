import numpy as np
import pytest

from pcl_kernels.compat import pytorch3d
from tests import clouds, naive
from tests.support import assert_same, each_golden


def _pair(golden):
    return [golden[name] for name in ("p1", "p2", "lengths1", "lengths2")]


def _check_gradients(backend, golden, norm):
    found = backend.run(
        pytorch3d.knn_points_backward, *_pair(golden), golden["idx"], norm, golden["grad_dists"]
    )
    assert_same(found, (golden["grad_p1"], golden["grad_p2"]))


def _take(values, indices):
    return values[np.arange(len(values)).reshape(-1, *[1] * (indices.ndim - 1)), indices]


@each_golden("knn")
def test_knn_points(backend, golden):
    norm, k = int(golden["norm"]), int(golden["K"])
    found = backend.run(pytorch3d.knn_points, *_pair(golden), norm, k, return_nn=True)
    is_real = np.arange(k)[:, None] < golden["lengths2"][:, None, None, None]
    assert_same(
        found, (golden["dists"], golden["idx"], np.where(is_real, _take(golden["p2"], golden["idx"]), 0))
    )
    _check_gradients(backend, golden, norm)


@each_golden("knn")
def test_the_tree_gives_the_same(backend, golden, monkeypatch):
    monkeypatch.setattr("pcl_kernels.ops.search._search._prefers_brute_force", lambda *_: False)
    found = backend.run(pytorch3d.knn_points, *_pair(golden), int(golden["norm"]), int(golden["K"]))
    assert_same(found, (golden["dists"], golden["idx"], None))


@each_golden("ball_query")
def test_ball_query(backend, golden):
    found = backend.run(pytorch3d.ball_query, *_pair(golden), int(golden["K"]), float(golden["radius"]))
    neighbors = np.where(golden["idx"][..., None] >= 0, _take(golden["p2"], golden["idx"]), 0)
    assert_same(found, (golden["dists"], golden["idx"], neighbors))
    _check_gradients(backend, golden, 2)


@pytest.mark.parametrize("radius", [0, 0.125, 0.5, np.inf])
@pytest.mark.parametrize("k", [1, 40])
def test_ball_query_takes_the_lowest_indices(backend, rng, radius, k):
    points = clouds.awkward(rng, 1500)
    queries = points[: 10 if backend.name == "simulator" else 300]
    found = backend.run(
        pytorch3d.ball_query, queries[None], points[None], K=k, radius=radius, return_nn=False
    )
    for row, indices, distances in zip(
        found.idx[0], *naive.knn(points, 1500, queries=queries, squared=True), strict=True
    ):
        assert row[row >= 0].tolist() == sorted(indices[distances < radius**2])[:k]


@each_golden("farthest_point_sampling")
def test_sample_farthest_points(backend, golden):
    arguments = golden["points"], golden["lengths"], golden["K"]
    found = backend.run(pytorch3d.sample_farthest_points, *arguments, start_idxs=golden["start_idxs"])
    samples = np.where(golden["idx"][..., None] >= 0, _take(golden["points"], golden["idx"]), 0)
    assert_same(found, (samples, golden["idx"]))


def test_rows_that_are_not_finite_are_padding(backend):
    p1, p2 = np.float32([[[0, 0], [np.nan, 0]]]), np.float32([[[np.inf, 0], [2, 0]]])
    found = backend.run(pytorch3d.knn_points, p1, p2, K=2, return_nn=True)
    assert found.knn[0, 0].tolist() == [[2, 0], [0, 0]]
    gradients = backend.run(pytorch3d.knn_points_backward, p1, p2, None, None, found.idx, 2, found.dists + 1)
    assert [gradient[0].tolist() for gradient in gradients] == [[[-20, 0], [0, 0]], [[0, 0], [20, 0]]]


def test_a_random_start_is_within_each_length(rng):
    _, indices = pytorch3d.sample_farthest_points(rng.random((200, 9, 3)), [3] * 199 + [0], 1, True)
    assert set(indices[:-1, 0]) == {0, 1, 2}
    assert indices[-1, 0] == -1


def test_tensors_give_tensors(rng):
    torch = pytest.importorskip("torch")
    points, lengths = torch.from_numpy(rng.random((2, 9, 5), np.float32)), torch.tensor([9, 4])
    dists, idx, knn = pytorch3d.knn_points(points, points, lengths, lengths, K=2, return_nn=True)
    results = [dists, idx, knn, pytorch3d.knn_gather(points, idx), *pytorch3d.ball_query(points, points)]
    results += pytorch3d.sample_farthest_points(points, lengths, lengths)
    results += pytorch3d.knn_points_backward(points, points, lengths, lengths, idx, 2, dists)
    assert {type(result) for result in results} == {torch.Tensor}


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 0, 3)])
def test_empty_batches(backend, shape):
    points = np.ones(shape, np.float32)
    for function in (pytorch3d.knn_points, pytorch3d.ball_query):
        assert backend.run(function, points, points, K=2, return_nn=True).knn.shape == (*shape[:2], 2, 3)
    assert (backend.run(pytorch3d.sample_farthest_points, points, K=2)[1] == -1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: pytorch3d.knn_points(p[0], p), r"p1 must have shape \(N, P, D\)"),
        (lambda p: pytorch3d.knn_points(p, p[:1]), "must agree in N and D"),
        (lambda p: pytorch3d.knn_points(p, p, lengths2=[4, 5]), "lengths2 must be from 0 to 4"),
        (lambda p: pytorch3d.knn_gather(p, np.full((2, 1, 1), 4)), "idx must be from -1 to 3"),
        (
            lambda p: pytorch3d.sample_farthest_points(p, [2, 4], start_idxs=[2, 0]),
            "start_idxs must be from 0 to 1",
        ),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((2, 4, 3), np.float32))


def test_crowded_balls_give_their_first_rows(backend, rng, monkeypatch):
    monkeypatch.setattr(pytorch3d, "FEWEST_CROWDED_QUERIES", 64)
    queries, points, lengths = rng.normal(size=(2, 50, 3)), rng.normal(size=(2, 403, 3)), np.array([403, 250])
    found = backend.run(pytorch3d.ball_query, queries, points, None, lengths, 3, 1.5).idx
    for cloud, query in np.ndindex(2, 50):
        squares = ((points[cloud, : lengths[cloud]] - queries[cloud, query]) ** 2).sum(axis=1)
        assert found[cloud, query].tolist() == [*np.flatnonzero(squares < 1.5**2), -1, -1, -1][:3]
