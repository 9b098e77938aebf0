"""Moving rows about: ``pack``, ``pad``, ``gather`` and ``batch_ids``."""

import itertools

import numpy as np
import pytest

import pcl_kernels as pk
from tests.support import assert_same, each_golden, random_splits

# Rows of 1 to 264 bytes, which between them take every path of the copy.
ROWS = [("uint8", ()), ("int8", (3,)), ("int16", (3,)), ("float32", (3,)), ("float32", (4,)), ("int32", (7,))]
ROWS += [("bool", (2,)), ("float16", (2, 2)), ("float64", (33,)), ("float32", (0,))]
each_row = pytest.mark.parametrize(("dtype", "row_shape"), ROWS)


@each_golden("ragged_to_dense")
def test_open3d_padding_matches(backend, golden):
    options = {"width": int(golden["out_col_size"]), "fill": golden["default_value"]}
    padded = backend.run(pk.pad, golden["values"], golden["row_splits"], **options)
    assert_same(padded, (golden["out"], np.diff(golden["row_splits"])))


@each_row
def test_pack_and_pad_undo_each_other(backend, rng, dtype, row_shape):
    values = rng.integers(0, 100, (200, *row_shape)).astype(dtype)
    splits = random_splits(rng, 200, 9)
    clouds = [values[start:stop] for start, stop in itertools.pairwise(splits)]
    assert_same(backend.run(pk.pack, clouds), (values, splits))

    padded = backend.run(pk.pad, values, splits, fill=1)
    expected = np.ones((len(clouds), np.diff(splits).max(), *row_shape), dtype)
    for number, cloud in enumerate(clouds):
        expected[number, : len(cloud)] = cloud
    assert_same(padded, (expected, np.diff(splits)))
    assert_same(backend.run(pk.pack, *padded), (values, splits))


@each_row
@pytest.mark.parametrize("index_dtype", ["int8", "int32", "int64"])
def test_gather_fills_missing_rows(backend, rng, dtype, row_shape, index_dtype):
    values = rng.integers(0, 100, (21, *row_shape)).astype(dtype)
    indices = rng.integers(-1, 20, (50, 3)).astype(index_dtype)
    expected = np.concatenate([values[1:], np.ones((1, *row_shape), dtype)])[indices]
    offset_view = backend.put(values)[1:]
    assert_same(backend.run(pk.gather, offset_view, indices, fill=1), expected)


def test_a_view_that_starts_mid_word_is_copied_in_narrower_words(backend):
    values = backend.put(np.arange(9, dtype=np.float32))[1:].reshape(2, 4)
    assert backend.run(pk.gather, values, np.array([1])).tolist() == [[5, 6, 7, 8]]


def test_batch_ids_skip_empty_clouds(backend, rng):
    splits = random_splits(rng, 700, 20)
    expected = np.repeat(np.arange(len(splits) - 1, dtype=np.int32), np.diff(splits))
    assert_same(backend.run(pk.batch_ids, splits), expected)


def test_splits_and_lengths_may_stay_on_the_host(backend):
    values = np.arange(3.0)
    padded = backend.run(pk.pad, values, [0, 1, 3])
    assert padded.values.tolist() == [[0, 0], [1, 2]]
    assert backend.run(pk.pack, padded.values, [1, 2]).values.tolist() == [0, 1, 2]
    assert backend.run(pk.segment_reduce, values, [0, 1, 3]).tolist() == [0, 3]


def test_lengths_cut_a_list_of_clouds_too(backend):
    packed = backend.run(pk.pack, [np.arange(3.0), np.arange(5.0)], [2, 4])
    assert_same(packed, (np.array([0.0, 1, 0, 1, 2, 3]), np.array([0, 2, 6])))


def test_a_padded_array_with_no_lengths_is_packed_whole(backend):
    clouds = np.arange(12.0).reshape(2, 2, 3)
    assert_same(backend.run(pk.pack, clouds), (clouds.reshape(4, 3), np.array([0, 2, 4])))


def test_empty_input_gives_empty_output(backend):
    nothing = np.zeros((0, 3), np.float32)
    assert_same(backend.run(pk.pack, [nothing, nothing]), (nothing, np.zeros(3, np.int64)))
    assert backend.run(pk.pack, np.zeros((0, 4, 3))).values.shape == (0, 3)
    assert backend.run(pk.pad, nothing, np.array([0])).values.shape == (0, 0, 3)
    assert backend.run(pk.pad, nothing, np.array([0, 0]), width=2).values.tolist() == [[[0] * 3] * 2]
    assert backend.run(pk.gather, nothing, np.array([-1]), fill=np.inf).tolist() == [[np.inf] * 3]
    assert backend.run(pk.gather, np.ones(3), np.zeros((0, 4), int)).shape == (0, 4)
    assert backend.run(pk.batch_ids, np.array([0])).shape == (0,)


