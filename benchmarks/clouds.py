"""The point clouds that the jobs run on."""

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

    def shuffled(self, rows: int | None) -> list[HostArray]:
        """The same in random order, as after training-time augmentation."""
        return [np.random.default_rng(0).permutation(cloud) for cloud in self.sized(rows)]


def label(rows: int | None) -> str:
    """How a job's name gives its size."""
    return "scan" if rows is None else f"{rows:,} points"
