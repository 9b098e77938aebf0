"""Every kind of array goes in, and the same kind comes out."""

import inspect

import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels import _cpu
from pcl_kernels._primitives import Primitives
from tests.support import assert_same, run_python

SETTINGS = {"voxel_size": 0.5, "bounds": (-2, -2, -2, 2, 2, 2), "max_points": 3}


@pytest.fixture
def scan(rng):
    return rng.normal(0, 1, (400, 6)).astype(np.float32)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def tensor(request):
    """Makes tensors on each device."""
    torch = pytest.importorskip("torch")
    if request.param == "cuda":
        request.getfixturevalue("gpu")
        if not torch.cuda.is_available():
            pytest.skip("PyTorch has no GPU")
    return lambda array, **options: torch.tensor(array, device=request.param, **options)


@pytest.mark.parametrize(
    "view",
    [lambda a: a[:, :3], lambda a: a[::-2], lambda a: a[:, ::2], lambda a: a[5:, 1:5], lambda a: a[:3].T],
    ids=["columns", "reversed rows", "every other column", "offset", "transposed"],
)
def test_strided_views_give_their_copys_result(backend, scan, view):
    expected = pk.voxelize(view(scan).copy(), **SETTINGS)
    assert_same(backend.run(pk.voxelize, view(backend.put(scan)), **SETTINGS), expected)


def test_every_kind_of_host_array_works_and_is_left_alone(scan, tmp_path):
    np.save(tmp_path / "scan.npy", scan)
    kinds = [
        np.asfortranarray(scan),
        scan.astype(scan.dtype.newbyteorder()),
        np.load(tmp_path / "scan.npy", mmap_mode="r"),
        np.frombuffer(b"\0" + scan.tobytes(), np.float32, offset=1).reshape(scan.shape),
    ]
    expected = pk.voxelize(scan.copy(), **SETTINGS)
    for points in kinds:
        assert_same(pk.voxelize(points, **SETTINGS), expected)
        np.testing.assert_array_equal(points, scan)
    assert pk.voxel_map(np.broadcast_to(scan[0], (50, 6)), 1).counts.tolist() == [50]


@pytest.mark.parametrize(
    ("given", "used"), [("float16", "float32"), ("int16", "float64"), ("uint8", "float64")]
)
def test_narrow_coordinates_widen(backend, scan, given, used):
    points = np.abs(scan).astype(given)
    assert_same(backend.run(pk.voxelize, points, **SETTINGS), pk.voxelize(points.astype(used), **SETTINGS))


def test_lists_become_numpy_arrays(scan):
    assert_same(pk.voxelize(scan.tolist(), **SETTINGS), pk.voxelize(scan.astype(float), **SETTINGS))
    assert pk.voxelize([], **SETTINGS).points.shape == (0, 3, 3)


def test_results_own_their_memory(scan):
    splits = np.array([0, 100, 400])
    voxels = pk.voxelize(scan, **SETTINGS, splits=splits)
    thinned = pk.voxel_downsample(scan, 1, splits=splits)
    fields = [*vars(voxels).values(), thinned.points, *vars(thinned.voxel_map).values(), *pk.pack([scan])]
    assert all(
        field.flags.owndata and field is not splits for field in fields if isinstance(field, np.ndarray)
    )


def test_a_masked_array_is_refused(scan):
    with pytest.raises(TypeError, match="filled"):
        pk.voxel_map(np.ma.masked_less(scan, 0), 1)


def test_mixed_devices_are_refused(simulator):
    with pytest.raises(ValueError, match="values is on GPU 0 but indices is on the CPU"):
        pk.gather(simulator.put(np.ones(3)), np.array([0]))


def test_kernels_run_on_the_arrays_device(simulator, scan):
    with simulator.xp.cuda.Device(1):
        points = simulator.put(scan)
    assert pk.voxelize(points, **SETTINGS).points.device.id == 1


def test_tensors_give_tensors_on_their_device(tensor, scan):
    points = tensor(scan)[:, :4]
    thinned = pk.voxel_downsample(points, tensor([0.5] * 3), splits=tensor([0, 150, 400]))
    expected = pk.voxel_downsample(scan[:, :4], 0.5, splits=[0, 150, 400])
    cells, expected_cells = thinned.voxel_map, expected.voxel_map
    assert_same(cells.splits, expected_cells.splits)
    pairs = [
        (thinned.points, expected.points),
        (cells.coords, expected_cells.coords),
        (pk.voxel_reduce(points > 0, cells, "max"), pk.voxel_reduce(scan[:, :4] > 0, expected_cells, "max")),
        (cells.to_points(cells.counts, fill=0), expected_cells.to_points(expected_cells.counts, fill=0)),
        (pk.pack([points, points[:0]]).values, scan[:, :4]),
        (pk.voxelize(points[:0], **SETTINGS).points, np.zeros((0, 3, 4), np.float32)),
        (pk.compat.paddle.hard_voxelize(points, *SETTINGS.values(), 9)[3], np.array([9], np.int32)),
    ]
    for result, reference in pairs:
        assert result.device == points.device
        assert_same(result.cpu().numpy(), reference)


def test_tensors_are_not_copied(tensor, scan):
    points = tensor(scan)
    with pk._dispatch.backend_for(points=points) as backend:
        assert backend.give(backend.take("points", points)).data_ptr() == points.data_ptr()


def test_a_tensor_that_requires_grad_is_refused_only_in_grad_mode(tensor, scan):
    import torch

    points = tensor(scan, requires_grad=True)
    with pytest.raises(ValueError, match=r"points\.detach\(\)"):
        pk.voxel_map(points, 1)
    with torch.no_grad():
        assert pk.voxel_map(points, 1).counts.sum() == len(scan)


def test_tensors_that_numpy_cannot_hold_are_named(tensor, scan):
    with pytest.raises(TypeError, match=r"points.*float8"):
        pk.voxel_map(tensor(scan).to(pytest.importorskip("torch").float8_e4m3fn), 1)
    with pytest.raises(TypeError, match="device meta"):
        pk.voxel_map(tensor(scan).to("meta"), 1)


@pytest.mark.gpu
def test_work_follows_pytorchs_current_stream(gpu, scan):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    source, points = torch.tensor(scan, device="cuda"), torch.zeros(scan.shape, device="cuda")
    pk.voxelize(source, **SETTINGS)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would find zeros
        points.copy_(source)
        result = pk.voxelize(points, **SETTINGS).points.cpu()
    assert_same(result.numpy(), pk.voxelize(scan, **SETTINGS).points)


def test_both_backends_offer_the_same_primitives(simulator):
    cuda = pk._dispatch.backend_for(points=simulator.put(np.zeros(1))).kernels
    assert cuda is not _cpu
    names = [name for name in vars(Primitives) if not name.startswith("_")]
    assert len(names) > 40
    for name in names:
        on_gpu, on_cpu = (str(inspect.signature(getattr(kernels, name))) for kernels in (cuda, _cpu))
        assert on_gpu.replace("_cuda", "_cpu") == on_cpu  # each has a type of its own for a tree


def test_importing_the_package_loads_nothing_heavy():
    heavy = "{'numba', 'cupy', 'torch', 'dask', 'matplotlib', 'tqdm'}"
    assert (
        run_python(f"import sys; from pcl_kernels import *; print(sorted({heavy} & set(sys.modules)))")
        == "[]"
    )
