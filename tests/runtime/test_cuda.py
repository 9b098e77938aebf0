"""What holds for the CUDA path alone: it compiles, seldom launches or waits, and scales on a real GPU."""

import importlib
import io
import re
import sys

import numpy as np
import pytest

import pcl_kernels as pk
from tests import clouds, cudasim, naive
from tests.backends import simulated_cupy
from tests.support import ROOT, assert_same, random_splits

SOURCE_NAMES = sorted(
    path.relative_to(ROOT / "kernels_cu").as_posix() for path in ROOT.glob("kernels_cu/*/*.cu")
)


@pytest.mark.parametrize("architecture", [75, 80, 90])
@pytest.mark.parametrize("name", SOURCE_NAMES)
def test_every_kernel_compiles_under_nvrtc_without_spills(name, architecture):
    pytest.importorskip("cupy", reason="NVRTC comes with the nvrtc extra")
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda.compiler import _NVRTCProgram

    with simulated_cupy() as cuda:
        sources = [
            item for item in cuda.launch.SOURCES if item.name == name and item.oldest_gpu <= architecture
        ]
        options = assemble_cupy_compiler_options((*sources[0].options, "--ptxas-options=-v"))
    options += (
        "-ftz=true",
        f"-arch=sm_{architecture}",
        "--device-as-default-execution-space",
    )  # as RawModule
    assert sources
    for source in sources:
        declared = set(re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", source.code()))
        assert declared == {expression.partition("<")[0] for expression in source.expressions}
        log = io.StringIO()
        program = _NVRTCProgram(source.code(), name, name_expressions=source.expressions, method="cubin")
        program.compile(options, log)
        spills = re.findall(r"(\d+) bytes spill stores", log.getvalue())
        assert len(spills) >= len(source.expressions)
        assert set(spills) == {"0"}
        assert "warning" not in log.getvalue()


@pytest.mark.parametrize(
    ("call", "launches", "syncs"),
    [
        (lambda points, cells: pk.voxelize(points, **pk.PRESETS["waymo"]), 7, 1),
        (lambda points, cells: pk.voxelize(points, **pk.PRESETS["waymo"], splits=[0, 9, 3000]), 7, 1),
        (lambda points, cells: pk.voxel_map(points, 0.1, (0, 0, 0, 9, 9, 9)), 5, 1),
        (lambda points, cells: pk.voxel_downsample(points, 0.1), 13, 2),
        (lambda points, cells: pk.voxel_reduce(points, cells), 7, 0),
        (lambda points, cells: cells.to_points(cells.coords, fill=-1), 1, 0),
        (lambda points, cells: pk.gather(points, cells.first_point), 2, 1),
        (lambda points, cells: pk.segment_reduce(points, [0, 9, 3000]), 2, 0),
        (lambda points, cells: pk.knn(points[:40, :3], 4), 2, 0),
        (lambda points, cells: pk.knn(points[:40, :3], 4, method="tree"), 6, 1),
        (lambda points, cells: pk.radius_search(points[:40, :3], 1), 7, 2),
        (lambda points, cells: pk.farthest_point_sample(points[:40, :3], 4), 2, 1),
        (lambda points, cells: pk.invert_neighbors(cells.first_point[:9], [0, 9], 3000), 7, 1),
        (lambda points, cells: pk.kernel_map(cells.coords[:40]), 2, 1),
        (lambda points, cells: pk.kernel_map(cells.coords[:40], stride=2, outputs="reached"), 5, 3),
        (lambda points, cells: pk.trilinear_devoxelize(points.reshape(10, 10, 30, 4), points), 2, 0),
        (lambda points, cells: pk.knn(points[:40, :3], 4, queries=points[:9, :3], method="tree"), 8, 1),
        (lambda points, cells: pk.trilinear_devoxelize_backward(points, points, (4, 4, 4, 4)), 9, 0),
        (lambda points, cells: pk.estimate_normals(points[:40]), 7, 1),
        (lambda points, cells: pk.statistical_inliers(points[:40]), 11, 1),
        (lambda points, cells: pk.radius_inliers(points[:40], 1, 2), 6, 1),
        (lambda points, cells: pk.dbscan(points[:40], 1, 3), 21, 4),
        (lambda points, cells: pk.fit_plane(points, 1), 9, 9),
        (lambda points, cells: pk.in_bounds(points, (0, 0, 0, 1, 1, 1)), 1, 0),
        (lambda points, cells: pk.transform(points, np.eye(4)), 1, 0),
        (lambda points, cells: pk.range_image(points, 8, 8, fov_up_deg=90, fov_down_deg=0), 2, 1),
        (lambda points, cells: pk.to_cylindrical(points), 1, 0),
        (lambda points, cells: pk.scatter_reduce(points, cells.point_to_voxel, 3000), 8, 1),
        (
            lambda points, cells: pk.voxel_reduce_backward(points[cells.first_point], points, cells, "max"),
            10,
            0,
        ),
        (lambda points, cells: cells.members(), 5, 1),
        (lambda points, cells: pk.unique_sites(cells.coords[:40]), 5, 2),
        (lambda points, cells: pk.find_sites(cells.coords[:40], cells.coords[:9]), 2, 1),
        (lambda points, cells: pk.curve_order(cells.coords, "hilbert"), 4, 2),
        (
            lambda points, cells: pk.pillar_features(
                points[:9, None], cells.coords[:9], cells.counts[:9] * 0, 1, None
            ),
            3,
            1,
        ),
        (lambda points, cells: pk.cast_rays(points, (0, 0, 0), 1, (0, 0, 0, 4, 4, 4)), 2, 0),
        (lambda points, cells: pk.points_in_boxes(points, points.reshape(-1, 8)[:9]), 2, 0),
        (lambda points, cells: pk.box_members(points, points.reshape(-1, 8)[:9]), 8, 1),
        (lambda points, cells: pk.box_iou(*[points.reshape(-1, 8)[:9]] * 2), 3, 0),
        (lambda points, cells: pk.nms(points.reshape(-1, 8)[:9], points[:9, 0], 0.1), 6, 3),
        (lambda points, cells: pk.fit_boxes(points[:40], cells.counts[:40]), 6, 2),
        (lambda points, cells: pk.to_dense(points[:9], cells.coords[:9], (40, 40, 40)), 1, 2),
        (
            lambda points, cells: pk.KernelMap.from_pairs(*[[cells.first_point[:9]] * 27] * 2, 3000, 3000),
            3,
            5,
        ),
        (lambda points, cells: pk.scan_ground(points), 7, 1),
        (lambda points, cells: pk.rasterize(points, 1), 5, 1),
    ],
)
def test_launches_and_waits_per_call(simulator, rng, call, launches, syncs):
    points = simulator.put(rng.uniform(0, 4, (3000, 4)).astype(np.float32))
    cells = pk.voxel_map(points, 0.1)
    cudasim.counters.reset()
    call(points, cells)
    assert (cudasim.counters.launches, cudasim.counters.syncs) == (launches, syncs)


def test_a_layer_on_a_map_that_was_used_before_never_waits(simulator):
    found = pk.kernel_map(simulator.put(np.arange(9)[:, None]))
    features, weights = simulator.put([np.ones((9, 2)), np.ones((3, 2, 2))])
    pk.sparse_conv_backward(pk.sparse_conv(features, weights, found), features, weights, found)
    cudasim.counters.reset()
    out = pk.sparse_conv(features, weights, found)
    assert (cudasim.counters.launches, cudasim.counters.syncs) == (1, 0)
    pk.sparse_conv_backward(out, features, weights, found)
    assert (cudasim.counters.launches, cudasim.counters.syncs) == (1 + 4, 0)


def test_a_maps_later_uses_wait_for_what_its_first_queued(simulator, monkeypatch):
    waited, found = [], pk.kernel_map(simulator.put(np.arange(9)[:, None]))
    monkeypatch.setattr(cudasim.cupy.cuda.Stream, "wait_event", lambda stream, event: waited.append(event))
    for expected in (0, 1):
        pk.sparse_conv(*simulator.put([np.ones((9, 2)), np.ones((3, 2, 2))]), found)
        assert len(waited) == expected


def test_a_map_is_read_on_its_own_gpu_and_has_arrived_when_it_has_moved(simulator, monkeypatch):
    cuda, here = cudasim.cupy.cuda, pk.kernel_map(np.arange(9)[:, None])
    cudasim.counters.reset()
    there, readers, get = here.to("cuda:1"), set(), cudasim.cupy.ndarray.get
    assert cudasim.counters.syncs
    monkeypatch.setattr(
        simulator.xp.ndarray, "get", lambda array: readers.add(cuda.Device().id) or get(array)
    )
    for device in ("cuda:2", "cpu"):
        there.to(device)
    assert readers == {1}
    assert there.to("cuda:1")._links is there._links  # and so its plans


def test_a_float16_result_needs_only_its_own_size_free(simulator, monkeypatch):
    found = pk.kernel_map(simulator.put(np.arange(64)[:, None]))
    features, weights = simulator.put([np.ones((64, 8), "f2"), np.ones((3, 8, 16), "f2")])
    monkeypatch.setattr(pk._checks, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(cudasim.cupy.cuda.Device, "mem_info", (64 * 16 * 2, 1 << 30))
    assert pk.sparse_conv(features, weights, found).nbytes == 64 * 16 * 2


def test_many_queries_are_sorted_and_get_the_same(simulator, rng, monkeypatch):
    monkeypatch.setattr(sys.modules["pcl_kernels._cuda.search.tree"], "UNSORTED_QUERIES", 9)
    points, queries = rng.random((2, 99, 3))
    expected = pk.radius_search(points, 0.3, queries=queries)
    assert_same(simulator.run(pk.radius_search, points, 0.3, queries=queries), expected)


def test_tiles_of_several_rounds(simulator, rng, monkeypatch):
    sorting = sys.modules["pcl_kernels._cuda.ragged.sorting"]
    monkeypatch.setattr(sorting, "MAX_SORT_TILES", 2)
    monkeypatch.setattr(sorting, "MAX_SCAN_TILES", 3)
    points = rng.random((17_000, 3)).astype(np.float32)
    cells = naive.voxel_map(points, 0.1)
    expected = pk.Downsampled(naive.voxel_reduce(points, cells, "mean"), cells)
    assert_same(simulator.run(pk.voxel_downsample, points, 0.1), expected)


def test_the_launcher_refuses_strided_arrays_and_skips_empty_launches(simulator):
    with simulated_cupy() as cuda:
        splits, out = simulator.put(np.array([0, 2])), simulator.xp.zeros(4, np.int32)
        with pytest.raises(ValueError, match="strided"):
            cuda.ragged.rows._segment_ids(2, splits, 1, 2, out[::2])
        cudasim.counters.reset()
        cuda.ragged.rows._segment_ids(0, splits, 1, 0, out)
        cuda.ragged.rows._segment_ids(2, splits, np.int32(1), np.uint8(2), out)
        assert cudasim.counters.launches == 1


@pytest.mark.gpu
@pytest.mark.parametrize("voxel_size", [0.02, 0.3, 3.0])
def test_millions_of_points_give_the_cpus_bits_every_time(gpu, rng, voxel_size):
    points = rng.normal(0, 1, (3_000_000, 4)).astype(np.float32)
    points[::1000] = np.nan
    splits, labels = random_splits(rng, len(points), 5), rng.integers(0, 4, len(points))
    cells, gpu_cells = pk.voxel_map(points, voxel_size), pk.voxel_map(gpu.put(points), voxel_size)
    assert_same(gpu.run(pk.voxel_reduce, labels, gpu_cells, "mode"), pk.voxel_reduce(labels, cells, "mode"))
    calls = [(pk.voxel_downsample, {})] + [
        (pk.voxelize, {"bounds": (-3, -3, -3, 3, 3, 3), "max_points": max_points, "max_voxels": 9000})
        for max_points in (5, 64, 100)
    ]
    for function, options in calls:
        expected = function(points, voxel_size, splits=splits, **options)
        for _ in range(3):
            assert_same(gpu.run(function, points, voxel_size, splits=splits, **options), expected)


@pytest.mark.parametrize("device", ["simulator", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", clouds.KINDS, ids=lambda kind: kind.__name__)
def test_queries_that_share_a_walk_get_the_cpus_bits(request, rng, monkeypatch, device, kind):
    backend = request.getfixturevalue(device)
    monkeypatch.setattr(importlib.import_module("pcl_kernels._cuda.search.neighbors"), "TOGETHER_QUERIES", 0)
    monkeypatch.setattr(importlib.import_module("pcl_kernels._cuda.search.tree"), "UNSORTED_QUERIES", 0)
    points, queries = (clouds.make(kind, rng, rows, 3, np.float32) for rows in (1500, 400))
    points[::50], queries[::9] = np.nan, np.inf
    apart = {"queries": queries, "splits": [0, 5, 5, 1500], "query_splits": [0, 40, 80, 400]}
    for k, options in [(1, apart), (30, apart), (16, {}), (3, {"radius": 0.05, "splits": [0, 1, 700, 1500]})]:
        expected = pk.knn(points, k, **options)
        assert_same(backend.run(pk.knn, points, k, method="tree", **options), expected)
    for radius in (0, 0.05):
        expected = pk.radius_search(points, radius, **apart)
        assert_same(backend.run(pk.radius_search, points, radius, **apart), expected)
    for radius in (0.7, np.inf):
        assert_same(backend.run(pk.radius_count, points, radius), pk.radius_count(points, radius))
