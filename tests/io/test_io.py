from pathlib import Path

import numpy as np
import pytest

from pcl_kernels.io import Cloud, read
from pcl_kernels.sample import sample_scan
from tests.support import needs_data

DATA = Path(__file__).parents[3] / "shared" / "data"
REAL_FILES = {
    "kitti_000000.bin": (4, "float32"),
    "kitti_000001.bin": (4, "float32"),
    "kitti_000002.bin": (4, "float32"),
    "kitti_fov_000008.bin": (4, "float32"),
    "semantickitti_000000.bin": (4, "float32"),
    "nuscenes_lidar_top.pcd.bin": (5, "float32"),
    "nuscenes_10sweeps_float16.bin": (5, "float16"),
    "scannet_scene0000_00.bin": (6, "float32"),
    "waymo_800pts_6col.bin": (6, "float32"),
}


@pytest.fixture(scope="module")
def street():
    return sample_scan().array("intensity")[::10][:12_000]


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="scan.bin"):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.tobytes())
        return tmp_path / name

    return save


def rows_of(path, **options):
    cloud = read(path, **options)
    return cloud.array(*cloud.fields)


def test_cloud_array_is_xyz_then_the_named_fields():
    cloud = Cloud(np.float32([[1, 2, 3]]), {"a": np.uint8([4]), "time": np.float64([1e15 + 1])})
    assert cloud.array().tolist() == [[1, 2, 3]]
    assert not np.shares_memory(cloud.array(), cloud.xyz)
    assert cloud.array("a").dtype == np.float32
    assert cloud.array("time", "a").tolist() == [[1, 2, 3, 1e15 + 1, 4]]
    with pytest.raises(ValueError, match=r"\['a', 'time'\], got 'b'"):
        cloud.array("b")


def test_cloud_refuses_arrays_of_the_wrong_shape():
    with pytest.raises(ValueError, match="xyz must have shape"):
        Cloud(np.zeros((2, 4)))
    with pytest.raises(ValueError, match="must have 2 rows"):
        Cloud(np.zeros((2, 3)), {"a": np.zeros(3)})


@pytest.mark.parametrize(
    ("count", "fields"),
    [(3, []), (4, ["intensity"]), (5, ["intensity", "column_4"]), (6, ["column_3", "column_4", "column_5"])],
)
def test_column_count_is_found_and_fields_are_named(street, saved, count, fields):
    extra = np.random.default_rng(0).uniform([0, 100], [32, 255], (len(street), 2))
    rows = np.hstack([street, extra], dtype=np.float32)[:, :count]
    assert list(read(saved(rows)).fields) == fields
    np.testing.assert_array_equal(rows_of(saved(rows)), rows, strict=True)


def test_columns_can_be_named(street, saved):
    cloud = read(saved(street, "SCAN.BIN"), columns=["x", "y", "z", "remission"])
    np.testing.assert_array_equal(cloud.fields["remission"], street[:, 3])


def where_rows(every, value):
    return lambda rows: np.where(np.arange(len(rows))[:, None] % every == 0, np.float32(value), rows)


CLEAR_SCANS = {
    "shuffled": lambda rows: np.random.default_rng(0).permutation(rows),
    "short": lambda rows: rows[:40],
    "nan rows": where_rows(7, np.nan),
    "infinite rows": where_rows(7, np.inf),
    "largest-float rows": where_rows(7, np.finfo(np.float32).max),
    "zero-padded": lambda rows: np.vstack([rows, np.zeros_like(rows)]),
    "constant intensity": lambda rows: rows * np.float32([1, 1, 1, 0]),
    "flat": lambda rows: rows * np.float32([1, 1, 0, 1]),
    "far from the origin": lambda rows: rows + np.float32([5e5, 5e6, 0, 0]),
    "two distant clusters": lambda rows: np.vstack([rows, rows + np.float32([1e5, 1e6, 0, 0])]),
    "millimetres": lambda rows: rows * np.float32([1e3, 1e3, 1e3, 1]),
}


@pytest.mark.parametrize("change", CLEAR_SCANS.values(), ids=CLEAR_SCANS)
@pytest.mark.parametrize("columns", [None, 4])
def test_unusual_scans_are_read_with_or_without_columns(street, saved, change, columns):
    np.testing.assert_array_equal(rows_of(saved(change(street)), columns=columns), change(street))


UNCLEAR_SCANS = {
    "uniform": np.random.default_rng(0).random((3000, 4)),
    "wide": np.random.default_rng(0).normal(size=(300, 35)),
    "one row": [[1, 2, 3, 4]],
    "three rows": np.arange(12).reshape(3, 4),
    "counting": np.arange(6000).reshape(-1, 5),
    "three rows repeated": np.tile(np.random.default_rng(0).random((3, 4)), (500, 1)),
    "all nan": np.full((300, 4), np.nan),
    "all zero": np.zeros((300, 4)),
}


@pytest.mark.parametrize("rows", UNCLEAR_SCANS.values(), ids=UNCLEAR_SCANS)
def test_contents_that_show_no_columns_need_the_count(saved, rows):
    rows = np.float32(rows)
    with pytest.raises(ValueError, match=r"scan\.bin: .*columns.*dtype"):
        read(saved(rows))
    np.testing.assert_array_equal(rows_of(saved(rows), columns=rows.shape[1]), rows)


def test_interleaved_beams_are_not_taken_for_twice_the_columns(street, saved):
    rows = np.hstack([street, street * np.float32([1.2, 1.2, -1, 1])]).reshape(-1, 4)
    with pytest.raises(ValueError, match="could be 4 or 8"):
        read(saved(rows))
    np.testing.assert_array_equal(rows_of(saved(rows), columns=4), rows)