def test_a_bare_list_is_an_empty_cloud():
    assert_same(
        pk.pack([[], np.ones((1, 3), np.float32)]), (np.ones((1, 3), np.float32), np.array([0, 0, 1]))
    )
    assert pk.pack([]).splits.tolist() == [0]


@pytest.mark.parametrize(
    ("function", "arguments", "options", "error", "message"),
    [
        (pk.gather, (np.ones(3), np.array([3])), {}, ValueError, "indices must be from -1 to 2, but holds 3"),
        (pk.gather, (np.ones(3), np.array([0, -2])), {}, ValueError, "but holds -2"),
        (pk.gather, (np.ones(3), np.array([2**32])), {}, ValueError, "but holds 4294967296"),
        (pk.gather, (np.ones(3), np.array([2**64 - 1], np.uint64)), {}, ValueError, "indices must be from"),
        (pk.gather, (np.ones(3), np.array([True])), {}, TypeError, "indices must hold integers"),
        (pk.gather, (np.ones(3, int), np.array([0])), {}, ValueError, "fill must be given for int64"),
        (pk.gather, (np.ones(3, np.uint8), np.array([0])), {}, ValueError, "try fill=255"),
        (pk.gather, (np.ones(3, np.uint8), np.array([0])), {"fill": -1}, ValueError, "uint8 can hold"),
        (pk.gather, (np.ones(3, int), np.array([0])), {"fill": np.nan}, ValueError, "int64 can hold"),
        (pk.gather, (np.ones(3, np.float16), np.array([0])), {"fill": 1e9}, ValueError, "float16 can hold"),
        (pk.gather, (np.ones((3, 2)), np.array([0])), {"fill": (1, 2, 3)}, ValueError, "a row's shape"),
        (pk.pad, (np.ones(3), np.array([0, 3])), {"width": -1}, ValueError, "width must be from 0"),
        (pk.pad, (np.ones((3, 999)), np.array([0, 3])), {"width": 2**31 - 1}, ValueError, "GiB"),
        (
            pk.pack,
            ([np.ones((1, 3)), np.ones((1, 4))],),
            {},
            ValueError,
            r"clouds\[1\] has rows of shape \(4,\)",
        ),
        (pk.pack, (np.ones((2, 4, 3)), np.array([1, 5])), {}, ValueError, "lengths must be from 0 to 4"),
        (pk.pack, (np.ones((2, 4, 3)), np.array([1])), {}, ValueError, "one per cloud"),
        (pk.pack, (np.ones(3),), {}, ValueError, "list of arrays"),
        (pk.batch_ids, (np.array([1, 2]),), {}, ValueError, "splits must start at 0"),
        (pk.batch_ids, (np.array([0, 2**40]),), {}, ValueError, "the limit is"),
    ],
)
def test_bad_arguments_are_named(backend, function, arguments, options, error, message):
    with pytest.raises(error, match=message):
        backend.run(function, *arguments, **options)


def test_a_fill_of_minus_zero_keeps_its_sign(backend):
    assert np.signbit(backend.run(pk.gather, np.ones(2), np.array([-1]), fill=-0.0)).all()
    assert np.signbit(backend.run(pk.pad, np.ones(1), np.array([0, 0, 1]), fill=-0.0)[0][0]).all()
    for channels_first in (False, True):
        options = {"fill": -0.0, "channels_first": channels_first}
        assert np.signbit(backend.run(pk.to_dense, np.ones(1), np.array([[0]]), (2,), **options)[1])


def test_one_bfloat16_cloud_does_not_round_the_others():
    torch = pytest.importorskip("torch")
    narrow, wide = torch.ones(1, dtype=torch.bfloat16), torch.tensor([1001.0])
    for clouds, expected in [([narrow, wide], [1, 1001]), ([wide.half(), narrow], [1001, 1])]:
        values = pk.pack(clouds).values
        assert (values.dtype, values.tolist()) == (torch.float32, expected)
    assert pk.pack([narrow[:0], wide]).values.tolist() == [1001]
    assert pk.pack([narrow, [], narrow]).values.dtype == torch.bfloat16
