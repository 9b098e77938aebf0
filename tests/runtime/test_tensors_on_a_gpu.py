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


def test_memory_is_recorded_only_on_streams_other_than_its_own(old_pytorch, monkeypatch):
    memory, recorded = sys.modules["pcl_kernels._cuda.tensors"]._TensorMemory(), []
    memory.tensor, memory.bridge = SimpleNamespace(record_stream=recorded.append), old_pytorch._bridge
    monkeypatch.setattr(old_pytorch.xp.cuda.Stream, "ptr", 77, raising=False)
    for memory.stream, expected in [(77, []), (5, [77])]:
        memory.keep_for_stream()
        assert [stream.cuda_stream for stream in recorded] == expected


def test_all_that_a_map_or_an_index_lends_is_kept_for_the_stream(simulator, monkeypatch):
    features, weights = simulator.put([np.ones((9, 2)), np.ones((3, 2, 2))])
    found, index = pk.kernel_map(simulator.put(np.arange(9)[:, None])), pk.Index(features)
    pk.sparse_conv_backward(features, features, weights, found)
    kept = set()
    memory = property(lambda data: SimpleNamespace(keep_for_stream=lambda: kept.add(data.ptr)))
    monkeypatch.setattr(type(features.data), "mem", memory)
    made, tree = found._links._views._made, index._batch.tree
    for call, arrays in [
        (lambda: pk.sparse_conv(features, weights, found), [found._links.first_table, *made["plan", 0][0]]),
        (lambda: pk.sparse_conv_backward(features, features, weights, found), made["weight plan", 0][0][:2]),
        (lambda: found.out_coords, [found._sides[0].coords]),
        (lambda: index.radius_count(features, 1.0), tree[:6]),
    ]:
        kept.clear()
        call()
        assert kept >= {array.data.ptr for array in arrays}


@pytest.mark.gpu
def test_a_map_from_a_side_stream_is_not_reused_while_a_layer_waits_to_read_it(gpu, rng):
    here, side = pk.kernel_map(clouds.sites(rng, 3000)), torch.cuda.Stream()
    features, weights = torch.randn(3000, 8, device="cuda"), torch.randn(27, 8, 8, device="cuda")
    expected = pk.sparse_conv(features, weights, here.to(features.device))
    with torch.cuda.stream(side):
        found = here.to(features.device)
    torch.cuda.current_stream().wait_stream(side)
    torch.cuda._sleep(10**9)
    out = pk.sparse_conv(features, weights, found)
    del found
    with torch.cuda.stream(side):
        torch.full((27, 3000), -1, dtype=torch.int32, device="cuda")
    assert torch.equal(out, expected)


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
