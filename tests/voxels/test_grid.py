import numpy as np
import pytest

import pcl_kernels as pk
from tests.support import assert_same

SIZE, BOX = (0.5, 0.25, 2), (-2, -3, -4, 2, 3, 4)


@pytest.mark.parametrize(
    ("name", "shape", "max_points"),
    [
        ("kitti", (1408, 1600, 40), 5),
        ("kitti-pillars", (432, 496, 1), 32),
        ("nuscenes", (1024, 1024, 40), 10),
        ("waymo", (1504, 1504, 40), 5),
        ("argoverse2", (4000, 4000, 200), 5),
    ],
)
def test_presets_give_the_published_grids(name, shape, max_points):
    preset = pk.PRESETS[name]
    assert (pk.grid_shape(preset["voxel_size"], preset["bounds"]), preset["max_points"]) == (
        shape,
        max_points,
    )


def test_half_a_cell_rounds_up():
    assert pk.grid_shape(1, (0, 0, 0, 2.5, 0.5, 3.49)) == (3, 1, 3)


@pytest.mark.parametrize("bounds", [BOX, None])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_centres_and_positions_are_inverses(backend, rng, bounds, dtype):
    points = rng.uniform(-2, 2, (100, 4)).astype(dtype)
    cells = pk.voxel_map(points, SIZE, bounds)
    centres = backend.run(pk.voxel_centers, cells.coords, SIZE, bounds)
    assert centres.dtype == np.float64
    assert (np.abs(centres[cells.point_to_voxel] - points[:, :3]) <= np.divide(SIZE, 2)).all()
    assert_same(
        backend.run(pk.grid_positions, centres.astype(dtype), SIZE, bounds), cells.coords.astype(dtype)
    )
    expected = (points[:, :3] - np.array(BOX[:3] if bounds else 0, dtype)) / np.array(SIZE, dtype) - 0.5
    assert_same(backend.run(pk.grid_positions, points, SIZE, bounds), expected)


@pytest.mark.parametrize("fill", [0, -1, (3, 4)])
def test_dense_volumes_hold_each_clouds_voxels(backend, rng, fill):
    cells = pk.voxel_map(rng.uniform(-2, 2, (90, 3)), SIZE, BOX, splits=[0, 40, 40, 90])
    values = rng.integers(5, 99, (len(cells.counts), 2)).astype(np.int16)
    shape = pk.grid_shape(SIZE, BOX)
    expected = np.full((3, *shape, 2), fill, np.int16)
    expected[pk.batch_ids(cells.splits), *cells.coords.T] = values
    assert_same(
        backend.run(pk.to_dense, values, cells.coords, shape, fill=fill, splits=cells.splits), expected
    )
    end = cells.splits[1]
    assert_same(backend.run(pk.to_dense, values[:end], cells.coords[:end], shape, fill=fill), expected[0])


def test_no_voxels_give_a_volume_of_fill(backend):
    volume = backend.run(pk.to_dense, np.zeros(0), np.zeros((0, 3), int), (1, 2, 3), fill=np.nan)
    assert_same(volume, np.full((1, 2, 3), np.nan))


@pytest.mark.parametrize(
    ("coords", "shape", "error", "message"),
    [
        ([[0, 0, 0], [0, 2, 0]], (3, 2, 3), ValueError, "y of coords.* from 0 to 1, but holds 2"),
        ([[0, 0, 0], [0, 0, -1]], (3, 2, 3), ValueError, "z of coords.* holds -1"),
        ([[1, 1, 1], [1, 1, 1]], (3, 2, 3), ValueError, "more than once.*unique_sites"),
        ([[0.0, 0, 0], [1, 1, 1]], (3, 2, 3), TypeError, "coords must hold integers"),
        ([[0, 0], [1, 1]], (3, 2, 3), ValueError, r"coords must have shape \(N, 3\)"),
        ([[0, 0, 0]], (3, 2, 3), ValueError, "values must have 1 rows"),
        ([[0, 0, 0], [1, 1, 1]], (3, 2), ValueError, r"coords must have shape \(N, 2\)"),
        ([[0, 0, 0], [1, 1, 1]], (10**6,) * 3, ValueError, "GiB"),
    ],
)
def test_to_dense_names_bad_arguments(backend, coords, shape, error, message):
    with pytest.raises(error, match=message):
        backend.run(pk.to_dense, np.ones(2), np.array(coords), shape)
