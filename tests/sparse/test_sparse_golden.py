"""MinkowskiEngine's and spconv's own results. Their rows are in no order, so are matched by site."""

import numpy as np

import pcl_kernels as pk
from pcl_kernels.compat import minkowski, spconv
from tests.support import assert_close, each_golden

TOLERANCE = 1e-6


class Sites:
    """One side of a golden file, as packed clouds in units of its own tensor stride."""

    def __init__(self, golden, side):
        rows = golden[f"{side}_coords"]
        self.order = np.argsort(rows[:, 0], kind="stable")
        self.coords = rows[self.order, 1:] // golden.get(f"{side}_tensor_stride", 1)
        self.splits = np.searchsorted(rows[self.order, 0], np.arange(golden["in_coords"][:, 0].max() + 2))

    def rows_of(self, backend, found):
        """The file's row for each of a map's outputs, which must be the same sites."""
        ours = np.c_[pk.batch_ids(found.out_splits), backend.get(found.out_coords)].tolist()
        theirs = np.c_[pk.batch_ids(self.splits), self.coords].tolist()
        assert sorted(ours) == sorted(theirs)
        rows = dict(zip(map(tuple, theirs), self.order, strict=True))
        return np.array([rows[tuple(site)] for site in ours])


def _footprint(golden, *names):
    return {name: golden[name] for name in ("kernel_size", "stride", "dilation", *names)}


def _map_between(backend, golden, source, target, **options):
    """From one side's sites to the other's."""
    source, target = Sites(golden, source), Sites(golden, target)
    given = {"out_coords": backend.put(target.coords), "out_splits": target.splits}
    return pk.kernel_map(backend.put(source.coords), splits=source.splits, **given, **options)


def _map_from_inputs(backend, golden, make=pk.kernel_map, **options):
    inputs = Sites(golden, "in")
    return make(backend.put(inputs.coords), splits=inputs.splits, **options)


def _check_convolution(backend, golden, found, convert):
    inputs, outputs = Sites(golden, "in").order, Sites(golden, "out").rows_of(backend, found)
    layer = golden["in_feats"][inputs], backend.run(convert, golden["weight"]), found
    tolerance = TOLERANCE if layer[0].dtype == np.float32 else 1e-14
    assert_close(backend.run(pk.sparse_conv, *layer), golden["out_feats"][outputs], tolerance)
    gradients = backend.run(pk.sparse_conv_backward, golden["grad_out_feats"][outputs], *layer)
    assert_close(gradients.features, golden["grad_in_feats"][inputs], tolerance)
    assert_close(gradients.weights, convert(golden["grad_weight"]), tolerance)


def _from_minkowski(golden):
    return lambda kernel: minkowski.convert_weights(kernel, golden["kernel_size"])


def _from_spconv(weight):
    return spconv.convert_weights(weight, axes="xyz")


@each_golden("minkowski_conv")
def test_minkowski_convolution(backend, golden):
    options, convert = _footprint(golden), _from_minkowski(golden)
    if golden["region"] == "cross":
        arms = [step * axis for axis in np.eye(3, dtype=int) for step in (1, 2, -2, -1)]
        options, convert = {"offsets": [[0, 0, 0], *arms]}, lambda kernel: kernel
    # For an even size, Minkowski expands to the mirror image of the sites that are reached.
    mode = golden["out_coords_mode"]
    if mode == "given" or (mode == "expanded" and golden["kernel_size"][0] % 2 == 0):
        found = _map_between(backend, golden, "in", "out", **options)
    else:
        found = _map_from_inputs(
            backend, golden, outputs="floor" if mode == "strided" else "reached", **options
        )
    _check_convolution(backend, golden, found, convert)


@each_golden("minkowski_conv")
def test_minkowski_pairs(backend, golden):
    pairs, weights = golden["kernel_map"], golden["weight"].reshape(-1, *golden["weight"].shape[-2:])
    in_maps, out_maps = ([pairs[pairs[:, 0] == k, side] for k in range(len(weights))] for side in (1, 2))
    sizes = len(golden["in_feats"]), len(golden["out_feats"])
    found = pk.KernelMap.from_pairs(backend.put(in_maps), backend.put(out_maps), *sizes)
    assert_close(
        backend.run(pk.sparse_conv, golden["in_feats"], weights, found), golden["out_feats"], TOLERANCE
    )


@each_golden("minkowski_conv_transpose")
def test_minkowski_transposed_convolution(backend, golden):
    if golden["out_coords_mode"] == "expanded":
        found = _map_from_inputs(backend, golden, pk.upsample_map, **_footprint(golden))
    else:
        found = _map_between(backend, golden, "out", "in", **_footprint(golden)).transposed()
    _check_convolution(backend, golden, found, _from_minkowski(golden))


@each_golden("minkowski_pool")
def test_minkowski_pooling(backend, golden):
    padding = 0 if (golden["kernel_size"] == golden["stride"]).all() else None
    found = _map_from_inputs(backend, golden, outputs="floor", padding=padding, **_footprint(golden))
    inputs, outputs = Sites(golden, "in").order, Sites(golden, "out").rows_of(backend, found)
    layer = golden["in_feats"][inputs], found, str(golden["mode"]).replace("avg", "mean")
    assert_close(backend.run(pk.sparse_pool, *layer), golden["out_feats"][outputs], TOLERANCE)
    gradient = backend.run(pk.sparse_pool_backward, golden["grad_out_feats"][outputs], *layer)
    assert_close(gradient, golden["grad_in_feats"][inputs], TOLERANCE)


@each_golden("spconv_conv")
def test_spconv_convolution(backend, golden):
    options = {
        "outputs": "reached",
        "out_shape": golden["out_spatial_shape"],
        **_footprint(golden, "padding"),
    }
    _check_convolution(backend, golden, _map_from_inputs(backend, golden, **options), _from_spconv)


@each_golden("spconv_subm")
def test_spconv_submanifold(backend, golden):
    _check_convolution(backend, golden, _map_from_inputs(backend, golden, **_footprint(golden)), _from_spconv)


@each_golden("spconv_subm")
def test_a_model_trained_on_zyx(backend, golden):
    golden = golden | {name: golden[name][:, [0, 3, 2, 1]] for name in ("in_coords", "out_coords")}
    found = _map_from_inputs(backend, golden, **_footprint(golden))
    _check_convolution(backend, golden, found, lambda weight: spconv.convert_weights(weight, axes="zyx"))


@each_golden("spconv_inverse")
def test_spconv_inverse(backend, golden):
    found = _map_between(backend, golden, "out", "in", **_footprint(golden, "padding")).transposed()
    _check_convolution(backend, golden, found, _from_spconv)
