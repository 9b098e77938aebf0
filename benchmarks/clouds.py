"""The point clouds that the jobs run on."""

import itertools
from pathlib import Path

import numpy as np

import pcl_kernels as pk
from pcl_kernels._types import HostArray


class Clouds:
    """Three KITTI scans, or simulated ones if no files are given, and other sizes made from them."""

    def __init__(self, paths: list[Path]) -> None:
        clouds = [pk.read(path) for path in paths] or [pk.sample_scan(seed) for seed in range(3)]
        self.scans = [np.ascontiguousarray(cloud.array("intensity"), np.float32) for cloud in clouds]

    def sized(self, rows: int | None) -> list[HostArray]:
        """Whole scans for None; thinned scans; or sweeps merged as from a car that drives and turns."""
        if rows is None:
            return self.scans
        if rows <= min(map(len, self.scans)):
            # Many small clouds, or the branch predictor and the cache would learn them by heart.
            picks = [
                (scan, np.linspace(skip, len(scan) - 1, rows))
                for skip in range(0, 80, 10)
                for scan in self.scans
            ]
            return [scan[positions.astype(int)] for scan, positions in picks]
        return [self._merged(rows, seed) for seed in range(3 if rows <= 1_000_000 else 2)]

    def _merged(self, rows: int, seed: int) -> HostArray:
        rng = np.random.default_rng(seed)
        sweeps: list[HostArray] = []
        while sum(map(len, sweeps)) < rows:
            sweep = self.scans[(seed + len(sweeps)) % len(self.scans)].copy()
            angle = rng.normal(0, 0.1)
            sweep[:, :2] = sweep[:, :2] @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
            sweep[:, :3] += [0.3 * len(sweeps), rng.normal(0, 0.3), rng.normal(0, 0.03)]
            sweeps.append(sweep)
        return np.concatenate(sweeps)[:rows].copy()

    def xyz(self, rows: int | None = None) -> list[HostArray]:
        """The same without intensity."""
        return [cloud[:, :3].copy() for cloud in self.sized(rows)]

    def pairs(self) -> list[tuple[HostArray, HostArray]]:
        """Each scan's points, and the next one's."""
        return list(itertools.pairwise(self.xyz() * (2 if len(self.scans) == 1 else 1)))

    def shuffled(self, rows: int | None) -> list[HostArray]:
        """The same in random order, as after training-time augmentation."""
        return [np.random.default_rng(0).permutation(cloud) for cloud in self.sized(rows)]


def aerial() -> list[HostArray]:
    """Simulated surveys in UTM: 300,000 float64 points, two to a square metre, a third in trees."""
    clouds = []
    for rng in map(np.random.default_rng, range(2)):
        x, y = rng.uniform(0, 387, (2, 300_000))
        canopy = rng.uniform(0, 20, len(x)) * (np.sin(x / 9) * np.sin(y / 7) > 0.15)
        z = 8 * np.sin(x / 60) + 5 * np.cos(y / 45) + canopy + rng.normal(0, 0.05, len(x))
        clouds.append(np.stack([x + 5e5, y + 5e6, z], axis=1)[np.lexsort((y, x.round()))])
    return clouds


def indoor() -> list[HostArray]:
    """Simulated rooms: 200,000 points in no order, on the faces of a room and of the boxes in it."""
    clouds = []
    for rng in map(np.random.default_rng, range(2)):
        sizes, corners = rng.uniform(0.3, 1.5, (20, 3)), rng.random((20, 3)) * (4.5, 3.5, 0)
        sizes[:8], corners[:8] = (6, 5, 3), 0
        boxes, points = rng.integers(0, 20, 200_000), rng.random((200_000, 3))
        points[np.arange(len(points)), rng.integers(0, 3, len(points))] = rng.integers(0, 2, len(points))
        clouds.append(
            (corners[boxes] + points * sizes[boxes] + rng.normal(0, 0.003, points.shape)).astype(np.float32)
        )
    return clouds


def label(rows: int | None) -> str:
    """How a job's name gives its size."""
    return "scan" if rows is None else f"{rows:,} points"
