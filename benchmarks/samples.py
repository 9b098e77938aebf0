"""All that surrounds the network for one sample of a detector and a transformer, beside NumPy and PyTorch."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import pcl_kernels as pk
from pcl_kernels._types import HostArray

from . import plain
from .boxes import cars_in, detections, for_powerboxes
from .clouds import Clouds
from .harness import Call, Job, Peer
from .perception import all_close

SIZE, BOUNDS, MAX_POINTS, CHANNELS = (0.2, 0.2, 8), (-51.2, -51.2, -5, 51.2, 51.2, 3), 20, 64
SWEEPS, GRID, STAGES = 10, 0.05, 4
CURVES = ("z", "z-trans", "hilbert", "hilbert-trans")


class Frame(NamedTuple):
    sweeps: list[HostArray]
    poses: HostArray
    boxes: HostArray
    encoded: HostArray  # stands for what the pillar encoder gives
    detected: HostArray
    scores: HostArray


def _frames(clouds: Clouds) -> list[Frame]:
    """Sweeps of nuScenes' size. Their poses only shift them, so that both sides round alike."""
    poses = np.tile(np.eye(4, dtype=np.float32), (SWEEPS, 1, 1))
    poses[:, 0, 3] = np.arange(SWEEPS) / 4
    encoded = np.random.default_rng(0).random((100_000, CHANNELS), np.float32)
    return [
        Frame(
            [scan[sweep % 5 :: 5].copy() for sweep in range(SWEEPS)],
            poses,
            cars_in(scan, 40),
            encoded,
            *detections(scan, 1000),
        )
        for scan in clouds.scans
    ]


def _centerpoint(frame: Frame) -> Any:
    points, splits = pk.pack(frame.sweeps)
    points = pk.transform(points, frame.poses, splits=splits)
    holders = pk.points_in_boxes(points, frame.boxes)
    pillars = pk.voxelize(points, SIZE, BOUNDS, max_points=MAX_POINTS)
    features = pk.pillar_features(pillars.points, pillars.coords, pillars.counts, SIZE, BOUNDS)
    image = pk.to_dense(
        frame.encoded[: len(features)], pillars.coords[:, :2], (512, 512), channels_first=True
    )
    return holders, features, image, pk.nms(frame.detected, frame.scores, 0.2)


def _plain_centerpoint() -> Call:
    import powerboxes
    import torch
    from spconv.pytorch.utils import PointToVoxel

    voxelize = PointToVoxel(list(SIZE), list(BOUNDS), 4, 60_000, MAX_POINTS)

    def run(frame: Frame) -> Any:
        moved = [sweep.copy() for sweep in frame.sweeps]
        for sweep, pose in zip(moved, frame.poses, strict=True):
            sweep[:, :3] = sweep[:, :3] @ pose[:3, :3].T + pose[:3, 3]
        points = np.concatenate(moved)
        holders = plain.points_in_boxes(points, frame.boxes)
        pillars, zyx, counts = voxelize(torch.from_numpy(points))
        features = plain.pillar_features(torch, pillars, zyx.flip(1), counts, SIZE, BOUNDS[:3])
        image = torch.zeros(CHANNELS, 512 * 512)
        image[:, (zyx[:, 2] * 512 + zyx[:, 1]).long()] = torch.from_numpy(frame.encoded[: len(features)]).T
        kept = powerboxes.rtree_rotated_nms(
            for_powerboxes(frame.detected), frame.scores.astype(float), 0.2, 0.0
        )
        return holders, features, image.view(CHANNELS, 512, 512), kept

    return run


def _transformer(points: HostArray) -> Any:
    """Sample a grid, and then at each stage serialize four ways and pool. The points stand for features."""
    cells = pk.voxel_map(points, GRID)
    features = pk.gather(points, cells.pick(0))
    coords, stages = cells.coords - np.array([axis.min() for axis in cells.coords.T]), []
    for stage in range(STAGES + 1):
        orders = [pk.curve_order(coords, curve, bits=16 - stage) for curve in CURVES]
        stages.append((features, [(found.order, found.inverse) for found in orders]))
        if stage < STAGES:
            parents = pk.unique_sites(coords >> 1)
            coords, features = parents.coords, pk.voxel_reduce(features, parents, "max")
    return stages


def _plain_transformer(torch: Any, hilbert_codes: Any, points: HostArray) -> Any:
    """As Pointcept does it, which encodes once and shifts the codes at each stage."""
    cells = np.floor(points[:, :3] / np.float32(GRID)).astype(np.int64)
    cells -= [axis.min() for axis in cells.T]
    _, rows = np.unique(cells[:, 0] << 40 | cells[:, 1] << 20 | cells[:, 2], return_index=True)
    features, coords, stages = torch.from_numpy(points[rows]), torch.from_numpy(cells[rows]).int(), []
    views = coords, coords[:, [1, 0, 2]]
    codes = torch.stack([encode(torch, view) for encode in (plain.z_codes, hilbert_codes) for view in views])
    for stage in range(STAGES + 1):
        order = codes.argsort()
        inverse = torch.empty_like(order).scatter_(1, order, torch.arange(order.shape[1]).expand_as(order))
        stages.append((features, list(zip(order, inverse, strict=True))))
        if stage < STAGES:
            _, counts = torch.unique_consecutive(codes[0, order[0]] >> 3, return_counts=True)
            features = torch.segment_reduce(features[order[0]], "max", lengths=counts)
            codes = codes[:, order[0, counts.cumsum(0) - 1]] >> 3
    return stages


def _same_sequences(ours: Any, theirs: Any) -> None:
    for (features, orders), (their_features, their_orders) in zip(ours, theirs, strict=True):
        for (order, _), (their_order, _) in zip(orders, their_orders, strict=True):
            np.testing.assert_array_equal(features[order], their_features[their_order])


def _build_plain_transformer(hilbert_codes: Any) -> Call:
    import torch

    return functools.partial(_plain_transformer, torch, hilbert_codes)


def jobs(clouds: Clouds) -> Iterator[Job]:
    usual = Peer("NumPy, PyTorch, spconv, powerboxes", _plain_centerpoint, all_close)
    yield Job("CenterPoint sample, 10 sweeps", lambda: _frames(clouds), _centerpoint, [usual], 4, 10)
    for method, encode in (
        ("on bits, as Pointcept", plain.hilbert_codes_by_bits),
        ("on integers", plain.hilbert_codes),
    ):
        build = functools.partial(_build_plain_transformer, encode)
        usual = Peer(f"NumPy, PyTorch {method}", build, _same_sequences)
        yield Job("Point Transformer V3 sample, scan", lambda: clouds.scans, _transformer, [usual], 4, 10)
