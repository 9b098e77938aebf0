"""Curves, pillars, rays, and cylindrical and range views, against what upstream programs returned."""

import numpy as np
import pytest

import pcl_kernels as pk
from pcl_kernels.compat import pointcept
from tests.support import assert_same, each_golden, real_scan


@each_golden("pointcept_serialize")
@pytest.mark.parametrize("order", ["z", "z-trans", "hilbert", "hilbert-trans"])
def test_codes_match_pointcept(backend, golden, order):
    coords, depth, key = golden["grid_coord"], int(golden["depth"]), f"code_{order.replace('-', '_')}"
    if (coords >> depth).any():  # which Pointcept wraps around
        with pytest.raises(ValueError, match=f"grid_coord must be from 0 .* for {depth} bits"):
            backend.run(pointcept.encode, coords, None, depth, order)
        coords = coords % 2**depth
    assert_same(backend.run(pointcept.encode, coords, None, depth, order), golden[key])
    assert_same(backend.run(pointcept.encode, coords, golden["batch"], depth, order), golden[f"{key}_batch"])


def test_the_hilbert_curve_steps_from_each_cell_to_a_neighbour(backend):
    cells = np.indices((16, 16, 16)).reshape(3, -1).T
    along = cells[backend.run(pk.curve_order, cells, "hilbert", bits=4).order]
    assert (abs(np.diff(along, axis=0)).sum(axis=1) == 1).all()
    with pytest.raises(ValueError, match=r"holds 15.*more bits"):
        backend.run(pk.curve_codes, cells, bits=3)


@each_golden("pillar_features")
def test_pillar_features_match_openpcdet(backend, golden):
    points, counts, expected = golden["voxels"], golden["voxel_num_points"], golden["features"]
    grid = golden["voxel_size"], golden["point_cloud_range"]
    found = backend.run(pk.pillar_features, points, golden["voxel_coords"][:, :0:-1], counts, *grid)
    # Upstream's mean takes in the padding, which is a fault where that is not zero.
    is_padding = (np.arange(points.shape[1]) >= counts[:, None])[..., None]
    shift = (points * is_padding).sum(axis=1, keepdims=True)[..., :3] / counts[:, None, None]
    expected = expected + np.pad(shift, ((0, 0), (0, 0), (points.shape[2], 3))) * ~is_padding
    np.testing.assert_allclose(found, expected, rtol=0, atol=3e-5)


@each_golden("octomap_rays")
def test_rays_match_octomap(backend, golden):
    size, reach = float(golden["resolution"]), 64
    points, origin = golden["points"].astype(float), golden["origin"].astype(float)
    is_cut = np.linalg.norm(points - origin, axis=1) > (
        golden["max_range"] if golden["max_range"] > 0 else np.inf
    )
    rays = np.split(golden["ray_cells"], golden["ray_row_splits"][1:-1])
    occupied = set(map(tuple, golden["occupied_cells"].tolist()))
    free = {tuple(cell) for row in np.flatnonzero(~is_cut) for cell in rays[row].tolist()} - occupied
    assert is_cut.any() or free == set(map(tuple, golden["free_cells"].tolist()))
    for half in (reach, 5):  # the second grid holds few of the ends, and need not hold the origin
        volume = backend.run(pk.cast_rays, points[~is_cut], origin, size, np.repeat([-half, half], 3) * size)
        for state, cells in (1, free), (2, occupied):
            within = sorted(list(cell) for cell in cells if -half <= min(cell) and max(cell) < half)
            assert (np.argwhere(volume == state) - half).tolist() == within


def test_each_cloud_may_have_its_own_sensor(backend):
    points, bounds = np.array([[2.5, 0.5, 0.5]] * 3), (0, 0, 0, 5, 1, 1)
    volumes = backend.run(pk.cast_rays, points, [[0.5, 0.5, 0.5], [9, 0.5, 0.5]], 1, bounds, splits=[0, 2, 3])
    assert volumes.reshape(2, 5).tolist() == [[1, 1, 2, 0, 0], [0, 0, 2, 1, 1]]


