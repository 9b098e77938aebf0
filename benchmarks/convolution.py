"""Sparse convolution over a scan's 5 cm voxels: beside spconv or spconv-triton, and PyTorch."""

import dataclasses
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import pcl_kernels as pk
from pcl_kernels._dispatch import to_host

from . import backbone
from .clouds import Clouds, label
from .harness import Call, Job, Peer

VOXEL_SIZE = 0.05


class Case(NamedTuple):
    coords: Any
    features: Any
    weights: Any
    grad: Any
    pairs: pk.KernelMap


def _cases(
    clouds: Clouds, xp: Any, channels: int, width: int, rows: int | None = None, dtype: str = "f4"
) -> list[Case]:
    rng, cases = np.random.default_rng(0), []
    weights = rng.normal(0, 0.1, (27, channels, width))
    for cloud in clouds.sized(rows)[:3]:
        coords = pk.voxel_map(cloud, VOXEL_SIZE if rows is None or rows > 100_000 else 1.0).coords
        features, grad = (rng.standard_normal((len(coords), size), np.float32) for size in (channels, width))
        coords = xp.asarray(coords - coords.min(0))
        arrays = [xp.asarray(array.astype(dtype)) for array in (features, weights, grad)]
        cases.append(Case(coords, arrays[0], arrays[1], arrays[2], pk.kernel_map(coords)))
    return cases


def _close(ours: Any, theirs: Any) -> None:
    mine, other = to_host("ours", ours), theirs.cpu().numpy()
    tolerance = 1e-2 if mine.itemsize == 2 else 1e-4
    np.testing.assert_allclose(mine, other, rtol=0, atol=tolerance * float(np.abs(other).max()))


def _on_one_thread(call: Call) -> Call:
    """spconv's CPU convolution gets a few rows wrong on two threads, so it is checked on one."""

    def run(item: Any) -> Any:
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):
            return call(item)

    return run


def _spconv_layer(library: str, case: Case) -> tuple[Any, Any]:
    """The case as a layer and its input, in spconv or in a library with spconv's interface."""
    import torch

    spconv = importlib.import_module(f"{library}.pytorch")
    coords, features, weights = map(torch.from_dlpack, case[:3])
    _, channels, width = weights.shape
    layer = spconv.SubMConv3d(channels, width, 3, bias=False, indice_key="map").eval().requires_grad_(False)
    layer.weight.data = weights.permute(2, 0, 1).reshape(width, 3, 3, 3, channels).contiguous()
    indices = torch.nn.functional.pad(coords, (1, 0))
    return layer, spconv.SparseConvTensor(features, indices, (coords.amax(0) + 1).tolist(), 1)


def _spconv(library: str, reuse_map: bool) -> Peer:
    def convert(case: Case) -> Any:
        layer, tensor = _spconv_layer(library, case)
        return layer, layer(tensor).replace_feature(tensor.features) if reuse_map else tensor

    def sparse_conv(item: Any) -> Any:
        return item[0](item[1]).features

    peer = Peer(library, lambda: sparse_conv, _close, convert)
    return dataclasses.replace(peer, when_checked=_on_one_thread) if library == "spconv" else peer


def _spconv_backward(library: str) -> Peer:
    """Autograd's pass over a forward call that is not timed."""

    def convert(case: Case) -> Any:
        import torch

        layer, tensor = _spconv_layer(library, case)
        inputs = tensor.features.requires_grad_(), layer.train().requires_grad_().weight
        out = layer(tensor).features
        return functools.partial(torch.autograd.grad, out, inputs, torch.from_dlpack(case.grad), True)

    def check(ours: Any, theirs: Any) -> None:
        _all_close(ours[:2], (theirs[0], theirs[1].flatten(1, 3).permute(1, 2, 0)))

    return Peer(library, lambda: lambda backward: backward(), check, convert)


def _pytorch(function: Callable[..., Any], check: Callable[[Any, Any], None]) -> Peer:
    """Gather, multiply and scatter for each offset but the centre, which needs only the product."""

    def convert(case: Case) -> Any:
        import torch

        pairs = {
            k: [torch.from_dlpack(rows).long() for rows in case.pairs.pairs(k)] for k in range(27) if k != 13
        }
        return *map(torch.from_dlpack, case[1:4]), pairs

    return Peer("PyTorch", lambda: lambda item: function(*item), check, convert)


def _forward_in_pytorch(features: Any, weights: Any, grad: Any, pairs: Any) -> Any:
    out = features @ weights[13]
    for k, (inputs, outputs) in pairs.items():
        out.index_add_(0, outputs, features.index_select(0, inputs) @ weights[k])
    return out


def _backward_in_pytorch(features: Any, weights: Any, grad: Any, pairs: Any) -> Any:
    to_features, to_weights = grad @ weights[13].T, weights.new_empty(weights.shape)
    to_weights[13] = features.T @ grad
    for k, (inputs, outputs) in pairs.items():
        rows = grad.index_select(0, outputs)
        to_features.index_add_(0, inputs, rows @ weights[k].T)
        to_weights[k] = features.index_select(0, inputs).T @ rows
    return to_features, to_weights, grad.sum(0)


def _all_close(ours: Any, theirs: Any) -> None:
    for pair in zip(ours, theirs, strict=True):
        _close(*pair)


def _with_map(case: Case) -> Any:
    return pk.sparse_conv(case.features, case.weights, pk.kernel_map(case.coords))


def _forward(case: Case) -> Any:
    return pk.sparse_conv(case.features, case.weights, case.pairs)


def _backward(case: Case) -> Any:
    return pk.sparse_conv_backward(case.grad, case.features, case.weights, case.pairs)


def jobs(clouds: Clouds, xp: Any) -> Iterator[Job]:
    on_cpu, cases = xp is np, functools.partial(functools.partial, _cases, clouds, xp)
    library = "spconv" if on_cpu else "spconv_triton"
    for rows in (None, 2000, 1_000_000):
        targets = (5.0, 10.0) if on_cpu and rows is None else (1.0, 2.0)
        name = f"kernel_map + sparse_conv 32 to 32, {label(rows)}"
        yield Job(name, cases(32, 32, rows), _with_map, [_spconv(library, False)], *targets)

    layers = (
        [(16, 16), (32, 32), (64, 64), (128, 128), (19, 35), (67, 67)]
        if on_cpu
        else [(32, 32), (64, 64), (256, 256)]
    )
    forward = [_spconv(library, True), _pytorch(_forward_in_pytorch, _close)]
    backward = [_pytorch(_backward_in_pytorch, _all_close)] + [_spconv_backward(library)] * (not on_cpu)
    for dtype in ("float32",) if on_cpu else ("float32", "float16"):
        for channels, width in layers:
            name = f"{channels} to {width}, {dtype}"
            inputs = functools.cache(cases(channels, width, None, dtype))
            yield Job(f"sparse_conv {name}, map reused", inputs, _forward, forward, 1.4, 3)
            yield Job(f"sparse_conv_backward {name}", inputs, _backward, backward, 1.4, 3)

    peer = Peer("spconv", backbone.in_spconv, backbone.check, backbone.for_spconv, _on_one_thread)
    scans = functools.cache(lambda: [backbone.voxels(xp.asarray(scan)) for scan in clouds.scans])
    yield Job("SECOND backbone, scan", scans, backbone.ours(xp), [peer] * on_cpu, 2, 4)
