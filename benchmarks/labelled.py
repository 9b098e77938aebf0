"""Data whose right answers are known, and the scores against them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pcl_kernels as pk

# The classes that are ground, those that are not scored, and the sensor's height, which only the peer is
# told.
SEMANTIC_KITTI = (40, 44, 48, 49, 60, 72), (0, 1), 1.723
RELLIS = (1, 3, 10, 23, 31, 33), (0,), 1.1


class LabelledScan(NamedTuple):
    points: Any
    is_ground: Any
    is_scored: Any
    sensor_height: float


def labelled_scans(folder: Path) -> Iterator[LabelledScan]:
    """Each ``.bin`` with a ``.label``: SemanticKITTI's, and then those with "rellis" in their names."""
    for path in sorted(folder.glob("*.label"), key=lambda path: ("rellis" in path.name, path)):
        ground, unscored, height = RELLIS if "rellis" in path.name else SEMANTIC_KITTI
        points, labels = (
            np.fromfile(path.with_suffix(".bin"), "f4").reshape(-1, 4),
            np.fromfile(path, "u4") & 0xFFFF,
        )
        yield LabelledScan(points, np.isin(labels, ground), ~np.isin(labels, unscored), height)


def ground_f1(mask: Any, scan: LabelledScan) -> float:
    found, truth = mask[scan.is_scored], scan.is_ground[scan.is_scored]
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def isprs_samples(folder: Path) -> Iterator[tuple[Any, Any]]:
    """The points and the ground of each sample of the ISPRS filter test."""
    with np.load(folder / "isprs_ground_samples.npz") as arrays:
        for name in sorted(name for name in arrays if name.startswith("xyz_")):
            yield arrays[name].astype(float), arrays[name.replace("xyz", "ground")]


def split_scan(points: Any, rng: np.random.Generator) -> tuple[Any, Any, Any]:
    """Disjoint halves, of which the first is moved as between a car's scans; and the motion back."""
    left, _, right = np.linalg.svd(np.eye(3) + np.cross(np.eye(3), rng.normal(0, (0.005, 0.005, 0.03))))
    motion, is_source = np.eye(4), rng.random(len(points)) < 0.5
    motion[:3] = np.column_stack([left @ right, rng.normal(0, (0.4, 0.2, 0.05))])
    return pk.transform(points[is_source], np.linalg.inv(motion)), points[~is_source], motion


def pose_error(found: Any, truth: Any) -> tuple[float, float]:
    """In metres and degrees."""
    error = np.linalg.inv(truth) @ found
    sine = np.linalg.norm(error[:3, :3] - error[:3, :3].T) / 8**0.5
    return float(np.linalg.norm(error[:3, 3])), float(np.degrees(np.arctan2(sine, (error.trace() - 2) / 2)))
