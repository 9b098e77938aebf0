"""Scatter reductions, curves, pillars and rays, beside PyTorch and NumPy."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import pcl_kernels as pk

from . import plain
from .clouds import Clouds
from .harness import Call, Job, Peer

PILLARS = pk.PRESETS["kitti-pillars"]
OCCUPANCY = 0.2, (-51.2, -51.2, -3, 51.2, 51.2, 3.4)


def in_pytorch(function: Callable[..., Any], check: Any = np.testing.assert_array_equal) -> Peer:
    """A peer that is given the module, and then an input's arrays as tensors."""

    def build() -> Call:
        import torch

        return lambda item: function(torch, *item)

    def convert(item: Any) -> Any:
        import torch

        return [torch.from_numpy(part) if isinstance(part, np.ndarray) else part for part in item]

    return Peer("PyTorch", build, check, convert)


def all_close(ours: Any, theirs: Any) -> None:
    for found, expected in (
        zip(ours, theirs, strict=True) if isinstance(ours, tuple | list) else [(ours, theirs)]
    ):
        np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-5, atol=1e-4)


def _dynamic_pillars(clouds: Clouds) -> list[Any]:
    rng, inputs = np.random.default_rng(0), []
    for cloud in clouds.sized(236_000)[:2]:
        cells = pk.voxel_map(cloud, (0.2, 0.2, 1000), (-200, -200, -500, 200, 200, 500))
        # Distinct in each channel, since PyTorch shares a tie's gradient.
        values = rng.permuted(
            np.tile(np.arange(len(cloud), dtype=np.float32) / 2**18, (64, 1)), axis=1
        ).T.copy()
        inputs.append(
            (values, cells.point_to_voxel.astype(np.int64), rng.random((len(cells.counts), 64), np.float32))
        )
    return inputs


def _scatter_both_ways(reduce: str, item: Any) -> Any:
    values, index, grad = item
    return pk.scatter_reduce(values, index, len(grad), reduce), pk.scatter_reduce_backward(
        grad, values, index, reduce
    )


def _torch_max(torch: Any, values: Any, index: Any, grad: Any) -> Any:
    """With the gradient written out, which is quicker than autograd's."""
    out = torch.full_like(grad, -np.inf).scatter_reduce_(0, index[:, None].expand_as(values), values, "amax")
    return out, grad.index_select(0, index).mul_(out.index_select(0, index).eq_(values))


def _torch_max_by_autograd(torch: Any, values: Any, index: Any, grad: Any) -> Any:
    values, places = values.detach().requires_grad_(), index[:, None].expand_as(values)
    out = torch.full_like(grad, -np.inf).scatter_reduce(0, places, values, "amax")
    return out.detach(), torch.autograd.grad(out, values, grad)[0]


def _torch_mean(torch: Any, values: Any, index: Any, grad: Any) -> Any:
    """What torch_scatter's mean runs."""
    counts = torch.bincount(index, minlength=len(grad))[:, None]
    sums = torch.zeros_like(grad).scatter_add_(0, index[:, None].expand_as(values), values)
    return sums.div_(counts), (grad / counts).index_select(0, index)


def _cells(clouds: Clouds) -> list[Any]:
    cells = [pk.voxel_map(cloud, 0.05).coords[:100_000] for cloud in clouds.sized(236_000)]
    return [(coords - coords.min(axis=0),) for coords in cells]


def _pillars(clouds: Clouds) -> list[Any]:
    return [
        (found.points, found.coords, found.counts)
        for found in (pk.voxelize(scan, **PILLARS) for scan in clouds.scans)
    ]


def jobs(clouds: Clouds) -> Iterator[Job]:
    features, cells = (
        functools.cache(lambda: _dynamic_pillars(clouds)),
        functools.cache(lambda: _cells(clouds)),
    )
    for reduce, peer_name, theirs, targets in (
        ("max", "PyTorch's autograd", _torch_max_by_autograd, (5, 10)),
        ("max", "PyTorch, gradient by hand", _torch_max, (5, 10)),
        ("mean", "PyTorch, gradient by hand", _torch_mean, (1.5, 3)),
    ):
        name, peer = f"scatter_reduce {reduce} and its backward, 236k x 64", in_pytorch(theirs, all_close)
        ours = functools.partial(_scatter_both_ways, reduce)
        yield Job(name, features, ours, [dataclasses.replace(peer, name=peer_name)], *targets)

    yield Job(
        "curve_codes z, 100k voxels",
        cells,
        lambda item: pk.curve_codes(*item),
        [in_pytorch(plain.z_codes)],
        3,
        8,
    )
    for method, encode, goals in (
        ("on bits, as Pointcept", plain.hilbert_codes_by_bits, (100, 500)),
        ("on integers", plain.hilbert_codes, (1, 2)),
    ):
        peer = dataclasses.replace(in_pytorch(encode), name=f"PyTorch {method}")
        yield Job(
            "curve_codes hilbert, 100k voxels",
            cells,
            lambda item: pk.curve_codes(item[0], "hilbert"),
            [peer],
            *goals,
        )
    sort = Peer(
        "np.argsort of finished codes",
        lambda: np.argsort,
        np.testing.assert_array_equal,
        lambda item: pk.curve_codes(item[0], "hilbert"),
    )
    yield Job(
        "curve_order hilbert, 100k voxels",
        cells,
        lambda item: pk.curve_order(item[0], "hilbert").order,
        [sort],
    )

    size, bounds = PILLARS["voxel_size"], PILLARS["bounds"]
    decorate = in_pytorch(functools.partial(plain.pillar_features, size=size, lower=bounds[:3]), all_close)
    yield Job(
        "pillar_features, scan",
        lambda: _pillars(clouds),
        lambda item: pk.pillar_features(item[0], item[1], item[2], size, bounds),
        [decorate],
    )

    trace = functools.partial(
        plain.cast_rays, size=OCCUPANCY[0], lower=OCCUPANCY[1][:3], shape=pk.grid_shape(*OCCUPANCY)
    )
    numpy = Peer("NumPy", lambda: trace, np.testing.assert_array_equal)
    yield Job(
        "cast_rays, scan at 0.2 m",
        clouds.xyz,
        lambda scan: pk.cast_rays(scan, (0, 0, 0), *OCCUPANCY),
        [numpy],
        5,
        15,
    )
