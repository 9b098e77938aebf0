"""Reductions and row moves beside PyTorch, on either device, over the 0.1 m voxels of a cloud."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import pcl_kernels as pk
from pcl_kernels._dispatch import to_host

from .clouds import Clouds, label
from .harness import Call, Job, Peer

WIDTH = 5


class Grouped(NamedTuple):
    """A cloud's features, and its voxels in the forms that the jobs need."""

    values: Any
    voxel_values: Any
    point_to_voxel: Any
    counts: Any
    row_splits: Any
    cells: pk.VoxelMap | None


def _inputs(clouds: Clouds, xp: Any, rows: int | None, channels: int) -> list[Grouped]:
    rng = np.random.default_rng(0)
    inputs = []
    for cloud in clouds.sized(rows):
        cells = pk.voxel_map(xp.asarray(cloud), 0.1)
        values = xp.asarray(rng.random((len(cloud), channels), np.float32))
        row_splits = xp.concatenate([xp.zeros(1, np.int64), cells.counts.cumsum()])
        inputs.append(
            Grouped(
                values, values[: len(cells.counts)], cells.point_to_voxel, cells.counts, row_splits, cells
            )
        )
    return inputs


def _pytorch(function: Callable[[Any, Grouped], Any]) -> Peer:
    def build() -> Call:
        import torch

        return functools.partial(function, torch)

    def convert(item: Grouped) -> Grouped:
        import torch

        values, voxel_values, point_to_voxel, counts, row_splits = map(torch.from_dlpack, item[:-1])
        return Grouped(values, voxel_values, point_to_voxel.long(), counts, row_splits, None)

    def check(ours: Any, theirs: Any) -> None:
        np.testing.assert_allclose(to_host("ours", ours), theirs.cpu().numpy(), rtol=1e-4)

    return Peer("PyTorch", build, check, convert)


def _scatter_mean(torch: Any, item: Grouped) -> Any:
    sums = torch.zeros_like(item.voxel_values).index_add_(0, item.point_to_voxel, item.values)
    return sums.div_(item.counts[:, None])


def _scatter_max(torch: Any, item: Grouped) -> Any:
    index = item.point_to_voxel[:, None].expand_as(item.values)
    return torch.full_like(item.voxel_values, -np.inf).scatter_reduce_(0, index, item.values, "amax")


def _pad(torch: Any, item: Grouped) -> Any:
    if item.values.is_cuda:
        return torch.ops.aten._jagged_to_padded_dense_forward(item.values, [item.row_splits], [WIDTH], 0.0)
    # On the CPU that operator copies segment by segment, and indexing is far quicker.
    rows = item.row_splits[:-1, None] + torch.arange(WIDTH)
    rows = torch.where(rows < item.row_splits[1:, None], rows, len(item.values))
    source = torch.cat([item.values, torch.zeros_like(item.values[:1])])
    return torch.index_select(source, 0, rows.ravel()).unflatten(0, rows.shape)


def _select(torch: Any, item: Grouped) -> Any:
    return torch.index_select(item.voxel_values, 0, item.point_to_voxel)


_OPERATORS: dict[str, tuple[Call, Callable[[Any, Grouped], Any]]] = {
    "voxel_reduce mean": (lambda item: pk.voxel_reduce(item.values, item.cells), _scatter_mean),
    "voxel_reduce max": (lambda item: pk.voxel_reduce(item.values, item.cells, "max"), _scatter_max),
    "segment_reduce": (
        lambda item: pk.segment_reduce(item.values, item.row_splits),
        lambda torch, item: torch.segment_reduce(item.values, "sum", offsets=item.row_splits),
    ),
    "to_points": (lambda item: item.cells.to_points(item.voxel_values, fill=0), _select),
    "gather": (lambda item: pk.gather(item.voxel_values, item.point_to_voxel), _select),
    "pad": (lambda item: pk.pad(item.values, item.row_splits, width=WIDTH).values, _pad),
}


def jobs(clouds: Clouds, xp: Any, sizes: list[tuple[int | None, int]]) -> Iterator[Job]:
    for rows, channels in sizes:
        inputs = functools.cache(functools.partial(_inputs, clouds, xp, rows, channels))
        for name, (ours, theirs) in _OPERATORS.items():
            yield Job(f"{name}, {label(rows)} x {channels}", inputs, ours, [_pytorch(theirs)])
