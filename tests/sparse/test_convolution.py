import numpy as np
import pytest

import pcl_kernels as pk
from tests import clouds, naive
from tests.support import assert_adjoint, assert_close, assert_same

TOLERANCES = {"f2": 1e-3, "f4": 2e-6, "f8": 1e-14}


def _map(backend, coords, **options):
    return pk.kernel_map(backend.put(coords), **options)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("channels", "width"), [(1, 1), (5, 16), (16, 19), (40, 7), (33, 70)])
def test_any_channels_agree_with_a_dense_convolution(backend, rng, dtype, channels, width):
    coords = clouds.sites(rng, 150 if backend.name == "simulator" else 1300, 2)
    found = _map(backend, coords, kernel_size=(2, 3))
    shapes = (len(coords), channels), (2, 3, channels, width), (width,), (len(coords), width)
    features, weights, bias, grad = (rng.normal(size=shape).astype(dtype) for shape in shapes)
    by_offset = weights.reshape(6, channels, width)

    out = backend.run(pk.sparse_conv, features, weights, found, bias=bias)
    gradients = backend.run(pk.sparse_conv_backward, grad, features, weights, found)
    assert {array.dtype for array in (out, *gradients)} == {np.dtype(dtype)}
    shifted = [
        naive.dense_conv(features, coords, np.eye(channels)[None], offset[None], 1, coords)
        for offset in found.offsets
    ]
    expected = (
        naive.dense_conv(features, coords, by_offset, found.offsets, 1, coords) + bias,
        naive.dense_conv(grad, coords, by_offset.swapaxes(1, 2), -found.offsets, 1, coords),
        (np.array(shifted).swapaxes(1, 2) @ grad).reshape(weights.shape),
        grad.sum(0, dtype=float),
    )
    for actual, wanted in zip((out, *gradients), expected, strict=True):
        assert_close(actual, wanted, TOLERANCES[dtype])


@pytest.mark.parametrize("dimensions", [1, 3, 4])
@pytest.mark.parametrize("outputs", ["floor", "reached"])
def test_strided_layers_and_their_adjoints(backend, rng, dimensions, outputs):
    coords = clouds.sites(rng, 60, dimensions)
    found = _map(backend, coords, stride=2, outputs=outputs)
    features, weights = rng.normal(size=(60, 3)), rng.normal(size=(3**dimensions, 3, 2))
    out, grad = backend.run(pk.sparse_conv, features, weights, found), rng.normal(size=(found.num_outputs, 2))
    assert_close(
        out,
        naive.dense_conv(features, coords, weights, found.offsets, 2, backend.get(found.out_coords)),
        1e-14,
    )
    gradients = backend.run(pk.sparse_conv_backward, grad, features, weights, found)
    assert_adjoint(features, gradients.features, out, grad)
    assert_adjoint(weights, gradients.weights, out, grad)
    assert_same(
        backend.run(pk.sparse_conv, grad, weights.swapaxes(1, 2), found.transposed()), gradients.features
    )


def test_the_weights_gradient_over_several_parts(backend, rng, monkeypatch):
    monkeypatch.setattr("pcl_kernels._cpu.sparse.convolution.SLICE_WORK", 5000)
    coords = np.arange(20_000 if backend.name != "simulator" else 1500)[:, None]
    features, grad = rng.normal(size=(2, len(coords), 2))
    gradients = backend.run(
        pk.sparse_conv_backward, grad, features, np.ones((2, 2, 2)), _map(backend, coords, kernel_size=2)
    )
    assert_close(gradients.weights, np.array([features.T @ grad, features[1:].T @ grad[:-1]]), 1e-13)
    assert_close(gradients.bias, grad.sum(0), 1e-13)


def test_float16_is_summed_in_float32(backend):
    features, weights = np.ones((1, 4096), np.float16), np.ones((1, 4096, 1), np.float16)
    assert (
        backend.run(pk.sparse_conv, features, weights, _map(backend, np.zeros((1, 3), int), kernel_size=1))
        == 4096
    )


def test_a_nan_reaches_only_the_rows_that_read_it(backend):
    features = np.float32([[np.nan], [1], [1], [1]])
    out = backend.run(
        pk.sparse_conv, features, np.ones((3, 1, 1)), _map(backend, np.array([[0], [1], [2], [9]]))
    )
    assert_same(out, np.float32([[np.nan], [np.nan], [2], [1]]))


