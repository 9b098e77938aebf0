import numpy as np
import pytest

import pcl_kernels as pk

pyplot = pytest.importorskip("matplotlib.pyplot")

POINTS = np.array([[10, 20, 0], [10.2, 20.2, 5], [12.5, 21.5, 1], [np.nan, 0, 0]])
RED, GREEN, BLUE = np.eye(3, dtype=np.uint8) * 255
COLOURS = np.array([RED, GREEN, BLUE, RED])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def picture(ax):
    ax.figure.canvas.draw()
    return np.asarray(ax.images[0].get_array())


def test_bev_shows_each_pixels_highest_point_where_it_is(backend):
    _, ax = pyplot.subplots()
    assert pk.plot.bev(backend.put(POINTS), backend.put(COLOURS), pixel_size=1, ax=ax) is ax
    assert picture(ax)[..., 3].tolist() == [[255, 0, 0], [0, 0, 255]]
    np.testing.assert_array_equal(picture(ax)[[0, 1], [0, 2], :3], [GREEN, BLUE])
    assert (ax.get_xlim(), ax.get_ylim(), ax.get_xlabel()) == ((10, 13), (20, 22), "x (m)")


def test_voxels_lie_where_their_points_do(backend):
    cells = pk.voxel_map(backend.put(POINTS), 1.0)
    ax = pk.plot.voxels(cells, 1.0, color=backend.put(COLOURS[:3]))
    np.testing.assert_array_equal(picture(ax)[[0, 1], [0, 2], :3], [GREEN, BLUE])
    assert (ax.get_xlim(), ax.get_ylim()) == ((10, 13), (20, 22))
    assert pk.plot.voxels(cells, 1.0).child_axes[0].get_ylabel() == "voxels in a column"


def test_range_image_puts_the_left_on_the_left(backend):
    image = pk.range_image(
        backend.put(np.array([[1.0, 5, 0], [1, -5, 0]])), 1, 2, fov_up_deg=9, fov_down_deg=-9
    )
    np.testing.assert_array_equal(picture(pk.plot.range_image(image, COLOURS[:2]))[0, :, :3], [RED, GREEN])
    assert pk.plot.range_image(image).child_axes[0].get_ylabel() == "range (m)"


def test_cloud3d_thins_a_large_cloud(backend, rng):
    ax = pk.plot.cloud3d(backend.put(rng.random((500, 4))), max_points=70)
    assert (len(ax.collections[0].get_offsets()), ax.get_zlabel()) == (70, "z (m)")


def test_bounds_set_the_view_and_leave_a_label_its_colour():
    labels = [40, 48, 72, 40]
    whole = pk.plot.bev(POINTS, labels=labels, pixel_size=1)
    part = pk.plot.bev(POINTS, labels=labels, pixel_size=1, bounds=(12, 0, -9, 30, 40, 9))
    assert (picture(part)[0, 0].tolist(), part.get_xlim()) == (picture(whole)[1, 2].tolist(), (12, 30))


def test_fields_are_chosen_by_name_and_labels_get_a_legend():
    cloud = pk.Cloud(POINTS, {"$kind^$": [3, -1, 7, 3]})
    assert pk.plot.bev(cloud, "$kind^$").child_axes[0].get_ylabel() == "$kind^$"
    ax = pk.plot.bev(cloud, labels="$kind^$", pixel_size=1)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["-1", "7"]
    assert len(set(picture(ax)[0, 0, :3])) == 1  # noise is grey
    with pytest.raises(ValueError, match="color must be an array, or a field"):
        pk.plot.bev(cloud, "intensity")


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.ones((1, 3)), POINTS[3:], [[0, 0, 0], [1e7, 0, 0]]])
def test_empty_and_degenerate_clouds_can_be_drawn(points):
    image = pk.range_image(points, 4, 4, fov_up_deg=9, fov_down_deg=-9)
    for ax in (
        pk.plot.bev(points),
        pk.plot.voxels(pk.voxel_map(points, 0.1), 0.1),
        pk.plot.range_image(image),
    ):
        assert picture(ax).size < 10_000
    assert pk.plot.cloud3d(points).figure.canvas.draw() is None
