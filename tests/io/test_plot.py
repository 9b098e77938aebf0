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


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def heights_in(values, cell=1.0):
    rows, columns = np.shape(values)
    return pk.Raster(values, (0, 0, columns * cell, rows * cell), cell)


WITH_A_SCALE = {
    "bev": lambda **options: pk.plot.bev(POINTS, **options),
    "cloud3d": lambda **options: pk.plot.cloud3d(POINTS, **options),
    "voxels": lambda **options: pk.plot.voxels(pk.voxel_map(POINTS, 1.0), 1.0, **options),
    "raster": lambda **options: pk.plot.raster(pk.rasterize(POINTS, 1), **options),
    "cross_section": lambda **options: pk.plot.cross_section(POINTS, (9, 20), (13, 20), width=9, **options),
    "range_image": lambda **options: pk.plot.range_image(
        pk.range_image(POINTS, 4, 4, fov_up_deg=30, fov_down_deg=-9), **options
    ),
}


@pytest.mark.parametrize("draw", WITH_A_SCALE.values(), ids=WITH_A_SCALE)
def test_vmin_and_vmax_fix_the_colour_bar(draw):
    assert draw(vmin=-2, vmax=7).child_axes[0].get_ylim() == (-2, 7)
    low, high = draw(vmin=100).child_axes[0].get_ylim()  # beyond every value
    assert 100 == low < high
    low, high = draw(vmax=-100).child_axes[0].get_ylim()
    assert low < high == -100


def test_a_colour_bar_writes_heights_in_full():
    ax = pk.plot.bev(POINTS / 10 + 1354)
    ax.figure.canvas.draw()
    assert all(text.get_text().startswith("135") for text in ax.child_axes[0].get_yticklabels())


def test_a_value_beyond_vmax_has_the_last_colour():
    shown = picture(pk.plot.bev(POINTS, pixel_size=1, cmap="gray", vmin=0, vmax=2))
    assert shown[[0, 1], [0, 2], 0].tolist() == [255, 128]


def test_las_classes_have_names_and_customary_colours():
    cloud = pk.Cloud(POINTS[1:3], {"classification": np.uint8([5, 9])})
    ax = pk.plot.bev(cloud, labels="classification", pixel_size=1)
    assert legend_of(ax) == ["5 high vegetation", "9 water"]
    assert picture(ax)[[0, 1], [0, 2], :3].argmax(axis=1).tolist() == [1, 2]  # green and blue
    assert legend_of(pk.plot.bev(cloud.xyz, labels=[2.0, 64.0], classes="las")) == ["2 ground", "64.0"]
    assert legend_of(pk.plot.bev(cloud, labels="classification", classes={})) == ["5", "9"]
    assert legend_of(pk.plot.bev(cloud, labels=[True, False], classes={True: "$a^$"})) == ["False", "$a^$"]


@pytest.mark.parametrize(
    ("crs", "x", "z"),
    [
        (None, "x (m)", "z (m)"),
        ("EPSG:2222", "x (ft)", "z (ft)"),
        ("EPSG:2263+5703", "x (US ft)", "z (m)"),
        ("EPSG:26912+6360", "x (m)", "z (US ft)"),
        (4326, "longitude (°)", "z (m)"),
        ("damaged", "x", "z"),
    ],
)
def test_axes_take_the_units_of_the_clouds_system(crs, x, z):
    cloud = pk.Cloud(POINTS, metadata={"crs": crs})
    flat, solid = pk.plot.bev(cloud), pk.plot.cloud3d(cloud)
    assert (flat.get_xlabel(), flat.child_axes[0].get_ylabel()) == (x, z)
    assert (solid.get_xlabel(), solid.get_zlabel()) == (x, z)


def test_degrees_are_drawn_to_scale():
    points = [[10, 59.999, 0], [10.002, 60.001, 0]]
    assert pk.plot.bev(points, crs=4326).get_aspect() == pytest.approx(2, 1e-3)
    section = pk.plot.cross_section(points, (10, 60), (10.002, 60), crs=4326)
    assert (section.get_xlabel(), round(section.get_xlim()[1])) == ("distance (m)", 111)