@pytest.mark.parametrize(
    ("inputs", "outputs", "channels", "width"),
    [(0, 0, 2, 3), (0, 4, 2, 3), (4, 0, 2, 3), (4, 4, 0, 3), (4, 4, 2, 0)],
)
def test_empty_layers(backend, rng, inputs, outputs, channels, width):
    found = _map(backend, clouds.sites(rng, inputs), out_coords=backend.put(clouds.sites(rng, outputs)))
    features = np.ones((inputs, channels))
    weights = np.ones((27, channels, width))
    grad = np.ones((outputs, width))
    assert_same(backend.run(pk.sparse_conv, features, weights, found, bias=np.ones(width)), grad)
    assert_same(
        backend.run(pk.sparse_conv_backward, grad, features, weights, found),
        (0 * features, 0 * weights, grad.sum(0)),
    )
    for reduce in ("max", "mean") if width else ():
        pooled = backend.run(pk.sparse_pool, features, found, reduce)
        assert_same(pooled, np.zeros((outputs, channels)))
        assert_same(backend.run(pk.sparse_pool_backward, pooled + 1, features, found, reduce), 0 * features)


def test_a_map_of_no_sites(backend):
    for make in (pk.upsample_map, lambda coords: pk.kernel_map(coords, stride=2, outputs="reached")):
        assert backend.get(make(backend.put(np.zeros((0, 3), int))).out_coords).shape == (0, 3)


@pytest.mark.parametrize("reduce", ["max", "mean", "sum"])
@pytest.mark.parametrize("channels", [1, 11])
def test_pooling_and_its_adjoint(backend, rng, reduce, channels):
    coords = clouds.sites(rng, 80, 2)
    centres = np.r_[clouds.sites(rng, 30, 2), [[99, 99]]]
    found = _map(backend, coords, stride=2, out_coords=backend.put(centres))
    features, grad = rng.normal(size=(80, channels)), rng.normal(size=(31, channels))
    windows = [
        features[rows[rows >= 0]]
        for rows in naive.neighbor_table(coords, None, centres, None, 2, found.offsets).T
    ]
    out = backend.run(pk.sparse_pool, features, found, reduce)
    assert_close(
        out,
        np.array([getattr(rows, reduce)(0) if len(rows) else np.zeros(channels) for rows in windows]),
        1e-15,
    )
    assert_adjoint(features, backend.run(pk.sparse_pool_backward, grad, features, found, reduce), out, grad)


def test_a_pair_at_two_offsets_takes_a_maximums_gradient_once(backend):
    found = _map(backend, np.array([[0]]), offsets=[[0], [0]])
    assert backend.run(pk.sparse_pool_backward, np.ones((1, 1)), np.ones((1, 1)), found) == 1


