"""Boxes by plain geometry, in float64."""

import itertools

import numpy as np


def is_present(box):
    return np.isfinite(box[:7]).all() and (box[3:6] >= 0).all()


def rotation(heading):
    return np.array([[np.cos(heading), -np.sin(heading)], [np.sin(heading), np.cos(heading)]])


@np.errstate(all="ignore")
def holds(points, boxes, margin=0):
    """(M, N)."""
    inside = np.zeros((len(boxes), len(points)), bool)
    for row, box in enumerate(boxes.astype(float)):
        if is_present(box):
            x, y, z = (points[:, :3] - box[:3]).T
            cos, sin = (part * (abs(part) > 3e-16) for part in rotation(box[6])[:, 0])
            inside[row] = (
                abs(np.stack([x * cos + y * sin, y * cos - x * sin, z], 1)) <= box[3:6] / 2 + margin
            ).all(axis=1)
    return inside


def outline(box, origin=0):
    """Anticlockwise."""
    return (
        box[:2] - origin + np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * box[3:5] / 2 @ rotation(box[6]).T
    )


def _cross(a, b):
    return a[0] * b[1] - a[1] * b[0]


def _around(polygon):
    return itertools.pairwise([*polygon, *polygon[:1]])


def iou(a, b, bev):
    """By Sutherland and Hodgman's clipping."""
    a, b = a.astype(float), b.astype(float)
    sizes = [box[3 : 5 if bev else 6].prod() if is_present(box) else 0 for box in (a, b)]
    if not min(sizes) or np.hypot(*(a[:2] - b[:2])) > np.hypot(*a[3:5]) + np.hypot(*b[3:5]):
        return 0
    polygon = list(outline(b, a[:2]))
    for start, end in _around(outline(a, a[:2])):
        edges, polygon = _around(polygon), []
        for first, second in edges:
            here, there = _cross(end - start, first - start), _cross(end - start, second - start)
            polygon += [first] * bool(here >= 0)
            if (here >= 0) != (there >= 0):
                polygon.append(first + (second - first) * here / (here - there))
    shared = sum(_cross(*edge) for edge in _around(polygon)) / 2
    if not bev:
        shared *= max(min(a[5] / 2, b[2] - a[2] + b[5] / 2) - max(-a[5] / 2, b[2] - a[2] - b[5] / 2), 0)
    return shared / (sum(sizes) - shared)


def nms(overlaps, scores, candidates, threshold, max_candidates):
    kept = []
    for row in sorted(candidates, key=lambda row: -scores[row])[:max_candidates]:
        kept += [row] * bool((overlaps[kept, row] <= threshold).all())
    return kept


def least_area(plan):
    """Of the rectangles that have a side through two of the points."""
    sides = (plan[:, None] - plan).reshape(-1, 2)
    sides = np.vstack([sides[sides.any(axis=1)], [1, 0]])
    sides /= np.hypot(*sides.T)[:, None]
    offsets = plan - plan[0]
    return (np.ptp(offsets @ sides.T, axis=0) * np.ptp(offsets @ (sides[:, ::-1] * [-1, 1]).T, axis=0)).min()
