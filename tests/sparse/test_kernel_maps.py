import pickle

import numpy as np
import pytest

import pcl_kernels as pk
from tests import clouds, naive
from tests.support import assert_same, table_of


def _batch(rng, dimensions):
    """Two clouds that share sites, among empty ones."""
    return pk.pack([clouds.sites(rng, rows, dimensions) for rows in (0, 70, 0, 0, 40, 0)])


FOOTPRINTS = [
    (1, {"kernel_size": 5, "stride": 3}),
    (2, {"kernel_size": (2, 3), "dilation": (3, 2)}),
    (3, {}),
    (3, {"stride": 2}),
    (3, {"kernel_size": (1, 1, 3), "stride": (1, 3, 2), "padding": 0}),
    (3, {"kernel_size": 2, "stride": 2, "dilation": 2, "padding": (1, 0, -1)}),
    (4, {"kernel_size": 2, "stride": 2}),
    (2, {"offsets": [[0, 0], [5, -1], [-2, 1], [5, -1]], "stride": 2}),
]


@pytest.mark.parametrize(("dimensions", "options"), FOOTPRINTS)
@pytest.mark.parametrize(("mode", "bounded"), [("floor", False), ("reached", False), ("reached", True)])
def test_sites_and_pairs_agree_with_the_reference(backend, rng, dimensions, options, mode, bounded):
    (coords, splits), stride = _batch(rng, dimensions), options.get("stride", 1)
    shape = tuple(coords.max(axis=0) // stride // 3 * 2 + 3) if bounded else None  # which cuts some off
    found = pk.kernel_map(backend.put(coords), outputs=mode, out_shape=shape, splits=splits, **options)
    expected = naive.new_sites(coords, splits, stride, found.offsets, mode, shape)
    assert_same((backend.get(found.out_coords), found.out_splits), expected)
    assert_same(
        table_of(backend, found), naive.neighbor_table(coords, splits, *expected, stride, found.offsets)
    )


@pytest.mark.parametrize(("dimensions", "options"), FOOTPRINTS[:-1])
def test_upsampling_creates_every_child(backend, rng, dimensions, options):
    (coords, splits), stride = _batch(rng, dimensions), options.get("stride", 2)
    found = pk.upsample_map(backend.put(coords), splits=splits, **options)
    expected = naive.new_sites(coords, splits, stride, found.offsets, "upsample")
    assert_same((backend.get(found.out_coords), found.out_splits), expected)
    table = naive.neighbor_table(*expected, coords, splits, stride, found.offsets)
    assert_same(table_of(backend, found.transposed()), table)


def test_offsets_are_in_c_order_and_centred_only_for_odd_sizes():
    offsets = pk.kernel_map([[0, 0]], (2, 3), dilation=(3, 2)).offsets
    assert offsets.tolist() == [[0, -2], [0, 0], [0, 2], [3, -2], [3, 0], [3, 2]]


def test_given_outputs_and_the_transpose(backend, rng):
    (coords, splits), (centres, centre_splits) = _batch(rng, 3), _batch(rng, 3)
    options = {"out_coords": backend.put(centres), "splits": splits, "out_splits": centre_splits}
    found = pk.kernel_map(backend.put(coords), **options)
    assert_same(
        table_of(backend, found),
        naive.neighbor_table(coords, splits, centres, centre_splits, 1, found.offsets),
    )
    back = found.transposed()
    assert_same((backend.get(back.out_coords), back.out_splits), (coords.astype(np.int32), splits))
    assert_same(
        table_of(backend, back),
        naive.neighbor_table(centres, centre_splits, coords, splits, 1, -found.offsets),
    )
    assert_same(table_of(backend, back.transposed()), table_of(backend, found))


@pytest.mark.parametrize("stride", [1, 2])
def test_distant_sites_find_no_false_neighbours(backend, rng, stride):
    powers = np.array([0, 2047, 2048, 2**16, 2**24, 2**24 + 2, -(2**24), 2**31 - 2, -(2**31)])
    coords = np.unique(rng.choice(powers, (300, 3)) + rng.integers(0, 2, (300, 3)), axis=0)
    found = pk.kernel_map(backend.put(coords), stride=stride, outputs="floor")
    centres, _ = naive.new_sites(coords, None, stride, found.offsets, "floor")
    assert_same(backend.get(found.out_coords), centres)
    assert_same(
        table_of(backend, found), naive.neighbor_table(coords, None, centres, None, stride, found.offsets)
    )


def test_a_large_coordinate_on_an_axis_that_is_not_scaled(backend):
    found = pk.upsample_map(backend.put(np.array([[1, 2**31 - 1]])), (2, 1), stride=(2, 1))
    assert backend.get(found.out_coords).tolist() == [[2, 2**31 - 1], [3, 2**31 - 1]]


def test_a_map_keeps_nothing_of_its_arguments_and_pickles(rng):
    coords, splits = clouds.sites(rng, 50).astype(np.int32), np.array([0, 50])
    expected, found = coords.copy(), pk.kernel_map(coords, stride=2, outputs="floor", splits=splits)
    coords[:], splits[:], found.offsets[:], found.out_splits[:] = 0, 0, 0, 0
    found.transposed().out_coords[:] = 0
    copy = pickle.loads(pickle.dumps(found))
    assert_same((copy.transposed().out_coords, copy.transposed().out_splits), (expected, np.array([0, 50])))
    assert_same(copy.pairs(3), pk.kernel_map(expected, stride=2, outputs="floor").pairs(3))
    assert copy.offsets.any()
    with pytest.raises(AttributeError):
        found.out_coords = None


def test_from_pairs(backend):
    in_maps, out_maps = [np.array([2, 0, -1]), np.array([], int)], [np.array([1, 3, 0]), np.array([], int)]
    found = pk.KernelMap.from_pairs(backend.put(in_maps), backend.put(out_maps), 3, 4)
    assert [rows.tolist() for rows in backend.get(found.pairs(0))] == [[2, 0], [1, 3]]
    assert [rows.tolist() for rows in backend.get(found.transposed().pairs(0))] == [[3, 1], [0, 2]]
    assert (found.out_coords, found.out_splits.tolist()) == (None, [0, 4])


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([0, 3], [0, 1], r"in_maps\[0\] must be from -1 to 2"),
        ([0, 1], [0, 4], r"out_maps\[0\] must be from -1 to 3"),
        ([1, 1], [0, 1], r"in_maps\[0\] has the row 1 more than once"),
        ([0, 1], [2, 2], r"out_maps\[0\] has the row 2 more than once"),
        ([0, 1], [2], "of one length"),
    ],
)
def test_bad_pairs_are_refused(backend, inputs, outputs, message):
    with pytest.raises(ValueError, match=message):
        backend.run(pk.KernelMap.from_pairs, [np.array(inputs)], [np.array(outputs)], 3, 4)