def test_the_first_offset_wins_a_tied_maximum(backend):
    found = _map(backend, np.array([[1], [0], [2], [3]]), kernel_size=2, stride=2, outputs="floor")
    features, grad = np.float16([[5], [5], [1], [np.nan]]), np.float16([[7], [9]])
    assert_same(backend.run(pk.sparse_pool_backward, grad, features, found), np.float16([[0], [7], [0], [9]]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda m: pk.sparse_conv(np.ones((3, 2)), np.ones((9, 2, 4)), m),
            r"features must have shape \(2, C\)",
        ),
        (
            lambda m: pk.sparse_conv(np.ones((2, 2)), np.ones((8, 2, 4)), m),
            r"\(9, 2, Cout\) or \(3, 3, 2, Cout\)",
        ),
        (lambda m: pk.sparse_conv(np.ones((2, 2)), np.ones((1, 9, 2, 4)), m), "weights must have shape"),
        (lambda m: pk.sparse_conv(np.ones((2, 2)), np.ones((9, 3, 4)), m), "weights must have shape"),
        (lambda m: pk.sparse_conv(np.ones((2, 2)), np.ones((9, 2, 4)), m, bias=[1]), "bias must have shape"),
        (lambda m: pk.sparse_conv(np.ones((2, 2)), np.ones((9, 2, 4)), None), "must be a KernelMap"),
        (
            lambda m: pk.sparse_conv_backward(np.ones((2, 3)), np.ones((2, 2)), np.ones((9, 2, 4)), m),
            "grad must",
        ),
        (lambda m: pk.sparse_pool(np.ones((3, 2)), m), "a row for each input"),
        (lambda m: pk.sparse_pool(np.ones((2, 2)), m, "min"), "reduce must be one of"),
        (lambda m: pk.sparse_pool_backward(np.ones((1, 2)), np.ones((2, 2)), m), "grad must have shape"),
        (lambda m: m.pairs(9), "k must be below 9"),
        (lambda m: pk.compat.spconv.convert_weights(np.ones((1, 3, 1)), axes="zxy"), "axes must be one of"),
        (
            lambda m: pk.compat.spconv.convert_weights(np.ones((2, 1, 3)), axes="xyz"),
            "needs its layer's stride",
        ),
        (lambda m: pk.compat.minkowski.convert_weights(np.ones((7, 1, 1)), 3), "to fit kernel_size 3"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(pk.kernel_map([[0, 0], [0, 1]]))


@pytest.mark.parametrize("where", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_millions_of_rows_with_offsets_past_two_billion_elements(request, tmp_path, where):
    backend, shape = request.getfixturevalue(where), (2**25 + 2, 64)
    if where == "cpu":
        features = np.memmap(
            tmp_path / "sparse", np.float32, "w+", shape=shape
        )  # only one page is ever touched
    else:
        features = backend.xp.zeros(shape, np.float32)
    features[-1] = 2
    last, ones = backend.put(np.array([shape[0] - 1])), backend.put(np.ones((1, 64, 1), np.float32))
    found = pk.KernelMap.from_pairs([last], [last * 0], shape[0], 1)
    assert backend.get(pk.sparse_conv(features, ones, found)) == 128
    assert (backend.get(pk.interpolate(features, last[None], ones[0, :1])) == 2).all()
    gradients = pk.sparse_conv_backward(ones[0, :1], features, ones, found, needs=(False, True, False))
    assert (backend.get(gradients.weights) == 2).all()


def test_a_map_on_another_device_is_refused(simulator):
    with pytest.raises(ValueError, match="kernel_map is on the CPU"):
        simulator.run(pk.sparse_pool, np.ones((1, 1)), pk.kernel_map([[0]]))


def test_tensors_give_tensors():
    torch = pytest.importorskip("torch")
    found, features, weights = pk.kernel_map(torch.tensor([[0], [1]])), torch.ones(2, 2), torch.ones(3, 2, 2)
    results = [
        found.out_coords,
        *found.pairs(0),
        found.transposed().out_coords,
        pk.sparse_pool(features, found),
    ]
    results += [
        pk.sparse_conv(features, weights, found),
        *pk.sparse_conv_backward(features, features, weights, found),
    ]
    assert {type(result) for result in results} == {torch.Tensor}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_millions_of_pairs_agree_with_the_cpu_every_time(gpu, rng, dtype):
    coords = clouds.sites(rng, 200_000)
    here, there = (pk.kernel_map(sites, stride=2, outputs="reached") for sites in (coords, gpu.put(coords)))
    assert_same(there.out_coords.get(), here.out_coords)
    shapes = (here.num_outputs, 72), (len(coords), 64), (27, 64, 72)
    arrays = [rng.normal(size=shape).astype(dtype) for shape in shapes]
    found = gpu.run(pk.sparse_conv_backward, *arrays, there)
    assert_same(gpu.run(pk.sparse_conv_backward, *arrays, there), found)
    for actual, expected in zip(found, pk.sparse_conv_backward(*arrays, here), strict=True):
        assert_close(actual, expected.astype(float), 5 * TOLERANCES[dtype])


@pytest.mark.parametrize("needs", [(True, False, False), (False, True, True)])
def test_gradients_that_are_not_needed_are_none(backend, rng, needs):
    layer = pk.kernel_map(backend.put(np.arange(9)[:, None]))
    arrays = backend.put([rng.random((9, 2)), rng.random((9, 3)), rng.random((3, 3, 2))])
    whole, some = (
        backend.get(pk.sparse_conv_backward(*arrays, layer, needs=flags)) for flags in ((True,) * 3, needs)
    )
    for needed, found, expected in zip(needs, some, whole, strict=True):
        np.testing.assert_array_equal(found, expected if needed else None)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("weight", [np.inf, np.nan])
def test_a_weight_that_is_not_finite_reaches_only_the_rows_that_have_its_offset(backend, dtype, weight):
    found, weights = _map(backend, np.array([[0], [1], [2], [9]])), np.ones((3, 1, 2), dtype)
    weights[0, 0, 0] = weight
    out = backend.run(pk.sparse_conv, np.ones((4, 1), dtype), weights, found, bias=np.array([5, 0], dtype))
    assert_same(out, np.array([[7, 2], [weight, 3], [weight, 2], [6, 1]], dtype))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(("channels", "width", "kernel_size"), [(64, 64, 2), (136, 248, 1), (8, 8, 12)])
def test_wide_layers_and_large_kernels(backend, rng, dtype, channels, width, kernel_size):
    coords = clouds.sites(rng, 40 if backend.name == "simulator" else 700, 2)
    shapes = (len(coords), width), (len(coords), channels), (kernel_size**2, channels, width)
    arrays = [rng.normal(size=shape).astype(dtype) for shape in shapes]
    found, here = _map(backend, coords, kernel_size=kernel_size), pk.kernel_map(coords, kernel_size)
    wide = [array.astype(float) for array in arrays]
    actual = (
        backend.run(pk.sparse_conv, *arrays[1:], found),
        *backend.run(pk.sparse_conv_backward, *arrays, found),
    )
    expected = pk.sparse_conv(*wide[1:], here), *pk.sparse_conv_backward(*wide, here)
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair, TOLERANCES[dtype])


def test_a_map_moves_between_devices(backend, rng):
    coords, features, weights = clouds.sites(rng, 50), rng.integers(9, size=(50, 2)), np.ones((27, 2, 3))
    here = pk.kernel_map(coords, stride=2, outputs="reached")
    there, expected = (
        here.to("cpu" if backend.name == "cpu" else "cuda"),
        pk.sparse_conv(features, weights, here),
    )
    assert_same(backend.run(pk.sparse_conv, features, weights, there), expected)
    assert_same(backend.get(there.transposed().out_coords), coords.astype(np.int32))
    assert_same(pk.sparse_conv(features, weights, there.to("cpu")), expected)
    with pytest.raises(ValueError, match="device must be"):
        here.to("gpu")


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["bfloat16", "tf32"])
@pytest.mark.parametrize(("channels", "width"), [(5, 16), (32, 32), (64, 72), (256, 128)])
def test_tensor_cores_are_exact_on_numbers_that_they_can_hold(gpu, rng, kind, channels, width):
    torch = pytest.importorskip("torch")
    here, dtype = (
        pk.kernel_map(clouds.sites(rng, 3000)),
        torch.bfloat16 if kind == "bfloat16" else torch.float32,
    )
    shapes = (3000, width), (3000, channels), (27, channels, width), (width,)
    grad, features, weights, bias = (torch.tensor(rng.integers(-9, 10, shape)).float() for shape in shapes)
    expected = (
        pk.sparse_conv(features, weights, here, bias=bias),
        *pk.sparse_conv_backward(grad, features, weights, here),
    )
    layer = features.to("cuda", dtype), weights.cuda(), here.to("cuda")
    actual = (
        pk.sparse_conv(*layer, bias=bias.cuda(), tf32=True),
        *pk.sparse_conv_backward(grad.to("cuda", dtype), *layer, tf32=True),
    )
    for found, wanted in zip(actual, expected, strict=True):
        torch.testing.assert_close(found.cpu(), wanted.to(dtype), rtol=0, atol=0)


@pytest.mark.gpu
def test_tf32_is_used_only_when_asked_for(gpu):
    layer = (
        np.float32([[1 + 2**-20]]),
        np.ones((1, 1, 1), np.float32),
        _map(gpu, np.zeros((1, 1), int), kernel_size=1),
    )
    assert gpu.run(pk.sparse_conv, *layer) == 1 + 2**-20
    assert gpu.run(pk.sparse_conv, *layer, tf32=True) == 1