@pytest.mark.parametrize("blank", [0, np.nan])
@pytest.mark.parametrize("share", [0.3, 0.9, 1])
def test_mostly_blank_second_returns_are_not_taken_for_more_columns(street, saved, blank, share):
    missing = np.random.default_rng(0).random((len(street), 1)) < share
    rows = np.hstack([street, np.where(missing, np.float32(blank), street * 1.1)]).reshape(-1, 4)
    with pytest.raises(ValueError, match="could be 4 or 8"):
        read(saved(rows))
    np.testing.assert_array_equal(rows_of(saved(rows), columns=4), rows)


def test_points_that_come_in_pairs_or_from_two_sensors_need_the_count(street, saved):
    flow = np.hstack([street[:, :3], street[:, :3] + np.float32([0.5, 0, 0])])
    sensors = np.hstack([street, street * np.float32([-1, -1, 1, 1]) + np.float32([0, 0, 1, 0])])
    for rows, rivals in (flow, (3, 6)), (sensors, (4, 8)):
        with pytest.raises(ValueError, match="could be {} or {}".format(*rivals)):
            read(saved(rows))
        for count in rivals:
            np.testing.assert_array_equal(rows_of(saved(rows), columns=count), rows.reshape(-1, count))


@pytest.mark.parametrize("columns", [8, 12, 20])
def test_a_multiple_of_the_likely_count_is_the_callers_to_give(street, saved, columns):
    np.testing.assert_array_equal(rows_of(saved(street), columns=columns), street.reshape(-1, columns))


@pytest.mark.parametrize("columns", [None, 4])
@pytest.mark.parametrize("shift", [0, 200_000, -200_000])
@pytest.mark.parametrize(("stored", "dtype"), [("<i4", "f4"), ("<i8", "f8"), ("<i8", "f4")])
def test_integers_are_not_taken_for_coordinates(street, saved, stored, dtype, shift, columns):
    with pytest.raises(ValueError, match="look like integers"):
        read(saved((street * 1000 + shift).astype(stored)), columns=columns, dtype=dtype)


def test_empty_file_is_an_empty_cloud(saved):
    assert rows_of(saved(b"")).shape == (0, 3)
    assert rows_of(saved(b""), columns=5).shape == (0, 5)


@pytest.mark.parametrize("columns", [3, 5, 6, 10])
def test_a_count_that_divides_the_size_but_contradicts_the_contents_is_refused(street, saved, columns):
    with pytest.raises(ValueError, match=rf"scan\.bin: columns .* is {columns}, .* have 4 columns"):
        read(saved(street), columns=columns)


@pytest.mark.parametrize("columns", [None, 4])
def test_a_cut_inside_a_row_is_refused_whatever_else_divides_the_rest(street, saved, columns):
    for missing in range(1, 64):
        if missing % 16:
            with pytest.raises(ValueError, match=r"scan\.bin: .* truncated"):
                read(saved(street.tobytes()[:-missing]), columns=columns)


@pytest.mark.parametrize(("stored", "returned"), [("<f2", "f4"), ("<f8", "f8"), (">f4", "f4")])
def test_other_float_types_are_read_only_when_named(street, saved, stored, returned):
    path = saved(street.astype(stored))
    np.testing.assert_array_equal(
        rows_of(path, dtype=stored), street.astype(stored).astype(returned), strict=True
    )
    for columns in (None, 3, 4, 8):
        with pytest.raises(ValueError, match="dtype"):
            read(path, columns=columns)


def test_whole_numbers_in_float64_are_not_taken_for_twice_the_columns(street, saved):
    with pytest.raises(ValueError, match="dtype"):
        read(saved(np.round(street * 100).astype(np.float64)))


def test_random_bytes_are_refused_even_with_a_count(saved):
    with pytest.raises(ValueError, match="not coordinates"):
        read(saved(np.random.default_rng(0).bytes(16_000)), columns=4)


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("columns", 2, ValueError),
        ("columns", 10**12, ValueError),
        ("columns", 4.0, TypeError),
        ("columns", "xyzi", TypeError),
        ("columns", ["i", "x", "y"], ValueError),
        ("columns", ["x", "y", "z", "z"], ValueError),
        ("dtype", "int32", ValueError),
        ("dtype", "floaty", TypeError),
    ],
)
def test_bad_options_are_named(street, saved, option, value, error):
    with pytest.raises(error, match=f"{option} must be"):
        read(saved(street), **{option: value})


def test_missing_files_and_other_formats_are_named(street, saved, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.bin"):
        read(tmp_path / "absent.bin")
    with pytest.raises(ValueError, match=r"scan\.obj: .*\.bin, \.las"):
        read(saved(street, "scan.obj"))


@needs_data
@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files_come_out_right_or_are_refused(name):
    count, true_dtype = REAL_FILES[name]
    expected = np.fromfile(DATA / name, true_dtype).reshape(-1, count)
    for dtype in ("float16", "float32", "float64"):
        for columns in (None, *range(3, 13)):
            if dtype == true_dtype and columns in (None, count):
                np.testing.assert_array_equal(rows_of(DATA / name, columns=columns, dtype=dtype), expected)
            elif dtype != true_dtype or (columns % count and count % columns):
                with pytest.raises(ValueError, match=rf"{name}: (?=.*columns)(?=.*dtype)"):
                    read(DATA / name, columns=columns, dtype=dtype)


@needs_data
def test_a_real_scan_cut_inside_any_row_is_refused(saved):
    contents = (DATA / "kitti_000000.bin").read_bytes()
    for size in (*range(1, 400), *range(60_000, 60_064), len(contents) - 12):
        if size % 16:
            with pytest.raises(ValueError, match=r"scan\.bin"):
                read(saved(contents[:size]))
