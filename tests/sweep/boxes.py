"""Boxes."""

import numpy as np

import pcl_kernels as pk
from pcl_kernels._cpu.boxes.fitting import ROUNDING
from tests.boxes import naive
from tests.support import assert_same
from tests.sweep.draws import up_to


def _boxes(draw, count):
    """Crowded or scattered, on a lattice or anywhere; with some that are huge, flat or missing."""
    boxes = draw.rng.normal(0, [draw.pick(0.3, 3)] * 2 + [0.2, 1, 0.5, 1, 3, 1], (count, 8))
    boxes[:, 3:6] = abs(boxes[:, 3:6]) * draw.pick(1, 1, 0.05, draw.rng.choice([1, 1, 1, 300], (count, 1)))
    if draw.chance(0.3):
        boxes = np.round(boxes * 4) / 4
        boxes[:, 6] = draw.pick(0, draw.rng.integers(-4, 5, count) * np.pi / 2)
    if draw.has_holes:
        holes = np.flatnonzero(draw.rng.random(count) < 0.2)
        boxes[holes, draw.rng.integers(0, 7, len(holes))] = draw.pick(np.nan, np.inf, -1)
    return boxes.astype(draw.dtype)


def _same_cloud(draw, count, splits):
    """(count, size)."""
    if splits is None:
        return np.ones((count, draw.size), bool)
    return pk.batch_ids(splits)[:, None] == pk.batch_ids(draw.splits)


def check_points_in_boxes(draw):
    points, count, margin = (
        draw.cloud(draw.pick(3, 4)),
        draw.pick(0, 1, 7, 40, 300 * (draw.size < 5000)),
        draw.pick(0, 0, 0.25, -0.125),
    )
    boxes, box_splits = _boxes(draw, count), draw.matching_splits(count)
    inside = naive.holds(points, boxes, margin) & _same_cloud(draw, count, box_splits)
    options = {"margin": margin, "splits": draw.splits, "box_splits": box_splits}
    lowest = np.vstack([inside, np.ones(draw.size, bool)]).argmax(axis=0)
    assert_same(
        draw.run(pk.points_in_boxes, points, boxes, **options), np.int32(np.where(lowest < count, lowest, -1))
    )
    expected = np.int32(inside.nonzero()[1]), np.cumsum([0, *inside.sum(axis=1)])
    assert_same(draw.run(pk.box_members, points, boxes, **options), expected)


@up_to(1100)
def check_box_iou(draw):
    count, bev = draw.pick(0, 1, 3), draw.chance(0.5)
    boxes, splits = _boxes(draw, count + draw.size), draw.matching_splits(count)
    a, b = boxes[:count], boxes[count:]
    expected = np.reshape(
        [[naive.iou(first, second, bev) for second in b] for first in a], (count, draw.size)
    )
    found = draw.run(pk.box_iou, a, b, bev=bev, splits=splits, b_splits=draw.splits)
    assert found.dtype == draw.dtype
    np.testing.assert_allclose(
        found, expected * _same_cloud(draw, count, splits), rtol=np.finfo(draw.dtype).eps, atol=1e-11
    )

    corners = draw.run(pk.box_corners, b)
    for box, own in zip(b.astype(float), corners, strict=True):
        expected = np.full((8, 3), np.nan)
        if naive.is_present(box):
            expected[:, :2] = naive.outline(box)[[0, 3, 2, 1] * 2]
            expected[:, 2] = box[2] + np.repeat([-0.5, 0.5], 4) * box[5]
        np.testing.assert_allclose(own, expected, rtol=np.finfo(draw.dtype).eps, atol=1e-12)


@up_to(2100)
def check_nms(draw):
    """On the overlaps that the check above holds to their reference."""
    boxes, scores, threshold = (
        _boxes(draw, draw.size),
        draw.numbers(draw.size),
        draw.pick(0.0123, 0.2345, 0.789, 1),
    )
    scores[draw.rng.random(draw.size) < 0.1 * draw.has_holes] = np.nan
    caps = {"max_candidates": draw.pick(None, None, 1, 40), "max_kept": draw.pick(None, None, 1, 9)}
    overlaps, expected = pk.box_iou(*[boxes.astype(float)] * 2, bev=True), []
    for span in draw.spans():
        rows = [
            row
            for row in range(draw.size)[span]
            if naive.is_present(boxes[row]) and not np.isnan(scores[row])
        ]
        expected += naive.nms(overlaps, scores, rows, threshold, caps["max_candidates"])[: caps["max_kept"]]
    assert_same(draw.run(pk.nms, boxes, scores, threshold, splits=draw.splits, **caps), np.int32(expected))


@up_to(1100)
def check_fit_boxes(draw):
    points = draw.cloud(draw.pick(3, 4))
    points[np.isfinite(points) & (abs(points) > 1e7)] %= 10
    labels = draw.rng.integers(-1, draw.size // draw.pick(20, 60) + 1, draw.size)
    boxes = draw.run(pk.fit_boxes, points, labels, splits=draw.splits)
    clusters = [
        points[span][labels[span] == label]
        for span in draw.spans()
        for label in range(labels[span].max(initial=-1) + 1)
    ]
    for box, cluster in zip(boxes, clusters, strict=True):
        cluster = cluster[np.isfinite(cluster[:, :3]).all(axis=1), :3].astype(float)
        if not len(cluster):
            assert np.isnan(box).all()
            continue
        assert naive.holds(cluster, box[None]).all()
        assert box[3] >= box[4]
        assert abs(box[6]) <= draw.dtype(np.pi / 2)
        # Rounding the centre and the heading costs each side a little. So does the margin for turned points.
        slack = (
            8 * np.finfo(draw.dtype).eps * abs(cluster).max()
            + ROUNDING * box[3]
            + 1e-9 * box[4]
            + np.finfo(draw.dtype).smallest_normal
        )
        assert max(box[3] - slack, 0) * max(box[4] - slack, 0) <= naive.least_area(cluster[:, :2])
        assert box[5] - slack <= np.ptp(cluster[:, 2])