@pytest.mark.parametrize(
    "call",
    [
        lambda twice, once: pk.kernel_map(twice),
        lambda twice, once: pk.kernel_map(twice, stride=2, outputs="reached"),
        lambda twice, once: pk.kernel_map(once, out_coords=twice),
        lambda twice, once: pk.upsample_map(twice),
        lambda twice, once: pk.sparse_devoxelize(twice, twice, once),
    ],
)
def test_duplicate_sites_are_refused(backend, call):
    twice = backend.put(np.array([[1, 2, -3], [0, 0, 0], [1, 2, -3]]))
    with pytest.raises(ValueError, match=r"the site \(1, 2, -3\) more than once"):
        call(twice, twice[:2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 2}, 'outputs="floor" as MinkowskiEngine'),
        ({"outputs": "all"}, "outputs must be one of"),
        ({"outputs": "floor", "out_coords": [[0, 0]]}, "pass one of them"),
        ({"out_shape": (4, 4)}, "out_shape bounds only"),
        ({"out_coords": [[0, 0, 0]]}, r"out_coords must have shape \(N, 2\)"),
        ({"out_coords": [[0, 0]], "splits": [0, 0, 1]}, "out_splits must have as many clouds"),
        ({"kernel_size": 0}, "kernel_size must hold integers from 1"),
        ({"kernel_size": 2.5}, "kernel_size must hold integers"),
        ({"kernel_size": (3, 3, 3)}, "kernel_size must be an integer or 2"),
        ({"kernel_size": 10**6}, "the limit is 65,536"),
        ({"offsets": [[0, 1]], "dilation": 2}, "offsets is the whole footprint"),
        ({"coords": [[0.5, 0]]}, "coords must hold integers"),
        ({"coords": [[0] * 5]}, "D from 1 to 4"),
        ({"coords": [[2**31, 0]]}, "but holds 2147483648"),
        ({"coords": [[2**31 - 1, 0]], "outputs": "reached"}, "int32 cannot hold"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pk.kernel_map(**{"coords": [[0, 0]]} | options)


@pytest.mark.parametrize(
    ("site", "axis"), [((10, 800, 1000), 2), ((1590, 900, 10), 0), ((9000, 9000, 10), 0), ((5, -2000, 5), 1)]
)
def test_sites_of_another_grid_are_refused(backend, site, axis):
    with pytest.raises(ValueError, match=f"on axis {axis}, but out_shape .* axis order"):
        pk.kernel_map(
            backend.put(np.array([site, (-2, 0, 0)])), stride=2, outputs="reached", out_shape=(704, 800, 20)
        )


def test_sites_at_the_grids_edges_or_a_little_past_are_not(backend):
    coords = backend.put(np.array([[0, 0, 0], [9, 7, 5], [-4, 0, 8]]))
    found = pk.kernel_map(coords, stride=2, padding=0, outputs="reached", out_shape=(4, 3, 2))
    assert backend.get(found.out_coords).tolist() == [[0, 0, 0]]
    coords = backend.put(np.array([[100, 100, 10], [1420, 100, 10]]))  # which would also fit as y, x, z
    assert pk.kernel_map(coords, stride=2, outputs="reached", out_shape=(704, 800, 20)).num_outputs == 1