@each_golden("range_projection")
def test_clamped_range_images_match_rangenet(backend, golden):
    view = {"fov_up_deg": golden["fov_up"], "fov_down_deg": -abs(golden["fov_down"]), "outside": "clamp"}
    found = backend.run(
        pk.range_image, golden["points"].reshape(-1, 3), int(golden["H"]), int(golden["W"]), **view
    )
    assert found.pixels.T.tolist() == [golden["proj_y"].tolist(), golden["proj_x"].tolist()]
    assert_same(found.indices, golden["proj_idx"].astype(np.int32))
    np.testing.assert_allclose(np.where(found.indices < 0, -1, found.ranges), golden["proj_range"], rtol=2e-7)


@each_golden("cylinder_voxels")
def test_cylindrical_voxels_match_cylinder3d(backend, golden):
    polar = backend.run(pk.to_cylindrical, golden["xyz"])
    np.testing.assert_allclose(polar, golden["xyz_pol"], rtol=3e-7)
    # Upstream's last cell begins at the maximum. Points on a cell's border go by its float32 arctangent.
    polar = golden["xyz_pol"].astype(float)
    low, high = (
        golden.get("min_volume_space", polar.min(axis=0)),
        golden.get("max_volume_space", polar.max(axis=0)),
    )
    size = (high - low) / (golden["grid_size"] - 1)
    cells = backend.run(pk.voxel_map, polar, size, (*low, *high + size), outside="clamp")
    is_clear = (abs(polar - high) > 1e-5).all(axis=1) if not golden["fixed_volume_space"] else slice(None)
    assert cells.coords[cells.point_to_voxel][is_clear].tolist() == golden["grid_ind"][is_clear].tolist()
    sites = pk.unique_sites(golden["grid_ind"])
    labels = backend.run(pk.scatter_reduce, golden["labels"], sites.point_to_voxel, len(sites.counts), "mode")
    assert_same(labels[pk.find_sites(sites.coords, golden["voxel_ind"])], golden["voxel_label"])


@pytest.mark.parametrize("name", ["kitti_000000.bin", "rellis_000104.bin"])
def test_clamping_loses_no_point_of_a_real_scan(name):
    scan = real_scan(name)
    image = pk.range_image(scan, 64, 1024, fov_up_deg=3, fov_down_deg=-25, outside="clamp")
    cells = pk.voxel_map(
        pk.to_cylindrical(scan), (0.1, np.pi / 180, 0.2), (0, -np.pi, -4, 50, np.pi, 2), outside="clamp"
    )
    assert (image.dropped, cells.dropped, cells.counts.sum()) == (pk.Dropped(), pk.Dropped(), len(scan))
    assert image.to_points(image.indices, fill=-1).min() == 0


def test_two_overlapping_scenes_merge_into_a_convolution(backend):
    scenes = [pk.voxel_map(pk.sample_scan(seed).xyz[::200], 2).coords for seed in range(2)]
    coords = backend.put(np.concatenate(scenes))
    with pytest.raises(ValueError, match="unique_sites"):
        pk.kernel_map(coords)
    sites = pk.unique_sites(coords)
    features = pk.voxel_reduce(backend.put(np.ones((len(coords), 1))), sites, "sum")
    out = pk.sparse_conv(features, backend.put(np.eye(27)[13].reshape(27, 1, 1)), pk.kernel_map(sites.coords))
    assert_same(backend.get(out)[:, 0], backend.get(sites.counts).astype(float))
    assert backend.get(sites.counts).max() == 2


@pytest.mark.parametrize("bits", [0, 22])
def test_bad_bits_are_told_their_range(bits):
    with pytest.raises(ValueError, match=f"bits must be from 1 to 21, not {bits}"):
        pk.curve_codes([[0, 0, 0]], bits=bits)
    with pytest.raises(ValueError, match=f"depth must be from 1 to 16, not {bits}"):
        pointcept.encode([[0, 0, 0]], depth=bits)
