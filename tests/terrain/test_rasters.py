import numpy as np
import pytest

import pcl_kernels as pk
from tests.support import assert_same


def test_row_0_is_north_and_cells_lie_at_multiples_of_their_size():
    raster = pk.rasterize([[10.1, -3.9, 1], [12, -2, 2]], 2)
    assert raster.bounds == (10, -4, 14, 0)
    assert_same(raster.values, np.array([[np.nan, 2], [1, np.nan]]))


def test_no_point_is_lost_to_rounding_at_an_edge():
    for step in range(1, 300):
        assert pk.rasterize([[step / 10, -step / 10, 0], [40, 40, 0]], 0.1, reduce="count").values.sum() == 2


def test_labels_and_masks_as_values(backend):
    points, labels = np.array([[0, 0, 0]] * 3 + [[2, 0, 0.0]]), np.uint8([6, 2, 6, 9])
    for values, reduce, expected in ((labels, "mode", [6, np.nan, 9]), (labels == 6, "sum", [2, np.nan, 0])):
        raster = pk.rasterize(backend.put(points), 1, values=backend.put(values), reduce=reduce)
        np.testing.assert_array_equal(backend.get(raster.values), [expected])


def test_beside_an_empty_cell_a_sample_is_its_own_cells(backend):
    raster = pk.Raster(backend.put(np.array([[4, np.nan]])), (0, 0, 2, 1), 1)
    assert_same(backend.run(raster.sample, np.array([[0.9, 0.5], [1.1, 0.5]])), np.array([4, np.nan]))


def hills(x, y):
    return 100 + 0.2 * x + 3 * np.sin(x / 40) * np.cos(y / 30)


def test_a_model_follows_the_ground_and_spans_a_gap_smoothly(rng):
    x, y = rng.random((2, 60_000)) * 200
    model = pk.terrain_model(np.column_stack([x, y, hills(x, y)])[np.hypot(x - 100, y - 90) > 20], 1)
    x, y = np.meshgrid(np.arange(200) + 0.5, np.arange(200)[::-1] + 0.5)
    errors = model.values - hills(x, y)
    assert abs(errors[np.hypot(x - 100, y - 90) > 21]).max() < 0.06
    assert abs(errors).max() < 0.3
    assert max(abs(np.diff(errors, 2, axis)).max() for axis in (0, 1)) < 0.06


def test_tiles_of_a_model_meet(rng):
    x, y = rng.random((2, 9000)) * 300 + 5000
    points = np.column_stack([x, y, hills(x, y)])
    whole = pk.terrain_model(points, 1, bounds=(5000, 5000, 5300, 5300)).values
    part = pk.terrain_model(points, 1, bounds=(5107, 5100, 5190, 5211))
    np.testing.assert_allclose(part.values, whole[89:200, 107:190], rtol=0, atol=1e-3)
    heights = pk.height_above_ground([[5150, 5150, hills(5150, 5150) + 7], [0, 0, 0]], part)
    np.testing.assert_allclose(heights, [7, np.nan], atol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pk.rasterize([[0, 0, 0], [1e6, 1e6, 0]], 0.1), "raise cell, or pass bounds"),
        (lambda: pk.rasterize([[0, 0, 0]], 0), "cell must be"),
        (lambda: pk.rasterize([[0, 0, 0]], 1, reduce=101), "percentile"),
        (lambda: pk.rasterize([[0, 0, 0]], 1, bounds=(0, 9, 0, 9)), "west, south"),
        (lambda: pk.height_above_ground([[0, 0, 0]], [2]), "classification == 2"),
        (lambda: pk.Raster(np.ones((2, 3)), (0, 0, 2, 3), 1).sample([[0, 0]]), "do not fit"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
