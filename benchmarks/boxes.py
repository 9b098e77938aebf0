"""Boxes beside Open3D and powerboxes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import pcl_kernels as pk
from pcl_kernels._types import HostArray

from . import plain
from .clouds import Clouds
from .harness import Call, Job, Peer


def cars_in(scan: HostArray, count: int, seed: int = 0) -> HostArray:
    """Boxes about some of the places where a scan has points."""
    rng = np.random.default_rng(seed)
    centres = rng.permutation(pk.voxel_downsample(scan[:, :3], 2).points)[:count]
    shapes = rng.normal((4.2, 1.8, 1.6, 0), (0.4, 0.1, 0.1, 2), (len(centres), 4))
    return np.hstack([centres, shapes], dtype=np.float32)


def detections(scan: HostArray, count: int, seed: int = 0) -> tuple[HostArray, HostArray]:
    """A detector's boxes, in a heap about each of 100 objects, and their scores."""
    rng, objects = np.random.default_rng(seed), cars_in(scan, 100)
    boxes = rng.normal(objects[rng.integers(0, len(objects), count)], (0.4, 0.4, 0.1, 0.2, 0.1, 0.1, 0.1))
    return boxes.astype(np.float32), rng.permutation(count).astype(np.float32) / count


def for_powerboxes(boxes: HostArray) -> HostArray:
    return np.column_stack(
        [boxes[:, [0, 1, 3, 4]].astype(float), np.degrees(boxes[:, 6].astype(float))]
    ).copy()


def _members_by_open3d(item: Any) -> Any:
    return [box.get_point_indices_within_bounding_box(item[0]) for box in item[1]]


def _for_open3d(item: tuple[HostArray, HostArray]) -> Any:
    from open3d import geometry, utility

    turns = (geometry.get_rotation_matrix_from_xyz((0, 0, heading)) for heading in item[1][:, 6])
    boxes = [
        geometry.OrientedBoundingBox(box[:3], turn, box[3:6])
        for box, turn in zip(item[1], turns, strict=True)
    ]
    return utility.Vector3dVector(item[0][:, :3].astype(float)), boxes


def _same_holders(ours: HostArray, theirs: list[list[int]]) -> None:
    expected = np.full(len(ours), -1)
    for number, rows in reversed(list(enumerate(theirs))):
        expected[rows] = number
    np.testing.assert_array_equal(ours, expected)


def _powerboxes_iou() -> Call:
    import powerboxes

    return lambda pair: powerboxes.parallel_rotated_iou_distance(*pair)


def _powerboxes_nms() -> Call:
    import powerboxes

    return lambda item: powerboxes.rtree_rotated_nms(*item, 0.2, 0.0)


def jobs(clouds: Clouds) -> Iterator[Job]:
    numpy = Peer("NumPy", lambda: lambda item: plain.points_in_boxes(*item), np.testing.assert_array_equal)
    yield Job(
        "points_in_boxes, scan x 40",
        lambda: [(scan, cars_in(scan, 40)) for scan in clouds.scans],
        lambda item: pk.points_in_boxes(*item),
        [Peer("Open3D", lambda: _members_by_open3d, _same_holders, _for_open3d), numpy],
        5,
        15,
    )
    yield Job(
        "box_iou, 1,000 x 1,000, BEV",
        lambda: [[detections(scan, 1000, seed)[0] for seed in (0, 1)] for scan in clouds.scans],
        lambda pair: pk.box_iou(*pair, bev=True),
        [
            Peer(
                "powerboxes",
                _powerboxes_iou,
                lambda ours, theirs: np.testing.assert_allclose(ours, 1 - theirs, rtol=0, atol=1e-6),
                lambda pair: list(map(for_powerboxes, pair)),
            )
        ],
        2,
        4,
    )
    yield Job(
        "nms, 4,096 boxes at 0.2",
        lambda: [detections(scan, 4096) for scan in clouds.scans],
        lambda item: pk.nms(item[0], item[1], 0.2),
        [
            Peer(
                "powerboxes",
                _powerboxes_nms,
                np.testing.assert_array_equal,
                lambda item: (for_powerboxes(item[0]), item[1].astype(float)),
            )
        ],
        2,
        5,
    )