@pytest.mark.parametrize("count", [2_000, 70_000])
def test_the_default_pixel_leaves_few_holes_in_a_tile(count, rng):
    shown = picture(pk.plot.bev(rng.random((count, 3)) * 300))[..., 3] > 0
    assert shown.mean() > 0.9
    assert shown.size > count / 6


def test_the_default_pixel_keeps_a_scans_detail():
    assert picture(pk.plot.bev(pk.sample_scan())).shape[1] > 300


@pytest.mark.parametrize("layout", [None, "constrained", "tight"])
@pytest.mark.parametrize("labelled", [True, False])
def test_keys_stay_clear_of_other_subplots(layout, labelled, rng):
    figure, axes = pyplot.subplots(2, 2, figsize=(10, 6), layout=layout)
    options = {"labels": np.arange(500) % 19, "classes": "las"} if labelled else {}
    for ax in axes.flat:
        pk.plot.bev(rng.random((500, 3)) * (30, 10, 1), pixel_size=0.1, ax=ax, **options)
    figure.canvas.draw()
    for ax in axes.flat:
        key = (ax.get_legend() or ax.child_axes[0]).get_tightbbox()
        room = (
            figure.bbox
            if layout
            else ax.get_subplotspec().get_position(figure).transformed(figure.transFigure)
        )
        assert room.padded(2).count_contains(key.corners()) == 4
        assert not any(key.overlaps(other.bbox) for other in axes.flat)


def test_a_raster_has_its_first_row_in_the_north_and_blank_empty_cells(backend):
    values = backend.put(np.array([[np.nan, np.nan, 1], [5, np.nan, np.nan]]))
    raster = pk.Raster(values, (10, 20, 13, 22), 1)
    ax = pk.plot.raster(raster, hillshade=False, cmap="gray", name="top", crs="EPSG:2222")
    assert picture(ax)[..., 3].tolist() == [[0, 0, 255], [255, 0, 0]]
    assert picture(ax)[[0, 1], [2, 0], 0].tolist() == [0, 255]
    assert (list(ax.images[0].get_extent()), ax.images[0].origin) == ([10, 13, 20, 22], "upper")
    assert (ax.get_xlabel(), ax.child_axes[0].get_ylabel()) == ("x (ft)", "top")


@pytest.mark.parametrize(("east", "north"), [(0, 0), (0.5, 0), (0, 0.5), (-0.3, 0.2), (-3, 3)])
def test_a_hillshade_follows_the_slope_up_to_the_edge_of_a_hole(east, north):
    rows, columns = np.mgrid[:7, :7] * 2.0
    heights = east * columns - north * rows
    heights[3, 3] = np.nan
    sun = pyplot.matplotlib.colors.LightSource(315, 45).direction
    expected = max(sun @ (-east, -north, 1) / np.linalg.norm((east, north, 1)), 0)
    shown = picture(pk.plot.raster(heights_in(heights, 2.0), cmap=None))
    np.testing.assert_allclose(shown[~np.isnan(heights), 0], 255 * expected, atol=1)


def test_a_hillshade_converts_heights_in_another_unit():
    slope = np.tile(np.arange(4.0), (4, 1))
    in_feet = pk.plot.raster(heights_in(slope / 0.3048), cmap=None, crs="EPSG:26912+8228")
    np.testing.assert_array_equal(picture(in_feet), picture(pk.plot.raster(heights_in(slope), cmap=None)))


def test_level_ground_keeps_its_colour_under_a_hillshade():
    level = heights_in(np.full((3, 3), 5.0))
    np.testing.assert_array_equal(
        picture(pk.plot.raster(level)), picture(pk.plot.raster(level, hillshade=False))
    )


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.ones((1, 3)), [[0, 0, 0], [1e5, 0, 0]]])
def test_empty_and_degenerate_rasters_and_sections_can_be_drawn(points):
    raster = pk.rasterize(points, 1)
    assert picture(pk.plot.raster(raster)).size < 10_000
    ax = pk.plot.cross_section(points, (5, 5), (9, 5), surface=raster)
    ax.figure.canvas.draw()
    assert (len(ax.collections[0].get_offsets()), ax.get_xlim()) == (0, (0, 4))


