"""SECOND's sparse backbone, in spconv and here, from a KITTI scan's voxels to its last feature map."""

from typing import Any, NamedTuple

import numpy as np

import pcl_kernels as pk

SETTINGS = pk.PRESETS["kitti"]
SHAPE = (1408, 1600, 41)  # the preset's grid, with one more cell of height


class Layer(NamedTuple):
    """Sizes are in x, y, z order. With no stride, it is a submanifold layer."""

    channels: int
    width: int
    kernel_size: tuple[int, ...] = (3, 3, 3)
    stride: tuple[int, ...] | None = None
    padding: tuple[int, ...] = (1, 1, 1)


HALVE = (2, 2, 2)
LAYERS = [
    *(Layer(4, 16), Layer(16, 16)),
    *(Layer(16, 32, stride=HALVE), Layer(32, 32), Layer(32, 32)),
    *(Layer(32, 64, stride=HALVE), Layer(64, 64), Layer(64, 64)),
    *(Layer(64, 64, stride=HALVE, padding=(1, 1, 0)), Layer(64, 64), Layer(64, 64)),
    Layer(64, 128, (1, 1, 3), (1, 1, 2), (0, 0, 0)),
]


def voxels(scan: Any) -> tuple[Any, Any]:
    """The backbone's input: coordinates, and each voxel's mean point."""
    cells = pk.voxel_map(scan, SETTINGS["voxel_size"], SETTINGS["bounds"])
    return cells.coords, pk.voxel_reduce(scan, cells)


def trained_parameters() -> list[tuple[Any, Any]]:
    """Seeded weights in spconv's layout for z, y, x, and biases that stand for folded batch norms."""
    rng, parameters = np.random.default_rng(0), []
    for layer in LAYERS:
        weight = rng.normal(
            0, (4 * layer.channels) ** -0.5, (layer.width, *layer.kernel_size[::-1], layer.channels)
        )
        parameters.append((weight.astype(np.float32), rng.normal(0, 0.1, layer.width).astype(np.float32)))
    return parameters


def ours(xp: Any = np) -> Any:
    """The network, as a function from (coords, features) to the same."""
    parameters = [
        (xp.asarray(pk.compat.spconv.convert_weights(weight, axes="zyx")), xp.asarray(bias))
        for weight, bias in trained_parameters()
    ]

    def run(item: tuple[Any, Any]) -> tuple[Any, Any]:
        (coords, features), shape, same_sites = item, np.array(SHAPE), None
        for layer, (weights, bias) in zip(LAYERS, parameters, strict=True):
            if layer.stride is None:
                pairs = same_sites = same_sites or pk.kernel_map(coords)
            else:
                shape = (shape + 2 * np.array(layer.padding) - layer.kernel_size) // layer.stride + 1
                options: dict[str, Any] = {
                    "stride": layer.stride,
                    "padding": layer.padding,
                    "out_shape": shape,
                }
                pairs = pk.kernel_map(coords, layer.kernel_size, outputs="reached", **options)
                same_sites = None
            coords, features = pairs.out_coords, pk.sparse_conv(features, weights, pairs, bias=bias)
            xp.maximum(features, 0, out=features)
        return coords, features

    return run


def in_spconv() -> Any:
    """The same. spconv's CPU build has no bias of its own at inference, so it is added with the ReLU."""
    import spconv.pytorch as spconv
    import torch

    modules, stage = [], 0
    for layer, (weight, bias) in zip(LAYERS, trained_parameters(), strict=True):
        sizes = layer.channels, layer.width, layer.kernel_size[::-1]
        if layer.stride is None:
            module = spconv.SubMConv3d(*sizes, bias=False, indice_key=f"stage {stage}")
        else:
            module = spconv.SparseConv3d(*sizes, layer.stride[::-1], layer.padding[::-1], bias=False)
            stage = stage + 1
        module.weight.data = torch.from_numpy(weight)
        modules.append((module.eval(), torch.from_numpy(bias)))

    def run(item: tuple[Any, Any]) -> tuple[Any, Any]:
        indices, features = map(torch.from_numpy, item)
        tensor = spconv.SparseConvTensor(features, indices, SHAPE[::-1], 1)
        with torch.no_grad():
            for module, bias in modules:
                tensor = module(tensor)
                tensor.features.add_(bias).relu_()
        return tensor.indices.numpy()[:, :0:-1], tensor.features.numpy()

    return run


def for_spconv(item: tuple[Any, Any]) -> tuple[Any, Any]:
    """With a batch column, and in z, y, x order."""
    return np.pad(item[0][:, ::-1], ((0, 0), (1, 0))), item[1]


def check(mine: tuple[Any, Any], theirs: tuple[Any, Any]) -> None:
    """The same sites, in any order, with the same features to 1e-4 of the largest."""
    my_order, their_order = np.lexsort(mine[0].T), np.lexsort(theirs[0].T)
    assert np.array_equal(mine[0][my_order], theirs[0][their_order])
    np.testing.assert_allclose(
        mine[1][my_order], theirs[1][their_order], rtol=0, atol=1e-4 * np.abs(theirs[1]).max()
    )
