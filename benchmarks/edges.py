"""Inversion and gradients, on either device, over each point's 16 nearest neighbours."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import pcl_kernels as pk
from pcl_kernels._dispatch import to_host

from .clouds import Clouds, label
from .harness import Call, Job, Peer

K = 16


class Graph(NamedTuple):
    points: Any
    indices: Any  # (N, K)
    values: Any  # (N, K)
    row_splits: Any


def _graphs(clouds: Clouds, xp: Any, rows: int | None) -> list[Graph]:
    graphs = []
    for points in map(xp.asarray, clouds.xyz(rows)):
        graphs.append(Graph(points, *pk.knn(points, K), xp.arange(len(points) + 1) * K))
    return graphs


def _transposer(xp: Any) -> Peer:
    def convert(graph: Graph) -> Any:
        if xp is np:
            from scipy.sparse import csr_matrix
        else:
            from cupyx.scipy.sparse import csr_matrix
        parts = graph.values.ravel(), graph.indices.ravel(), graph.row_splits.astype(np.int32)
        return csr_matrix(parts, (len(graph.points),) * 2)

    def check(ours: pk.InvertedNeighbors, theirs: Any) -> None:
        for mine, other in zip(
            vars(ours).values(), (theirs.indices, theirs.indptr, theirs.data), strict=True
        ):
            assert np.array_equal(to_host("ours", mine), to_host("theirs", other))

    return Peer("SciPy" if xp is np else "cuSPARSE", lambda: lambda matrix: matrix.tocsc(), check, convert)


def _pytorch_backward() -> Peer:
    def build() -> Call:
        import torch

        def backward(graph: Any) -> Any:
            points, indices, grad = graph
            slopes = (points[:, None] - points.index_select(0, indices).view(-1, K, 3)) * (
                2 * grad[..., None]
            )
            return torch.zeros_like(points).index_add_(0, indices, slopes.view(-1, 3), alpha=-1), slopes.sum(
                1
            )

        return backward

    def convert(graph: Graph) -> Any:
        import torch

        points, indices, values = map(torch.from_dlpack, graph[:3])
        return points, indices.ravel().long(), values

    def check(ours: Any, theirs: Any) -> None:
        for mine, other in zip(ours, theirs, strict=True):
            scale = float(other.abs().max())
            np.testing.assert_allclose(to_host("ours", mine), other.cpu().numpy(), atol=1e-5 * scale)

    return Peer("PyTorch", build, check, convert)


def _invert(graph: Graph) -> Any:
    return pk.invert_neighbors(
        graph.indices.ravel(), graph.row_splits, len(graph.points), graph.values.ravel()
    )


def _backward(graph: Graph) -> Any:
    return pk.knn_backward(graph.values, graph.points, graph.indices, squared=True)


def jobs(clouds: Clouds, xp: Any) -> Iterator[Job]:
    for rows in (None, 1000, 1_000_000):
        inputs = functools.cache(functools.partial(_graphs, clouds, xp, rows))
        targets = {"floor": 1.6, "goal": 3} if rows is None and xp is np else {}
        yield Job(f"invert_neighbors k={K}, {label(rows)}", inputs, _invert, [_transposer(xp)], **targets)
        yield Job(f"knn_backward k={K}, {label(rows)}", inputs, _backward, [_pytorch_backward()])