def test_a_cross_section_shows_the_points_near_its_line(backend):
    corner = np.array([5e5, 5e6, 0])
    along, across = np.array([0.6, 0.8, 0]), np.array([-0.8, 0.6, 0])
    steps = np.array([[2, 0.4, 7], [9, -0.4, 8], [5, 0.6, 0], [-1, 0, 0], [11, 0, 0], [5, 0, np.nan]])
    points = backend.put(corner + steps @ [along, across, (0, 0, 1)])
    surface = pk.Raster(backend.put(np.array([[3.0]])), (5e5, 5e6, 5e5 + 20, 5e6 + 20), 20)
    ax = pk.plot.cross_section(points, corner, corner + 10 * along, width=1, surface=surface, exaggeration=2)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[2, 7], [9, 8]])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 3)
    assert (ax.get_xlim(), ax.get_aspect()) == ((0, 10), 2)


def test_boxes_are_outlined_with_their_heading_and_keep_the_view(backend):
    boxes = backend.put(np.array([[np.nan] * 7, [11, 21, 0, 40, 2, 1, np.pi / 2]]))
    ax = pk.plot.boxes(boxes, ["red", "blue"], ax=pk.plot.bev(POINTS, pixel_size=1))
    (outline,) = ax.collections[0].get_segments()
    np.testing.assert_allclose(outline, [[11, 21], [11, 41], [12, 41], [12, 1], [10, 1], [10, 41], [11, 41]])
    assert ax.collections[0].get_colors().tolist() == [[0, 0, 1, 1]]
    assert (ax.get_xlim(), ax.get_ylim()) == ((10, 13), (20, 22))


def test_boxes_alone_set_the_view():
    box = [[100, 50, 0, 20, 10, 1, 0]]
    assert pk.plot.boxes(box).get_xlim() == (89, 111)
    low, high = pk.plot.boxes(box, ax=pyplot.figure().add_subplot(projection="3d")).get_xlim()
    assert 80 < low <= 90 < 110 <= high < 120
    assert not pk.plot.boxes(np.zeros((0, 7))).collections


def test_boxes_in_3d_have_twelve_edges():
    ax = pk.plot.cloud3d(POINTS)
    limits = ax.get_w_lims()
    pk.plot.boxes([[11, 21, 2, 2, 1, 3, 0.3]], ax=ax).figure.canvas.draw()
    (path,) = ax.collections[1].get_segments()
    edges = {frozenset(map(tuple, path[start : start + 2])) for start in range(len(path) - 1)}
    assert len(edges) == 12 + 2  # the heading, and the edge that it halves
    assert ax.get_w_lims() == limits


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pk.plot.bev(POINTS, vmin=2, vmax=1), "vmin the less"),
        (lambda: pk.plot.bev(POINTS, vmax=np.inf), "vmax must be"),
        (lambda: pk.plot.bev(POINTS, classes="las"), "labels must be given"),
        (lambda: pk.plot.bev(POINTS, labels=[1, 2, 3, 4], classes="kitti"), "classes must be"),
        (lambda: pk.plot.bev(POINTS, crs="feet"), "coordinate system 'feet' is unknown"),
        (lambda: pk.plot.raster(np.zeros((2, 2))), "raster must be a Raster"),
        (lambda: pk.plot.raster(heights_in([[1]]), cmap=None, hillshade=False), "cmap must be given"),
        (lambda: pk.plot.cross_section(POINTS, (1, 1), (1, 1)), "different places"),
        (lambda: pk.plot.cross_section(POINTS, 1, (1, 1)), "start must be"),
        (lambda: pk.plot.cross_section(POINTS, (0, 0), (1, 1), exaggeration=0), "exaggeration must be"),
        (lambda: pk.plot.cross_section(POINTS, (0, 0), (1, 1), surface=POINTS), "surface must be"),
        (lambda: pk.plot.boxes(np.ones((3, 7)), ["red", "blue"]), "each of the 3 boxes"),
        (lambda: pk.plot.boxes(np.ones((3, 4))), "boxes must"),
    ],
)
def test_bad_arguments_are_named_and_open_no_figure(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    assert not pyplot.get_fignums()
