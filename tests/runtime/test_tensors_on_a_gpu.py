"""CUDA tensors: PyTorch's streams, allocator and graphs."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels._scene import Scene
from tests import clouds
from tests.cases import CASES, POINTS, arrays_in

torch = pytest.importorskip("torch")


@pytest.fixture
def old_pytorch(simulator, monkeypatch):
    """As far as version 2.4 is used: a stream has `cuda_stream`, and no `__cuda_stream__`."""
    cuda = simulator.xp.cuda
    monkeypatch.setattr(cuda, "UnownedMemory", object, raising=False)
    monkeypatch.setattr(cuda.Stream, "from_external", lambda stream: stream.__cuda_stream__(), raising=False)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=77))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 5 << 30)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 2 << 30)
    yield pk._dispatch._CudaBackend(0, torch)
    pk._dispatch._load_bridge.cache_clear()
    sys.modules.pop("pcl_kernels._cuda.tensors", None)


def test_streams_of_any_version_are_used(old_pytorch):
    assert old_pytorch._bridge.stream() == (0, 77)


def test_what_pytorch_has_cached_counts_as_free(old_pytorch):
    assert old_pytorch.free_memory() == (1 + 5 - 2) << 30


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_tensors_on_a_side_stream_give_what_cupy_arrays_give(gpu, name):
    expected = arrays_in(CASES[name](Scene(POINTS, gpu.put))())
    with torch.cuda.stream(torch.cuda.Stream()):
        found = arrays_in(CASES[name](Scene(POINTS, lambda array: torch.tensor(array, device="cuda")))())
        for key, array in found.items():
            if not key.endswith(".splits"):
                assert array.is_cuda
                np.testing.assert_array_equal(array.cpu().numpy(), expected[key].get(), strict=True)


@pytest.mark.gpu
def test_strided_tensors(gpu):
    points = torch.rand(6, 500, device="cuda").T[::2, 1:4]
    assert torch.equal(pk.knn(points, 4).indices.cpu(), pk.knn(points.cpu(), 4).indices)


@pytest.mark.gpu
def test_results_for_tensors_come_from_pytorchs_allocator(gpu):
    points, pool = torch.rand(50_000, 3, device="cuda"), gpu.xp.get_default_memory_pool()
    ours, theirs = pool.used_bytes(), torch.cuda.memory_allocated()
    found = pk.knn(points, 8)
    assert pool.used_bytes() <= ours
    assert torch.cuda.memory_allocated() >= theirs + found.indices.nbytes + found.distances.nbytes
    assert found.distances._base is None  # or a Function's output could not go through relu_


@pytest.mark.gpu
def test_a_layer_of_tensors_is_captured_in_a_graph(gpu, rng):
    found = pk.kernel_map(clouds.sites(rng, 3000)).to(torch.device("cuda"))
    features, weights = torch.randn(3000, 32).half().cuda(), torch.randn(27, 32, 32).half().cuda()

    def step():
        out = pk.sparse_conv(features, weights, found)
        return out, *pk.sparse_conv_backward(out, features, weights, found)

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = step()
    features.normal_()
    graph.replay()
    assert all(map(torch.equal, captured, step()))
