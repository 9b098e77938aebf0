"""Trilinear devoxelization beside ``grid_sample``, on either device: a cloud fitted into 32³ cells."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import pcl_kernels as pk
from pcl_kernels._dispatch import to_host

from .clouds import Clouds, label
from .harness import Call, Job, Peer

SIDE = 32


class Case(NamedTuple):
    volume: Any
    positions: Any
    grad: Any


def _cases(clouds: Clouds, xp: Any, rows: int | None, channels: int, scattered: bool) -> list[Case]:
    rng, cases = np.random.default_rng(0), []
    for cloud in clouds.xyz(rows)[:3]:
        unit = (
            rng.random(cloud.shape, np.float32)
            if scattered
            else (cloud - cloud.min(0)) / np.ptp(cloud, axis=0)
        )
        volume = rng.random((SIDE, SIDE, SIDE, channels), np.float32)
        grad = rng.random((len(cloud), channels), np.float32)
        cases.append(Case(*map(xp.asarray, (volume, unit * (SIDE - 1), grad))))
    return cases


def _grid_sample(backward: bool, channels_last: bool) -> Peer:
    def convert(case: Case) -> Case:
        import torch

        volume, positions, grad = map(torch.from_dlpack, case)
        volume = volume.permute(3, 0, 1, 2)[None]
        grid = (positions.flip(1) * (2 / (SIDE - 1)) - 1)[None, None, None]
        grad = grad.T[None, :, None, None]
        return (
            Case(volume, grid, grad) if channels_last else Case(volume.contiguous(), grid, grad.contiguous())
        )

    def build() -> Call:
        import torch

        bilinear, border = 0, 1
        if backward:
            gradients = torch.ops.aten.grid_sampler_3d_backward
            return lambda case: gradients(
                case.grad, case.volume, case.positions, bilinear, border, True, [True, False]
            )[0]
        return lambda case: torch.grid_sampler_3d(case.volume, case.positions, bilinear, border, True)

    def check(ours: Any, theirs: Any) -> None:
        other = theirs[0].movedim(0, -1).reshape(ours.shape).cpu().numpy()
        np.testing.assert_allclose(to_host("ours", ours), other, rtol=0, atol=1e-4 * other.max())

    return (
        Peer("grid_sample", build, check, convert)
        if channels_last
        else Peer("grid_sample, channels first", build, check, convert)
    )


def _forward(case: Case) -> Any:
    return pk.trilinear_devoxelize(case.volume, case.positions)


def _backward(case: Case) -> Any:
    return pk.trilinear_devoxelize_backward(case.grad, case.positions, case.volume.shape)


def jobs(clouds: Clouds, xp: Any) -> Iterator[Job]:
    for rows, channels, scattered in [
        (None, 64, False),
        (None, 64, True),
        (None, 3, False),
        (1000, 64, False),
    ]:
        name = f"{label(rows)}{', scattered' * scattered} x {channels}"
        inputs = functools.cache(functools.partial(_cases, clouds, xp, rows, channels, scattered))
        targets = (18.0, 40.0) if (rows, channels, xp) == (None, 64, np) else (1.0, 2.0)
        forward, backward = ([_grid_sample(back, last) for last in (True, False)] for back in (False, True))
        yield Job(f"trilinear_devoxelize, {name}", inputs, _forward, forward, *targets)
        yield Job(f"trilinear_devoxelize_backward, {name}", inputs, _backward, backward)
