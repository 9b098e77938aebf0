"""Boxes, against OpenPCDet's results, exact areas and Argoverse 2's own counts."""

import numpy as np
import pytest

import pcl_kernels as pk
from tests.boxes import naive
from tests.support import REAL_DATA, assert_same, each_golden, needs_data

CAR = [0, 0, 0, 4, 2, 1.5, 0.3]
FAR_CAR = [5e5, 5e6, *CAR[2:]]


@each_golden("points_in_boxes")
def test_points_in_boxes_match_openpcdet(backend, golden):
    """Upstream widens the sides by a centimetre on the CPU, and by 1e-5 in its kernel."""
    points, boxes = golden["points"], golden["boxes"].reshape(-1, 7)
    is_clear = np.ones(len(points), bool)
    if "face_offset" in golden:
        is_clear = (golden["face_offset"] < -1e-5) & (golden["face_box"] < 2)  # the third has no inside
        is_clear |= golden["face_offset"] > 0.011
        on_a_face = (golden["face_offset"] == 0) & (golden["face_box"] == 0)
        assert (backend.run(pk.points_in_boxes, points[on_a_face], boxes) == 0).all()
    assert_same(backend.run(pk.points_in_boxes, points[is_clear], boxes), golden["box_idx"][is_clear])
    rows, row_splits = backend.run(pk.box_members, points[is_clear], boxes)
    mask = golden["mask"].reshape(len(boxes), len(points))[:, is_clear]
    assert (rows.tolist(), np.diff(row_splits).tolist()) == (
        mask.nonzero()[1].tolist(),
        mask.sum(axis=1).tolist(),
    )


@each_golden("boxes_iou")
@pytest.mark.parametrize("bev", [True, False])
def test_iou_is_exact(backend, golden, bev):
    found = backend.run(pk.box_iou, golden["boxes_a"].astype(float), golden["boxes_b"], bev=bev)
    np.testing.assert_allclose(found, golden["exact_bev" if bev else "exact_3d"], rtol=0, atol=1e-12)


def test_identical_boxes_give_1_and_boxes_apart_exactly_0(backend, rng):
    boxes = np.tile(FAR_CAR, (50, 1))
    boxes[:, 6] = np.pi / 4 + rng.normal(0, 0.01, 50)
    boxes[:, :2] += np.arange(50)[:, None] * [-1.5, 1.5]  # side by side, within each other's outlines
    assert_same(backend.run(pk.box_iou, boxes, boxes), np.eye(50))


@each_golden("nms")
def test_nms_matches_openpcdet(backend, golden):
    cap = int(golden["pre_maxsize"]) if golden["pre_maxsize"] > 0 else None
    for number, threshold in enumerate(golden["thresholds"].tolist()):
        kept = backend.run(
            pk.nms, golden["boxes"].reshape(-1, 7), golden["scores"], threshold, max_candidates=cap
        )
        assert kept.tolist() == golden[f"keep_{number}"].tolist()


def test_nms_across_several_tiles(backend, rng):
    boxes = np.tile(CAR, (2200, 1)) + rng.normal(0, [30, 30, 0, 0, 0, 0, 1], (2200, 7))
    scores = rng.random(len(boxes))
    kept = backend.run(pk.nms, boxes, scores, 0.1)
    overlaps = pk.box_iou(boxes[kept], boxes, bev=True)
    beaten = ((overlaps > 0.1) & (scores[kept, None] > scores)).any(axis=0)
    assert sorted(kept.tolist()) == np.flatnonzero(~beaten).tolist()


def test_a_table_too_large_for_memory_is_refused_and_nms_needs_none(rng):
    boxes = np.tile(CAR, (1_000_000, 1))
    boxes[:, 0] = 10 * (np.arange(len(boxes)) // 2)
    with pytest.raises(ValueError, match="GiB"):
        pk.box_iou(boxes, boxes)
    assert len(pk.nms(boxes, rng.random(len(boxes)), 0.5)) == 500_000


@pytest.mark.parametrize("radius", [1, 1e-3])
def test_a_box_fits_a_ring_and_a_turned_rectangle_at_map_coordinates(backend, rng, radius):
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles), angles]) * radius
    points = np.vstack([ring, pk.box_corners([CAR])[0], rng.uniform(-0.5, 0.5, (50, 3))])
    points += FAR_CAR[:3]
    labels = np.repeat([0, 1], [200, 58])
    boxes = backend.run(pk.fit_boxes, points, labels)
    np.testing.assert_allclose(boxes[0, 3:5], 2 * radius * np.cos(np.pi / 200), rtol=1e-5)
    np.testing.assert_allclose(boxes[1], FAR_CAR, rtol=0, atol=1e-8)


@pytest.mark.parametrize("gap", [1e-9, 1e-15])
def test_a_line_of_nearly_repeated_points_has_no_width(backend, rng, gap):
    along = rng.random((300, 10, 1))
    along = np.concatenate([along, along + gap * rng.random(along.shape)], axis=1)
    points = (along * rng.normal(size=(300, 1, 3))).reshape(-1, 3)
    boxes = backend.run(pk.fit_boxes, points, np.arange(300).repeat(20))
    assert (boxes[:, 4] < 1e-14 * boxes[:, 3]).all()


@needs_data
def test_argoverse_2s_own_counts(backend):
    annotations = np.load(REAL_DATA / "av2_315973157959879000_boxes.npz")
    points = pk.read(REAL_DATA / "av2_315973157959879000.feather").xyz
    members = backend.run(pk.box_members, points, annotations["boxes"])
    assert np.diff(members.row_splits).tolist() == annotations["counts"].tolist()


@pytest.mark.parametrize("quarters", range(-4, 5))
def test_a_box_turned_by_right_angles_holds_its_faces(backend, quarters):
    box = np.array([[0, 0, 0, *((2, 8) if quarters % 2 else (8, 2)), 2, quarters * np.pi / 2]])
    lattice = np.indices((9, 3, 3)).reshape(3, -1).T - [4.0, 1, 1]
    assert (backend.run(pk.points_in_boxes, lattice, box) == 0).all()
    assert (abs(backend.run(pk.box_corners, box)) == [4, 1, 1]).all()
    beside = np.array([[0.0, 2, 0, 8, 2, 2, 0]])
    assert backend.run(pk.box_iou, box, beside).item() == 0


def test_dx_is_the_longer_side_of_a_square(backend, rng):
    squares = np.tile([0, 0, 0, 3, 3, 1, 0.0], (300, 1))
    squares[:, 6] = rng.uniform(-4, 4, len(squares))
    points = pk.box_corners(squares).reshape(-1, 3).astype(np.float32)
    boxes = backend.run(pk.fit_boxes, points, np.arange(len(squares)).repeat(8))
    assert (boxes[:, 3] >= boxes[:, 4]).all()
    np.testing.assert_allclose(boxes[:, 3:5], 3, rtol=1e-6)


@pytest.mark.parametrize(("box", "threshold"), [([0] * 7, 0.1), (CAR, 1)])
def test_nms_is_quick_on_copies_that_cannot_suppress_each_other(box, threshold):
    """Trying every pair would take many minutes."""
    count = 500_000
    kept = pk.nms(np.tile(box, (count, 1)), np.zeros(count), threshold)
    assert_same(kept, np.arange(count, dtype=np.int32))


def test_a_box_whose_width_is_subnormal_holds_its_points(backend, rng):
    points, labels = (rng.random((400, 3)) * 1e-32).astype(np.float32), np.arange(400) // 2
    boxes = backend.run(pk.fit_boxes, points, labels)
    assert naive.holds(points.astype(float), boxes)[labels, np.arange(400)].all()
